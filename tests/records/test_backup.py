"""Backup, restore and erasure."""

import errno
import shutil

import numpy as np
import pytest

from dermpi.care.entities import Patient
from dermpi.care.events import Action, Decision, Symptom
from dermpi.clinic import deciding
from dermpi.errors import DermpiError
from dermpi.records.store import Store
from dermpi.records.upkeep import patrol
from dermpi.records.upkeep.backup import back_up, backups_at, mend, restore
from dermpi.records.upkeep.export import whole_record
from dermpi.records.upkeep.vault import State, Vault
from dermpi.records.upkeep.verification import verify
from dermpi.storage.errors import DamagedError, WrongSecretError
from dermpi.storage.markers import TOMBSTONES
from dermpi.storage.pictures import Pictures
from tests.fixtures.care import move_to, type_answer
from tests.fixtures.clinic import PASSPHRASE, RECOVERY_KEY, noise, visit


def restored(stick, data, secret=PASSPHRASE, **options):
    _, key = restore(backups_at(stick)[0], secret, data, **options)
    return Store.open(data, key)


def everything_in(store):
    tables = store.database.column("SELECT name FROM sqlite_schema WHERE type = 'table'")
    return repr([store.database.rows(f"SELECT * FROM {table}") for table in tables]).lower()


def names_in(store):
    return sorted(each.name for each in store.patients.search())


def spoil(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize("secret", [PASSPHRASE, RECOVERY_KEY])
def test_a_backup_restores_on_another_device(store, stick, tmp_path, secret):
    visit(store, "First")
    back_up(store, stick)
    capture = visit(store, "Second", noise(2))
    deciding.decide(store, Decision(lesion=capture.lesion, action=Action.REFER))
    assert back_up(store, stick).copied == 1
    with pytest.raises(WrongSecretError):
        restored(stick, tmp_path / "new", "not the passphrase")
    with restored(stick, tmp_path / "new", secret) as other:
        assert whole_record(other, capture.patient) == whole_record(store, capture.patient)
        assert np.array_equal(other.captures.picture(capture.id), noise(2))
        assert (verify(other).damaged, verify(other).faults) == ([], [])


def test_a_restore_sets_the_old_records_aside_and_the_service_follows(store, data, stick):
    visit(store, "Early")
    back_up(store, stick)
    visit(store, "Late")
    vault = Vault(data)
    vault.unlock(PASSPHRASE)
    with pytest.raises(DermpiError, match="--replace"):
        restored(stick, data)
    restored(stick, data, replace=True).close()
    with pytest.raises(DermpiError, match="just been restored"):
        visit(store, "Into the old records")
    assert names_in(vault.store) == ["Early"]
    assert names_in(store) == ["Early", "Late"]


def test_a_backup_never_overwrites_one_that_holds_more(store, data, stick, tmp_path):
    back_up(store, stick)
    older = shutil.copytree(stick, tmp_path / "older stick")
    visit(store)
    back_up(store, stick)
    with restored(older, data, replace=True) as wound_back:
        back_up(wound_back, stick)
    assert sorted(each.label.captures for each in backups_at(stick)) == [0, 1]


def test_a_stick_that_fills_up_keeps_the_backup_before(store, stick, tmp_path, monkeypatch):
    visit(store, "Early")
    back_up(store, stick)
    visit(store, "Late")

    def no_room(*arguments, **options):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("dermpi.storage.pictures.write_durably", no_room)
        with pytest.raises(DermpiError, match="not enough room"):
            back_up(store, stick)
    with restored(stick, tmp_path / "new") as other:
        assert names_in(other) == ["Early"]


def test_damage_is_mended_from_the_other_side_and_never_copied(store, stick):
    backed_up = visit(store).id
    back_up(store, stick)
    only_here = visit(store).id
    for id in (backed_up, only_here):
        spoil(store.pictures.path(id))
    assert back_up(store, stick).damaged == [only_here]
    assert mend(store, stick, verify(store).damaged) == [only_here]
    assert verify(store).damaged == [only_here]


def test_a_picture_that_decayed_on_the_stick_is_copied_again(store, stick):
    visit(store)
    spoil(next(back_up(store, stick).folder.rglob("*.picture")))
    assert [back_up(store, stick).copied for _ in range(2)] == [1, 0]


@pytest.mark.parametrize("clock_runs", [True, False])
def test_every_picture_on_the_stick_is_read_back_within_a_round(
    store, stick, travel, monkeypatch, clock_runs
):
    monkeypatch.setattr(patrol, "LEAST_BYTES", 0)
    monkeypatch.setattr(patrol, "ROUND_DAYS", 5)
    ids = [visit(store).id for _ in range(10)]
    on_stick = Pictures(back_up(store, stick).folder, store.key)
    spoil(on_stick.path(max(ids)))  # the last in the round
    outcomes = []
    for day in range(1, 6):
        travel(days=day * clock_runs)
        outcomes.append(back_up(store, stick))
    assert [(each.checked, each.decayed) for each in outcomes] == [(2, 0)] * 4 + [(10, 1)]
    assert all(map(on_stick.intact, ids))
    travel(days=11)
    assert back_up(store, stick).checked == 10


def test_a_flipped_bit_in_a_backups_database_is_mended_by_the_restore(store, stick, tmp_path):
    visit(store, "Kept")
    spoil(back_up(store, stick).folder / "records.db")
    with restored(stick, tmp_path / "new") as other:
        assert (names_in(other), verify(other).faults) == (["Kept"], [])


def test_a_damaged_backup_replaces_nothing(store, data, stick):
    visit(store, "Kept")
    with (back_up(store, stick).folder / "records.db").open("r+b") as database:
        database.seek(8192)
        database.write(bytes(512))
    with pytest.raises(DamagedError, match=str(stick)):
        restored(stick, data, replace=True)
    with Store.unlock(data, PASSPHRASE) as live:
        assert (live.folder, names_in(live)) == (store.folder, ["Kept"])


def test_a_ruined_database_is_named_and_restored(store, data, stick):
    visit(store, "Kept")
    back_up(store, stick)
    store.close()
    store.database.path.write_bytes(b"\0" * 8192)
    vault = Vault(data)
    vault.unlock(PASSPHRASE)
    assert (vault.state, "records.db is damaged" in vault.damage) == (State.DAMAGED, True)
    restored(stick, data, replace=True).close()
    assert names_in(vault.store) == ["Kept"]


def test_erasure_leaves_no_trace_even_under_another_patient(store):
    kept, erased = visit(store, "Kept"), visit(store, "Vanishing", number="X-77", phone="5550199")
    store.captures.revise(kept.id, symptoms=(Symptom.BLEEDING,))
    deciding.decide(
        store, Decision(lesion=kept.lesion, capture=kept.id, action=Action.REFER, note="private note")
    )
    type_answer(store, kept.lesion, "private answer")
    move_to(store, kept.id, erased.lesion)

    store.erase(erased.patient)

    left = everything_in(store)
    assert [
        word for word in ("kept", "vanishing", "x-77", "5550199", "private", "bleeding") if word in left
    ] == ["kept"]
    assert not list(store.pictures.ids())
    assert store.database.path.with_name("records.db-wal").stat().st_size == 0
    assert verify(store).faults == []
    with pytest.raises(DermpiError, match="erased"):
        store.patients.add(Patient(id=erased.patient, name="Back again"))


def test_an_interrupted_erasure_is_finished_and_a_forged_one_is_not(store, data):
    kept, erased = visit(store, "Kept"), visit(store, "Erased")
    TOMBSTONES.lay(store.folder.parent, store.key, [erased.patient])
    (store.folder.parent / "erased" / f"{kept.patient}.0123456789abcdef").touch()
    with Store.unlock(data, PASSPHRASE) as restarted:
        assert names_in(restarted) == ["Kept"]
        assert list(restarted.pictures.ids()) == [kept.id]


def test_no_restore_brings_an_erased_patient_back(store, data, stick):
    visit(store, "Kept")
    erased = visit(store, "Erased")
    back_up(store, stick)
    store.erase(erased.patient)
    with restored(stick, data, replace=True) as again:
        assert names_in(again) == ["Kept"]
    assert not list(data.rglob(f"{erased.id}.picture"))


def test_erasure_reaches_set_aside_records_and_the_stick(store, data, stick, tmp_path):
    erased = visit(store, "Vanishing")
    folder = back_up(store, stick).folder
    with restored(stick, data, replace=True) as live:
        live.erase(erased.patient)
        back_up(live, stick)
    assert "vanishing" not in everything_in(store)
    with Store(folder, store.key) as copy:
        assert "vanishing" not in everything_in(copy)
    assert not list(tmp_path.rglob("*.picture"))
