import math

import pytest
from flask import template_rendered
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from dermpi.atlas.cases import Modality
from dermpi.atlas.diagnoses import Diagnosis
from dermpi.care.entities import Role
from dermpi.errors import DermpiError
from dermpi.outcomes.cases import Tested as Row
from dermpi.outcomes.cases import read_cases
from dermpi.outcomes.thresholds import SHIFTS, options_of
from dermpi.retrieval.learned.models import current_model
from dermpi.retrieval.opinion.evidence import Evidence
from dermpi.retrieval.opinion.rules import margin_of, opinion_of, shifted
from dermpi.retrieval.results import Call, Circumstances
from tests.web.patients.desk import Desk, text_of

ODDS = st.integers(-90, 30).map(lambda each: each / 10)


@given(ODDS, ODDS, st.sampled_from([-9, 0, 9]), st.sampled_from(Modality), st.booleans(), st.booleans())
def test_the_margin_tells_what_every_threshold_would_say(
    cancer, urgent, photograph, kind, outlined, bleeding
):
    fitted, told = current_model().thresholds, Circumstances(modality=kind, bleeding=bleeding)
    diagnoses = {Diagnosis.MELANOMA: 0.4, Diagnosis.BASAL_CELL_CARCINOMA: 0.6}
    evidence = Evidence(
        cancer=cancer, urgent_cancer=urgent, diagnoses=diagnoses, photograph=photograph, outlined=outlined
    )
    margin = margin_of(evidence, told, fitted)
    for shift in SHIFTS:
        flagged = opinion_of(evidence, told, shifted(fitted, shift)).call is not Call.NO_FLAG
        assert flagged == (shift <= (math.inf if margin is None else margin))


def test_a_chosen_point_is_recorded_with_each_opinion_and_void_for_another_model(app, searcher, monkeypatch):
    monkeypatch.setattr(searcher, "point", None)
    desk = Desk(app, Role.CLINICIAN)
    assert "do not prove" in text_of(desk.post("/outcomes/threshold", shift="1.0"))
    assert "multiple of 0.5" in text_of(desk.post("/outcomes/threshold", shift="-0.3"))
    assert "In force More cautious by 3.0" in text_of(desk.post("/outcomes/threshold", shift="-3.0"))
    programme = desk.store.programme
    capture = desk.stored(desk.new_lesion(desk.patient()))
    assert (capture.recorded.basis.shift, capture.recorded.basis.point) == (-3, programme.point.number)
    assert desk.store.database.value("SELECT count(*) FROM readings") == 1
    desk.store.remember("programme", replace(programme, point=replace(programme.point, model="another")))
    assert desk.stored(desk.new_lesion(desk.patient())).recorded.basis.shift == 0
    assert "is void" in desk.get("/outcomes/threshold").text
    assert Desk(app, Role.NURSE).post("/outcomes/threshold", shift="0").status_code == 403


@pytest.mark.parametrize(
    ("typed", "supposed"),
    [("2.5", 0.0025), (" 2,5 ", 0.0025), ("", None), ("1,000", None), ("0", None), ("nan", None)],
)
def test_a_supposed_prevalence_takes_a_decimal_comma_or_says_why_not(app, typed, supposed):
    desk, drawn = Desk(app, Role.CLINICIAN), {}
    with template_rendered.connected_to(lambda _, context, **rest: drawn.update(context), app):
        page = desk.get(f"/outcomes/threshold?cancers={typed}")
    assert drawn["prevalence"] == supposed
    assert ("must be a number" in page.text) == bool(typed and not supposed)


def test_an_evaluations_cases_count_once_a_lesion_and_only_for_their_model(tmp_path):
    rows = [f"p{each},l{each % 60},melanoma,dermoscopy,m,routine,,,,1.2" for each in range(120)]
    (path := tmp_path / "cases.csv").write_text("\n".join([",".join(Row.__struct_fields__), *rows]))
    options = options_of(read_cases(path, "m"))
    assert (options[0].sensitivity.of, max(each.shift for each in options if each.allowed)) == (60, 1)
    with pytest.raises(DermpiError, match="Evaluate again"):
        read_cases(path, "another")
    whole = path.read_text()
    for damaged in (
        whole.replace("margin", "other"),
        whole.removesuffix(",1.2"),
        whole.replace("1.2", "inf"),
    ):
        path.write_text(damaged)
        with pytest.raises(DermpiError, match="not a cases"):
            read_cases(path, "m")
