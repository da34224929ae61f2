"""The risk score and its threshold, fitted on lesions of an atlas that the network never trained on."""

import math
from typing import Annotated, NamedTuple

import msgspec
import numpy as np

from dermpi.arrays import Array, Mask
from dermpi.retrieval.learned.rankers import Fused
from dermpi.retrieval.learned.signature import CANCER, NO_LESION, PHOTOGRAPH
from dermpi.retrieval.method import Description, Ranker

SENSITIVITY = 0.95
CONFIDENCE = 0.9
LEAST_LESIONS = math.ceil(math.log(1 - CONFIDENCE) / math.log(SENSITIVITY))
"""With fewer melanomas than this, even catching all of them would not show SENSITIVITY with CONFIDENCE."""

READINGS = (CANCER, NO_LESION, PHOTOGRAPH)  # what `weigh` needs of a description
_NEIGHBOURS = 12
NEAREST_SHAPE = (2, 2, _NEIGHBOURS)
# Colour is fitted on the atlas's own cameras. At full weight, another camera's cast cost sensitivity.
_TRUST_IN_COLOUR = 0.5


class Evidence(NamedTuple):
    """Of one picture, or arrays for many."""

    cancer: Array  # the network's log odds
    margin: Array  # how much nearer the nearest cancers are than the nearest other lesions
    colour_margin: Array  # the same, by the histograms
    nearness: Array  # of the nearest lesions of either kind
    no_lesion: Array
    photograph: Array

    @property
    def signs(self) -> Array:
        """What the risk is made of, along the last axis."""
        return np.stack([self.cancer, self.margin, self.colour_margin], axis=-1, dtype=np.float64)


def nearest(query: Description, fused: Fused, allowed: Mask, malignant: Mask) -> Array:
    """The best scores by the network and by colour, each of cancers and of other lesions. -inf fills up."""
    scores = np.full(NEAREST_SHAPE, -np.inf)
    rankers: tuple[Ranker, ...] = fused.embedding, fused.histograms
    for side, rows in enumerate((allowed & malignant, allowed & ~malignant)):
        for place, ranker in enumerate(rankers if rows.any() else ()):
            found = ranker.rank(query, rows, _NEIGHBOURS).scores
            scores[place, side, : len(found)] = found
    return scores


def weigh(query: Description, *near: Array) -> Evidence:
    """Of one picture or of many, from `nearest` on each shelf. These must hold both sides between them."""
    best = np.sort(np.concatenate(near, axis=-1))[..., -_NEIGHBOURS:]
    found = best > -np.inf
    means = np.where(found, best, 0).sum(axis=-1) / found.sum(axis=-1)
    learned, colour = np.moveaxis(means, (-2, -1), (0, 1))
    return Evidence(
        cancer=query[CANCER],
        margin=learned[0] - learned[1],
        colour_margin=colour[0] - colour[1],
        nearness=np.maximum(*learned),
        no_lesion=query[NO_LESION],
        photograph=query[PHOTOGRAPH],
    )


class Screening(msgspec.Struct, frozen=True, kw_only=True):
    """Stored in the atlas, one for each modality that can support it."""

    weights: Annotated[list[float], msgspec.Meta(min_length=3, max_length=3)]  # of the evidence's signs
    intercept: float
    threshold: Annotated[float, msgspec.Meta(ge=0, le=1)]
    least_nearness: float
    most_no_lesion: float
    photograph_range: tuple[float, float]
    lesions: int
    melanomas: int

    def risk(self, evidence: Evidence) -> Array:
        return (1 + np.tanh((evidence.signs @ self.weights + self.intercept) / 2)) / 2


def fit_screening(evidence: Evidence, malignant: Mask, melanoma: Mask) -> Screening | None:
    """From one picture of each lesion. None if they are too few or one-sided, or the evidence is mute."""
    if min(melanoma.sum(), (~malignant).sum()) < LEAST_LESIONS:
        return None
    weights = _rising_logistic(evidence.signs, malignant)[0] * [1, 1, _TRUST_IN_COLOUR]
    scale, intercept = _rising_logistic((evidence.signs @ weights)[:, None], malignant)
    if not scale.any():
        return None
    rare, usual = np.quantile(evidence.nearness, [0.01, 0.5])
    low, high = np.quantile(evidence.photograph, [0.01, 0.99])
    screening = Screening(
        weights=(scale * weights).tolist(),
        intercept=intercept,
        threshold=0,
        least_nearness=float(rare - 1.25 * (usual - rare)),  # room for other hospitals' pictures
        # The network's own boundary, moved only as far as this atlas's lesions need.
        most_no_lesion=float(np.clip(np.quantile(evidence.no_lesion, 0.99) + 3, 0, 6)),
        photograph_range=(float(low), float(high)),
        lesions=len(malignant),
        melanomas=int(melanoma.sum()),
    )
    risks = screening.risk(evidence)
    threshold = min(tolerance_limit(risks[malignant]), tolerance_limit(risks[melanoma]))
    return msgspec.structs.replace(screening, threshold=threshold)


def tolerance_limit(risks: Array) -> float:
    """The highest of `risks` that, with CONFIDENCE, SENSITIVITY of all such lesions reach.

    The k-th lowest of n is low enough if at least k of them fell among the lowest 5%: a binomial event.
    """
    from scipy.special import bdtr  # the binomial's cumulative chances; scipy.stats is slow to import

    k = np.count_nonzero(bdtr(np.arange(len(risks)), len(risks), 1 - SENSITIVITY) < 1 - CONFIDENCE)
    return float(np.sort(risks)[k - 1]) if k else 0.0


def _rising_logistic(features: Array, malignant: Mask) -> tuple[Array, float]:
    """Logistic regression in which more evidence of cancer can never lower the risk."""
    from scipy.optimize import minimize

    centre, spread = features.mean(axis=0), features.std(axis=0) + 1e-9
    standard, signs = (features - centre) / spread, np.where(malignant, 1, -1)

    def loss(terms: Array) -> float:
        return np.logaddexp(0, -signs * (standard @ terms[1:] + terms[0])).sum() + terms[1:] @ terms[1:] / 2

    bounds = [(None, None)] + [(0, None)] * features.shape[1]
    terms = minimize(loss, np.zeros(len(bounds)), bounds=bounds).x
    weights = terms[1:] / spread
    return weights, float(terms[0] - weights @ centre)
