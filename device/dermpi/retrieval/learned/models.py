"""A model's folder: two networks, their heads, the opinion's thresholds, and the lesions that made them."""

import hashlib
import os
from functools import cache, cached_property
from pathlib import Path

from dermpi.atlas.cases import Modality
from dermpi.errors import DermpiError
from dermpi.retrieval.learned.heads import Heads
from dermpi.retrieval.learned.network import CLASSIFIER_FILE, MAPS_FILE, NETWORK_FILE, Network
from dermpi.retrieval.learned.reader import Reader
from dermpi.retrieval.learned.thresholds import Thresholds, read_thresholds

SHIPPED = Path(__file__).with_name("model")
HEADS_FILE, THRESHOLDS_FILE = "heads.npz", "thresholds.json"
TRAINING_FILE, CALIBRATION_FILE = "trained-on.txt", "calibrated-on.txt"
_SHIPPED_ID = "f97793dbf1e2c593"
_SINCE_FORMAT_2 = (CLASSIFIER_FILE, THRESHOLDS_FILE, CALIBRATION_FILE)


class Model:
    """A loaded model.

    One of format 1 has only the small network: it finds matches, but has no thresholds for an opinion.
    """

    cores = 1  # for each picture. Only the device's service, which reads one at a time, asks for more.

    def __init__(self, folder: Path) -> None:
        later = _SINCE_FORMAT_2 if any((folder / name).exists() for name in _SINCE_FORMAT_2) else ()
        names = (NETWORK_FILE, MAPS_FILE, HEADS_FILE, *later)
        for name in (*names, TRAINING_FILE):
            if not (folder / name).is_file():
                raise DermpiError(f"{folder} is not a model: it has no {name}.")
        contents = hashlib.sha256()
        for name in names:
            with (folder / name).open("rb") as file:
                hashlib.file_digest(file, lambda: contents)
        self.folder, self.id, self._is_format_1 = folder, contents.hexdigest()[:16], not later
        if folder == SHIPPED and self.id != _SHIPPED_ID:  # a damaged network mostly still runs
            raise DermpiError(f"The model in {folder} is damaged. Install dermpi again.")

    @cached_property
    def reader(self) -> Reader:
        return Reader(self.folder, self.heads.classes, self.heads.network_classes, self.cores)

    @property
    def network(self) -> Network:
        return self.reader.network

    @cached_property
    def heads(self) -> Heads:
        return Heads.read(self.folder / HEADS_FILE)

    @cached_property
    def thresholds(self) -> dict[Modality, Thresholds]:
        return {} if self._is_format_1 else read_thresholds(self.folder / THRESHOLDS_FILE)

    @cached_property
    def trained_on(self) -> frozenset[str]:
        """The ids of the pictures that the networks learnt from, and of their lesions."""
        return self._ids(TRAINING_FILE)

    @cached_property
    def fitted_on(self) -> frozenset[str]:
        """The ids in `trained_on`, and those that set the thresholds. None of them can test the model."""
        return self.trained_on if self._is_format_1 else self.trained_on | self._ids(CALIBRATION_FILE)

    def _ids(self, name: str) -> frozenset[str]:
        lines = (self.folder / name).read_text(encoding="utf-8").splitlines()
        return frozenset(each for line in lines for each in line.split("\t"))


@cache
def current_model() -> Model:
    """The shipped model, unless DERMPI_MODEL names another. Worker processes inherit the choice."""
    return Model(Path(os.environ.get("DERMPI_MODEL") or SHIPPED))
