"""Fitting what an atlas can speak for. Every change to an atlas ends here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
import numpy as np

from dermpi.arrays import Array, Mask
from dermpi.atlas.cases import Modality, Site
from dermpi.atlas.diagnoses import Diagnosis
from dermpi.atlas.manifest import damaged
from dermpi.atlas.store import Atlas
from dermpi.progress import Progress, unwatched
from dermpi.retrieval.kept_nearest import keep_nearest, still_nearest
from dermpi.retrieval.learned.models import current_model
from dermpi.retrieval.learned.rankers import FUSED, Fused
from dermpi.retrieval.learned.signature import MEMORISED, SIGNATURE
from dermpi.retrieval.method import Index
from dermpi.retrieval.opinion.rules import Coverage
from dermpi.retrieval.opinion.screening import (
    LEAST_LESIONS,
    NEAREST_SHAPE,
    READINGS,
    Evidence,
    fit_screening,
    nearest,
    weigh,
)
from dermpi.retrieval.shelves import index_of
from dermpi.workers import in_threads

_FITTED_NAME = "opinion"
_MOST_LESIONS_TO_FIT = 20_000


class Trials(NamedTuple):
    """Lesions of known diagnosis, each weighed as if it were a new patient's."""

    evidence: Evidence
    malignant: Mask
    melanoma: Mask

    def take(self, chosen: Mask) -> "Trials":
        evidence = Evidence(*(each[chosen] for each in self.evidence))
        return Trials(evidence, self.malignant[chosen], self.melanoma[chosen])

    def join(self, other: "Trials") -> "Trials":
        evidence = Evidence(*map(np.concatenate, zip(self.evidence, other.evidence, strict=True)))
        return Trials(evidence, *map(np.concatenate, zip(self[1:], other[1:], strict=True)))


@dataclass(frozen=True, eq=False, kw_only=True)
class Pool:
    """The `members` are the cases of one modality, in an atlas or in packs, whose diagnosis is decided."""

    index: Index
    members: Mask
    melanoma: Mask
    patients: Array  # -1 where unknown
    dark_skin: Mask
    palms_and_soles: Mask
    untrained: Callable[[], Mask]

    @classmethod
    def of(cls, atlas: Atlas, modality: Modality) -> "Pool":
        coded = atlas.coded
        return cls(
            index=index_of(atlas, FUSED.signatures),
            members=coded["modality"].isin(modality) & ~coded["diagnosis"].isin(Diagnosis.INDETERMINATE),
            melanoma=coded["diagnosis"].isin(Diagnosis.MELANOMA),
            patients=atlas.patients,
            dark_skin=atlas.phototypes >= 5,
            palms_and_soles=coded["site"].isin(Site.PALM_SOLE),
            untrained=lambda: untrained(atlas),
        )

    def one_per_lesion(self, chosen: Mask) -> Array:
        rows = np.flatnonzero(chosen & self.members)
        return rows[np.unique(self.index.lesions[rows], return_index=True)[1]]

    def rows_to_try(self) -> Array:
        """One picture of each lesion that the network never saw, in a fixed random order."""
        rows = self.one_per_lesion(self.untrained())
        lots = np.random.default_rng(0).random(len(self.index))  # a row keeps its lot as the pool grows
        return rows[np.argsort(lots[rows])[:_MOST_LESIONS_TO_FIT]]

    def nearest_to(self, pool: "Pool", rows: Array, progress: Progress = unwatched) -> Array:
        """`nearest` among the members, for these rows of `pool`. None meets its own lesion or patient."""
        index, malignant, fused = self.index, self.index.malignant, Fused(self.index)

        def nearest_of(row: int) -> Array:
            allowed = self.members
            if pool is self:
                others = allowed & (index.lesions != index.lesions[row])
                strangers = others & ((self.patients != self.patients[row]) | (self.patients < 0))
                two_sided = (strangers & malignant).any() and (strangers & ~malignant).any()
                allowed = strangers if two_sided else others
            return nearest(pool.index.description(row), fused, allowed, malignant)

        found = progress(in_threads(nearest_of, rows.tolist(), batch=8), "Fitting the threshold", len(rows))
        return np.reshape(list(found), (len(rows), *NEAREST_SHAPE))

    def always_has_strangers(self) -> bool:
        """Whether there are cancers and other lesions to be found, whichever patient is left out."""
        sides = (self.patients[self.members & side] for side in (self.index.malignant, ~self.index.malignant))
        return all(len(each) and (each.min() < 0 or each.min() < each.max()) for each in sides)

    def trials(self, rows: Array, *near: Array) -> Trials:
        """`near` holds one table of `nearest_to` for each pool that is searched."""
        readings = {name: self.index.columns[name][rows].astype(float) for name in READINGS}
        return Trials(weigh(readings, *near), self.index.malignant[rows], self.melanoma[rows])


def refit(atlas: Atlas, progress: Progress = unwatched) -> None:
    fitted = {each: _coverage(atlas, each, progress) for each in Modality}
    atlas.set_fitted(_FITTED_NAME, msgspec.to_builtins(fitted), derived=True)


def coverage_of(atlas: Atlas) -> dict[Modality, Coverage]:
    """Empty if the last change to the atlas was cut short."""
    try:
        return msgspec.convert(atlas.fitted.get(_FITTED_NAME, {}), dict[Modality, Coverage])
    except msgspec.ValidationError as error:
        raise damaged(atlas.path, "its threshold") from error


def untrained(atlas: Atlas) -> Mask:
    """The cases of whose lesion the network saw no picture, going by their ids and by their pixels."""
    names = current_model().trained_on
    seen = np.array([case.id in names or case.lesion in names for case in atlas.cases()], bool)
    seen |= atlas.columns([SIGNATURE])[MEMORISED].astype(bool)
    return ~np.isin(atlas.lesions, atlas.lesions[seen])


def fit_coverage(pools: Sequence[Pool], trials: Callable[[], Trials]) -> Coverage:
    """What the pools can speak for together. The `trials` are made only if they hold enough lesions."""

    def has_enough(group: Callable[[Pool], Mask]) -> bool:
        melanomas = sum(len(each.one_per_lesion(group(each) & each.melanoma)) for each in pools)
        benign = sum(len(each.one_per_lesion(group(each) & ~each.index.malignant)) for each in pools)
        return min(melanomas, benign) >= LEAST_LESIONS

    if not has_enough(lambda pool: pool.members):
        return Coverage()
    return Coverage(
        screening=fit_screening(*trials()),
        dark_skin=has_enough(lambda pool: pool.dark_skin),
        palms_and_soles=has_enough(lambda pool: pool.palms_and_soles),
    )


def own_nearest(atlas: Atlas, modality: Modality, pool: Pool, rows: Array, progress: Progress) -> Array:
    """`pool.nearest_to(pool, rows)` for an atlas's pool, without the searches whose outcome is known."""
    known = still_nearest(atlas, modality, pool.members)
    if unknown := [row for row in rows.tolist() if row not in known]:
        known.update(zip(unknown, pool.nearest_to(pool, np.array(unknown), progress), strict=True))
    table = np.reshape([known[row] for row in rows.tolist()], (len(rows), *NEAREST_SHAPE))
    if unknown and pool.always_has_strangers():  # or else a new case could change whom the old ones may meet
        keep_nearest(atlas, modality, rows, table)
    return table


def _coverage(atlas: Atlas, modality: Modality, progress: Progress) -> Coverage:
    if atlas.coded["diagnosis"].counts().get(Diagnosis.MELANOMA, 0) < LEAST_LESIONS:
        return Coverage()
    pool = Pool.of(atlas, modality)

    def trials() -> Trials:
        rows = pool.rows_to_try()
        return pool.trials(rows, own_nearest(atlas, modality, pool, rows, progress))

    return fit_coverage([pool], trials)
