"""A move loses nothing that raised concern about the lesion."""

import pytest

from dermpi.care.entities import Risk
from dermpi.care.events import Action, Observation, Symptom
from dermpi.clinic import examining
from dermpi.retrieval.results import Urgency
from tests.fixtures.care import move_to, owed
from tests.fixtures.clinic import days_ago
from tests.fixtures.review import shown


def bleeding_since(pair, lesion=None):
    with days_ago(7):
        capture = pair.capture(lesion, shown())
        pair.decide(capture, Action.NO_ACTION)
    examining.note_history(
        pair.store, capture.id, (Symptom.BLEEDING,), duration_months=None, diameter_mm=None
    )
    return capture


def elsewhere(pair):
    with days_ago(30):
        pair.decide(capture := pair.capture(opinion=shown()), Action.NO_ACTION)
    return capture.lesion


@pytest.mark.parametrize("referred", [False, True])
def test_what_was_reported_since_a_picture_is_under_both_lesions(pair, referred):
    target, capture = elsewhere(pair), bleeding_since(pair)
    if referred:
        pair.decide(capture, Action.REFER, urgency=Urgency.URGENT)
    move_to(pair.store, capture.id, target)
    pair.sync()
    for read in (pair.store.states.of, pair.hub.history):
        assert [[*read(each).symptoms] for each in (capture.lesion, target)] == [[Symptom.BLEEDING]] * 2
        assert [(each.task, each.urgency) for each in read(target).duties] == [
            ("answer" if referred else "decide", "urgent")
        ]
    pair.store.erase(capture.patient)
    pair.sync()
    assert [*pair.store.states.of(target).symptoms] == [*pair.hub.history(target).symptoms] != []


def test_moving_to_and_fro_repeats_no_report(pair):
    target, capture = elsewhere(pair), bleeding_since(pair)
    for lesion in (target, capture.lesion, target):
        move_to(pair.store, capture.id, lesion)
    counts = [len(pair.store.states.of(each).all(Observation)) for each in (capture.lesion, target)]
    assert counts == [1, 1]


def test_what_was_reported_beside_another_picture_stays(pair):
    target, stray = elsewhere(pair), pair.store.states.of(elsewhere(pair)).latest
    bleeding_since(pair, stray.lesion)
    move_to(pair.store, stray.id, target)
    assert (owed(pair.store, stray.lesion), owed(pair.store, target)) == (["decide"], [])


@pytest.mark.parametrize("risks", [{}, {Risk.IMMUNOSUPPRESSION: True}])
def test_an_earlier_measure_goes_along_if_the_concern_rests_on_it(pair, risks):
    target, first = elsewhere(pair), pair.capture(opinion=shown())
    pair.store.patients.update(first.patient, risks=risks)
    examining.note_history(pair.store, first.id, (), duration_months=3.0, diameter_mm=None)
    move_to(pair.store, pair.capture(first.lesion, shown()).id, target)
    there = pair.store.states.of(target)
    assert (there.lesion.duration_months, bool(there.checklist.warning)) == (
        (3, True) if risks else (None, False)
    )
