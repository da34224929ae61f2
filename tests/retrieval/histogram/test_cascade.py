import json

import cv2
import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from dermpi.atlas.cases import Case
from dermpi.atlas.collection import read_collection
from dermpi.atlas.store import Atlas
from dermpi.errors import DermpiError
from dermpi.hardware.simulated.lesions import DRAWN_DIAGNOSES, draw_lesion
from dermpi.imaging.loader import load_image
from dermpi.imaging.view import view_of
from dermpi.retrieval.histogram import tuning
from dermpi.retrieval.histogram.cascade import Cascade, _least
from dermpi.retrieval.histogram.distance import Distance
from dermpi.retrieval.histogram.parameters import parameters_of, shipped
from dermpi.retrieval.histogram.shortlists import rank_difference, trials_of
from dermpi.retrieval.histogram.signature import FINE, FINE_BINS, SIGNATURE, describe
from dermpi.retrieval.histogram.tuning import tune
from dermpi.retrieval.indexing import build_atlas
from dermpi.retrieval.method import Index, Ranking
from dermpi.retrieval.shelves import index_of
from tests.fixtures.clinic import PASSPHRASE, cheap_keys, new_store, visit

LESIONS = 70
EVERY_ROW = np.ones(2 * LESIONS, bool)


def picture_of(lesion):
    return draw_lesion(DRAWN_DIAGNOSES[lesion % 7], lesion, (160, 120))


def index_from(descriptions, lesions):
    columns = {name: np.stack([each[name] for each in descriptions]) for name in SIGNATURE.columns}
    return Index(columns, np.array(lesions, np.int32), np.zeros(len(lesions), bool))


def with_lengths(index, n, m):
    return Cascade(index, msgspec.structs.replace(shipped(), n=n, m=m))


@pytest.fixture(scope="module")
def entries():
    """Two pictures of each lesion, in neighbouring rows."""
    return [
        (
            Case(id=f"{lesion}-{shot}", lesion=str(lesion), diagnosis=DRAWN_DIAGNOSES[lesion % 7]),
            describe(view_of(crop)),
        )
        for lesion in range(LESIONS)
        for whole in [picture_of(lesion)]
        for shot, crop in enumerate([whole, whole[8:, 10:]])
    ]


@pytest.fixture(scope="module")
def index(entries):
    return index_from([description for _, description in entries], np.arange(2 * LESIONS) // 2)


@pytest.fixture
def atlas(entries, tmp_path):
    return build_atlas(tmp_path / "atlas", entries, signatures=[SIGNATURE], synthetic=True)


def test_a_picture_finds_itself_first_and_each_lesion_once(index):
    for row in range(0, len(index), 9):
        ranking = with_lengths(index, 80, 50).rank(index.description(row), EVERY_ROW, 24)
        assert ranking.rows[0] == row
        assert ranking.scores[0] == pytest.approx(1, abs=0.002)
        assert len(set(index.lesions[ranking.rows])) == 24
        assert (np.diff(ranking.scores) <= 0).all()


@pytest.mark.parametrize("k", [1, 24, LESIONS, 1000])
def test_short_lists_widen_until_there_are_enough_lesions(index, k):
    assert len(with_lengths(index, 2, 1).rank(index.description(3), EVERY_ROW, k).rows) == min(k, LESIONS)


@pytest.mark.parametrize("step", [2, 3, 50, 1000])
def test_only_allowed_rows_are_returned(index, step):
    allowed = np.arange(len(index)) % step == step - 1
    rows = with_lengths(index, 30, 25).rank(index.description(0), allowed, 24).rows
    assert allowed[rows].all()
    assert len(rows) == min(24, allowed.sum())


def test_identical_pictures_rank_in_order_of_row(index):
    copies = index_from([index.description(0)] * 100, range(100))
    assert with_lengths(copies, 100, 30).rank(index.description(5), np.ones(100, bool), 24).rows.tolist() == [
        *range(24)
    ]


def test_an_empty_index_has_no_matches(index):
    empty = Index(
        {name: column[:0] for name, column in index.columns.items()}, index.lesions[:0], EVERY_ROW[:0]
    )
    assert len(Cascade(empty).rank(index.description(0), EVERY_ROW[:0], 24).rows) == 0


def test_a_fragment_finds_the_lesion_that_it_was_cut_from(index):
    def found(lesion):
        query = describe(view_of(picture_of(lesion)[25:95, 40:120]))
        return lesion in index.lesions[Cascade(index).rank(query, EVERY_ROW, 3).rows]

    assert np.mean([found(lesion) for lesion in range(21)]) > 0.7


def test_rank_difference_follows_the_papers_example():
    wanted = np.arange(24)
    found = np.where(np.isin(wanted, [9, 19]), 99, wanted)
    assert rank_difference(Ranking(found, found), Ranking(wanted, wanted)) == pytest.approx(0.15)
    assert rank_difference(Ranking(wanted[:23], wanted[:23]), Ranking(wanted, wanted)) == pytest.approx(
        1 / 24
    )


def tuned_with(stored, cases=100):
    return parameters_of(Index({}, np.arange(cases), np.zeros(cases, bool), {"histogram": stored}))


def test_an_atlas_that_outgrows_its_tuning_keeps_only_the_weights():
    own = msgspec.to_builtins(shipped()) | {"n": 40, "cases": 60, "weights": [1] * 9}
    assert tuned_with(own, cases=110).n == 40
    assert tuned_with(own, cases=5000) == msgspec.structs.replace(shipped(), weights=[1] * 9)


def test_tuning_of_another_signature_is_passed_over_and_of_a_newer_dermpi_refused():
    own = msgspec.to_builtins(shipped()) | {"n": 77}
    assert shipped().signature == SIGNATURE.version
    assert tuned_with(own).n == 77
    assert tuned_with(own | {"signature": "0"}) == shipped()
    with pytest.raises(DermpiError, match="newer dermpi"):
        tuned_with(own | {"version": 2})
    with pytest.raises(DermpiError, match="damaged"):
        tuned_with(own | {"weights": [1]})


def test_the_command_stores_its_tuning_and_resets_it(dermpi, atlas):
    folder = atlas.path
    report = json.loads(dermpi("atlas", "tune", "--atlas", folder, "--json").stdout)
    assert report["precision_after"] >= report["precision_before"]
    assert report["rank_difference"] < 0.1
    stored = Cascade(index_of(Atlas.open(folder), [SIGNATURE])).parameters
    assert (stored.n, stored.m) == (report["parameters"]["n"], report["parameters"]["m"])
    assert 24 <= stored.m <= stored.n <= stored.cases < shipped().cases

    assert dermpi("atlas", "tune", "--atlas", folder, "--reset").exit_code == 0
    assert parameters_of(index_of(Atlas.open(folder), [SIGNATURE])) == shipped()


def test_the_command_reads_marks_from_the_records(dermpi, atlas, tmp_path):
    (passphrase := tmp_path / "passphrase").write_text(PASSPHRASE)
    with cheap_keys():
        with new_store(tmp_path / "data") as store:
            store.marks.set(visit(store, picture=picture_of(3)).id, "3-1", True)
        arguments = "atlas", "tune", "--atlas", atlas.path, "--data", tmp_path / "data"
        result = dermpi(*arguments, env={"DERMPI_PASSPHRASE_FILE": str(passphrase)})
    assert "Queries with marks on this atlas's cases: 1." in result.stdout


def test_a_table_of_scores_agrees_with_the_search_even_on_empty_histograms(index):
    stored = np.concatenate([index.columns[FINE]] * 2)
    stored[1, :4] = stored[2] = 0
    distance, rows = Distance(shipped().weights, shipped().discounts, FINE_BINS), np.arange(len(stored))
    expected = [distance.scores(query, stored, rows) for query in stored[:5]]
    np.testing.assert_allclose(distance.table(stored[:5], stored), expected, atol=2e-3)


def test_trials_find_what_an_exhaustive_search_finds(index):
    cascade = Cascade(index)
    for trial in trials_of(cascade, index, np.arange(len(index))):
        others = index.lesions != index.lesions[trial.row]
        ranked = cascade.rank_exhaustively(index.description(trial.row), others, len(index)).rows
        assert trial.best.rows.tolist() == ranked[:24].tolist()
        assert set(trial.rivals) <= set(ranked[-2:])


def test_a_large_atlas_has_its_stages_fitted_on_a_sample_of_whole_lesions(atlas, monkeypatch):
    monkeypatch.setattr(tuning, "MOST_CASES", 120)
    tuned = tune(atlas)
    assert tuned.parameters.cases == 120
    assert tuned.rank_difference < 0.1


def test_too_few_lesions_are_not_tuned_on(entries, tmp_path):
    atlas = build_atlas(tmp_path / "atlas", entries[:60], signatures=[SIGNATURE])
    with pytest.raises(DermpiError, match="at least 50 lesions, and this atlas has 30"):
        tune(atlas)


def test_marks_move_the_weights_towards_what_the_clinician_looks_at(atlas, index):
    def share_of_variance(taste):
        clinician = Cascade(index, msgspec.structs.replace(shipped(), weights=np.repeat(taste, 3).tolist()))
        marks = []
        for row in range(len(index)):
            rows = clinician.rank_exhaustively(index.description(row), EVERY_ROW, 30).rows
            verdicts = {atlas.ids[each]: place < 10 for place, each in enumerate(rows)}
            marks.append((index.description(row), verdicts | {"a case of the clinic's own": True}))
        unusable = [({FINE: index.columns[FINE][0]}, {"0-0": True}), (index.description(0), {})]
        tuned = tune(atlas, marks + unusable)
        assert tuned.marked_queries == len(marks)
        return sum(tuned.parameters.weights[3:6]) / sum(tuned.parameters.weights)

    assert share_of_variance([0, 1, 0]) > share_of_variance([1, 0, 0]) + 0.05


def test_real_pictures_find_themselves_however_they_are_turned_or_scaled(real_data):
    ham = real_data / "ham10000"
    originals = {path.stem: path for path in (ham / "originals").glob("*.jpg")}
    cases = read_collection(ham / "atlas", ham / "atlas.csv").cases
    paths = [path for row, (case, path) in enumerate(cases) if case.id in originals or row % 20 == 0]
    index = index_from([describe(view_of(load_image(path))) for path in paths], range(len(paths)))
    cascade, allowed = with_lengths(index, 60, 30), np.ones(len(paths), bool)
    rows = [row for row, path in enumerate(paths) if path.stem in originals]
    assert len(rows) == 24
    for row in rows:
        picture, original = load_image(paths[row]), load_image(originals[paths[row].stem])
        for changed in (
            original,
            cv2.resize(original, (200, 150), interpolation=cv2.INTER_AREA),
            cv2.resize(picture, (900, 675)),
            np.asarray(Image.fromarray(picture).rotate(7 * row + 20, Image.Resampling.BILINEAR)),
            np.asarray(Image.fromarray(picture).rotate(7 * row + 45, Image.Resampling.BILINEAR, expand=True)),
        ):
            assert cascade.rank(describe(view_of(changed)), allowed, 1).rows[0] == row


@given(st.integers(0, 10_000), st.integers(1, 300), st.sampled_from([0, 1, 6]))
def test_the_least_values_are_found_with_their_ties(seed, length, decimals):
    random = np.random.default_rng(seed)
    values = random.standard_normal(length, np.float32).round(decimals) + np.float32(0)  # no negative zero
    values[random.random(length) < 0.2] = np.inf
    count = int(random.integers(1, length + 1))
    assert np.array_equal(_least(values, count), np.flatnonzero(values <= np.sort(values)[count - 1]))
