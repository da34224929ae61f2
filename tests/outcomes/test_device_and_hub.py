"""The outcomes, audits and operating point, from a device through its hub and back."""

import csv
import html
import io
import re
from collections import Counter
from contextlib import nullcontext
from datetime import date, timedelta

import pytest
from msgspec.structs import replace

from dermpi.atlas.diagnoses import Diagnosis
from dermpi.care.audits import is_drawn
from dermpi.care.entities import Role
from dermpi.care.events import Action, Histology
from dermpi.care.programme import Silence
from dermpi.clinic import deciding
from dermpi.clinic.operating_point import choose_point
from dermpi.clinic.silence import set_silence
from dermpi.errors import DermpiError
from dermpi.hub.fleet import programme
from dermpi.hub.fleet.members import Fleet
from dermpi.hub.gateway.news import news_for
from dermpi.hub.packs import signing
from dermpi.outcomes.figures import Figures
from dermpi.outcomes.index import Outcomes, Scope
from dermpi.outcomes.lesions import Tier
from dermpi.retrieval.results import Call, Urgency
from dermpi.settings import Settings
from dermpi.storage import clock
from dermpi.sync import news
from dermpi.sync.protocol import Application, Report
from dermpi.web.hub.staff.app import create_staff
from tests.fixtures.care import tell_all
from tests.fixtures.clinic import PASSPHRASE, cheap_keys, days_ago
from tests.fixtures.outcomes import judged
from tests.fixtures.review import shown
from tests.fixtures.staff import logged_in
from tests.web.patients.desk import text_of


@pytest.fixture
def pair(pair):
    signing.make_key(pair.hub)
    pair.store.inbox.note(pack_key=signing.public_key(pair.hub))
    return pair


def outcomes(pair):
    """By lesion. The device and the hub must agree."""
    pair.sync()
    here, there = (
        list(Outcomes(each).all(Scope())) for each in (pair.store.database, pair.hub.mirror.database)
    )
    assert here == there
    return {each.lesion: each for each in here}


def audit(pair, percent):
    programme.set_audit_percent(pair.hub, percent, "Specialist")
    pair.sync()


def test_an_audit_finds_a_miss_and_histology_outweighs_the_specialist(pair, hub_vault, searcher, monkeypatch):
    monkeypatch.setattr(clock, "doubtful", lambda *_: False)
    audit(pair, 100)
    with days_ago(9):
        capture = pair.capture(opinion=judged(-1), name="Unusual Name")
        pair.decide(capture, Action.NO_ACTION, note="A private note")
    lesion = capture.lesion
    assert pair.reasons(lesion) == ["audit"]
    assert outcomes(pair)[lesion].cell.truth == ""
    with days_ago(6):
        pair.answer(lesion, Action.EXCISE, diagnosis=Diagnosis.BASAL_CELL_CARCINOMA)
    assert pair.reasons(lesion) == []
    assert outcomes(pair)[lesion].cell.truth == "basal_cell_carcinoma"
    with days_ago(4):
        tell_all(pair.store, lesion)
    deciding.add_histology(pair.store, Histology(lesion=lesion, diagnosis=Diagnosis.MELANOMA))
    outcome = outcomes(pair)[lesion]
    assert (outcome.cell.truth, outcome.cell.missed, outcome.days) == ("melanoma", True, (3, 5, 9))

    client = logged_in(app := create_staff(pair.hub, hub_vault(pair.hub), searcher, Settings()))
    assert f'href="/cases/{lesion}"' in client.get("/outcomes/missed").text
    assert "Melanoma 0.0%" in text_of(client.get("/outcomes"))
    assert "No lesion to count" in client.get(f"/outcomes?from={date.today()}").text
    assert client.get("/outcomes?from=2030-01-02&to=2030-01-01").status_code == 422
    assert "not a day" in client.get("/outcomes?to=soon").text
    sheet = client.post("/outcomes/csv").text
    assert ("melanoma,histology" in sheet, "Unusual" in sheet, "private" in sheet) == (True, False, False)
    assert logged_in(app, Role.NURSE).get("/outcomes").status_code == 403


def test_about_the_set_share_is_drawn_and_only_of_those_that_nobody_would_see(pair):
    before = pair.capture(opinion=judged(-1))
    audit(pair, 100)
    flagged, referred = pair.capture(opinion=judged(1)), pair.referred(opinion=judged(-1))
    assert [pair.reasons(each.lesion) for each in (before, flagged, referred)] == [
        [],
        ["undecided"],
        ["referred"],
    ]
    assert not any(each.cell.drawn for each in outcomes(pair).values())
    assert 420 < sum(is_drawn(f"lesion {number}", 0.05) for number in range(10_000)) < 580


def test_a_blind_decision_counts_apart_and_not_the_one_after_it(pair):
    set_silence(pair.store, Silence.UNTIL_DECIDED)
    capture = pair.capture(opinion=judged(2, Urgency.URGENT))
    assert not outcomes(pair)
    pair.decide(capture, Action.NO_ACTION)
    assert pair.reasons(capture.lesion) == ["undecided!"]
    pair.decide(capture, urgency=Urgency.URGENT)
    cell = outcomes(pair)[capture.lesion].cell
    assert (cell.tier, cell.blind, cell.referred) == (Tier.URGENT, True, False)
    assert Figures({cell: 1}).unanswered == 1
    pair.answer(capture.lesion)
    assert Figures({outcomes(pair)[capture.lesion].cell: 1}).unanswered == 0


def test_where_the_opinion_is_never_shown_a_flagged_lesion_can_be_drawn(pair):
    audit(pair, 100)
    set_silence(pair.store, Silence.ALWAYS)
    pair.decide(capture := pair.capture(opinion=judged(2)), Action.NO_ACTION)
    assert pair.reasons(capture.lesion) == ["audit"]


def test_the_first_visit_stands_whatever_is_searched_or_pictured_later(pair):
    with days_ago(90):
        blurred = pair.capture(opinion=shown(Call.NONE))
        capture = pair.capture(blurred.lesion, judged(-1))
    pair.store.captures.revise(capture.id, shown=judged(3))
    pair.referred(lesion=capture.lesion, opinion=judged(3))
    pair.store.patients.update(capture.patient, phototype=3, born=date(1950, 6, 7))
    outcome = outcomes(pair)[capture.lesion]
    assert (outcome.cell.tier, outcome.cell.retaken, outcome.cell.referred) == (Tier.NO_FLAG, True, None)
    assert (outcome.source.phototype, outcome.age % 5) == (3, 0)
    pair.store.erase(capture.patient)
    assert not outcomes(pair)


def test_a_point_is_signed_and_reversible_and_no_old_or_forged_one_is_taken(pair):
    def told():
        return news_for(pair.hub, pair.store.device, "")

    with pytest.raises(DermpiError, match="do not prove"):
        programme.choose_point(pair.hub, {}, 0.5, "Specialist")
    with pytest.raises(DermpiError, match="from its hub"):
        choose_point(pair.store, {}, -1)
    programme.choose_point(pair.hub, {}, -1, "Specialist")
    news.take(pair.store, old := told())
    assert (pair.store.programme.point.shift, pair.store.programme.point.by) == (-1, "Specialist")
    programme.choose_point(pair.hub, {}, 0, "Specialist")
    forged = replace(told().point, body=told().point.body.replace(b'"shift":0.0', b'"shift":3.0'))
    news.take(pair.store, replace(told(), point=forged))
    assert pair.store.programme.point.shift == -1
    news.take(pair.store, told())
    news.take(pair.store, old)
    assert pair.store.programme.point.shift == 0
    for store in (pair.store, pair.hub.store):
        assert Counter(each.action for each in store.audit.entries())["threshold.chosen"] == 2


def test_the_command_writes_a_row_for_each_lesion_of_those_days(pair, dermpi, tmp_path):
    for days in (40, 20, 0):
        with days_ago(days):
            capture = pair.referred(opinion=judged(1), name="Unusual Name")
    patient = pair.store.patients.update(capture.patient, born=date(1950, 6, 7), number="NUMBER-77")
    (secret := tmp_path / "secret").write_text(PASSPHRASE)

    def run(*arguments):
        with cheap_keys():
            data = ("--data", tmp_path / "device")
            return dermpi("records", *arguments, *data, env={"DERMPI_PASSPHRASE_FILE": str(secret)})

    days = "--from", date.today() - timedelta(20), "--to", date.today()
    out = tmp_path / "out.csv"
    assert "Lesions: 2" in run("outcomes", *days, "--out", out).output
    text = out.read_text("utf-8-sig")
    assert [row["opinion"] for row in csv.DictReader(io.StringIO(text))] == ["routine"] * 2
    assert not [each for each in ("Unusual", "NUMBER", "1950-", patient.id, capture.lesion) if each in text]
    assert run("outcomes", "--from", "2031-01-01", "--to", "2030-01-01", "--out", out).exit_code == 1
    assert "+0.5" in next(line for line in run("threshold").output.splitlines() if "not proven" in line)


def test_each_group_opens_with_all_its_own_figures(pair, hub_vault, searcher):
    for phototype, margin in ((2, 1), (4, -1)):
        capture = pair.referred(opinion=judged(margin))
        pair.store.patients.update(capture.patient, phototype=phototype)
        deciding.add_histology(pair.store, Histology(lesion=capture.lesion, diagnosis=Diagnosis.MELANOMA))
    pair.sync()
    client = logged_in(create_staff(pair.hub, hub_vault(pair.hub), searcher, Settings()))
    every = client.get("/outcomes?by=phototype")
    fair, dark = (client.get(html.unescape(each)) for each in re.findall('href="(.*?only=.*?)"', every.text))
    for page, sensitivity in ((every, "50.0%"), (fair, "100.0%"), (dark, "0.0%")):
        assert f"Melanoma {sensitivity}" in text_of(page)
    assert "Phototype: IV" in text_of(dark)
    assert "Days from the picture" not in dark.text  # they would be everyone's


def test_a_coordinator_reads_how_a_device_has_drifted(pair, hub_vault, searcher):
    fleet, id = Fleet(pair.hub), pair.store.device
    code, _ = fleet.issue_code("North", "Administrator")
    fleet.heard(fleet.enrol(Application(code=code, device=id, password="p" * 40, name="Room 1")), Report())
    for number in range(60):
        pair.capture(opinion=judged(-1), look={"sharpness": number % 7 - 10.0 * (number >= 50)})
    pair.sync()
    client = logged_in(create_staff(pair.hub, hub_vault(pair.hub), searcher, Settings()), Role.NURSE)
    assert "Drift" in text_of(client.get("/fleet"))
    assert "Sharpness: changed of late. Clean the glass" in text_of(client.get(f"/fleet/devices/{id}"))


def test_the_point_outlives_a_replaced_key(pair, dermpi, monkeypatch):
    programme.choose_point(pair.hub, {}, -1, "Specialist")
    pair.sync()
    chosen, old = pair.store.programme.point, signing.public_key(pair.hub)
    monkeypatch.setattr("dermpi.cli.hub.packs.opened_hub", lambda data: nullcontext(pair.hub))
    assert dermpi("hub", "packs", "key", "replace", "--yes").exit_code == 0
    pair.store.inbox.note(pack_key=signing.public_key(pair.hub))  # as enrolling again does
    pair.sync()
    assert pair.store.programme.signer != old
    assert pair.store.programme.point == chosen
