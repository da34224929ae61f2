import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import mannwhitneyu
from skimage.metrics import normalized_mutual_information

from dermpi.hardware.simulated.lesions import DRAWN_DIAGNOSES, draw_lesion
from dermpi.imaging.loader import load_image
from dermpi.imaging.view import view_of
from dermpi.retrieval.ensemble import clustering, templates
from dermpi.retrieval.ensemble.clustering import FUZZINESS, FeatureMatcher, fuzzy_c_means, memberships
from dermpi.retrieval.ensemble.correlation import CorrelationMatcher
from dermpi.retrieval.ensemble.majority import majority_scores
from dermpi.retrieval.ensemble.matcher import best_of
from dermpi.retrieval.ensemble.mutual_information import MutualInformationMatcher
from dermpi.retrieval.ensemble.selection import select_features, wilcoxon_separation
from dermpi.retrieval.ensemble.signature import SIGNATURE, describe, describe_crop, lesion_of
from dermpi.retrieval.ensemble.vote import votes_malignant
from dermpi.retrieval.method import Index, Ranking, best_per_lesion
from dermpi.retrieval.methods import method_named

SEEDS = st.integers(0, 2**32 - 1)
MATCHERS = ["mutual-information", "correlation", "features"]
METHODS = [*MATCHERS, "ensemble"]


def index_of(descriptions, malignant=None, lesions=None):
    rows = np.arange(len(descriptions), dtype=np.int32)
    columns = {name: np.array([each[name] for each in descriptions]) for name in descriptions[0]}
    return Index(
        columns, rows if lesions is None else lesions, rows % 2 == 0 if malignant is None else malignant
    )


def everyone(index):
    return np.ones(len(index), bool)


def turned(picture, angle):
    height, width = picture.shape[:2]
    turn = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), angle, 1)
    return cv2.warpAffine(picture, turn, (width, height))


def random_crops(seed):
    random = np.random.default_rng(seed)
    shape = templates.RINGS, templates.STEPS, 3
    return random.normal(size=shape) * random.random((6, 1, 1, 1)) * 3 + random.normal(size=(6, *shape))


@pytest.fixture(scope="module")
def pictures():
    return [draw_lesion(DRAWN_DIAGNOSES[seed % 7], seed, (300, 225)) for seed in range(28)]


@pytest.fixture(scope="module")
def drawn(pictures):
    return index_of([describe(view_of(each)) for each in pictures])


@given(SEEDS)
def test_mutual_information_is_scikit_images(seed):
    crops = random_crops(seed)
    index = index_of([describe_crop(crop) for crop in crops])
    found = MutualInformationMatcher(index, everyone(index)).scores(index.description(0), np.arange(6))
    expected = [normalized_mutual_information(crops[0], crop, bins=templates.LEVELS) - 1 for crop in crops]
    assert found == pytest.approx(expected, abs=1e-5)


@given(SEEDS)
def test_correlation_is_pearsons(seed):
    crops = random_crops(seed)
    index = index_of([describe_crop(crop) for crop in crops])
    found = CorrelationMatcher(index, everyone(index)).scores(index.description(0), np.arange(6))
    assert found == pytest.approx(np.corrcoef(crops.reshape(6, -1))[0], abs=0.003)


@pytest.mark.parametrize("level", [0, 128, 255])
def test_a_picture_without_a_lesion_is_described_and_ranked(drawn, level):
    description = describe(view_of(np.full((90, 120, 3), level, np.uint8)))
    assert {name: (each.dtype.name, each.shape) for name, each in description.items()} == SIGNATURE.columns
    ranking = method_named("ensemble").ranker(drawn, everyone(drawn)).rank(description, everyone(drawn), 5)
    assert all(len(each.rows) == 5 and np.isfinite(each.scores).all() for each in ranking.parts.values())


@given(st.integers(16, 150), st.integers(16, 150), st.integers(1, 12), SEEDS)
def test_any_picture_has_a_finite_description(height, width, cells, seed):
    blocks = np.random.default_rng(seed).integers(0, 256, (cells, cells, 3), np.uint8)
    description = describe(view_of(cv2.resize(blocks, (width, height), interpolation=cv2.INTER_NEAREST)))
    assert all(np.isfinite(each).all() for each in description.values())


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("change", [np.rot90, np.fliplr, lambda picture: turned(picture, 20)])
def test_a_turned_or_mirrored_picture_finds_itself(pictures, drawn, method, change):
    ranker = method_named(method).ranker(drawn, everyone(drawn))
    firsts = [
        ranker.rank(describe(view_of(change(each))), everyone(drawn), 1).rows[0] for each in pictures[:10]
    ]
    assert np.count_nonzero(np.equal(firsts, range(10))) >= 9


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("count", [0, 1, 2, 9, 28])
def test_only_allowed_rows_come_back_one_for_each_lesion(drawn, method, count):
    index = Index(drawn.columns, drawn.lesions // 2, drawn.malignant)
    allowed = np.arange(28) >= 28 - count
    ranking = method_named(method).ranker(index, allowed).rank(index.description(0), allowed, 24)
    for each in (ranking, *ranking.parts.values()):
        assert sorted(index.lesions[each.rows]) == sorted(set(index.lesions[allowed]))
        assert allowed[each.rows].all()
        assert (np.diff(each.scores) <= 0).all()


def test_the_ensemble_shows_each_matchers_own_view(drawn):
    def ranked(method):
        return (
            method_named(method).ranker(drawn, everyone(drawn)).rank(drawn.description(3), everyone(drawn), 7)
        )

    parts = {name: part.rows.tolist() for name, part in ranked("ensemble").parts.items()}
    assert parts == {name: ranked(name).rows.tolist() for name in MATCHERS}


def test_two_matchers_outvote_the_third():
    scores = [np.array([9, 8, 1, 0]), np.array([9, 0, 8, 1]), np.array([0, 8, 9, 1])]
    assert np.argsort(-majority_scores(scores)).tolist() == [0, 2, 1, 3]


@given(st.lists(st.tuples(*[st.floats(allow_nan=False, width=32) | st.sampled_from([0.0, -0.0, 1])] * 3)))
def test_the_majority_goes_by_the_median_place_with_ties_to_the_earlier(rows):
    scores = np.array(rows, np.float32).reshape(-1, 3).T
    places = np.argsort(np.argsort(-scores, kind="stable"))
    expected = 1 / (1 + np.sort(places, axis=0)[1] + places.mean(axis=0) / max(len(rows), 1))
    assert majority_scores(list(scores)).tolist() == expected.tolist()


def test_a_sample_of_a_large_atlas_teaches_the_features_as_the_whole_does(monkeypatch):
    random, malignant = np.random.default_rng(0), np.arange(5000) < 1000
    features = (random.normal(size=(5000, 8)) + np.outer(malignant, [2, 0] * 4)).astype(np.float32)
    index, rows = Index({"features": features}, np.arange(5000), malignant), np.arange(5000)
    whole = FeatureMatcher(index, everyone(index)).scores(index.description(4999), rows)
    monkeypatch.setattr(clustering, "MOST_LEARNED_FROM", 1000)
    sampled = FeatureMatcher(index, everyone(index)).scores(index.description(4999), rows)
    assert sampled[4999] == pytest.approx(1, abs=1e-4)
    assert 0 < np.abs(sampled - whole).mean() < 0.02


@given(SEEDS, st.integers(0, 12), st.integers(1, 200))
def test_the_short_list_changes_nothing(seed, k, lesion_count):
    random = np.random.default_rng(seed)
    lesions, rows = random.integers(0, lesion_count, 300), np.flatnonzero(random.random(300) < 0.7)
    scores = lesions[rows] + random.integers(0, 3, len(rows))
    found, expected = (choose(rows, scores, lesions, k) for choose in (best_of, best_per_lesion))
    assert found.rows.tolist() == expected.rows.tolist()


def test_nothing_is_learnt_from_rows_outside_the_members(drawn):
    members = np.arange(28) < 20
    features, malignant = drawn.columns["features"].copy(), drawn.malignant.copy()
    features[20:], malignant[20:] = 1000, True
    spoilt = Index({"features": features}, drawn.lesions, malignant)
    clean, other = (
        FeatureMatcher(each, members).scores(drawn.description(25), np.arange(20)) for each in (drawn, spoilt)
    )
    assert clean == pytest.approx(other)


@given(SEEDS)
def test_separation_is_scipys_rank_sum(seed):
    features, malignant = np.random.default_rng(seed).integers(0, 9, (30, 4)), np.arange(30) < 11
    u = mannwhitneyu(features[malignant], features[~malignant]).statistic
    assert wilcoxon_separation(features, malignant) == pytest.approx(np.abs(2 * u / (11 * 19) - 1))


def test_selection_prefers_a_new_clue_to_a_copy_of_the_best():
    malignant = np.arange(72) < 36
    features = np.random.default_rng(0).normal(size=(72, 30))
    features[:, 4] += 2.5 * malignant
    features[:, 5] = 100 * features[:, 4]
    features[:, 9] -= 1.5 * malignant
    selection = select_features(features, malignant)
    assert selection.columns[:2].tolist() == [4, 9]
    assert len(selection.columns) == 15
    assert selection.apply(features).mean(axis=0) == pytest.approx(0, abs=0.02)
    assert selection.apply(features).std(axis=0) == pytest.approx(1, abs=0.05)


def test_fuzzy_clusters_settle_on_the_two_classes():
    malignant = np.arange(400) < 100
    points = np.random.default_rng(0).normal(size=(400, 3)) + 8 * malignant[:, None]
    centres = fuzzy_c_means(points, np.column_stack([malignant, ~malignant]))
    assert centres == pytest.approx(np.array([[8] * 3, [0] * 3]), abs=0.3)
    between = np.array([centres[0], 0.52 * centres[0] + 0.48 * centres[1]])
    nearer = 1 / (1 + (0.48 / 0.52) ** (2 / (FUZZINESS - 1)))
    assert memberships(between, centres) == pytest.approx(np.array([[1, 0], [nearer, 1 - nearer]]), abs=1e-6)


def test_the_vote():
    malignant = np.array([True, True, False, False, False])

    def ranking(*rows, **parts):
        return Ranking(np.array(rows), np.zeros(len(rows)), parts)

    votes = [votes_malignant(ranking(2, 0, 1, 3, 4), malignant, n) for n in (1, 2, 3, 5)]
    assert votes == [False, True, True, False]
    assert votes_malignant(ranking(2, a=ranking(0), b=ranking(1), c=ranking(2)), malignant, 1)
    assert not votes_malignant(ranking(0, a=ranking(0), b=ranking(3), c=ranking(2)), malignant, 1)


@pytest.fixture(scope="module")
def mednode(real_data):
    paths = sorted((real_data / "mednode").glob("*/*.jpg"))
    views = [view_of(load_image(path)) for path in paths]
    return views, index_of(
        [describe(view) for view in views], np.array(["melanoma" in p.parts for p in paths])
    )


def test_real_photographs_are_told_apart(mednode):
    _, index = mednode
    random = np.random.default_rng(0)
    right = []
    for _ in range(10):
        members = random.permutation(len(index)) % 2 == 0
        ranker = method_named("ensemble").ranker(index, members)
        for row in np.flatnonzero(~members):
            ranking = ranker.rank(index.description(row), members, 9)
            votes = [
                votes_malignant(each, index.malignant, 9) for each in (ranking, ranking.parts["features"])
            ]
            right.append(np.equal(votes, index.malignant[row]))
    assert (np.mean(right, axis=0) > [0.73, 0.77]).all()


def test_real_photographs_find_themselves_after_a_turn(mednode):
    views, index = mednode
    ranker = method_named("ensemble").ranker(index, everyone(index))
    queries = {row: describe(view_of(turned(views[row].rgb, 20))) for row in range(0, len(index), 2)}
    assert (
        np.mean([ranker.rank(each, everyone(index), 1).rows[0] == row for row, each in queries.items()])
        >= 0.9
    )


def test_real_correlations_keep_their_order_in_int8(mednode):
    views, index = mednode
    exact = np.corrcoef([templates.lesion_crop(*lesion_of(view)).ravel() for view in views])
    matcher = CorrelationMatcher(index, everyone(index))
    found = [matcher.rank(index.description(row), everyone(index), 24).rows for row in range(len(index))]
    assert (
        np.mean([np.isin(rows, np.argsort(-each)[:24]) for rows, each in zip(found, exact, strict=True)])
        > 0.98
    )
