"""A model's folder: the network, its heads, and the list of what it was trained on."""

import hashlib
import os
from functools import cache, cached_property
from pathlib import Path

from dermpi.errors import DermpiError
from dermpi.retrieval.learned.heads import Heads
from dermpi.retrieval.learned.network import MAPS_FILE, NETWORK_FILE, Network

SHIPPED = Path(__file__).with_name("model")
HEADS_FILE, TRAINING_FILE = "heads.npz", "trained-on.txt"
# Its graph was rearranged after training. The readings stayed the same, and so did the id that atlases know.
_SHIPPED_DIGEST, _SHIPPED_ID = "e63853e9d2dfd6d6", "77919c713f52e56c"


class Model:
    def __init__(self, folder: Path) -> None:
        for name in (NETWORK_FILE, MAPS_FILE, HEADS_FILE, TRAINING_FILE):
            if not (folder / name).is_file():
                raise DermpiError(f"{folder} is not a model: it has no {name}.")
        self.folder = folder
        contents = hashlib.sha256()
        for name in (NETWORK_FILE, MAPS_FILE, HEADS_FILE):
            contents.update((folder / name).read_bytes())
        digest = contents.hexdigest()[:16]
        if folder == SHIPPED and digest != _SHIPPED_DIGEST:  # a damaged network mostly still runs
            raise DermpiError(f"The model in {folder} is damaged. Install dermpi again.")
        self.id = _SHIPPED_ID if digest == _SHIPPED_DIGEST else digest

    @cached_property
    def network(self) -> Network:
        return Network(self.folder)

    @cached_property
    def heads(self) -> Heads:
        return Heads.read(self.folder / HEADS_FILE)

    @cached_property
    def trained_on(self) -> frozenset[str]:
        """The ids of the pictures, and of their lesions."""
        lines = (self.folder / TRAINING_FILE).read_text(encoding="utf-8").splitlines()
        return frozenset(name for line in lines for name in line.split("\t"))


@cache
def current_model() -> Model:
    """The shipped one, unless DERMPI_MODEL names another. Worker processes inherit the choice."""
    return Model(Path(os.environ.get("DERMPI_MODEL") or SHIPPED))
