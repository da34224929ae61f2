"""One reading of a lesion from both of a model's networks."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dermpi.arrays import Array
from dermpi.atlas.diagnoses import Diagnosis, Nature
from dermpi.imaging.view import View
from dermpi.retrieval.learned.heads import unit
from dermpi.retrieval.learned.network import CLASSIFIER_FILE, Classifier, Network, Reading

CLASSIFIER_SHARE = 0.6


class Reader:
    """Reads a lesion with both networks.

    `network_diagnoses` are the small network's classes, and `diagnoses` the classifier's.
    """

    def __init__(
        self,
        folder: Path,
        diagnoses: Sequence[Diagnosis],
        network_diagnoses: Sequence[Diagnosis],
        cores: int = 1,
    ) -> None:
        self._classifier = Classifier(folder, cores) if (folder / CLASSIFIER_FILE).exists() else None
        self.network = Network(folder)  # second, since the larger one needs most room while it loads
        self._names = network_diagnoses, diagnoses

    def read(self, view: View) -> Reading:
        """One reading of the view.

        The networks' diagnoses are averaged, and their general features set side by side.
        """
        small = self.network.read(view)
        if self._classifier is None:  # a model of format 1
            return small
        large, features = self._classifier.read(view)
        classes = averaged(small.classes, large, *self._names)
        return small._replace(classes=classes, general=np.concatenate([unit(small.general), unit(features)]))


def averaged(
    small: Array, large: Array, small_names: Sequence[Diagnosis], large_names: Sequence[Diagnosis]
) -> Array:
    """Log chances of the large network's classes, from both networks' logits.

    Where their classes differ, the small one still has its say on cancer or not.
    """
    widened = np.empty_like(large)
    for nature in (Nature.MALIGNANT, Nature.BENIGN):
        side = [place for place, name in enumerate(large_names) if name.nature is nature]
        total = np.logaddexp.reduce(small[[name.nature is nature for name in small_names]])
        widened[side] = _normalised(large[side]) + total
        both = [place for place in side if large_names[place] in small_names]
        own = small[[small_names.index(large_names[place]) for place in both]]
        widened[both] = _normalised(own) + np.logaddexp.reduce(widened[both])
    return _normalised(CLASSIFIER_SHARE * large + (1 - CLASSIFIER_SHARE) * widened)


def _normalised(logits: Array) -> Array:
    return logits - np.logaddexp.reduce(logits)
