import csv
import io
import re
import subprocess
from datetime import date

import msgspec
import numpy as np
import pytest
import tifffile
from dateutil.relativedelta import relativedelta
from pypdf import PdfReader

from dermpi.atlas.cases import Case, Modality, Sex, Site
from dermpi.atlas.diagnoses import Diagnosis
from dermpi.care.entities import OWN_SOURCE, PACK_SOURCE, Consent, Lesion, Patient, Position, Risk
from dermpi.care.events import (
    Action,
    CalibrationMark,
    Capture,
    Decision,
    Histology,
    Shown,
    ShownMatch,
    Sign,
    Slot,
    Symptom,
)
from dermpi.care.state import Task
from dermpi.clinic import deciding
from dermpi.errors import DermpiError
from dermpi.followup.change import Change, Verdict
from dermpi.hardware.simulated.lesions import draw_lesion
from dermpi.reports import fonts
from dermpi.reports.exports import capture_tiff, day_csv
from dermpi.reports.letter import referral_letter
from dermpi.reports.sheet import patient_sheet
from dermpi.reports.words import Words
from dermpi.retrieval.results import Call, Opinion, Urgency
from tests.fixtures.care import decide_on, move_to, subjects, tell_all, type_answer, withdraw_all
from tests.fixtures.clinic import new_store, noise, visit
from tests.fixtures.news import answer, hear

WORDS = Words()
NAMES = [
    "Łucja Żółć-Nguyễn",
    "Ἑλένη Иванова",
    "محمد عبد الله",
    "שרה כהן",
    "क्षितिज शर्मा",
    "สมชาย",
    "王秀英 김민준",
    "ሰላም",
]


@pytest.fixture
def store(tmp_path):
    with new_store(tmp_path) as opened:
        yield opened.acting_as("Nurse")


def referred(store, name="Test Patient", note="Darker at one edge."):
    """A lesion seen twice, which has grown and is referred."""
    patient = store.patients.add(
        Patient(
            name=name, number="H-1042", born=date(1961, 3, 9), sex=Sex.FEMALE, phototype=2, phone="0100 200"
        )
    )
    lesion = store.lesions.add(
        Lesion(
            patient=patient.id,
            site=Site.TRUNK,
            place="Upper back, left",
            position=Position("back", 0.42, 0.25),
            duration_months=18,
        )
    )
    picture = draw_lesion(Diagnosis.MELANOMA, 3)
    taken = {"lesion": lesion.id, "micrometres_per_pixel": 14_000 / 600, "profile": "3fa91c0e"}
    first = store.captures.add(Capture(**taken, calibration=CalibrationMark.GOOD), picture)
    deciding.decide(store, Decision(lesion=lesion.id, action=Action.REVIEW, months=3))
    cases = [
        Case(id=f"A{n}", lesion=f"A{n}", diagnosis=kind, credit="The publisher", licence="CC BY 4.0")
        for n, kind in enumerate(Diagnosis)
    ]
    cases[1] = Case(id="own-capture", lesion="own", diagnosis=Diagnosis.MELANOMA, source=OWN_SOURCE)
    cases[2] = Case(id="A99", lesion="packed", diagnosis=Diagnosis.MELANOMA, source=PACK_SOURCE)
    shares = {Diagnosis.MELANOMA: 0.4, Diagnosis.NAEVUS: 0.6}
    opinion = Opinion(
        call=Call.REFER, urgency=Urgency.URGENT, reason="It has grown.", risk=0.4, shares=shares
    )
    matches = tuple(ShownMatch(case, 1.0) for case in cases)
    change = Change(verdict=Verdict.GROWN, area=0.21, diameter=0.1, colour=2.0, since=first.id)
    latest = Capture(
        **taken,
        calibration=CalibrationMark.OVERDUE,
        symptoms=(Symptom.ITCH,),
        measurements={"diameter_mm": 6.42},
        change=msgspec.to_builtins(change),
    )
    shown = Shown(method="fused", model="model-7", atlas="atlas-3", matches=matches, opinion=opinion)
    latest = store.captures.add(latest, picture, shown=shown)
    deciding.decide(
        store,
        Decision(lesion=lesion.id, capture=latest.id, action=Action.REFER, urgency=Urgency.URGENT, note=note),
    )
    return latest


def text_of(pdf):
    text = subprocess.run(["pdftotext", "-", "-"], input=pdf, capture_output=True, check=True).stdout.decode()
    return " ".join(text.split())


def test_the_letter_holds_what_a_specialist_needs(store):
    text = text_of(referral_letter(store, referred(store).lesion, WORDS))
    wanted = """Test clinic|Test Patient|H-1042|9 Mar 1961|Refer, urgent|Darker at one edge.|Upper back, left
        |6.4 mm|18 months|Itches|Grown 21% in area|Area +21% (noise|Review in 3 months|2 mm
        |Calibration overdue|Refer urgently. It has grown.|Earlier: Dermoscopy
        |not a certified medical device"""
    assert [each for each in map(str.strip, wanted.split("|")) if each not in text] == []
    assert [
        each for each in ("3fa91c0e", "model-7", "atlas-3", "publisher", "Melanoma", "ΔE") if each in text
    ] == []


def full_referral(store):
    latest = referred(store)
    store.patients.update(
        latest.patient,
        risks={Risk.IMMUNOSUPPRESSION: True, Risk.PACEMAKER: False},
        photography=Consent(True),
        sending=Consent(True),
        note="Kidney transplant in 2019.",
    )
    store.captures.revise(latest.id, signs={Sign.SHAPE: True, Sign.COLOUR: True, Sign.OOZING: False})
    photograph = {"modality": Modality.PHOTOGRAPH, "imported": True}
    for fields in (
        {"light": "non_polarised", "twin": latest.id},
        {"supporting": True, **photograph},
        {"overview": True, **photograph},
    ):
        store.captures.add(Capture(lesion=latest.lesion, **fields), draw_lesion(Diagnosis.MELANOMA, 3))
    return latest


def test_a_full_referral_is_one_page_that_leads_with_large_captioned_pictures(store):
    pdf = referral_letter(store, full_referral(store).lesion, WORDS)
    (page,) = PdfReader(io.BytesIO(pdf)).pages
    drawn = re.findall(rb"([\d.]+) 0 0 [\d.]+ [\d.]+ [\d.]+ cm /I", page.get_contents().get_data())
    assert len(drawn) == 5
    assert min(map(float, drawn)) > 55 / 25.4 * 72
    text, today = text_of(pdf), WORDS.day(store.today())
    captions = [f"{each}, {today}" for each in ("Dermoscopy, non-polarised", "Close-up", "Locator")]
    history = [
        "At least 5 of 10",
        "No: Oozing",
        "Yes: Immunosuppression",
        "Kidney transplant",
        f"Sending: Agreed {today}",
    ]
    assert max(map(text.index, captions)) < min(map(text.index, history))


def test_names_in_any_script_are_shaped_in_a_font_that_has_them(store):
    pdf = referral_letter(store, referred(store, NAMES[0], "\n".join(NAMES)).lesion, WORDS)
    text = text_of(pdf)
    assert "[U+" not in text
    assert all(name in text for name in (*NAMES[:2], *NAMES[6].split(), NAMES[7]))
    used = {
        font.get_object()["/BaseFont"]
        for page in PdfReader(io.BytesIO(pdf)).pages
        for font in page["/Resources"]["/Font"].values()
    }
    for script in ("Arabic", "Hebrew", "Devanagari", "Thai", "CJK", "Ethiopic"):
        assert any(script in name for name in used)


@pytest.mark.parametrize("note", ["**bold** __x__ [a](b) {nb} (\\) <b>", "W" * 1500, "line\n" * 300])
def test_a_note_stays_text_and_is_never_cut(store, note):
    text = text_of(referral_letter(store, referred(store, note=note).lesion, WORDS))
    assert note in text or text.count(note[0] if note[0] == "W" else "line") >= min(len(note), 300)
    assert "not a certified" in text


def test_a_letter_that_no_font_has_is_spelt_out(store):
    assert "A[U+F0000]B" in text_of(patient_sheet(store, visit(store, "A\U000f0000B").patient, WORDS))


def test_missing_fonts_are_named(store, monkeypatch, tmp_path):
    monkeypatch.setattr(fonts, "NOTO", tmp_path)
    with pytest.raises(DermpiError, match="fonts-noto-core"):
        patient_sheet(store, visit(store).patient, WORDS)


def test_a_bare_capture_makes_a_letter_that_says_what_is_missing(store):
    text = text_of(referral_letter(store, visit(store).lesion, WORDS))
    for missing in ("No decision has been recorded", "Scale unknown", "Not calibrated", "Site not recorded"):
        assert missing in text


def test_a_damaged_picture_is_named_and_holds_up_no_letter(store):
    capture = referred(store)
    store.pictures.delete(capture.change["since"])
    assert "the picture is damaged" in text_of(referral_letter(store, capture.lesion, WORDS))


def test_the_sheet_says_when_to_return_and_never_reassures(store):
    capture = visit(store)
    deciding.decide(
        store, Decision(lesion=capture.lesion, capture=capture.id, action=Action.REVIEW, months=3)
    )
    text = text_of(patient_sheet(store, capture.patient, WORDS))
    assert f"Come back by {WORDS.day(store.today() + relativedelta(months=3))}" in text
    assert "gets bigger" in text
    assert not any(word in text.lower() for word in ("safe", "benign", "harmless", "normal"))


def test_the_sheet_never_breaks_news(store):
    capture = referred(store)
    assert "If you have heard nothing by" in text_of(patient_sheet(store, capture.patient, WORDS))
    deciding.add_histology(store, Histology(lesion=capture.lesion, diagnosis=Diagnosis.MELANOMA))
    text = text_of(patient_sheet(store, capture.patient, WORDS))
    assert "contact us to hear it" in text
    assert "melanoma" not in text.lower()
    tell_all(store, capture.lesion)
    assert "further care" in text_of(patient_sheet(store, capture.patient, WORDS))
    deciding.record_treatment(
        store, capture.lesion, subjects(store, capture.lesion, Task.TREAT), "Excised", None
    )
    assert "Follow the advice" in text_of(patient_sheet(store, capture.patient, WORDS))


@pytest.mark.parametrize("retake", [False, True])
@pytest.mark.parametrize("action", [Action.REFER, Action.EXCISE])
def test_the_sheet_of_a_patient_who_refuses_sending_says_to_take_the_letter(store, action, retake):
    decide_on(store, capture := visit(store), action)
    if retake:
        hear(store, answer(store, capture.lesion, Action.RETAKE, slots=(Slot.LOCATOR,)))
    store.patients.update(capture.patient, sending=Consent(False))
    text = text_of(patient_sheet(store, capture.patient, WORDS))
    assert not any(each in text for each in ("We have asked", "heard nothing", "needs another picture"))
    assert "letter to take to a specialist" in text
    assert ("removed" in text) == (action is Action.EXCISE)
    assert WORDS.day(store.states.of(capture.lesion).referral.due) in text


def test_the_sheet_has_what_is_owed_for_a_lesion_without_a_picture(store):
    told, untold, right = (visit(store, name) for name in ("Told", "Untold", "Right"))
    decide_on(store, told)
    type_answer(store, told.lesion, "Harmless")
    tell_all(store, told.lesion)
    for each in (told, untold):
        move_to(store, each.id, right.lesion)
    assert "must correct something" in text_of(patient_sheet(store, told.patient, WORDS))
    assert "what happens next" not in text_of(patient_sheet(store, untold.patient, WORDS))


@pytest.mark.parametrize("action", [Action.NO_ACTION, Action.REVIEW, Action.REFER])
def test_an_earlier_plan_is_never_printed_for_a_picture_nobody_has_judged(store, action):
    first = visit(store)
    decision = deciding.decide(
        store, Decision(lesion=first.lesion, capture=first.id, action=action, months=3)
    )
    if action is Action.REFER:
        withdraw_all(store, first.lesion, "Wrong lesion")
        assert "Nothing has been decided" in text_of(patient_sheet(store, first.patient, WORDS))
    store.captures.add(Capture(lesion=first.lesion), noise(1))
    assert "Nothing has been decided" in text_of(patient_sheet(store, first.patient, WORDS))
    heading, _, history = text_of(referral_letter(store, first.lesion, WORDS)).partition("Timeline")
    assert ("Referral withdrawn" if action is Action.REFER else "No decision has been recorded") in heading
    assert WORDS.plan(decision) in history


def test_no_noise_is_claimed_for_pictures_that_were_not_aligned():
    rough = Change(verdict=Verdict.GROWN, area=1.3)
    assert (WORDS.verdict(rough), WORDS.measures(rough)) == ("Grown 130% in area", [])


def test_a_picture_that_the_simulator_replayed_is_marked():
    assert "Simulated picture" in WORDS.cautions(Capture(lesion="", settings={"camera": {"simulated": True}}))


def test_the_tiff_has_the_very_pixels_and_the_scale(store):
    lesion = visit(store).lesion
    capture = store.captures.add(Capture(lesion=lesion, micrometres_per_pixel=4.0), noise(5))
    with tifffile.TiffFile(io.BytesIO(capture_tiff(store, capture.id))) as tiff:
        page = tiff.pages[0]
        assert np.array_equal(page.asarray(), noise(5))
        assert (page.bitspersample, page.samplesperpixel) == (8, 3)
        assert page.get_resolution("millimeter") == pytest.approx((250, 250))
        assert "Not calibrated" in page.description


def test_the_day_is_whole_in_order_and_holds_no_formula(store):
    referred(store, "=cmd|' /C calc'!A0", note='@SUM(1,2) "quoted"\nsecond line')
    for number in range(25):
        visit(store, f"-Zoë {number}")
    rows = list(csv.DictReader(io.StringIO(day_csv(store, store.today()).decode("utf-8-sig"), newline="")))
    assert [row["name"] for row in rows] == ["'=cmd|' /C calc'!A0"] * 2 + [f"'-Zoë {n}" for n in range(25)]
    assert rows[1]["note"] == '\'@SUM(1,2) "quoted"\nsecond line'
    wanted = {"change": "grown", "area_change_percent": "21", "decision": "refer", "diameter_mm": "6.4"}
    assert wanted.items() <= rows[1].items()
    assert len(day_csv(store, date(2001, 1, 1)).splitlines()) == 1
