"""A clinic can end every link that it has given."""

import pytest

from dermpi.care.entities import Consent, Lesion, Patient
from dermpi.hub.fleet.members import Fleet
from dermpi.hub.review.selfexam import ClosedError, open_link
from dermpi.records.upkeep.backup import back_up
from dermpi.sync.protocol import Application
from tests.fixtures.pair import Pair
from tests.records.test_backup import restored


@pytest.fixture(autouse=True)
def enrolled(pair):
    fleet = Fleet(pair.hub)
    code = fleet.issue_code("Test clinic", "Administrator")[0]
    fleet.enrol(Application(code=code, device=pair.store.device, password="p" * 40, name="Test"))
    pair.store.invitations.allow(True)


def link(pair):
    patient = pair.store.patients.add(Patient(name="Test Patient"))
    token, invitation = pair.store.invitations.issue(Lesion(patient=patient.id), 7)
    pair.sync()
    assert open_link(pair.hub, token)
    return token, invitation, patient.id


@pytest.mark.parametrize("how", ["withdraw", "off before the hub is met"])
def test_a_restored_device_ends_a_link_that_is_newer_than_its_backup(pair, tmp_path, how):
    (stick := tmp_path / "stick").mkdir()
    back_up(pair.store, stick)
    (token, invitation, patient), (_, ended, stranger) = link(pair), link(pair)
    pair.store.invitations.withdraw(ended.id)
    pair.sync()
    with restored(stick, tmp_path / "new") as fresh:
        fresh.invitations.allow(how == "withdraw")
        (again := Pair(fresh, pair.hub)).sync()
        assert (fresh.patients.find(stranger), fresh.invitations.may_lack_some) == (None, False)
        if how == "withdraw":
            assert fresh.invitations.of_patient(patient) == [open_link(pair.hub, token).invitation]
            fresh.invitations.withdraw(invitation.id)
            again.sync()
    with pytest.raises(ClosedError, match="ended"):
        open_link(pair.hub, token)


def test_a_refusal_of_sending_ends_a_link_since_no_withdrawal_could_be_sent(pair):
    token, invitation, patient = link(pair)
    pair.store.patients.update(patient, sending=Consent(False))
    pair.store.invitations.withdraw(invitation.id)
    pair.sync()
    with pytest.raises(ClosedError, match="ended"):
        open_link(pair.hub, token)
