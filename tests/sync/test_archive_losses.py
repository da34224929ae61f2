"""The real Orthanc is restored, emptied and cut off, and is left with a misfiled picture."""

import subprocess

import pytest

from dermpi.care.entities import Consent
from dermpi.dicom.objects import read_fact
from dermpi.records.sending.outbox import ArchiveAccount
from dermpi.sync import comparing
from tests.fixtures.care import decide_on, move_to
from tests.fixtures.clinic import visit

pytestmark = pytest.mark.isolated


def pictures_in(orthanc):
    facts = map(read_fact, orthanc.instances().values())
    return sorted((each.patient.name, each.record.id) for each in facts if each.is_picture)


@pytest.fixture(autouse=True)
def _set(store, orthanc):
    store.outbox.set_account(ArchiveAccount(orthanc.url, orthanc.user, orthanc.password))


@pytest.mark.parametrize("since", ["a visit", "an erasure", "a move"])
def test_a_restored_archive_is_put_right(store, orthanc, sync, back_up_archive, monkeypatch, since):
    monkeypatch.setattr(comparing, "SHARE", 1)
    monkeypatch.setattr(comparing, "LATEST", 1)
    first, second, *_ = (visit(store, f"Patient {number}") for number in range(4))
    sync()
    restore = back_up_archive()
    {
        "a visit": lambda: decide_on(store, visit(store, "Later")),
        "an erasure": lambda: store.erase(first.patient),
        "a move": lambda: move_to(store, first.id, second.lesion),
    }[since]()
    assert [sync()[0]["found_lacking"] for _ in range(2)] == [0, 0]
    right = set(orthanc.uids())
    restore()
    amiss = right ^ set(orthanc.uids())
    said, _ = sync()
    assert (set(orthanc.uids()), said["found_lacking"], said["stored"]) == (
        right,
        len(amiss),
        len(amiss & right),
    )
    assert amiss


def test_an_emptied_archive_and_one_object_that_was_deleted(store, orthanc, sync, monkeypatch):
    monkeypatch.setattr(comparing, "SHARE", 2)
    monkeypatch.setattr(comparing, "LATEST", 1)
    for _ in range(6):
        visit(store)
    sync()
    oldest = orthanc.rest("/instances")[0]
    orthanc.rest(f"/instances/{oldest}", "DELETE")
    assert sum(sync()[0]["stored"] for _ in range(4)) == 1
    orthanc.clear()
    assert sync()[0]["stored"] == len(orthanc.uids()) == 6


def test_sending_again_erases_again(store, orthanc, sync, back_up_archive, monkeypatch):
    monkeypatch.setattr(comparing, "compare", lambda *_: 0)
    kept, erased = visit(store, "Kept"), visit(store, "Erased")
    sync()
    restore = back_up_archive()
    store.erase(erased.patient)
    sync()
    restore()
    sync("--again")
    assert pictures_in(orthanc) == [("Kept", kept.id)]


@pytest.mark.parametrize("sent_first", [True, False])
def test_a_moved_picture_is_only_under_its_own_patient(store, orthanc, sync, sent_first):
    misfiled, right = visit(store, "Wrong"), visit(store, "Right")
    if sent_first:
        sync()
    move_to(store, misfiled.id, right.lesion)
    for options in ([], ["--again"]):
        sync(*options)
        assert pictures_in(orthanc) == sorted([("Right", misfiled.id), ("Right", right.id)])


def test_a_picture_that_moves_to_someone_who_refuses_sending_leaves_the_archive(store, orthanc, sync):
    misfiled, right = visit(store, "Wrong"), visit(store, "Right", sending=Consent(False))
    sync()
    move_to(store, misfiled.id, right.lesion)
    sync()
    assert pictures_in(orthanc) == []


def test_an_erasure_is_owed_to_a_former_archive_too(store, orthanc, sync):
    erased = visit(store)
    sync()
    renamed = orthanc.url.replace("127.0.0.1", "localhost")
    store.outbox.set_account(ArchiveAccount(renamed, orthanc.user, orthanc.password))
    newcomer = visit(store)
    for each in (erased, newcomer):
        store.erase(each.patient)
    (owed,) = sync(status=1)[0]["to_delete"]
    assert (owed["patient"], orthanc.url in owed["reason"]) == (erased.patient, True)
    assert sync("--archive", orthanc.url)[0]["to_delete"] == []


def test_every_file_of_the_embedded_index_is_written_through(orthanc, tmp_path):
    if subprocess.run(["chattr", "+S", tmp_path], capture_output=True).returncode:
        pytest.skip("this file system has no such attribute")
    listed = subprocess.run(["lsattr", orthanc.folder / "index"], capture_output=True, text=True).stdout
    assert "index-wal" in listed
    assert all("S" in line.split()[0] for line in listed.splitlines())
