import dataclasses
import json
from unittest import mock

import pytest

from dermpi.atlas.diagnoses import Diagnosis
from dermpi.hardware.simulated.lesions import draw_lesion
from dermpi.imaging.loader import save_image
from dermpi.outcomes.cases import read_cases
from dermpi.research.evaluation import queries
from dermpi.retrieval.learned.models import current_model
from dermpi.retrieval.search import opinion_alone
from tests.fixtures.outcomes import judged

# Three of four cancers are flagged, and one of two benign lesions.
CASES = [
    ("melanoma", 2),
    ("melanoma", 1),
    ("melanoma", 0.2),
    ("melanoma", -0.7),
    ("naevus", 1),
    ("naevus", -2),
]


def test_the_opinion_comes_with_its_cases_and_what_it_would_do_in_a_programme(dermpi, small_atlas, tmp_path):
    (folder := tmp_path / "queries").mkdir()
    for number in range(len(CASES)):
        save_image(folder / f"{number}.png", draw_lesion(Diagnosis.NAEVUS, 900 + number, (400, 300)))
    rows = (f"{number}.png,{diagnosis}" for number, (diagnosis, _) in enumerate(CASES))
    (folder / "metadata.csv").write_text("\n".join(["image,diagnosis", *rows]))
    said = (judged(margin) for _, margin in CASES)

    def fixed(*given):
        found = next(said)
        return dataclasses.replace(opinion_alone(*given), opinion=found.opinion, basis=found.basis)

    with mock.patch.multiple(queries, opinion_alone=fixed, in_workers=map):
        options = "--protocol", "opinion", "--prevalence", 0.05, "--out", tmp_path, "--json"
        result = dermpi("evaluate", "--atlas", small_atlas.path, "--queries", folder, *options)
    opinion = json.loads(result.stdout)["results"]["opinion"]
    assert opinion["table"] == {
        "flagged": {"cancer": 3, "benign": 1},
        "not_flagged": {"cancer": 1, "benign": 1},
    }
    assert opinion["positive_predictive_value"]["value"] == pytest.approx(37.5 / (37.5 + 475), abs=1e-4)
    assert opinion["negative_predictive_value"]["value"] == pytest.approx(475 / (475 + 12.5), abs=1e-4)
    missed = {each["shift"]: each["per_thousand"]["missed"] for each in opinion["thresholds"]}
    assert [missed[shift] for shift in (-1, 0, 0.5)] == pytest.approx([0, 12.5, 25])
    assert "12.500" in (tmp_path / "report.html").read_text()
    assert sum(read_cases(tmp_path / "cases.csv", current_model().id).values()) == len(CASES)
    assert (tmp_path / "misses.html").read_text().count("data:image/jpeg") == 1
    assert "data:image/jpeg" not in (tmp_path / "report.html").read_text()
