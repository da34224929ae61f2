import secrets
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import urllib3
from msgspec.structs import replace

from dermpi.care.entities import new_id
from dermpi.care.events import Action, Answer, CalibrationMark
from dermpi.dicom import facts
from dermpi.hub.fleet import members as fleet
from dermpi.hub.fleet.members import Fleet, RefusedError, StrangerError
from dermpi.hub.gateway import news
from dermpi.storage import bodies, clock
from dermpi.sync import protocol
from dermpi.sync.protocol import Application
from dermpi.sync.transport import ArchiveError
from dermpi.web.hub.gateway import caller
from tests.fixtures.clinic import visit

pytestmark = pytest.mark.isolated


def application(hub, clinic="North", device=None):
    code, _ = Fleet(hub).issue_code(clinic, "Administrator")
    return Application(code=code, device=device or new_id(), password=secrets.token_hex(24), name="Room 1")


def later(monkeypatch, **span):
    moment = clock.now() + timedelta(**span)
    monkeypatch.setattr(clock, "now", lambda: moment)


def test_a_code_enrols_one_device_however_it_is_typed_and_however_often(hub, new_hub, serve_hub, orthanc):
    asked, address = application(hub), serve_hub(new_hub()) + protocol.ENROL

    def post(**changes):
        return urllib3.request("POST", address, body=bodies.encode(replace(asked, **changes)))

    for code in (f" {asked.code.lower().replace('-', ' ')} ", asked.code):
        assert post(code=code).json()["clinic"] == "North"
    for changes in ({"device": new_id()}, {"password": secrets.token_hex(24)}):
        assert "has been used" in post(**changes).json()["error"]
    assert [post(code="BBBB").status, post(device="../x").status, post(password="short").status] == [
        401,
        422,
        422,
    ]
    held = b"".join(orthanc.instances().values())
    assert asked.password.encode() not in held
    assert asked.code.encode() not in held


def test_an_expired_or_cancelled_code_enrols_nothing(hub, monkeypatch):
    cancelled, expired = application(hub), application(hub, "NORTH")
    assert Fleet(hub).clinics() == ["North"]
    Fleet(hub).cancel_code(Fleet(hub).codes()[0].key)
    with pytest.raises(StrangerError):
        Fleet(hub).enrol(cancelled)
    later(monkeypatch, days=3)
    with pytest.raises(RefusedError, match="expired"):
        Fleet(hub).enrol(expired)
    assert Fleet(hub).devices() == Fleet(hub).codes() == []


def test_of_two_devices_with_one_code_at_two_hubs_one_is_enrolled(hub, new_hub):
    other = new_hub()
    with ThreadPoolExecutor(2) as pool:
        for count in range(1, 4):
            asked = application(hub)
            tries = [pool.submit(Fleet(each).enrol, replace(asked, device=new_id())) for each in (hub, other)]
            assert sorted(bool(each.exception()) for each in tries) == [False, True]
            hub.catch_up()
            assert len(Fleet(hub).devices()) == count


def test_an_enrolment_that_was_cut_off_at_any_step_is_finished_by_asking_again(hub, monkeypatch):
    store = hub.archive.store
    for step in range(4):
        asked, steps = application(hub), iter(range(9))

        def store_or_fail(data, step=step, steps=steps):
            stored = store(data)
            if next(steps) == step:
                raise ArchiveError("cut", "cut")
            return stored

        monkeypatch.setattr(hub.archive, "store", store_or_fail)
        with pytest.raises(ArchiveError):
            Fleet(hub).enrol(asked)
        assert Fleet(hub).enrol(asked).id == asked.device
        monkeypatch.undo()


def test_only_a_new_code_of_its_own_clinic_brings_a_revoked_device_back(hub):
    hubs, first = Fleet(hub), application(hub)
    hubs.enrol(first)
    foreign = application(hub, "South", first.device)
    with pytest.raises(RefusedError, match="another clinic"):
        hubs.enrol(foreign)
    assert hubs.enrol(replace(foreign, device=new_id())).clinic == "South"
    hubs.revoke(first.device, "Administrator")
    with pytest.raises(RefusedError, match="revoked"):
        hubs.enrol(first)
    assert not hubs.enrol(application(hub, "North", first.device)).revoked
    with pytest.raises(StrangerError):
        hubs.enrol(first)


def test_guessing_is_cut_short_for_that_address_alone(gateway, new_device):
    device = new_device()
    guess = {"code": "BBBB", "device": new_id(), "password": "x" * 32, "name": ""}

    def statuses(address, count):
        headers = {"X-Forwarded-For": address}
        enrol = (
            urllib3.request("POST", gateway + protocol.ENROL, json=guess, headers=headers)
            for _ in range(count)
        )
        hello = (
            urllib3.request("GET", gateway + protocol.HELLO, headers=headers, retries=False)
            for _ in range(count)
        )
        return [[each.status for each in replies] for replies in (enrol, hello)]

    tries = caller.TRIES.amount
    assert statuses("192.0.2.1", tries + 1) == [[401] * tries + [429]] * 2
    assert statuses("192.0.2.2", 1) == [[401]] * 2
    assert device.ask("GET", protocol.HELLO, {"X-Forwarded-For": "192.0.2.1"}).status == 200


def test_few_reports_are_kept_and_each_replaces_the_last(hub, new_device, orthanc, monkeypatch):
    device = new_device()

    def kept():
        return Fleet(hub).device(device.store.device).contact

    device.check_in(waiting=1, calibration="good")
    first, objects = kept(), len(orthanc.uids())
    device.check_in(waiting=2)
    later(monkeypatch, minutes=30)
    device.check_in(waiting=1, free_bytes=5)
    assert kept() == first
    device.check_in(waiting=2)
    assert (kept().report.waiting, kept().report.calibration) == (2, CalibrationMark.GOOD)
    later(monkeypatch, seconds=fleet.REPORT_UNCHANGED.total_seconds())
    device.check_in(waiting=2)
    assert (kept().at, len(orthanc.uids())) == (clock.now(), objects)


def test_a_reports_nonsense_is_not_kept(hub, new_device):
    device = new_device()
    device.check_in(waiting=-1, free_bytes=10**400, calibrated="0001-01-01T00:00:00+23:00")
    assert Fleet(hub).device(device.store.device).contact.report == protocol.Report(free_bytes=2**53)


def test_news_comes_once_in_order_from_whichever_hub_is_asked(
    hub, new_hub, serve_hub, new_device, monkeypatch
):
    monkeypatch.setattr(news, "PAGE_FACTS", 2)
    device, other = new_device(), new_device()
    addresses = [device.url, serve_hub(new_hub())]
    captures = [visit(device.store) for _ in range(5)]
    device.send()
    bookmark = device.check_in().bookmark
    told = [
        hub.tell(hub.history(each.lesion), Answer(lesion=each.lesion, action=Action.EXCISE), "Specialist").id
        for each in reversed(captures)
    ]
    pages = []
    for turn in range(4):
        device.url = addresses[turn % 2]
        pages.append(page := device.check_in(bookmark))
        bookmark = page.bookmark
    assert [facts.decode(bytes(each)).id for page in pages for each in page.facts] == told
    assert [(page.more, page.send_again) for page in pages] == [(True, False)] * 2 + [(False, False)] * 2
    assert other.check_in().facts == []
    assert len(device.check_in("nonsense").facts) == 2
    device.store.erase(captures[0].patient)
    device.send()
    assert not device.check_in(bookmark).send_again
    assert device.ask("GET", protocol.HELLO).json() == {"order": 5, "takes_pieces": True, "refusals": []}
