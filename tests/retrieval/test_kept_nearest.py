"""A refit that reuses the last one's searches must give what a whole refit gives."""

import shutil

import msgspec
import numpy as np
import pytest

from dermpi.atlas.cases import Case, Modality
from dermpi.atlas.diagnoses import Diagnosis
from dermpi.atlas.store import Atlas
from dermpi.retrieval import refit as fitting
from dermpi.retrieval.histogram.parameters import FITTED_NAME, shipped
from dermpi.retrieval.histogram.signature import COARSE, FINE
from dermpi.retrieval.indexing import build_atlas
from dermpi.retrieval.learned.heads import DIMENSIONS, unit
from dermpi.retrieval.learned.rankers import FUSED
from dermpi.retrieval.learned.signature import CANCER, VECTOR
from dermpi.retrieval.vectors import quantise

CASES = 100
KEPT = "nearest-dermoscopy.msgpack"


def entry(number, **facts):
    random, ill = np.random.default_rng(number), number % 2
    columns = (column for signature in FUSED.signatures for column in signature.columns.items())
    description = {name: np.zeros(shape, dtype) for name, (dtype, shape) in columns}
    description[VECTOR] = quantise(unit(np.pad(random.normal(ill, 1, 4), (0, DIMENSIONS - 4))))
    description[COARSE] = np.outer(*random.uniform(1, 15, (2, 16))).astype(np.uint8)[None].repeat(9, axis=0)
    description[FINE] = description[COARSE].repeat(2, axis=1).repeat(2, axis=2)
    description[CANCER] = random.normal(ill)
    facts = {"lesion": f"l{number}", "patient": f"p{number // 3}"} | facts
    return Case(id=f"c{number}", diagnosis=(Diagnosis.NAEVUS, Diagnosis.MELANOMA)[ill], **facts), description


def add(folder, entries):
    build_atlas(folder, entries, signatures=FUSED.signatures)


@pytest.fixture
def refitted(monkeypatch):
    """The screening that a refit gives, and how many searches it took."""
    searches, nearest = [], fitting.nearest
    monkeypatch.setattr(fitting, "nearest", lambda *asked: searches.append(1) or nearest(*asked))

    def refit(folder):
        searches.clear()
        fitting.refit(Atlas.open(folder))
        return fitting.coverage_of(Atlas.open(folder))[Modality.DERMOSCOPY].screening, len(searches)

    return refit


@pytest.fixture
def folder(tmp_path, refitted):
    add(tmp_path / "atlas", map(entry, range(CASES)))
    assert refitted(tmp_path / "atlas")[1] == CASES
    return tmp_path / "atlas"


@pytest.mark.parametrize(
    "added",
    [
        [entry(100)],
        [entry(101), entry(102)],
        [entry(103, lesion="l5", patient="p1")],
        [entry(104, patient="p2")],
    ],
    ids=["benign", "both kinds", "a known lesion", "a known patient"],
)
def test_only_lesions_that_gain_a_neighbour_are_searched_again(folder, refitted, added):
    before, searches = refitted(folder)
    assert searches == 0
    add(folder, added)
    quickly, searches = refitted(folder)
    assert 0 < searches < CASES
    (folder / KEPT).unlink()
    assert quickly == refitted(folder)[0] != before


def test_new_tuning_voids_what_was_kept(folder, refitted):
    tuning = msgspec.structs.replace(shipped(), discounts=(0, 0, 0))
    Atlas.open(folder).set_fitted(FITTED_NAME, msgspec.to_builtins(tuning))
    assert refitted(folder)[1] == CASES


def test_what_a_copy_kept_of_other_cases_is_not_used(folder, refitted, tmp_path):
    other = shutil.copytree(folder, tmp_path / "other")
    add(other, [entry(100)])
    refitted(other)
    add(folder, [entry(102)])
    shutil.copy(other / KEPT, folder)
    assert refitted(folder)[1] == CASES + 1


@pytest.mark.parametrize("damage", [lambda data: data[:-9], lambda data: data[:-9] + bytes(9), lambda _: b""])
def test_a_damaged_file_only_costs_time(folder, refitted, damage):
    before, _ = refitted(folder)
    (folder / KEPT).write_bytes(damage((folder / KEPT).read_bytes()))
    assert refitted(folder) == (before, CASES)


def test_one_patients_melanomas_stop_vouching_for_each_other_once_there_is_a_strangers(tmp_path, refitted):
    folder = tmp_path / "atlas"
    add(folder, (entry(number, patient="one" if number % 2 else None) for number in range(CASES)))
    refitted(folder)
    add(folder, [entry(101)])
    assert refitted(folder)[1] == CASES + 1
