"""What each operating point would catch and cost, and which of them the local cancers allow."""

from datetime import datetime

import msgspec

from dermpi.errors import FieldError
from dermpi.outcomes.estimates import Rate, share, strata_of
from dermpi.outcomes.figures import Accuracy
from dermpi.outcomes.lesions import STEP, STEPS, Stepped
from dermpi.retrieval.learned.heads import URGENT
from dermpi.retrieval.learned.models import current_model
from dermpi.retrieval.results import OperatingPoint
from dermpi.wording import N_

SENSITIVITY = 0.95
LEAST_CANCERS = 59  # the fewest that are all caught by chance under one time in twenty, at that sensitivity
SHIFTS = tuple(step * STEP for step in range(-STEPS, STEPS + 1))


class PerThousand(msgspec.Struct, frozen=True):
    caught: float
    missed: float
    needless: float  # benign lesions that are flagged
    cleared: float

    @property
    def predictive_values(self) -> tuple[float | None, float | None]:
        """The positive and the negative predictive value."""
        flagged, rest = self.caught + self.needless, self.missed + self.cleared
        return self.caught / flagged if flagged else None, self.cleared / rest if rest else None


class Option(msgspec.Struct, frozen=True):
    shift: float
    sensitivity: Rate
    urgent_sensitivity: Rate  # for melanoma and invasive squamous cell carcinoma
    specificity: Rate
    flagged: Rate  # of all the lesions, which is known even where no truth is
    allowed: bool

    def per_thousand(self, prevalence: float | None) -> PerThousand | None:
        caught, cleared = self.sensitivity.value, self.specificity.value
        if prevalence is None or caught is None or cleared is None:
            return None
        cancers, benign = 1000 * prevalence, 1000 * (1 - prevalence)
        return PerThousand(cancers * caught, cancers * (1 - caught), benign * (1 - cleared), benign * cleared)


def options_of(lesions: Stepped, in_force: OperatingPoint | None = None) -> list[Option]:
    """The thresholds to choose from, the most cautious first.

    Beyond the model's own and the one `in_force`, each step needs its proof.

    Many carcinomas must not hide missed melanomas, so the urgent cancers prove it apart as well. The first
    step that fails bars the rest, which keeps the chance of a false proof to that of one test.
    """
    options, proven = [], True
    for shift in SHIFTS:
        accuracy = accuracy_at(lesions, shift)
        rates = accuracy.sensitivity(), accuracy.sensitivity({each.value for each in URGENT})
        if shift > 0:
            proven &= all(each.low >= SENSITIVITY and each.of >= LEAST_CANCERS for each in rates)
        flagged = share(sum(each.lesions for each in accuracy.strata if each.flagged), sum(lesions.values()))
        allowed = proven or shift <= shift_of(in_force)
        options.append(Option(shift, *rates, accuracy.specificity(), flagged, allowed))
    return options


def accuracy_at(lesions: Stepped, shift: float) -> Accuracy:
    return Accuracy(strata_of((cell, step * STEP >= shift, count) for (cell, step), count in lesions.items()))


def shift_of(point: OperatingPoint | None) -> float:
    """The shift in force. A point that was chosen for another model is void."""
    return point.shift if point and point.model == current_model().id else 0


def next_point(
    lesions: Stepped, shift: float, last: OperatingPoint | None, by: str, now: datetime
) -> OperatingPoint:
    """The point that follows `last`, if these lesions allow it."""
    if not (option := next((each for each in options_of(lesions, last) if each.shift == shift), None)):
        raise FieldError(N_("A shift is a multiple of 0.5, from -3 to 3."), "shift")
    if not option.allowed:
        raise FieldError(
            N_(
                "The local cancers do not prove that threshold safe enough. "
                "Choose a more cautious one, or wait for more outcomes and audits."
            ),
            "shift",
        )
    # By the clock too, so that it follows any point that a restored archive has lost.
    number = max(last.number + 1 if last else 1, int(now.timestamp()))
    return OperatingPoint(number=number, model=current_model().id, shift=option.shift, by=by, at=now)
