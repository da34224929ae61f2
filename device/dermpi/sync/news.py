"""Filing what a hub has written. What cannot be filed is held, shown, and tried again."""

import logging
from collections.abc import Callable, Iterator
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from dermpi.care.entities import Invitation
from dermpi.care.events import Acknowledgement, Answer, Assignment, Capture, Histology, Observation
from dermpi.clinic.deciding import retract
from dermpi.clinic.receiving import receive
from dermpi.dicom import facts
from dermpi.dicom.facts import Fact
from dermpi.errors import DermpiError
from dermpi.records.store import Store
from dermpi.storage import bodies, clock
from dermpi.sync.programme import heed
from dermpi.sync.protocol import News, Report
from dermpi.sync.transports.hub_client import HubClient
from dermpi.wording import N_

log = logging.getLogger(__name__)

Retrieve = Callable[[tuple[str, str, str]], bytes]
"""The DICOM file with these UIDs."""

_ERASED = N_(
    "This patient was erased, and a backup brought them back. No specialist will see anything of "
    "theirs. Enter them as a new patient, move the new pictures there, and have the old record "
    "erased."
)


class _Named(msgspec.Struct):
    id: str


class _Addressed(msgspec.Struct):
    """What is read of a fact that cannot be read whole, so that erasing its patient reaches it."""

    patient: _Named


def pages(hub: HubClient, report: Report) -> Iterator[News]:
    while True:
        yield (news := hub.check_in(report))
        if not news.more or news.bookmark == report.bookmark:
            return
        report = replace(report, bookmark=news.bookmark)


def take(store: Store, news: News) -> int:
    """File a hub's facts, and return how many were new.

    Each is filed or held in the bookmark's transaction, so none is passed over.
    """
    for patient in filter(store.patients.find, news.erased):
        _erase_again(store, patient)
    with store.transaction():
        if news.send_again:
            store.outbox.queue_again()
        filed = sum(_file_or_hold(store, bytes(body), None) for body in [*news.facts, *(news.links or ())])
        if news.links is not None and not store.outbox.left_behind:  # or one may have yet to reach the hub
            store.invitations.may_lack_some = False
        for patient, withdrawals in news.withdrawals.items():
            store.patients.heed_withdrawals(patient, withdrawals)
        heed(store, news)
        store.inbox.note(bookmark=news.bookmark, public_address=news.public_address)
    return filed


def take_held(store: Store, retrieve: Retrieve) -> int:
    """Try again to file the facts that are held. Pictures are fetched here, outside any transaction."""
    filed = 0
    for held in store.inbox.held():
        if not held.of_an_erasure:
            filed += _file_or_hold(store, held.body, retrieve)
    return filed


def pictures_in(told: list[bytes]) -> Iterator[tuple[str, str, str]]:
    for body in told:
        with suppress(DermpiError):
            if (fact := facts.decode(body)).is_picture:
                yield fact.uids


def _erase_again(store: Store, patient: str) -> None:
    """Erase again a patient whom a backup has brought back, unless they have been seen since.

    A referral could then go with them.
    """
    if store.outbox.seen_since_a_restore(patient) or any(e.patient == patient for e in store.inbox.held()):
        store.inbox.hold(patient.encode(), patient, _ERASED)
    else:
        store.erase(patient)


def _file_or_hold(store: Store, body: bytes, retrieve: Retrieve | None) -> bool:
    try:
        new = _file(store, facts.decode(body), retrieve)
    except DermpiError as error:
        trouble = str(error)
    except Exception as error:  # it must not hide the ones after it
        log.exception("News could not be filed")
        trouble = N_("It could not be filed: %(name)s.", name=type(error).__name__)
    else:
        store.inbox.release(body)
        return new
    store.inbox.hold(body, _patient_of(body), trouble)
    return False


def _file(store: Store, fact: Fact, retrieve: Retrieve | None) -> bool:
    record = fact.record
    if fact.clinic.device != store.device:
        raise DermpiError(N_("It is meant for another device. Check the archive's user."))
    if isinstance(record, Assignment | Acknowledgement):
        return False
    if isinstance(record, Invitation):
        with store.transaction():
            if _recover_lesion(store, fact):
                store.invitations.recover(record)
        return False
    if not isinstance(record, Answer | Histology | Capture | Observation) or fact.event not in (
        "added",
        "retracted",
    ):
        raise DermpiError(N_("This dermpi does not know what to do with it. Update the device."))
    if not (
        fact.lesion and fact.lesion.id == record.lesion and fact.made.at.tzinfo and record.made.at.tzinfo
    ):
        raise DermpiError(N_("Its record contradicts itself."))
    if fact.event == "retracted" and not isinstance(record, Histology):
        raise DermpiError(N_("This dermpi cannot take back what it retracts. Update the device."))
    if record.made.at.year not in clock.YEARS:
        raise DermpiError(N_("Its date is impossible. Check the hub's clock."))
    if isinstance(record, Capture):
        return _file_picture(store, fact, record, retrieve)
    with store.transaction():
        before, here = store.audit.head(), _recover_lesion(store, fact)
        if here or isinstance(
            record, Answer
        ):  # an answer's picture may have gone to someone who is not erased
            receive(store, record)
        if here and fact.event == "retracted":
            retract(
                store, record.lesion, record.id, fact.reason.strip() or "Retracted on the hub.", fact.made
            )
        return store.audit.head() != before


def _file_picture(store: Store, fact: Fact, capture: Capture, retrieve: Retrieve | None) -> bool:
    from dermpi.imaging.loader import load_image

    if store.captures.find(capture.id) or store.is_erased(capture.id) or store.is_erased(fact.patient.id):
        return False
    with store.transaction():
        _recover_lesion(store, fact)
    if not retrieve:
        raise DermpiError(N_("The patient's photograph has not arrived yet."))
    picture = load_image(retrieve(fact.uids))
    store.captures.file(capture.id, picture, lambda: capture, shown=fact.shown, received=True)
    return True


def _recover_lesion(store: Store, fact: Fact) -> bool:
    """Add a fact's lesion if the store lacks it, or return False if it was erased.

    A restored store may never have had it, and the patient has to hear all the same.
    """
    patient = fact.patient
    if not fact.lesion or store.is_erased(patient.id):
        return False
    if not store.patients.find(patient.id):
        taken = store.patients.by_number(patient.number)
        number = f"{patient.number[:100]}-{patient.id[:4]}" if taken else patient.number
        store.patients.add(replace(patient, number=number, teaching_consent=False))  # it may be withdrawn
        store.patients.heed_refusals()
    store.lesions.add(replace(fact.lesion, patient=patient.id))
    return True


def _patient_of(body: bytes) -> str | None:
    try:
        return bodies.decode(_Addressed, body).patient.id
    except (msgspec.MsgspecError, UnicodeDecodeError, RecursionError):
        return None
