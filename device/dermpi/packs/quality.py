"""Whether packs would harm screening. The yardstick is the atlas's own lesions, which no pack can touch."""

import math
from functools import cached_property

import numpy as np

from dermpi.arrays import Array, Mask
from dermpi.atlas.cases import Confirmation
from dermpi.atlas.store import Atlas
from dermpi.packs.library import Measure
from dermpi.progress import Progress, unwatched
from dermpi.retrieval.opinion.rules import Coverage
from dermpi.retrieval.opinion.screening import LEAST_LESIONS, NEAREST_SHAPE, SENSITIVITY, fit_screening
from dermpi.retrieval.packed import MODALITY, PackShelf
from dermpi.retrieval.refit import Pool, Trials, coverage_of, fit_coverage, own_nearest

FOLDS = 10
MOST_AREA_LOST = 0.01
MOST_SPARED_LOST = 0.1  # a single hard melanoma rightly lowers the threshold by several points
MOST_REFERRED_LOST = 0.02
MISLABELLED_SHARE = 0.5
MISLABELLED_ODDS = 100


class Yardstick:
    def __init__(self, atlas: Atlas, progress: Progress = unwatched) -> None:
        self._pool, self._progress = Pool.of(atlas, MODALITY), progress
        self._rows = self._pool.rows_to_try()
        self._near = own_nearest(atlas, MODALITY, self._pool, self._rows, progress)
        self._screening = coverage_of(atlas).get(MODALITY, Coverage()).screening
        self._biopsied = atlas.coded["confirmation"].isin(Confirmation.HISTOLOGY)[self._rows]
        self._near_in_atlas: dict[int, Array] = {}  # by the packs' row

    @cached_property
    def alone(self) -> Measure | None:
        """None if the atlas is too small to measure with."""
        if not self._screening:
            return None
        return _measure(self._pool.trials(self._rows, self._near), len(self._rows))

    def judge(
        self, shelf: PackShelf, before: Measure | None = None
    ) -> tuple[Coverage | None, Measure | None] | str:
        """The atlas's fit and measure with these cases, or why they are refused. No check means no fit.

        They are held against the atlas alone as well as `before`, so that small losses cannot add up.
        """
        if reason := self.mislabelling(shelf):
            return reason
        if not self.alone:
            return None, None
        coverage, measure = self._fit(shelf)
        return fall(self.alone, measure) or fall(before, measure) or (coverage, measure)

    def _fit(self, shelf: PackShelf) -> tuple[Coverage, Measure | None]:
        packs, rows = shelf.pool, shelf.pool.rows_to_try()

        def trials() -> Trials:
            near = packs.nearest_to(self._pool, self._rows, self._progress)
            theirs = self._pool.trials(self._rows, self._near, near)
            near = packs.nearest_to(packs, rows, self._progress)
            made.append(theirs.join(packs.trials(rows, self._in_atlas(packs, rows), near)))
            return made[0]

        made: list[Trials] = []
        coverage = fit_coverage([self._pool, packs], trials)
        return coverage, _measure(made[0], len(self._rows)) if made else None

    def mislabelling(self, shelf: PackShelf, rows: Array | None = None) -> str | None:
        """Why the cases called benign, among these `rows` or all, cannot be believed, if they cannot.

        A few wrong labels hardly move a measure of the whole atlas, yet each hides the cancers that are
        like it. So the atlas alone, which never saw them, scores them. Benign lesions are biopsied because
        they look worrying, so they are held against the atlas's biopsied ones.
        """
        benign = shelf.pool.one_per_lesion(~shelf.pool.index.malignant)
        benign = benign if rows is None else np.intersect1d(benign, rows)
        if not (self._screening and len(benign)):
            return None
        theirs = self._pool.trials(self._rows, self._near)
        risks = self._screening.risk(theirs.evidence)
        biopsied = self._biopsied & ~theirs.malignant
        if biopsied.sum() < LEAST_LESIONS:  # the most worrying third stands in for them
            biopsied = ~theirs.malignant & (risks >= np.quantile(risks[~theirs.malignant], 2 / 3))
        offered = self._screening.risk(shelf.pool.trials(benign, self._in_atlas(shelf.pool, benign)).evidence)
        ratios = _likelihood_ratios(offered, risks[theirs.malignant], risks[biopsied])
        if np.log(1 - MISLABELLED_SHARE + MISLABELLED_SHARE * ratios).sum() < math.log(MISLABELLED_ODDS):
            return None
        return (
            f"{np.count_nonzero(ratios > 1)} of the {len(benign)} cases that are called benign look like "
            "cancers, which is far more than among biopsied benign lesions."
        )

    def _in_atlas(self, packs: Pool, rows: Array) -> Array:
        new = np.setdiff1d(rows, list(self._near_in_atlas)).astype(int)
        table = self._pool.nearest_to(packs, new, self._progress)
        self._near_in_atlas |= zip(new.tolist(), table, strict=True)
        return np.reshape([self._near_in_atlas[row] for row in rows.tolist()], (-1, *NEAREST_SHAPE))


def fall(before: Measure | None, after: Measure | None) -> str | None:
    """How screening would be worse, if it would be by more than chance."""
    if before is None:
        return None
    if after is None:
        return "With these cases no referral threshold can be fitted."
    for name, was, would in (
        ("melanomas", before.melanomas_referred, after.melanomas_referred),
        ("cancers", before.cancers_referred, after.cancers_referred),
    ):
        # More melanomas rightly tighten the threshold, towards the sensitivity that it is fitted for.
        if would < min(was, SENSITIVITY) - MOST_REFERRED_LOST:
            return f"The share of {name} that are referred would fall from {was:.0%} to {would:.0%}."
    if after.area < before.area - MOST_AREA_LOST:
        return f"The area under the ROC curve would fall from {before.area:.3f} to {after.area:.3f}."
    if after.benign_spared < before.benign_spared - MOST_SPARED_LOST:
        return (
            "The share of benign lesions that are spared a referral would fall from "
            f"{before.benign_spared:.0%} to {after.benign_spared:.0%}."
        )
    return None


def _measure(trials: Trials, judged: int) -> Measure | None:
    """Of the first `judged` trials, each by a risk score and threshold that were fitted on the others."""
    malignant, melanoma = trials.malignant[:judged], trials.melanoma[:judged]
    folds = np.full(len(trials.malignant), -1)
    folds[np.lexsort((malignant, melanoma))] = np.arange(judged) % FOLDS
    risks, referred = np.empty(judged), np.empty(judged, bool)
    for fold in range(FOLDS):
        out: Mask = folds == fold
        if not (screening := fit_screening(*trials.take(~out))):
            return None
        risks[out[:judged]] = screening.risk(trials.take(out).evidence)
        referred[out[:judged]] = risks[out[:judged]] >= screening.threshold
    area = np.searchsorted(np.sort(risks[~malignant]), risks[malignant]).mean() / (~malignant).sum()
    return Measure(
        cancers_referred=float(referred[malignant].mean()),
        melanomas_referred=float(referred[melanoma].mean()),
        benign_spared=float(1 - referred[~malignant].mean()),
        area=float(area),
        lesions=judged,
    )


def _likelihood_ratios(risks: Array, of_cancers: Array, of_benign: Array) -> Array:
    """How much commoner each risk is among cancers than among benign lesions, by their joint sextiles."""
    edges = np.quantile(np.concatenate([of_cancers, of_benign]), np.arange(1, 6) / 6)
    cancers, benign = (
        np.bincount(np.searchsorted(edges, each), minlength=6) + 1 for each in (of_cancers, of_benign)
    )
    return (cancers / cancers.sum() / (benign / benign.sum()))[np.searchsorted(edges, risks)]
