"""Moving a picture to the lesion that it shows, with all that was entered with it."""

from msgspec.structs import replace

from dermpi.care import checks
from dermpi.care.checklist import Checklist
from dermpi.care.entities import Lesion, Patient, Risk
from dermpi.care.events import Capture, Decision, Deed, Event, Observation, Step
from dermpi.care.history import MEASURES, History
from dermpi.errors import DermpiError
from dermpi.records.store import Store
from dermpi.wording import N_


def risks_that_go(source: Patient, target: Patient) -> list[Risk]:
    """The risks that a move gives its target, since they may have been told by the person in the picture."""
    return [each for each in Risk if source.risks.get(each) and not target.risks.get(each)]


def move(store: Store, id: str, target: Lesion, reason: str = "", *, leave_risks: bool = False) -> Capture:
    """Move a capture to a lesion of any patient, which is added if it is new.

    The lesion that it leaves is as if it had never been there, but that a patient who was told a result of
    someone else's picture is listed to hear so. A worry that could be about either lesion or patient is
    then under both. Consent never moves.
    """
    reason = checks.note(reason, N_("reason"))
    with store.transaction():
        capture, target = store.captures.get(id), store.lesions.add(target)
        if capture.lesion == target.id:
            return capture
        before = store.states.of(capture.lesion)
        pictures = before.pictures_with(capture)
        ids = {each.id for each in pictures}
        if any(report.capture in ids for report in before.reports):
            raise DermpiError(
                N_("Histology was entered for this picture. A clinician must retract it first.")
            )
        patient = store.patients.get(target.patient)
        if not leave_risks and (risks := risks_that_go(before.patient, patient)):
            store.patients.update(patient.id, risks=patient.risks | dict.fromkeys(risks, True))
        moved, *_ = (store.captures.move(each, target, reason) for each in pictures)
        entered = (each for each in before.all(Event) if isinstance(each, Decision | Observation))
        leaving: list[Event] = [each for each in entered if each.capture in ids]
        subjects = {name for each in leaving for name in each.ids}
        source, destination = store.states.of(capture.lesion), store.states.of(target.id)
        for answer in (each for each in before.replies if {*each.captures} & ids):
            if not destination.event(answer.id):
                store.events.receive(answer, target.id)
            if answer not in source.replies:
                store.events.drop(answer, capture.lesion)
                if target.patient == capture.patient:  # what they were told stays true
                    subjects.add(answer.id)
        for step in before.all(Step):
            if step.subject in subjects and step.deed is not Deed.RECEIVED:
                leaving.append(step)
                subjects |= step.ids
        for event in leaving:
            store.events.move(event, target.id)
        for worry in _reported_since(before, ids):
            if not store.states.of(target.id).event(worry.id):
                store.events.copy(replace(worry, capture=moved.id), target.id)
        if measures := _measures_missed(before.lesion, store.states.of(target.id), moved):
            store.events.add(replace(Observation(lesion=target.id, capture=moved.id), **measures))
    return moved


def _reported_since(history: History, pictures: set[str]) -> list[Observation]:
    """The worries that the clinic recorded without a picture, while one of these was the newest."""
    found, newest = [], None
    for each in history.all(Event):
        if history.is_from_a_hub(each):
            continue
        if isinstance(each, Capture) and each.judged:
            newest = each.id
        elif isinstance(each, Observation) and each.worrying and not each.capture and newest in pictures:
            found.append(each)
    return found


def _measures_missed(source: Lesion, there: History, moved: Capture) -> dict[str, float]:
    """The source's duration and diameter, if the moved picture would lose a warning or caveat without."""
    measures = {name: value for name in MEASURES if (value := getattr(source, name)) is not None}
    now, kept = (
        Checklist(there.patient, lesion, [moved])
        for lesion in (there.lesion, replace(there.lesion, **measures))
    )
    lost = not now.warning and (kept.warning or (kept.caveat and not now.caveat))
    return measures if lost and moved.judged else {}
