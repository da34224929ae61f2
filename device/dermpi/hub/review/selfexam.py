"""A patient's own photograph: whether their link is open, how soon to see a doctor, and filing it."""

import hashlib
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from enum import IntEnum, StrEnum
from functools import cached_property

from msgspec.structs import replace

from dermpi.arrays import Picture
from dermpi.atlas.cases import Modality
from dermpi.care.concerns import Reason
from dermpi.care.entities import Invitation
from dermpi.care.events import ALARMING, AWAITING_A_RESULT, Capture, Observation, SelfExam, Shown, Symptom
from dermpi.care.standing import is_urgent
from dermpi.care.state import Task
from dermpi.clinic.opinions import circumstances_of, for_a_clinic, unsearched
from dermpi.dicom.facts import derived_id
from dermpi.errors import DermpiError
from dermpi.hub.fleet.members import CodeUse, Fleet, Revocation
from dermpi.hub.hub import Hub
from dermpi.hub.mirror.history import MirroredLesion
from dermpi.records.invitations import digest_of
from dermpi.retrieval.results import Call, Opinion, Urgency
from dermpi.retrieval.search import Searcher
from dermpi.storage import clock
from dermpi.wording import N_

log = logging.getLogger(__name__)

MOST_PHOTOGRAPHS = 6  # by one link
KEPT_PIXELS = 4_000_000  # the least that a large photograph is reduced to; 12 megapixels stay whole
AUTHOR = "The patient"


class Within(IntEnum):
    """The days within which to see a doctor. There is no answer that says not to."""

    DAYS = 3
    FORTNIGHT = 14
    MONTH = 28


class Closure(StrEnum):
    UNKNOWN = "unknown"  # mistyped, erased, or still in the device's outbox
    ENDED = "ended"
    FULL = "full"


@dataclass(frozen=True)
class Link:
    invitation: Invitation
    history: MirroredLesion

    @property
    def photographs(self) -> list[Capture]:
        sent = self.history.captures
        return [each for each in sent if each.self_exam and each.self_exam.invitation == self.invitation.id]

    @property
    def full(self) -> bool:
        return len(self.photographs) >= MOST_PHOTOGRAPHS

    @cached_property
    def longest_wait(self) -> Within:
        """The longest wait that a new photograph may be told.

        A calm photograph relaxes nothing: no earlier advice, referral, answer, report or open concern.
        """
        history, recently = self.history, clock.now() - timedelta(Within.MONTH)
        earlier = self.photographs + [each for each in history.captures if each.made.at > recently]
        waits = [Within(each.self_exam.days) for each in earlier if each.self_exam]
        urgent = [
            is_urgent(each)
            for each in history.stands.answers
            if is_urgent(each) or each.action in AWAITING_A_RESULT
        ]
        urgent += [
            each.urgency is Urgency.URGENT for each in history.outstanding if each.task is not Task.TREAT
        ]
        urgent += [
            each.urgency is Urgency.URGENT for each in history.concerns if each.reason is not Reason.SELF_EXAM
        ]
        urgent += [True for each in history.all(Observation) if is_urgent(each) and each.made.at > recently]
        waits += [Within.DAYS if each else Within.FORTNIGHT for each in urgent]
        waits += [Within.FORTNIGHT for each in history.reports if is_urgent(each)]
        return min(waits, default=Within.MONTH)

    @property
    def due(self) -> date | None:
        """The nearest day to come that earlier advice named, since each new wait counts from today."""
        told = self.history.captures
        days = (each.made.at.date() + timedelta(each.self_exam.days) for each in told if each.self_exam)
        return min((day for day in days if day >= clock.now().date()), default=None)


class ClosedError(DermpiError):
    """A link that takes no photograph. It names no link that may be in the wrong hands."""

    def __init__(self, closure: Closure, link: Link | None = None) -> None:
        super().__init__(N_("The link is %(closure)s.", closure=closure))
        self.closure, self.link = closure, link


def open_link(hub: Hub, token: str) -> Link:
    """The link that a token opens, by the mirror as it stands."""
    id = digest_of(token)
    filed = hub.mirror.select("record = ? AND kind = 'invitation' ORDER BY ordinal DESC, seq", id)
    told = [each.fact.record for each in filed if isinstance(each.fact.record, Invitation)]
    history = hub.mirror.history(told[0].lesion) if told else None
    if not history or not Fleet(hub).device(history.clinic.device):
        raise ClosedError(Closure.UNKNOWN)
    if any(each.withdrawn for each in told) or _revoked_since(hub, history.clinic.device, told[0]):
        raise ClosedError(Closure.ENDED)
    if history.patient.refusals:  # after a refusal of sending, no withdrawal can leave the device
        raise ClosedError(Closure.ENDED)
    link = Link(told[0], history)
    if not link.invitation.open_at(clock.now()):
        raise ClosedError(Closure.ENDED, link)
    return link


def _revoked_since(hub: Hub, id: str, invitation: Invitation) -> bool:
    """Whether the device has been revoked since it gave the link.

    Enrolling a device again does not revive its links.
    """
    device = Fleet(hub).device(id)
    later = (hub.note(CodeUse, each.key) for each in hub.notes(Revocation) if each.at >= invitation.made.at)
    return bool(device and device.revoked) or any(use and use.device == id for use in later)


def how_soon(opinion: Opinion) -> Within:
    """The days within which the patient is to see a doctor.

    A photograph without an opinion counts as a referral, and so does one for photo review.
    """
    if opinion.urgency is Urgency.URGENT:
        return Within.DAYS
    return Within.MONTH if opinion.call is Call.NO_FLAG else Within.FORTNIGHT


def receive(
    hub: Hub,
    searcher: Searcher,
    link: Link,
    picture: Picture,
    answers: Mapping[Symptom, bool | None],
    *,
    lossy: bool = False,
) -> Within:
    """File a photograph, and return once the archive has it.

    Sent twice with the same answers, it is kept once.
    """
    history = link.history
    reported = tuple(each for each in ALARMING if answers.get(each))
    unsure = tuple(each for each in ALARMING if answers.get(each) is None)
    id = derived_id(link.invitation.id, hashlib.sha256(picture.tobytes()).hexdigest(), *reported, "", *unsure)
    # A spot of unknown site may be on a nail or a sole, for which the atlas cannot speak.
    in_doubt = unsure or history.lesion.site is None
    longest = min(link.longest_wait, Within.FORTNIGHT if in_doubt else Within.MONTH)
    if any(each.id == id for each in link.photographs):
        return longest
    if link.full:
        raise ClosedError(Closure.FULL, link)
    capture = Capture(
        id=id,
        lesion=history.lesion.id,
        patient=history.patient.id,
        modality=Modality.PHOTOGRAPH,
        imported=True,
        lossy=lossy,
        symptoms=reported,
        height=picture.shape[0],
        width=picture.shape[1],
    )
    shown = _judged(searcher, history, capture, picture)
    within = min(Within.DAYS if reported else how_soon(shown.opinion), longest)
    told = SelfExam(
        invitation=link.invitation.id, days=int(within), urgent=within is Within.DAYS, unsure=unsure
    )
    hub.tell(
        history, replace(capture, opinion=shown.opinion, self_exam=told), AUTHOR, picture=picture, shown=shown
    )
    return within


def receive_symptoms(hub: Hub, link: Link, answers: Mapping[Symptom, bool | None]) -> bool:
    """Keep what a patient reported with a photograph that did not arrive, once a day. False if nothing."""
    if reported := tuple(each for each in ALARMING if answers.get(each)):
        id = derived_id(link.invitation.id, clock.now().date(), *reported)
        if not link.history.event(id):
            hub.tell(
                link.history, Observation(id=id, lesion=link.history.lesion.id, symptoms=reported), AUTHOR
            )
    return bool(reported)


def _judged(searcher: Searcher, history: MirroredLesion, capture: Capture, picture: Picture) -> Shown:
    try:
        result = searcher.search(
            picture, circumstances=circumstances_of(history, capture, clock.now().date())
        )
    except Exception as error:  # whatever stops the software, the specialist must still get the photograph
        log.warning("A patient's photograph could not be searched: %r", error)
        return unsearched(N_("The photograph could not be searched."))
    return Shown.of(for_a_clinic(result), model=searcher.model_id, atlas=result.atlas)
