"""What is learnt after a decision is never drowned by what was said before it."""

import re

import pytest
from msgspec.structs import replace

from dermpi.care.entities import Consent, Risk
from dermpi.care.events import Action, Sign
from dermpi.care.programme import Silence
from dermpi.care.state import Task
from dermpi.clinic import examining
from dermpi.clinic.silence import set_silence
from dermpi.reports.words import Words
from tests.fixtures.care import owed
from tests.fixtures.clinic import days_ago
from tests.web.patients.desk import CHEST, mole, text_of
from tests.web.patients.test_one_state import do, views


def seen_last_week(desk, action, signs=None, duration_months=None, **form):
    with days_ago(7):
        capture = desk.stored(desk.new_lesion(desk.patient()))
        examining.note_history(
            desk.store, capture.id, (), signs, duration_months=duration_months, diameter_mm=None
        )
        desk.decide(capture, action, **form)
    assert desk.store.states.of(capture.lesion).plan.action == action
    return capture


@pytest.mark.parametrize("form", ["history", "details"])
@pytest.mark.parametrize("months", [3.0, 60.0])
def test_immunosuppression_learnt_later_lists_a_new_lesion(desk, store, calm, form, months):
    capture = seen_last_week(desk, "no_action", duration_months=months)
    path = f"/captures/{capture.id}/history" if form == "history" else f"/patients/{capture.patient}/details"
    number = store.patients.get(capture.patient).number
    fields = {"name": "Test Patient", "number": number, "phototype": "2", "duration_months": months}
    replies = [desk.post(path, immunosuppression="yes", **fields) for _ in range(2)]
    assert [each.status_code for each in replies] == [200, 200]
    assert ["calls for an urgent referral" in each.text for each in replies] == [months == 3, False]
    if months > 3:
        assert owed(store, capture.lesion) == []
        return
    assert store.states.of(capture.lesion).undecided.urgency == "urgent"
    said = views(desk, capture)
    assert "No visit is planned" not in said["sheet"]
    assert all("under immunosuppression" in said[name] for name in ("lesion", "letter"))
    desk.decide(capture, "refer", urgency="urgent")
    assert owed(store, capture.lesion) == ["answer"]


def test_bleeding_since_a_routine_referral_leaves_no_paper_calm(desk, calm):
    capture = seen_last_week(desk, "refer")
    before = views(desk, capture)
    desk.post(f"/captures/{capture.id}/history", symptoms="bleeding")
    after = views(desk, capture)
    for name, words in (("sheet", "heard nothing by"), ("letter", "Nothing flagged")):
        assert (words in before[name], words in after[name]) == (True, False)
    assert "calls for a quicker referral" in after["letter"]


def test_a_new_pictures_own_size_counts_in_its_score(desk, store, calm):
    first = desk.stored(desk.new_lesion(desk.patient(), mole(gain=0.5)))
    desk.post(f"/captures/{first.id}/history", irregular_shape="yes")
    retake = desk.follow_up(first.lesion, mole(gain=0.5))
    assert store.states.of(first.lesion).checklist.answers == {Sign.SHAPE: True, Sign.LARGE: True}
    assert retake.circumstances.warning == "A 7-point checklist score of 3"


def test_a_decision_says_which_review_it_ends(desk, calm):
    capture = seen_last_week(desk, "review", months="3")
    assert "takes the place of the review" in text_of(desk.get(f"/lesions/{capture.lesion}"))


@pytest.mark.parametrize(("silence", "chosen"), [(Silence.OFF, ["routine"]), (Silence.ALWAYS, [])])
def test_a_blind_referral_is_not_routine_by_default(desk, calm, silence, chosen):
    set_silence(desk.store, silence)
    page = desk.get(f"/results/{desk.new_lesion(desk.patient()).id}").text
    radios = re.findall(r'<input[^>]*name="urgency"[^>]*>', page)
    assert len(radios) == 3
    assert [re.search(r'value="(\w+)"', each)[1] for each in radios if "checked" in each] == chosen


def test_an_action_is_not_named_after_the_task_that_it_leaves():
    assert [Words().term(each) for each in (Action.TREAT, Action.RETAKE)] == ["Treat locally", "Retake"]


def test_advice_to_excise_leads_the_letter_of_a_photo_review(desk, calm):
    capture = seen_last_week(desk, "refer", urgency="photo_review")
    assert "No appointment is asked for" in views(desk, capture)["letter"]
    do(desk, capture.lesion, "answer", Task.ANSWER, action="excise", urgency="urgent", advice="This week")
    letter = views(desk, capture)["letter"]
    assert "No appointment is asked for" not in letter
    assert letter.index("Advised: excise, urgent") < letter.index("Refer, photo review")


def test_a_move_takes_the_risks_along_and_no_consent(desk, store, calm):
    risk = Risk.IMMUNOSUPPRESSION
    capture = desk.stored(desk.new_lesion(desk.patient(sending=Consent(True), teaching_consent=True)))
    desk.post(f"/captures/{capture.id}/history", duration_months="3", pacemaker="no", **{risk: "yes"})
    right = desk.patient("Another", risks={risk: False})
    path, query = f"/patients/{right.id}/move", {"move": capture.id, **CHEST}
    assert f"go with the picture: {Words().term(risk)}." in text_of(desk.get(path, **query))
    desk.post(path, query)
    after = store.captures.get(capture.id)
    assert (after.patient, after.opinion.urgency) == (right.id, "urgent")
    assert store.patients.get(right.id) == replace(right, risks={risk: True})
    assert store.patients.get(capture.patient).risks[risk]


@pytest.mark.parametrize("left", [False, True])
def test_moved_risks_count_for_the_other_lesions_unless_they_are_left(desk, store, calm, left):
    other = seen_last_week(desk, "no_action", duration_months=3.0)
    capture = desk.stored(desk.new_lesion(desk.patient("Wrong", risks={Risk.IMMUNOSUPPRESSION: True})))
    form = {"leave_risks": "on"} if left else {}
    page = desk.post(f"/patients/{other.patient}/move", {"move": capture.id, **CHEST}, **form)
    assert ("calls for an urgent referral" in page.text, bool(owed(store, other.lesion))) == (not left,) * 2
    assert bool(store.patients.get(other.patient).risks) != left
