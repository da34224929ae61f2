"""Retakes, biopsies, local treatment, margins and consent, between a device and a hub."""

import pytest

from dermpi.atlas.diagnoses import Diagnosis
from dermpi.care.concerns import Reason
from dermpi.care.entities import Consent
from dermpi.care.events import Action, Histology, Margins, Slot, Subtype
from dermpi.care.state import Task
from dermpi.clinic import deciding
from dermpi.dicom import facts
from dermpi.errors import DermpiError
from dermpi.hub.gateway.news import news_for
from dermpi.hub.mirror.queue import Tray, Wanted
from dermpi.hub.review import answers
from dermpi.records.states import Worklist
from dermpi.retrieval.results import Urgency
from tests.fixtures.care import listed, owed, read_all, subjects, tell_all
from tests.fixtures.clinic import days_ago
from tests.fixtures.review import shown


@pytest.fixture
def lesion(pair):
    capture = pair.capture(opinion=shown())
    pair.decide(capture, Action.REFER, urgency=Urgency.URGENT)
    pair.sync()
    return capture.lesion


def say(pair, lesion, action, **fields):
    answers.answer(pair.hub, pair.draft(lesion, action, **fields), "Specialist")
    pair.sync()
    read_all(pair.store, lesion)


def reasons(pair, lesion):
    pair.sync()
    return {each.reason for each in pair.hub.history(lesion).concerns}


def test_a_retake_keeps_the_referral_open_until_each_picture_is_there(pair, lesion):
    say(pair, lesion, Action.RETAKE, slots=(Slot.LOCATOR, Slot.NON_POLARISED), advice="Out of focus")
    first = listed(pair.store, Worklist.REFERRALS)[0].duty
    assert (first.task, first.urgency, owed(pair.store, lesion)) == ("retake", "urgent", ["retake", "answer"])
    assert pair.store.lists.count(Worklist.REFERRALS) == 1
    assert reasons(pair, lesion) == {"referred", "retake_asked"}
    assert not pair.queue.count(Wanted(unless=Reason.RETAKE_ASKED))
    pair.capture(lesion, overview=True)
    assert pair.store.states.of(lesion).wanted == [Slot.NON_POLARISED]
    pair.capture(
        lesion, shown(), light="non_polarised", completes=pair.store.states.of(lesion).most_pressing_referral
    )
    assert (owed(pair.store, lesion), reasons(pair, lesion)) == (["answer"], {"referred", "retaken"})
    say(pair, lesion, Action.NO_ACTION)
    assert (owed(pair.store, lesion), reasons(pair, lesion)) == (["tell"], set())


@pytest.mark.parametrize("urgency", [Urgency.URGENT, Urgency.ROUTINE])
@pytest.mark.parametrize("because", ["referred", "advised", "undecided"])
def test_a_request_to_retake_is_as_urgent_as_its_lesion(pair, because, urgency):
    capture = pair.capture(opinion=shown(urgency=urgency if because == "undecided" else Urgency.ROUTINE))
    if because != "undecided":
        pair.decide(capture, Action.REFER, urgency=urgency)
    pair.sync()
    if because == "advised":
        say(pair, capture.lesion, Action.EXCISE, urgency=urgency)
    asked = pair.draft(capture.lesion, Action.RETAKE, slots=(Slot.LOCATOR,), advice="Out of focus")
    answers.answer(pair.hub, asked, "Specialist")
    pair.sync()
    chased = pair.hub.mirror.database.column("SELECT due FROM queue WHERE tray = ?", int(Tray.UNACKNOWLEDGED))
    assert (pair.store.lists.count_urgent_news(), any(chased)) == (urgency is Urgency.URGENT,) * 2
    assert pair.store.states.of(capture.lesion).duty(Task.RETAKE).urgency is urgency


def test_a_retake_replaces_no_advice_and_can_be_declined_with_a_reason(pair, lesion):
    say(pair, lesion, Action.EXCISE)
    tell_all(pair.store, lesion)
    say(pair, lesion, Action.RETAKE, slots=(Slot.LOCATOR,), advice="For the surgeon")
    assert owed(pair.store, lesion) == ["retake", "result"]
    deciding.skip(pair.store, lesion, subjects(pair.store, lesion, Task.RETAKE), "She has moved away")
    assert (owed(pair.store, lesion), reasons(pair, lesion)) == (["result"], {"retaken"})


def test_a_biopsy_waits_for_histology_and_local_treatment_for_its_record(pair, lesion):
    say(pair, lesion, Action.BIOPSY)
    tell_all(pair.store, lesion)
    assert [(each.task, each.action) for each in pair.store.states.of(lesion).duties] == [
        ("result", "biopsy")
    ]
    say(pair, lesion, Action.TREAT, advice="Freeze it", diagnosis=Diagnosis.BENIGN_KERATOSIS)
    tell_all(pair.store, lesion)
    assert [(each.task, each.urgency) for each in pair.store.states.of(lesion).duties] == [
        ("treat", "routine")
    ]
    deciding.record_treatment(pair.store, lesion, subjects(pair.store, lesion, Task.TREAT), "Frozen", 3)
    assert owed(pair.store, lesion) == ["review"]


@pytest.mark.parametrize(
    ("action", "fields", "why"),
    [
        (Action.RETAKE, {"advice": "Blurred"}, "Choose the pictures"),
        (Action.RETAKE, {"slots": (Slot.LOCATOR,), "advice": ""}, "why"),
        (
            Action.RETAKE,
            {"slots": (Slot.LOCATOR,), "advice": "A", "diagnosis": Diagnosis.MELANOMA},
            "no diagnosis",
        ),
        (Action.TREAT, {"advice": ""}, "what treatment"),
        (Action.TREAT, {"advice": "Cream", "diagnosis": Diagnosis.MELANOMA}, "not treated locally"),
    ],
)
def test_an_answer_that_cannot_be_acted_on_is_refused(pair, lesion, action, fields, why):
    with pytest.raises(DermpiError, match=why):
        say(pair, lesion, action, **fields)


def test_the_invasive_report_stands_whatever_comes_later(pair, lesion):
    def report(subtype, **fields):
        return deciding.add_histology(
            pair.store, Histology(lesion=lesion, diagnosis=subtype.diagnosis, subtype=subtype, **fields)
        )

    invasive = report(Subtype.INVASIVE_MELANOMA, breslow_mm=0.8, margins=Margins.INVOLVED)
    report(Subtype.MELANOMA_IN_SITU, margins=Margins.CLEAR, margin_mm=5)
    pair.sync()
    assert pair.hub.history(lesion).report == invasive
    with pytest.raises(DermpiError, match="no Breslow"):
        report(Subtype.MELANOMA_IN_SITU, breslow_mm=0.5)
    with pytest.raises(DermpiError, match="Only clear margins"):
        report(Subtype.BOWENS_DISEASE, margins=Margins.INVOLVED, margin_mm=1)


def test_a_device_of_the_first_release_gets_the_new_answers_in_words(pair, lesion):
    say(pair, lesion, Action.RETAKE, slots=(Slot.CLOSE_UP,), advice="No ruler.")
    say(pair, lesion, Action.BIOPSY, advice="Punch.")
    draft = Histology(
        lesion=lesion,
        diagnosis=Diagnosis.MELANOMA,
        subtype=Subtype.MELANOMA_IN_SITU,
        margins=Margins.INVOLVED,
    )
    answers.add_histology(pair.hub, draft, "Specialist")
    bodies = [bytes(each) for each in news_for(pair.hub, pair.store.device, "", 1).facts]
    retake, biopsy, report = (facts.decode(each).record for each in bodies)
    assert all(each.startswith(b'{"version":1') for each in bodies)
    assert (retake.action, retake.advice) == ("refer", "Do not refer yet, but retake close-up. No ruler.")
    assert (biopsy.action, biopsy.advice) == ("refer", "Instead of referring, take a biopsy. Punch.")
    assert report.note == "Melanoma in situ, margins involved."


def test_a_record_stays_on_the_device_while_its_patient_refuses_sending(pair):
    capture, other = pair.capture(), pair.capture()
    pair.store.patients.update(capture.patient, sending=Consent(False))
    pair.decide(capture, Action.REFER)
    pair.sync()
    assert not any(capture.patient.encode() in body for body in pair.hub.archive.bodies.values())
    assert (bool(pair.hub.mirror.history(other.lesion)), pair.store.outbox.backlog().waiting) == (True, 0)
    pair.store.patients.update(capture.patient, sending=Consent(True))
    assert reasons(pair, capture.lesion) == {"referred"}


def test_a_hub_hears_of_a_later_refusal_and_of_nothing_more(pair, lesion):
    pair.store.patients.update(pair.store.lesions.get(lesion).patient, sending=Consent(False))
    pair.capture(lesion)
    pair.sync()
    there = pair.hub.history(lesion)
    assert (there.patient.refuses_sending, len(there.captures)) == (True, 1)


def test_a_consent_keeps_its_date_until_the_answer_changes(pair, lesion):
    patients, id = pair.store.patients, pair.store.lesions.get(lesion).patient
    with days_ago(30):
        given = patients.update(id, photography=Consent(True)).photography
    assert patients.update(id, photography=Consent(True), note="Again").photography == given
    refused = patients.update(id, photography=Consent(False)).photography.made
    assert (refused.at.date(), refused.by) == (pair.store.today(), "Nurse")
    with pytest.raises(DermpiError, match="refused photography"):
        pair.capture(lesion)
