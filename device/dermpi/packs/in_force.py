"""What is in force. The screen, the commands and the hub all open their atlas here, and so agree."""

import logging
import threading
from collections.abc import Mapping
from pathlib import Path

from dermpi.atlas.store import Atlas
from dermpi.errors import DermpiError
from dermpi.packs.columns import is_intact
from dermpi.packs.format import PackError
from dermpi.packs.library import Held, Ledger, Library, Verdict
from dermpi.retrieval.packed import Packed, PackShelf
from dermpi.retrieval.search import Searcher

log = logging.getLogger(__name__)


def open_searcher(folder: Path, method: str | None = None) -> Searcher:
    """It follows each switch, whichever process makes it, from the next search on."""
    atlas = Atlas.open(folder)
    return Searcher(atlas, method, InForce(atlas))


def shelf_of(library: Library, ledger: Ledger, items: Mapping[str, Held], atlas: Atlas) -> PackShelf:
    """The kernels check no bounds, so every row is checked here."""
    columns = library.columns.mapped(ledger.rows)
    if not all(is_intact(columns, held.row, held.crc32) for held in items.values()):
        raise PackError(f"The index of the packs in {library.folder} is damaged.")
    return PackShelf({held.row: held.case for held in items.values() if held.case}, columns, atlas.fitted)


class InForce:
    """Called for the packs in force. With none, or with any doubt about them, the atlas stands alone."""

    def __init__(self, atlas: Atlas) -> None:
        self._atlas, self._library = atlas, Library(atlas.path)
        self._lock = threading.Lock()
        self._seen: tuple[int, ...] = ()
        self._packed: Packed | None = None

    def __call__(self) -> Packed | None:
        with self._lock:
            try:
                status = self._library.ledger_path.stat()
            except OSError:
                return None
            if (seen := (status.st_ino, status.st_mtime_ns, status.st_size)) != self._seen:
                try:
                    self._packed = self._load()
                except (DermpiError, OSError) as error:
                    log.warning("The atlas is searched without its packs: %s", error)
                    self._packed = None
                self._seen = seen
            return self._packed

    def _load(self) -> Packed | None:
        library, revision = self._library, self._atlas.revision
        ledger = library.read()
        items = ledger.described(ledger.numbers(Verdict.ACCEPTED))
        if not (items and ledger.fit and ledger.is_fitted(revision)):
            return None
        name = f"{revision}+pack{ledger.in_force(revision)}.{ledger.fit.of[:8]}"
        if self._packed and self._packed.name.endswith(ledger.fit.of[:8]):
            shelf = self._packed.shelf
        else:
            shelf = self._shelf(ledger, items)
        digests = {held.row: digest for digest, held in items.items()}

        def picture(row: int, thumbnail: bool) -> bytes:
            return library.thumbnail(digests[row]) if thumbnail else library.item(digests[row])[1]

        return Packed(name, shelf, ledger.fit.coverage, picture)

    def _shelf(self, ledger: Ledger, items: Mapping[str, Held]) -> PackShelf:
        """Damage is written in the ledger, so that the screen and the hub learn of it, and it is mended."""
        try:
            return shelf_of(self._library, ledger, items, self._atlas)
        except PackError:
            with self._library.changing() as now:
                if now == ledger:  # or else a withdrawal has wiped the row meanwhile
                    now.fit = None
            raise
