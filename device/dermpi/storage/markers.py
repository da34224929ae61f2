"""What no restore may undo: empty files beside the stores, each named by a word and its seal."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from dermpi.durable import sync_folder
from dermpi.storage.folders import make_folder
from dermpi.storage.keys import MasterKey


@dataclass(frozen=True)
class Markers:
    folder: str
    purpose: str  # of the seal, so that a marker of one kind cannot pass for another

    def read(self, root: Path, key: MasterKey) -> set[str]:
        """The words laid under this key. A file that anyone else put there counts for nothing."""
        paths = (root / self.folder).glob("*.*")
        return {
            each.stem for each in paths if each.name.isascii() and each.name == self._name(each.stem, key)
        }

    def lay(self, root: Path, key: MasterKey, words: Iterable[str]) -> None:
        folder = root / self.folder
        if missing := [path for word in words if not (path := folder / self._name(word, key)).exists()]:
            make_folder(folder)
            for path in missing:
                path.touch()
            sync_folder(folder)

    def lift(self, root: Path, beginnings: Collection[str]) -> None:
        """Remove the markers whose words begin so."""
        folder, wanted = root / self.folder, tuple(beginnings)
        if found := [path for path in folder.glob("*.*") if path.name.startswith(wanted)]:
            for path in found:
                path.unlink(missing_ok=True)
            sync_folder(folder)

    def _name(self, word: str, key: MasterKey) -> str:
        return f"{word}.{key.first.derive(self.purpose, word.encode()).hex()[:16]}"


TOMBSTONES = Markers("erased", "tombstone")
"""The ids of erased patients and captures."""
REFUSALS = Markers("refused", "refusal")
"""The refusals of consent that stand, as `Patient.refusals` names them."""
