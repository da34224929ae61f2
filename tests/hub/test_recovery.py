"""Archives that go back in time, damaged mirrors, and objects that cannot be read."""

import io
import shutil
from contextlib import closing

import pytest
from msgspec.structs import replace
from pydicom import dcmread

from dermpi.care.events import Action, Answer
from dermpi.dicom import objects
from dermpi.dicom.header import carry, written
from dermpi.hub import recovery
from dermpi.hub.fleet.members import Fleet
from dermpi.hub.follower import keep_up
from dermpi.hub.hub import Hub
from dermpi.hub.mirror import queue
from dermpi.hub.mirror.archive import Orthanc
from dermpi.hub.mirror.feed import OtherArchiveError, UnavailableError
from dermpi.hub.mirror.notes import Envelope, Note, note_object
from dermpi.records.sending.retries import WHENEVER
from dermpi.sync import protocol
from dermpi.sync.translation import fact_of
from tests.fixtures.archive import Orthanc as Server
from tests.fixtures.clinic import noise, visit

pytestmark = pytest.mark.isolated


@pytest.fixture
def orthanc(tmp_path_factory):
    """Its own, since a feed's numbers outlast its objects."""
    server = Server(tmp_path_factory.mktemp("orthanc")).start()
    yield server
    server.kill()


class Word(Note, frozen=True):
    tag = "Word"
    text: str = ""


def grow(hub, count):
    for number in range(count):
        hub.archive.store(note_object(Envelope(note="Filler", key=str(number))))


def test_a_hub_puts_back_what_a_restore_undid_and_has_devices_send_again(
    hub, new_hub, new_device, back_up_archive
):
    device, quiet, stolen = new_device(), new_device(), new_device()
    kept, erased, _ = visit(device.store), visit(device.store), visit(quiet.store)
    device.send(), quiet.send()
    bookmarks = device.check_in().bookmark, quiet.check_in().bookmark
    restore = back_up_archive()
    lost = visit(device.store)
    device.store.erase(erased.patient)
    device.send()  # and never checks in, so only the hub knows
    answer = hub.tell(
        hub.history(kept.lesion), Answer(lesion=kept.lesion, action=Action.EXCISE), "Specialist"
    )
    Fleet(hub).revoke(stolen.store.device, "Administrator")
    restore()
    grow(hub, 20)  # past where the hub was
    assert "gone back in time" in stolen.ask("GET", protocol.HELLO).json()["error"]
    keep_up(hub)
    for each in (hub, new_hub()):
        assert each.history(kept.lesion).answers == [answer.record]
        assert each.mirror.history(erased.lesion) is each.mirror.history(lost.lesion) is None
    assert stolen.ask("GET", protocol.HELLO).status == 403
    assert not quiet.check_in(bookmarks[1]).send_again
    news = device.check_in(bookmarks[0])
    assert (news.send_again, len(news.facts)) == (True, 1)
    assert not device.check_in(news.bookmark).send_again


def test_a_restore_revives_no_earlier_credential_of_a_revoked_device(hub, new_device, enrol, back_up_archive):
    stolen, moved = new_device(), new_device()
    restore = back_up_archive()
    enrol(stolen.store)
    Fleet(hub).revoke(stolen.store.device, "Administrator")
    old, moved.login = moved.login, enrol(moved.store)
    restore()
    keep_up(hub)
    assert Fleet(hub).device(stolen.store.device).revoked
    assert [each.ask("GET", protocol.HELLO).status for each in (stolen, moved)] == [401, 200]
    assert not Fleet(hub).knows(old.user, old.password)


def test_the_last_word_on_a_note_stands_on_either_side_of_a_restore(
    hub, new_hub, new_device, back_up_archive
):
    new_device()
    hub.add_note(Word(key="dropped"))
    hub.set_note(Word(key="changed", text="old"))
    hub.drop_note(Word, "set again")
    restore = back_up_archive()
    for key in ("changed", "set again", "changed since"):
        hub.set_note(Word(key=key, text="lost"))
    hub.drop_note(Word, "dropped"), hub.drop_note(Word, "set since")
    restore()
    other = new_hub()
    for key in ("changed since", "set since"):
        other.set_note(Word(key=key, text="new"))
    keep_up(hub), keep_up(other)
    expected = {"changed": "lost", "set again": "lost", "changed since": "new", "set since": "new"}
    for each in (hub, other, new_hub()):
        assert {word.key: word.text for word in each.notes(Word)} == expected


def test_a_hub_with_a_slow_clock_still_has_the_last_word(hub, new_hub, monkeypatch):
    slow = new_hub()
    hub.set_note(Word(key="a"))
    monkeypatch.setattr("dermpi.hub.mirror.tables.time.time_ns", lambda: 0)
    slow.drop_note(Word, "a")
    assert new_hub().notes(Word) == []


def test_an_erased_patient_is_not_shown_even_while_the_mirror_fills_again(
    hub, new_device, back_up_archive, monkeypatch
):
    device = new_device()
    erased = visit(device.store)
    device.send()
    restore = back_up_archive()
    device.store.erase(erased.patient)
    device.send()
    restore()
    recovery.put_back(hub)
    hub.feed.start_afresh()
    changes = hub.archive.changes
    monkeypatch.setattr(hub.archive, "changes", lambda since, limit=3: changes(since, limit))
    assert {hub.mirror.history(erased.lesion) for _ in hub.feed.pages()} == {None}
    assert device.check_in().erased == [erased.patient]


def test_a_device_learns_of_a_restore_that_no_hub_saw(new_hub, serve_hub, new_device, back_up_archive):
    device = new_device()
    visit(device.store)
    device.send()
    restore = back_up_archive()
    lost, erased = visit(device.store), visit(device.store)
    device.send()
    bookmark = device.check_in().bookmark
    restore()
    device.url = serve_hub(fresh := new_hub())
    device.store.erase(erased.patient)
    for _ in range(3):
        visit(device.store)
    device.send()
    assert (news := device.check_in(bookmark)).send_again
    device.store.outbox.queue_again()
    device.send()
    assert not device.check_in(news.bookmark).send_again
    assert fresh.history(lost.lesion)


def test_a_device_erases_again_after_a_restore_that_no_hub_saw(
    new_hub, serve_hub, new_device, back_up_archive
):
    device = new_device()
    erased, _ = visit(device.store), visit(device.store)
    device.send()
    restore = back_up_archive()
    device.store.erase(erased.patient)
    device.send()
    bookmark = device.check_in().bookmark
    assert not device.check_in(bookmark).send_again
    restore()
    device.url = serve_hub(fresh := new_hub())
    assert fresh.history(erased.lesion)
    assert device.check_in(bookmark).send_again
    device.store.deletions.tell_again()
    device.send()
    assert fresh.mirror.history(erased.lesion) is None


def test_nothing_goes_to_a_different_archive_until_the_hub_is_told_to(hub, new_device, orthanc):
    device = new_device()
    visit(device.store)
    device.send()
    bookmark = device.check_in().bookmark
    orthanc.kill()
    shutil.rmtree(orthanc.folder / "index")
    orthanc.start()
    with pytest.raises(OtherArchiveError):
        keep_up(hub)
    assert orthanc.uids() == []
    recovery.put_back(hub)
    hub.feed.start_afresh()
    assert device.check_in(bookmark).send_again


@pytest.mark.parametrize("damage", [b"", b"not a database" * 1000, None])
def test_a_damaged_or_half_made_mirror_is_filled_again(hub, new_device, orthanc, damage):
    device = new_device()
    capture = visit(device.store)
    device.send()
    hub.catch_up()
    hub.mirror.database.close()
    hub.mirror.condemn() if damage is None else hub.mirror.database.path.write_bytes(damage)
    with closing(Hub(hub.data, hub.store, Orthanc(orthanc.url, orthanc.user, orthanc.password))) as again:
        assert again.mirror.position == 0
        again.catch_up()
        assert again.history(capture.lesion)


def test_no_bad_object_holds_up_those_after_it(hub, new_hub, new_device, orthanc, monkeypatch):
    device = new_device()
    captures = [visit(device.store) for _ in range(6)]
    facts = [fact_of(device.store, each) for each in device.store.outbox.due(WHENEVER)]
    files = [objects.image(each, noise()).data for each in [replace(facts[0], order=2**64 - 1), *facts[1:]]]
    for number, body in ((1, b"[" * 5000), (2, dcmread(io.BytesIO(files[5]))[0x00091001].value)):
        carry(dataset := dcmread(io.BytesIO(files[number])), body)
        files[number] = written(dataset, dataset.file_meta.TransferSyntaxUID)
    hub.archive.store(note_object(Envelope(note="Erasure", key="one name", body={})))
    for each in files:
        hub.archive.store(each)
    next(
        each for each in (orthanc.folder / "objects").glob("*/*/*") if each.read_bytes() == files[3]
    ).unlink()
    orthanc.start()
    reckon = queue.reckon
    monkeypatch.setattr(
        queue, "reckon", lambda *given: 1 / 0 if given[1] == captures[4].lesion else reckon(*given)
    )
    hub.catch_up()
    assert hub.history(captures[5].lesion).pictures
    assert len(hub.mirror.left_out()) == 6
    assert "damaged or missing" in " ".join(hub.mirror.left_out().values())


def test_an_object_from_a_newer_dermpi_is_named_and_not_passed_over(hub):
    newer = hub.archive.store(note_object(Envelope(version=99, note="Revocation", key="a"))).instance
    with pytest.raises(UnavailableError, match=f"{newer} is from a newer dermpi"):
        hub.catch_up()
    hub.archive.delete(newer)
    hub.catch_up()


def test_a_hub_that_is_far_behind_decides_nothing(hub, new_device, monkeypatch):
    device = new_device()
    grow(hub, 3)
    monkeypatch.setattr("dermpi.web.hub.gateway.caller.PATIENCE_SECONDS", 0)
    reply = device.ask("GET", protocol.HELLO)
    assert (reply.status, "catching up" in reply.json()["error"]) == (503, True)
