"""The figures of any set of lesions. A device, a hub and `evaluate` all get theirs here."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from dermpi.outcomes.estimates import Rate, Stratum, estimate, share, strata_of
from dermpi.outcomes.lesions import BENIGN, CANCERS, UNKNOWN, UNSETTLED, Cell, Tier

Cells: TypeAlias = Mapping[Cell, int]
"""How many lesions there are of each kind."""


@dataclass(frozen=True)
class Accuracy:
    """The accuracy of one way to pick lesions for a specialist.

    `picks` gives None where it made no choice.
    """

    strata: list[Stratum]
    picks: Callable[[Stratum], bool | None] = lambda each: each.flagged

    def sensitivity(self, cancers: Collection[str] = CANCERS) -> Rate:
        return estimate(self.strata, lambda each, truth: self.picks(each) if truth in cancers else None)

    def specificity(self) -> Rate:
        chosen = (each for each in self.strata if self.picks(each) is not None)
        return estimate(chosen, lambda each, truth: not self.picks(each) if truth == BENIGN else None)

    def predictive_value(self, picked: bool) -> Rate:
        """The share of cancers among the picked, or of benign lesions among the rest."""
        among = (each for each in self.strata if self.picks(each) is picked)
        return estimate(among, lambda _, truth: (truth in CANCERS) is picked)

    def prevalence(self) -> Rate:
        return estimate(self.strata, lambda _, truth: truth in CANCERS)


@dataclass(frozen=True)
class Figures:
    cells: Cells

    def count(self, wanted: Callable[[Cell], object] = lambda cell: True) -> int:
        return sum(count for cell, count in self.cells.items() if wanted(cell))

    @cached_property
    def truths(self) -> dict[str, int]:
        """How many lesions have their truth from each source, or have none yet."""
        found: Counter[str] = Counter()
        for cell, count in self.cells.items():
            source = "histology" if cell.by_histology else "specialist"
            found["none" if cell.truth in (UNKNOWN, UNSETTLED) else source] += count
        return {name: found[name] for name in ("histology", "specialist", "none")}

    @property
    def unanswered(self) -> int:
        return self.count(lambda cell: cell.unanswered)

    @property
    def cancers(self) -> list[str]:
        """The kinds of cancer that were found."""
        return [name for name in CANCERS if self.count(lambda cell: cell.truth == name)]  # noqa: B023

    @property
    def audits(self) -> dict[str, int]:
        """How the audits stand, of the lesions that only an audit brings to a specialist."""
        return {
            "unseen": self.count(lambda cell: cell.audit_share is not None),
            "drawn": self.count(lambda cell: cell.drawn),
            "read": self.count(lambda cell: cell.drawn and cell.truth != UNKNOWN),
        }

    @cached_property
    def opinion(self) -> Accuracy:
        """The opinion's accuracy. No opinion counts as a flag, since it says to have the lesion looked at."""
        return Accuracy(strata_of((cell, cell.flagged, count) for cell, count in self.cells.items()))

    def decision(self, blind: bool) -> Accuracy | None:
        """The accuracy of the clinic's own decisions to refer or excise. None if it made none in that way."""
        made = [
            (cell, cell.flagged, count)
            for cell, count in self.cells.items()
            if cell.blind is blind and cell.referred is not None
        ]
        return Accuracy(strata_of(made), lambda each: each.referred) if made else None

    def tier(self, tier: str) -> Rate:
        return share(self.count(lambda cell: cell.tier is Tier(tier)), self.count())

    @property
    def retakes(self) -> Rate:
        return share(self.count(lambda cell: cell.retaken), self.count())

    def overrides(self, flagged: bool) -> Rate:
        """The share of the flagged, or unflagged, that was decided otherwise with the opinion in sight."""
        decided = [
            (cell.referred is not flagged, count)
            for cell, count in self.cells.items()
            if cell.flagged is flagged and cell.referred is not None and not cell.blind
        ]
        return share(sum(count for differs, count in decided if differs), sum(count for _, count in decided))


@dataclass(frozen=True)
class Wait:
    """How long one step took, in days, for the lesions that have got so far."""

    lesions: int
    median: int
    nine_in_ten: int
    longest: int


def wait_of(days: Sequence[int]) -> Wait | None:
    if not days:
        return None
    return Wait(len(days), *map(int, np.quantile(days, [0.5, 0.9, 1], method="inverted_cdf")))
