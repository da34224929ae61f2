import dataclasses
from datetime import date
from unittest import mock

import pytest

from dermpi.care.entities import Lesion
from dermpi.care.events import Sign, Slot, Step
from dermpi.clinic import examining
from dermpi.clinic.slots import file_picture
from dermpi.errors import DermpiError
from dermpi.imaging.loader import encode_jpeg
from dermpi.retrieval.results import Call, Urgency
from tests.fixtures.care import owed
from tests.fixtures.clinic import days_ago
from tests.fixtures.review import always, shown
from tests.web.patients.desk import mole, text_of


def filed(desk, lesion, slot, seed=2, **fields):
    return file_picture(desk.store, desk.services.searcher, lesion, slot, encode_jpeg(mole(seed)), **fields)


def test_pictures_added_for_a_referral_take_their_slots_and_ask_for_no_new_decision(desk, store, calm):
    first = desk.stored(desk.new_lesion(desk.patient()))
    desk.decide(first, "refer")
    assert store.states.of(first.lesion).missing == [Slot.LOCATOR, Slot.CLOSE_UP]
    assert "Missing" in text_of(desk.get(f"/lesions/{first.lesion}/pictures"))
    added = {slot: filed(desk, first.lesion, slot) for slot in Slot if slot is not Slot.POLARISED}
    state = store.states.of(first.lesion)
    assert [each.slot for each in state.picture_set] == list(Slot)
    assert (state.latest.id, state.missing, owed(store, first.lesion)) == (first.id, [], ["answer"])
    assert [slot for slot, each in added.items() if each.opinion] == [Slot.NON_POLARISED, Slot.FURTHER]
    assert not any(each.change for each in added.values())


def test_added_dermoscopy_that_is_graver_than_the_referral_is_to_be_decided(desk, store, searcher):
    with always(searcher, Call.NO_FLAG):
        first = desk.stored(desk.new_lesion(desk.patient()))
    desk.decide(first, "refer")
    with always(searcher, Call.REFER, Urgency.URGENT):
        filed(desk, first.lesion, Slot.FURTHER)
    assert store.states.of(first.lesion).undecided.urgency == "urgent"


def test_a_picture_is_filed_once_and_a_file_that_is_none_is_refused(desk, store):
    lesion = desk.stored(desk.new_lesion(desk.patient())).lesion
    locator = filed(desk, lesion, Slot.LOCATOR)
    assert filed(desk, lesion, Slot.LOCATOR, seed=3, id=locator.id) == locator
    with pytest.raises(DermpiError):
        file_picture(store, desk.services.searcher, lesion, Slot.CLOSE_UP, b"no picture")
    assert store.states.of(lesion).missing == [Slot.CLOSE_UP]


def test_one_tap_takes_both_lights_which_are_compared_and_moved_as_one(desk, store, calm, both_lights):
    patient = desk.patient()
    with days_ago(90):
        lesion = desk.stored(desk.new_lesion(patient)).lesion
    earlier = store.states.of(lesion).picture_set
    lead = desk.stored(desk.follow_up(lesion, mole(degrees=20)))
    state = store.states.of(lesion)
    assert [each.slot for each in state.picture_set] == [Slot.POLARISED, Slot.NON_POLARISED]
    assert [each.change["since"] for each in state.picture_set] == [each.id for each in earlier]
    assert state.latest == lead
    desk.decide(lead, "no_action")
    assert owed(store, lesion) == []
    desk.post(f"/patients/{patient.id}/move", {"move": state.picture_set[1].id, "place": "Chin"})
    left, there = store.states.of_patient(patient.id)
    assert (left.picture_set, len(there.picture_set), there.plan.action) == (earlier, 2, "no_action")


def opinions(searcher, call_for):
    """Each picture gets the call that `call_for` gives it, or with None is refused."""
    search = searcher.search

    def judged(picture, *given, **options):
        call = call_for(picture)
        opinion = shown(call or Call.NONE, Urgency.URGENT).opinion
        return dataclasses.replace(search(picture, *given, **options), opinion=opinion, refused=call is None)

    return mock.patch.object(searcher, "search", judged)


@pytest.mark.parametrize(
    ("second", "advice", "flag"), [(Call.REFER, "Refer urgently", "urgent"), (None, "Nothing flagged", None)]
)
def test_the_graver_light_decides_unless_it_is_spoilt(
    desk, store, station, searcher, both_lights, second, advice, flag
):
    taken = station.capture_both()
    calls = {taken[0].view: Call.NO_FLAG, taken[1].view: second}  # they are searched side by side
    with mock.patch.object(station, "capture_both", return_value=taken), opinions(searcher, calls.get):
        examination = desk.new_lesion(desk.patient())
    state = store.states.of(desk.stored(examination).lesion)
    for path in (f"/results/{examination.id}", f"/lesions/{state.lesion.id}"):
        assert advice in text_of(desk.get(path))
    assert (state.undecided.urgency, len(state.picture_set)) == (flag, 2)


def test_a_close_up_is_judged_only_without_dermoscopy_and_never_leads_it(desk, store, searcher):
    lesion = store.lesions.add(Lesion(patient=desk.patient().id)).id
    calls = iter((Call.REFER, Call.NO_FLAG))
    with opinions(searcher, lambda _: next(calls)):
        close_up = filed(desk, lesion, Slot.CLOSE_UP)
        assert store.states.of(lesion).opinion.call is Call.REFER
        dermoscopy = filed(desk, lesion, Slot.POLARISED)
    state = store.states.of(lesion)
    assert (state.latest, state.opinion.call, state.earlier_than(dermoscopy)) == (
        dermoscopy,
        Call.NO_FLAG,
        [],
    )
    assert close_up in state.unjudged


def test_the_prompt_is_skipped_only_with_a_reason(desk, store, calm):
    first = desk.stored(desk.new_lesion(desk.patient(phone="0100")))
    assert "Skip the rest" in text_of(desk.decide(first, "refer"))
    path, subjects = f"/lesions/{first.lesion}/pictures", store.states.of(first.lesion).most_pressing_referral
    assert "focuses only on the skin" in text_of(desk.post(f"{path}/locator"))
    assert desk.post(f"{path}/skip", subjects=subjects).status_code == 422
    for _ in range(2):
        desk.post(f"{path}/skip", subjects=subjects, usual="No other camera")
    assert [each.note for each in store.states.of(first.lesion).all(Step)] == ["No other camera"]
    assert "Skip the rest" not in text_of(desk.get(path))


def test_a_transplant_patients_new_painful_lesion_is_referred_urgently(desk, store):
    patient = desk.patient(born=date(1951, 1, 1), note="Kidney, 2019")
    quiet, examination = desk.new_lesion(patient, mole(2)), desk.new_lesion(patient)
    capture = desk.stored(examination)
    history = {"symptoms": "pain", "duration_months": "2", "diameter_mm": "12", "examination": examination.id}
    page = desk.post(
        f"/captures/{capture.id}/history", immunosuppression="yes", earlier_skin_cancer="yes", **history
    )
    assert "Refer urgently A new or troublesome lesion under immunosuppression" in text_of(page)
    assert desk.stored(quiet).opinion.call is not Call.NO_FLAG
    text = text_of(desk.get(f"/lesions/{capture.lesion}"))
    for words in ("At least 2 of 10", "Yes Immunosuppression; Earlier skin cancer Not asked", "Kidney, 2019"):
        assert words in text


def test_a_score_of_three_on_the_prompt_offers_the_urgent_referral_and_a_slip_can_be_undone(
    desk, store, calm
):
    first = desk.stored(desk.new_lesion(desk.patient()))
    desk.decide(first, "refer")
    path, form = (
        f"/captures/{first.id}/history",
        {"origin": "referral", "irregular_shape": "yes", "seven_mm_or_more": "no"},
    )
    assert "Change it to: urgent" in text_of(desk.post(path, oozing="yes", rest="no", **form))
    assert not store.states.of(first.lesion).checklist.unasked
    assert "Change it to" not in text_of(desk.post(path, oozing="", **form))
    state = store.states.of(first.lesion)
    assert (state.checklist.unasked, state.checklist.score, owed(store, first.lesion)) == (
        [Sign.OOZING],
        2,
        ["answer"],
    )


def test_a_sign_reported_between_visits_adds_to_the_score(desk, store, calm):
    with days_ago(20):
        first = desk.stored(desk.new_lesion(desk.patient()))
        examining.note_history(
            store, first.id, (), {Sign.SHAPE: True}, duration_months=None, diameter_mm=None
        )
        desk.decide(first, "no_action")
    desk.post(f"/captures/{first.id}/history", irregular_shape="yes", oozing="no")
    assert owed(store, first.lesion) == []
    desk.post(f"/captures/{first.id}/history", irregular_shape="yes", symptoms="itch")
    assert store.states.of(first.lesion).undecided.urgency == "urgent"
    assert desk.stored(desk.follow_up(first.lesion, mole())).opinion.urgency == "urgent"


def test_consent_is_recorded_with_the_details_and_a_refusal_stops_the_camera(desk, store):
    patient = desk.patient()
    page = desk.post(
        f"/patients/{patient.id}/details", name="Ida", photography="no", sending="no", pacemaker="yes"
    )
    assert "Photography is refused" in text_of(page)
    assert store.patients.get(patient.id).risks == {"pacemaker": True}
    refused = desk.post(f"/patients/{patient.id}/new-lesion", {"place": "Chin"})
    assert ("refused photography" in text_of(refused), store.captures.ids()) == (True, [])
