"""Packs and patients' links when the archive is restored from a backup."""

import shutil

import pytest

from dermpi.hub.follower import keep_up
from dermpi.hub.packs import publishing as packs
from dermpi.hub.packs import signing
from dermpi.hub.packs.publishing import Publisher
from dermpi.hub.packs.upkeep import PackUpkeep
from dermpi.hub.review import selfexam
from dermpi.packs.in_force import open_searcher
from dermpi.retrieval.packed import pseudonym
from tests.fixtures.care import retract_report
from tests.hub.test_packs import archive_bytes, cases_in, confirm, pinned, sync
from tests.hub.test_recovery import orthanc

__all__ = ["orthanc", "pinned"]

pytestmark = pytest.mark.isolated


def test_a_restore_revives_no_consent_report_or_link(hub, pinned, library, back_up_archive, orthanc):
    store, other = (owner := pinned()).store, pinned()
    stays, refuses, retracted = (confirm(store, number) for number in range(3))
    store.invitations.allow(True)
    token, invitation = store.invitations.issue(store.lesions.get(stays.lesion), 7)
    owner.send()
    (head,) = (publisher := Publisher(hub)).publish("A").packs
    items = [packs.item(hub, each) for each in head.added]
    restore = back_up_archive()
    store.patients.update(refuses.patient, teaching_consent=False)
    retract_report(store, store.states.of(retracted.lesion).report, "Another patient's")
    store.invitations.withdraw(invitation.id)
    late = confirm(store, 3)
    owner.send()
    publisher.publish("A")
    sync(other, library)
    restore()
    keep_up(hub)
    publisher.publish("A")  # while the owner is still away
    sync(other, library)
    assert cases_in(library).keys() == {pseudonym(stays.id)}
    assert sum(any(item in each for each in archive_bytes(orthanc, hub)) for item in items) == 1
    with pytest.raises(selfexam.ClosedError, match="ended"):
        selfexam.open_link(hub, token)
    store.outbox.queue_again()
    owner.send()
    publisher.publish("A")
    sync(other, library)
    assert cases_in(library).keys() == {pseudonym(stays.id), pseudonym(late.id)}


def test_a_device_notices_a_number_that_is_used_again(
    hub, new_hub, serve_hub, pinned, new_library, back_up_archive
):
    store, other, library = (owner := pinned()).store, pinned(), new_library()
    first = confirm(store, 0)
    owner.send()
    Publisher(hub).publish("A")
    restore = back_up_archive()
    lost = confirm(store, 1)
    owner.send()
    Publisher(hub).publish("A")
    sync(other, library)
    restore()
    shutil.copytree(library.folder, (hubs_own := new_library()).folder)
    (fresh := new_hub()).store.remember("pack key", signing.required_key(hub).private_bytes_raw())
    owner.url = other.url = serve_hub(fresh)
    sync(other, library)
    assert "older than this device's" in library.read().trouble
    (upkeep := PackUpkeep(fresh, open_searcher(hubs_own.atlas))).take_a_turn()
    upkeep.keeper.wait()
    assert cases_in(hubs_own).keys() == {pseudonym(first.id)}
    store.erase(first.patient), store.erase(lost.patient)
    owner.send()
    Publisher(fresh).withdraw()
    sync(other, library)
    assert (packs.newest(fresh), library.present(), library.read().trouble) == (2, set(), "")
