"""A device against a real hub and Orthanc, by the commands."""

import json
import os
import subprocess
import threading
from contextlib import closing
from datetime import timedelta

import numpy as np
import pytest
from msgspec.structs import replace

from dermpi.care.entities import Consent, new_id
from dermpi.care.events import Action, Answer, Capture, SelfExam
from dermpi.hub.fleet.members import Fleet
from dermpi.records.states import Worklist
from dermpi.records.store import Store
from dermpi.records.upkeep.backup import back_up, backups_at, restore
from dermpi.records.upkeep.vault import Vault
from dermpi.retrieval.results import Urgency
from dermpi.storage import clock
from dermpi.sync import courier, enrolment, protocol
from dermpi.sync.exchange import HubTask
from dermpi.sync.sender import Sender
from dermpi.sync.transport import ArchiveError, Trouble
from dermpi.sync.transports import hub_client
from dermpi.sync.transports.connecting import connect
from tests.fixtures.care import decide_on, listed, move_to, read_all
from tests.fixtures.clinic import PASSPHRASE, cheap_keys, new_store, noise, visit
from tests.fixtures.facts import dicom_errors
from tests.fixtures.network import DERMPI, until

pytestmark = pytest.mark.isolated


@pytest.fixture
def store(tmp_path):
    with cheap_keys(), new_store(tmp_path / "data") as opened:
        yield opened


@pytest.fixture
def run(dermpi, store, tmp_path):
    (secret := tmp_path / "passphrase").write_text(PASSPHRASE)

    def run(*words, status=0, data="data", **env):
        where = ["--data", tmp_path / data] if data else []
        result = dermpi(*words, *where, "--json", env={"DERMPI_PASSPHRASE_FILE": str(secret), **env})
        assert result.exit_code == status, result.output
        return result.stderr if status else json.loads(result.stdout)

    return run


@pytest.fixture
def code(hub):
    return lambda: Fleet(hub).issue_code("Test clinic", "Administrator")[0]


def advise(hub, capture):
    hub.catch_up()
    record = Answer(
        lesion=capture.lesion, action=Action.EXCISE, urgency=Urgency.URGENT, captures=(capture.id,)
    )
    return hub.tell(hub.history(capture.lesion), record, "Specialist").record


def send_photograph(hub, capture):
    own = SelfExam(invitation=new_id(), days=3, urgent=True)
    draft = Capture(
        lesion=capture.lesion, patient=capture.patient, width=64, height=48, imported=True, self_exam=own
    )
    return hub.tell(hub.history(capture.lesion), draft, "Patient", picture=noise(5)).record


def test_the_loop_with_a_bare_credential(run, store, hub, gateway, enrol):
    login = enrol(store)
    env = {"DERMPI_ARCHIVE_USER": login.user, "DERMPI_ARCHIVE_PASSWORD": login.password}
    decide_on(store, capture := visit(store))
    assert run("sync", "--archive", gateway, **env)["stored"] == 2
    answer = advise(hub, capture)
    said = run("sync", "--archive", gateway, **env)
    assert (said["received"], said["urgent"], said["waiting"]) == (1, 1, 0)
    read_all(store, capture.lesion)
    assert run("sync", "--archive", gateway, **env)["received"] == 0
    hub.catch_up()
    assert answer.id in hub.history(capture.lesion).acknowledged


def test_enrolment_survives_a_lost_reply_and_a_revocation(run, store, hub, gateway, code, monkeypatch):
    def lost(link, application):
        hub_client.apply(link, application)
        raise ArchiveError(Trouble.CUT, "The link was cut.")

    assert "does not know that code" in run("enrol", gateway, "--code", "BBBB-BBBB-BBBB", status=1)
    assert enrolment.pending(store) is None
    with monkeypatch.context() as patch:
        patch.setattr(enrolment, "apply", lost)
        assert "asks again" in run(
            "enrol", gateway.removesuffix("/dicom-web"), "--code", code().lower(), status=1
        )
    visit(store)
    assert (run("sync", "--archive", f"{gateway}/")["stored"], store.inbox.hub.clinic) == (1, "Test clinic")
    Fleet(hub).revoke(store.device, "Administrator")
    assert "revoked" in run("sync", status=1)
    assert store.outbox.contact.needs_a_person
    run("enrol", gateway, "--code", code())
    visit(store)
    assert run("sync")["stored"] == 1


def test_plain_orthanc_is_no_hub(run, store, orthanc):
    assert "user and password" in run("enrol", orthanc.url, "--code", "BBBB-BBBB-BBBB", status=1)
    visit(store)
    env = {"DERMPI_ARCHIVE_USER": orthanc.user, "DERMPI_ARCHIVE_PASSWORD": orthanc.password}
    said = run("sync", "--archive", orthanc.url, **env)
    assert (said["stored"], said["trouble"], store.inbox.hub) == (1, None, None)


def test_an_erasure_is_remembered_though_nothing_had_arrived(run, store, hub, gateway, code):
    run("enrol", gateway, "--code", code())
    run("sync")
    store.erase((capture := visit(store)).patient)
    assert run("sync")["deleted"] == 1
    hub.catch_up()
    assert hub.mirror.has_tombstone(store.device, capture.patient)


def test_no_erasure_counts_as_done_while_the_hub_is_not_answering(run, store, gateway, code, monkeypatch):
    run("enrol", gateway, "--code", code())
    run("sync")
    store.erase(visit(store).patient)
    monkeypatch.setattr(protocol, "HELLO", "/elsewhere")
    assert "No hub answers" in run("sync", status=1)
    assert store.outbox.backlog().deletions == 1


def test_a_restored_archive_is_noticed_and_filled_again(run, store, hub, gateway, code, orthanc):
    run("enrol", gateway, "--code", code())
    capture = visit(store)
    run("sync")
    (lost,) = hub.catch_up() or hub.history(capture.lesion).facts
    hub.archive.delete(lost.instance)
    hub.mirror.clear()
    assert run("sync")["stored"] == 1
    assert lost.fact.uids[2] in orthanc.uids()


def test_a_patients_photograph_joins_the_timeline_and_can_be_moved(
    run, store, hub, gateway, code, orthanc, tmp_path
):
    run("enrol", gateway, "--code", code())
    capture, other = visit(store), visit(store)
    decide_on(store, capture, action=Action.NO_ACTION)
    run("sync")
    hub.catch_up()
    photograph = send_photograph(hub, capture)
    said = run("sync")
    assert (said["received"], said["stored"], said["urgent"], said["not_filed"]) == (1, 0, 1, [])
    assert store.captures.get(photograph.id).made == photograph.made
    assert np.array_equal(store.captures.picture(photograph.id), noise(5))
    assert [each.duty.subjects[0] for each in listed(store, Worklist.UNDECIDED)] == [photograph.id, other.id]
    summary = store.states.of(capture.lesion)
    assert (summary.latest.id, summary.plan) == (capture.id, None)
    move_to(store, photograph.id, other.lesion)
    read_all(store, other.lesion)
    assert (run("sync")["stored"], store.lists.count(Worklist.NEWS)) == (3, 0)
    assert not any(dicom_errors(data, tmp_path) for data in orthanc.instances().values())
    store.erase(other.patient)
    run("sync")
    assert len(hub.catch_up() or hub.history(capture.lesion).facts) == 2


def test_a_site_with_no_network_enrols_and_is_answered_by_stick(run, store, hub, gateway, code, tmp_path):
    (stick := tmp_path / "stick").mkdir()
    given = code()

    def round_trip():
        run("bundle", "pack", stick, "--anywhere")
        run("bundle", "deliver", stick, "--archive", gateway, data=None, DERMPI_ENROLMENT_CODE=given)
        return run("bundle", "pack", stick, "--anywhere")

    enrolment.begin(store, "hub.invalid", given)
    decide_on(store, capture := visit(store))
    assert (round_trip()["confirmed"], store.inbox.hub.clinic) == (2, "Test clinic")
    answer = advise(hub, capture)
    send_photograph(hub, capture)
    assert (round_trip()["received"], store.lists.count_urgent_news(), store.inbox.held()) == (2, 2, [])
    read_all(store, capture.lesion)
    assert (round_trip()["received"], store.outbox.backlog().waiting) == (0, 0)
    assert answer.id in (hub.catch_up() or hub.history(capture.lesion)).acknowledged


def test_one_backup_restored_twice_under_a_wrong_clock(run, store, hub, gateway, code, tmp_path, monkeypatch):
    run("enrol", gateway, "--code", code())
    capture = visit(store, teaching_consent=True)
    (stick := tmp_path / "stick").mkdir()
    back_up(store, stick)
    for data, days, fields in (("first", 0, {"note": "Seen"}), ("second", 9, {"teaching_consent": False})):
        with monkeypatch.context() as patch:
            patch.setattr(clock, "now", lambda then=clock.now() - timedelta(days): then)  # noqa: B008
            restore(backups_at(stick)[0], PASSPHRASE, tmp_path / data)
        with Store.unlock(tmp_path / data, PASSPHRASE) as fresh:
            fresh.patients.update(capture.patient, **fields)
        run("sync", data=data)
    assert not (hub.catch_up() or hub.history(capture.lesion)).patient.teaching_consent


def test_the_courier_enrols_and_checks_in_with_nothing_to_send(
    store, hub, gateway, code, tmp_path, monkeypatch
):
    class Noticing(HubTask):
        def report(self, store, report):
            return replace(report, model="the model")

        def run(self, store, hub, news):
            if store.lists.count_urgent_news():
                answered.set()
            checked_in.set()

    monkeypatch.setattr(courier, "LOOK_EVERY_SECONDS", 0.01)
    monkeypatch.setattr(courier, "CHECK_IN_SECONDS", 0.1)
    checked_in, answered, capture = threading.Event(), threading.Event(), visit(store)
    enrolment.begin(store, gateway, code())
    (vault := Vault(tmp_path / "data")).unlock(PASSPHRASE)
    (carrier := courier.Courier(vault)).tasks.append(Noticing())
    carrier.start()
    try:
        assert checked_in.wait(60)
        advise(hub, capture)
        assert answered.wait(60)
    finally:
        carrier.stop()
        vault.close()
    assert Fleet(hub).device(store.device).contact.report.model == "the model"


@pytest.fixture
def new_card(run, store, tmp_path):
    """Backs up now, and gives what restores that backup into the folder "new"."""

    def back():
        run("sync")
        (stick := tmp_path / "stick").mkdir()
        back_up(store, stick)

        def restored():
            restore(backups_at(stick)[0], PASSPHRASE, tmp_path / "new")
            return Store.unlock(tmp_path / "new", PASSPHRASE)

        return restored

    return back


def test_a_new_card_revives_no_withdrawn_consent(run, store, hub, gateway, code, new_card):
    def consents():
        hub.catch_up()
        return [hub.history(each.lesion).patient.teaching_consent for each in (changed, steady)]

    run("enrol", gateway, "--code", code())
    changed, steady = (visit(store, teaching_consent=True) for _ in range(2))
    restored = new_card()
    store.patients.update(changed.patient, teaching_consent=False)
    run("sync")
    with restored() as fresh:
        fresh.patients.update(changed.patient, phone="555 0100")
        decide_on(fresh, changed)
        account = fresh.outbox.account
        with closing(connect(account.address, account.user, account.password)) as link:
            list(Sender(fresh, link, account.address).run())  # and the link drops before the check-in
        assert consents() == [False, True]
        run("sync", data="new")
        assert [fresh.patients.get(each.patient).teaching_consent for each in (changed, steady)] == consents()
        fresh.patients.update(changed.patient, teaching_consent=True)
        run("sync", data="new")
        assert consents() == [True, True]


def test_a_new_card_hears_of_a_refusal_before_it_sends(run, store, hub, gateway, code, new_card):
    run("enrol", gateway, "--code", code())
    refusing, relenting = visit(store), visit(store)
    restored = new_card()
    for each, given in ((refusing, False), (relenting, False), (relenting, True)):
        store.patients.update(each.patient, sending=Consent(given))
    run("sync")
    with restored() as fresh:
        for each in (refusing, relenting):
            fresh.captures.add(Capture(lesion=each.lesion), noise(1))
        run("sync", data="new")
        assert fresh.patients.get(refusing.patient).refuses_sending
    hub.catch_up()
    assert [len(hub.history(each.lesion).captures) for each in (refusing, relenting)] == [1, 2]


def test_a_new_card_erases_again_but_never_drops_a_referral_unsaid(run, store, gateway, code, new_card):
    run("enrol", gateway, "--code", code())
    gone, back, kept = (visit(store) for _ in range(3))
    restored = new_card()
    store.erase(gone.patient), store.erase(back.patient)
    run("sync")
    with restored() as fresh:
        decide_on(fresh, back)
        for _ in range(2):
            (said,) = run("sync", data="new")["not_filed"]
            assert "No specialist will see" in str(said)
        assert [bool(fresh.captures.find(each.id)) for each in (gone, back, kept)] == [False, True, True]
        assert [each.patient for each in fresh.inbox.held()] == [back.patient]
        fresh.erase(back.patient)
        assert run("sync", data="new")["not_filed"] == []


def test_the_service_itself_carries_a_referral_there_and_its_answer_back(
    run, store, hub, gateway, code, small_atlas, tmp_path
):
    """As it is deployed, with nothing patched: its courier logs its own faults, and goes on."""
    run("enrol", gateway, "--code", code())
    decide_on(store, first := visit(store))
    (settings := tmp_path / "settings.toml").write_text(
        f'atlas.folder = "{small_atlas.path}"\ndevice.camera = "simulated"\n'
        f'device.calibration = "{tmp_path / "calibration"}"'
    )
    command = DERMPI, "--settings", settings, "serve", "--data", tmp_path / "data", "--port", "0"
    environment = os.environ | {"DERMPI_PASSPHRASE_FILE": str(tmp_path / "passphrase")}
    with (log := tmp_path / "log").open("w") as written:
        service = subprocess.Popen(command, env=environment, stderr=written)

    def soon(done):
        until(lambda: done() or service.poll() or "Sending failed" in log.read_text())
        assert done(), log.read_text()

    try:
        soon(lambda: not store.outbox.backlog().waiting)
        advise(hub, first)
        visit(store)  # or it would not check in for two minutes
        soon(store.lists.count_urgent_news)
    finally:
        service.kill()
        service.wait()
