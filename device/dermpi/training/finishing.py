"""After training: fit the heads on the exported network's own readings."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dermpi.arrays import Array
from dermpi.atlas.diagnoses import Diagnosis
from dermpi.durable import write_durably
from dermpi.progress import Progress
from dermpi.retrieval.learned.heads import DIMENSIONS, FINGERPRINT_SIZE, Blend, Heads, unit
from dermpi.retrieval.learned.models import HEADS_FILE, TRAINING_FILE
from dermpi.retrieval.learned.network import Network
from dermpi.training.material import Entry

WEIGHTS = (1.0, 0.5, 1.0)  # of the look, the general features and the diagnosis
RARITY_LIFT = 1.0


class Readings(NamedTuple):
    """One row per picture."""

    classes: Array
    look: Array
    general: Array


def finish(
    folder: Path,
    diagnoses: Sequence[Diagnosis],
    trained_on: Sequence[Entry],
    photographs: Sequence[Entry],
    progress: Progress,
) -> None:
    """Complete the model whose network is in `folder`. The list of pictures is written last."""
    network = Network(folder)

    def read(entries: Sequence[Entry]) -> Readings:
        readings = (network.read(entry.view()) for entry in progress(entries, "Fitting the heads"))
        rows = [(each.classes, each.look, each.general) for each in readings]
        return Readings(*map(np.stack, zip(*rows, strict=True)))

    heads = fit_heads(read(trained_on), diagnoses, read(photographs) if photographs else None)
    write_durably(folder / HEADS_FILE, heads.to_bytes())
    lines = sorted(f"{entry.case.id}\t{entry.case.lesion}\n" for entry in trained_on)
    write_durably(folder / TRAINING_FILE, "".join(lines).encode())


def fit_heads(own: Readings, diagnoses: Sequence[Diagnosis], photographs: Readings | None) -> Heads:
    """`own` are the training pictures. Plain `photographs` teach nothing but how to tell them from those."""
    shares = (np.bincount(own.classes.argmax(axis=1), minlength=len(diagnoses)) + 50) / len(own.classes)
    imitates = own.general.shape[1] > 1
    blend = Blend(
        look_mean=own.look.mean(axis=0),
        general_mean=own.general.mean(axis=0),
        class_bias=(-RARITY_LIFT * np.log(shares)).astype(np.float32),
        weights=np.array(WEIGHTS, np.float32) * np.array([1, imitates, 1], np.float32),
    )
    axes = _principal_axes(unit(own.look - blend.look_mean), FINGERPRINT_SIZE)
    return Heads(
        **asdict(blend),
        diagnoses=np.array([each.value for each in diagnoses]),
        rotation=_principal_axes(blend.joined(*own), DIMENSIONS),
        photograph_probe=_photograph_probe(blend, own, photographs),
        fingerprint_axes=axes,
        fingerprints=np.rint(127 * unit((own.look - blend.look_mean) @ axes)).astype(np.int8),
    )


def _principal_axes(vectors: Array, count: int) -> Array:
    """Not centred, so that products between vectors are kept."""
    _, axes = np.linalg.eigh(vectors.T.astype(np.float64) @ vectors)
    return np.ascontiguousarray(axes[:, ::-1][:, :count], np.float32)


def _photograph_probe(blend: Blend, dermoscopy: Readings, photographs: Readings | None) -> Array:
    if photographs is None:
        return np.zeros(len(blend.general_mean) + 1, np.float32)
    from sklearn.linear_model import LogisticRegression

    features = unit(np.concatenate([dermoscopy.general, photographs.general]) - blend.general_mean)
    is_photograph = np.arange(len(features)) >= len(dermoscopy.general)
    probe = LogisticRegression(C=10, class_weight="balanced", max_iter=1000).fit(features, is_photograph)
    return np.append(probe.coef_, probe.intercept_).astype(np.float32)
