"""No restore gives back a consent that the patient has since refused."""

import shutil

import pytest

from dermpi.care.entities import CONSENTS, Consent
from dermpi.care.events import Capture
from dermpi.records.upkeep.backup import back_up
from dermpi.storage import folders
from tests.fixtures.clinic import days_ago, noise, visit
from tests.fixtures.news import answer, hear
from tests.fixtures.sending import MemoryArchive
from tests.records.test_backup import restored


def sent_from(store):
    (archive := MemoryArchive()).take(store)
    return {fact.patient.id for fact in archive.facts.values()}


@pytest.mark.parametrize("consent", CONSENTS)
@pytest.mark.parametrize("readable", [True, False])
def test_a_refusal_outlives_a_restore(store, data, stick, consent, readable):
    refusing, steady = (visit(store, **{consent: Consent(True)}).patient for _ in range(2))
    back_up(store, stick)
    with days_ago(3):
        refusal = getattr(store.patients.update(refusing, **{consent: Consent(False)}), consent)
    store.close()
    if not readable:
        (store.folder / folders.DATABASE).write_bytes(b"spoilt" * 2000)
    with restored(stick, data, replace=True) as fresh:
        kept = getattr(fresh.patients.get(refusing), consent)
        assert (kept.given, kept.made.at) == (False, refusal.made.at)
        assert sent_from(fresh) == ({steady} if consent == "sending" else {steady, refusing})


@pytest.mark.parametrize("backed_up_again", [False, True])
def test_consent_that_was_given_again_stands(store, data, stick, backed_up_again):
    patient = visit(store).patient
    if not backed_up_again:
        back_up(store, stick)
    for given in (False, True):
        store.patients.update(patient, sending=Consent(given))
        if backed_up_again:
            back_up(store, stick)
    with restored(stick, data, replace=True) as fresh:
        assert sent_from(fresh) == {patient}


def test_a_stick_keeps_a_refusal_for_its_older_backups_until_the_erasure(store, stick, tmp_path):
    patient = visit(store).patient
    shutil.copytree(folder := back_up(store, stick).folder, older := folder.with_name("older"))
    store.patients.update(patient, sending=Consent(False))
    shutil.move(older, aside := tmp_path / "aside")
    back_up(store, stick)
    with restored(shutil.move(aside, older), tmp_path / "new") as fresh:
        assert sent_from(fresh) == set()
        fresh.erase(patient)
        back_up(fresh, stick)
    assert not [*stick.rglob(f"{patient}_*"), *(tmp_path / "new").rglob(f"{patient}_*")]


def test_a_refusal_after_a_restore_stops_what_the_old_store_had_left(store, data, stick):
    refusing = visit(store).patient
    back_up(store, stick)
    store.captures.add(Capture(lesion=store.states.of_patient(refusing)[0].lesion.id), noise(1))
    newer = visit(store).patient
    with restored(stick, data, replace=True) as fresh:
        fresh.patients.update(refusing, sending=Consent(False))
        assert sent_from(fresh) == {newer}


def test_a_patient_whom_an_answer_brings_back_still_refuses(store, data, stick):
    back_up(store, stick)
    said = answer(store, (capture := visit(store, sending=Consent(True))).lesion)
    store.patients.update(capture.patient, sending=Consent(False))
    with restored(stick, data, replace=True) as fresh:
        hear(fresh, said)
        assert fresh.patients.get(capture.patient).refuses_sending
