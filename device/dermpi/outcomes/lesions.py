"""One lesion's outcome: what was said at its first visit, and the best truth so far."""

import math
from collections.abc import Iterable, Mapping
from datetime import date
from enum import StrEnum
from typing import TypeAlias

import msgspec

from dermpi.atlas.cases import Modality, Sex, Site
from dermpi.atlas.diagnoses import Diagnosis, Nature
from dermpi.care.audits import first_visit
from dermpi.care.events import Action, Answer, Capture, Deed, Histology
from dermpi.care.history import day_of, pictures_of
from dermpi.care.programme import Silence
from dermpi.care.state import LesionState
from dermpi.retrieval.results import Basis, Call, Urgency

CANCERS = tuple(each.value for each in Diagnosis if each.nature is Nature.MALIGNANT)
BENIGN, INDETERMINATE = Nature.BENIGN.value, Nature.INDETERMINATE.value
UNSETTLED = "unsettled"  # a specialist wants it seen, removed or reviewed, and has named no diagnosis
UNKNOWN = ""
STEP, STEPS = 0.5, 6  # an operating point's shift is up to so many steps of log odds either way
_AGE_BAND, _OLDEST = 5, 90


class Tier(StrEnum):
    URGENT = "urgent"
    PHOTO_REVIEW = "photo_review"
    ROUTINE = "routine"
    NONE = "none"
    NO_FLAG = "no_flag"

    @classmethod
    def of(cls, call: Call, urgency: Urgency | None) -> "Tier":
        return cls((urgency or Urgency.ROUTINE) if call is Call.REFER else call)


class Cell(msgspec.Struct, frozen=True, array_like=True):
    """All that the figures need to know of a lesion, so that those which are alike are counted as one."""

    tier: Tier
    truth: str  # one of CANCERS, or BENIGN, INDETERMINATE, UNSETTLED or UNKNOWN
    by_histology: bool = False
    referred: bool | None = None  # by the clinic's decision, if it made one
    blind: bool = False
    retaken: bool = False
    audit_share: float | None = None  # None if it goes to a specialist anyway
    drawn: bool = False
    unanswered: bool = False  # a referral waits, whichever decision made it, and nothing has come yet

    @property
    def flagged(self) -> bool:
        return self.tier is not Tier.NO_FLAG

    @property
    def missed(self) -> bool:
        return self.truth in CANCERS and not self.flagged


Stepped: TypeAlias = Mapping[tuple[Cell, int], int]
"""How many lesions there are of each kind, by the last step at which they are flagged."""


class Source(msgspec.Struct, frozen=True, array_like=True):
    """What the figures can be broken down by, besides the device. An empty value is not known."""

    camera: str
    phototype: int
    model: str


class Outcome(msgspec.Struct, frozen=True, kw_only=True):
    """What became of one lesion. It holds no name, number, free text or date of birth."""

    lesion: str
    patient: str
    capture: str
    device: str
    day: date
    cell: Cell
    source: Source
    modality: Modality
    silence: Silence
    basis: Basis | None
    step: int
    age: int | None  # the first year of its band
    sex: Sex | None
    site: Site | None
    diagnosis: Diagnosis | None
    days: tuple[int | None, int | None, int | None]  # to the first answer, telling and report


def outcome_of(state: LesionState) -> Outcome | None:
    """A lesion's outcome: None if it has no opinion, and while silent mode waits for its decision."""
    if not (visit := first_visit(state)) or (visit.capture.withheld and visit.capture in state.unjudged):
        return None
    capture, opinion, patient = visit.capture, visit.opinion, state.patient
    diagnosis, truth = _truth(state)
    age = patient.age_on(day_of(capture))
    return Outcome(
        lesion=state.lesion.id,
        patient=patient.id,
        capture=capture.id,
        device=state.clinic.device,
        day=day_of(capture),
        cell=Cell(
            Tier.of(opinion.call, opinion.urgency),
            truth,
            bool(state.report),
            visit.referred,
            visit.blind,
            visit.retaken,
            visit.audit_share,
            visit.drawn,
            truth == UNKNOWN and bool(state.unanswered),
        ),
        source=Source(
            camera_of(capture), patient.phototype or 0, opinion.basis.model if opinion.basis else ""
        ),
        modality=capture.modality,
        silence=capture.silence,
        basis=opinion.basis,
        step=max(step_of(each.basis) for _, each in visit.counted),
        age=None if age is None else min(age - age % _AGE_BAND, _OLDEST),
        sex=patient.sex,
        site=state.lesion.site,
        diagnosis=diagnosis,
        days=_waits(state),
    )


def truth_of(diagnosis: Diagnosis) -> str:
    return diagnosis.value if diagnosis.nature is Nature.MALIGNANT else diagnosis.nature.value


def step_of(basis: Basis | None) -> int:
    """The least cautious step at which a picture is still flagged. It is under -STEPS if there is none."""
    if not basis or basis.margin is None:
        return STEPS
    return math.floor(min(max(basis.margin / STEP, -STEPS - 1), STEPS))


def camera_of(capture: Capture) -> str:
    """A fitted camera's model. A file's camera is not known, so it goes by the kind of picture."""
    camera = capture.settings.get("camera")
    return str(camera.get("model", ""))[:60] if isinstance(camera, dict) else capture.modality.value


def _truth(state: LesionState) -> tuple[Diagnosis | None, str]:
    """The lesion's true diagnosis: by histology, or else the gravest among the answers that stand."""
    answers = state.stands.answers
    named = (
        [state.report.diagnosis] if state.report else [each.diagnosis for each in answers if each.diagnosis]
    )
    if named:
        gravest = max(named, key=lambda each: (list(Nature).index(each.nature), each is Diagnosis.MELANOMA))
        return gravest, truth_of(gravest)
    if not answers:
        return None, UNKNOWN
    return None, BENIGN if all(each.action is Action.NO_ACTION for each in answers) else UNSETTLED


def _waits(state: LesionState) -> tuple[int | None, int | None, int | None]:
    """The days that each step took.

    Each runs from the newest picture that its answer or report was about. A doubtful date gives none.
    """

    def first(results: Iterable[tuple[Answer | Histology, date]]) -> int | None:
        for result, day in sorted(results, key=lambda each: each[1])[:1]:
            about = [each for each in state.captures if each.id in pictures_of(result)]
            earlier = [each for each in about or state.captures if day_of(each) <= day]
            if earlier and not (earlier[-1].made.clock_doubtful or result.made.clock_doubtful):
                return (day - day_of(earlier[-1])).days
        return None

    results: list[Answer | Histology] = [*state.answers, *state.reports]
    return (
        first((each, day_of(each)) for each in state.answers),
        first((each, day_of(told)) for each in results if (told := state.step(Deed.TOLD, each))),
        first((each, each.reported or day_of(each)) for each in state.reports),
    )
