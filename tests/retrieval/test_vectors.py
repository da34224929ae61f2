import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dermpi.retrieval import vector_scans, vectors
from dermpi.retrieval.method import best_per_lesion
from dermpi.retrieval.vectors import VectorIndex, quantise, restore


def unit_vectors(count, dimensions=256, decay=0.5, seed=0):
    values = np.random.default_rng(seed).standard_normal((count, dimensions), np.float32)
    values *= np.arange(1, dimensions + 1) ** -decay
    return values / np.linalg.norm(values, axis=1, keepdims=True)


def exact(stored, query, allowed, lesions, k):
    rows = np.flatnonzero(allowed)
    return best_per_lesion(rows, stored[rows].astype(float) @ query / 32767**2, lesions, k)


@pytest.fixture(scope="module")
def large():
    stored = quantise(unit_vectors(vectors.LARGE + 37, 96, decay=0.7))
    return stored, VectorIndex(stored, np.arange(len(stored)))


def test_storage_loses_next_to_nothing():
    values = np.vstack([unit_vectors(50), np.eye(256)[:1], -np.eye(256)[:1]])
    assert abs(restore(quantise(values)) - values).max() < 2e-5


@given(
    st.integers(0, 10_000),
    st.integers(0, 600),
    st.integers(1, 70),
    st.integers(1, 40),
    st.sampled_from([2, 128]),
)
def test_the_fused_scan_keeps_exactly_the_best(seed, row_count, width, count, spread):
    random = np.random.default_rng(seed)
    table = random.integers(-spread, spread, (600, width), np.int8)
    table.flags.writeable = False
    query, rows = random.integers(-spread, spread, width, np.int16) * 200, random.permutation(600)[:row_count]
    found, products = vector_scans.best_rows(table, query, rows, count)
    everything = table.astype(int) @ query
    assert sorted(found) == sorted(rows[np.lexsort((rows, -everything[rows]))[:count]])
    assert np.array_equal(products, everything[found])


@given(st.integers(0, 10_000), st.integers(1, 640), st.integers(0, 128))
def test_the_sketch_scan_passes_exactly_the_near_rows(seed, row_count, limit):
    random = np.random.default_rng(seed)
    signs, wide, narrow, *sketches = random.integers(0, 2**64, 643, np.uint64)
    allowed = random.random(row_count) < 0.7
    allowed.flags.writeable = False
    distances = [
        int((each ^ signs) & wide).bit_count() + int((each ^ signs) & narrow).bit_count() for each in sketches
    ]
    rows = np.r_[:row_count, np.full(640 - row_count, -1)].astype(np.int32)[random.permutation(640)]
    blocks, probe = np.flatnonzero(random.random(10) < 0.7), np.array([signs, wide, narrow])
    found = vector_scans.near_sketches(np.array(sketches), rows, blocks, allowed, probe, limit // 2)
    near = [row for place, row in enumerate(rows) if place // 64 in blocks and distances[place] <= limit // 2]
    assert sorted(found) == sorted(row for row in near if row >= 0 and allowed[row])


@given(
    seed=st.integers(0, 10_000),
    count=st.sampled_from([0, 1, 30, 3000]),
    dimensions=st.sampled_from([3, 50, 256]),
    share=st.sampled_from([0, 0.01, 0.5, 1]),
    pictures_a_lesion=st.sampled_from([1, 3, 200]),
    k=st.sampled_from([1, 24, 150]),
)
def test_a_clinic_sized_index_answers_as_exact_search_does(
    seed, count, dimensions, share, pictures_a_lesion, k
):
    random = np.random.default_rng(seed)
    stored = quantise(unit_vectors(count + 1, dimensions, decay=random.random(), seed=seed))
    query, stored = stored[0], stored[1:]
    allowed, lesions = random.random(count) < share, np.arange(count) // pictures_a_lesion
    found, wanted = (
        VectorIndex(stored, lesions).rank(query, allowed, k),
        exact(stored, query, allowed, lesions, k),
    )
    assert found.rows.tolist() == wanted.rows.tolist()
    assert found.scores == pytest.approx(wanted.scores)


@given(st.integers(0, 10_000), st.lists(st.tuples(st.sampled_from([0.1, 0.6, 1]), st.integers(1, 60))))
def test_asking_again_with_another_filter_or_query_is_still_exact(seed, questions):
    random, stored = np.random.default_rng(seed), quantise(unit_vectors(800, 50, seed=seed))
    lesions, lots = np.arange(800) // 2, random.random(800)
    index = VectorIndex(stored, lesions)
    for share, k in questions:
        query, allowed = stored[random.integers(2)], lots < share
        found, wanted = index.rank(query, allowed, k), exact(stored, query, allowed, lesions, k)
        assert found.rows.tolist() == wanted.rows.tolist()


@pytest.mark.parametrize("share", [1, 0.4, 0.02, 0.0001])
def test_a_large_index_keeps_its_recall_under_any_filter(large, share):
    stored, index = large
    allowed, lesions = np.random.default_rng(1).random(len(stored)) < share, np.arange(len(stored))
    hits = []
    for query in quantise(unit_vectors(12, 96, decay=0.7, seed=1)):
        found = index.rank(query, allowed, 24).rows
        assert allowed[found].all()
        hits.append(np.isin(exact(stored, query, allowed, lesions, 24).rows, found))
    assert np.mean(hits) >= 0.99


def test_a_large_index_looks_in_far_cells_when_the_filter_leaves_only_those(large):
    stored, index = large
    lesions, hits = np.arange(len(stored)), []
    for query in quantise(unit_vectors(12, 96, decay=0.7, seed=2)):
        allowed = stored[:, 0] * np.sign(query[0]) < -3000
        hits.append(
            np.isin(exact(stored, query, allowed, lesions, 24).rows, index.rank(query, allowed, 24).rows)
        )
    assert np.mean(hits) >= 0.99


def test_a_large_index_of_one_picture_many_times_still_answers():
    stored = quantise(unit_vectors(1, 96)).repeat(vectors.LARGE, axis=0)
    found = VectorIndex(stored, np.arange(len(stored))).rank(stored[0], np.ones(len(stored), bool), 3)
    assert found.rows.tolist() == [0, 1, 2]


def test_a_large_index_finds_its_first_and_last_rows(large):
    stored, index = large
    for row in (0, len(stored) // 2, len(stored) - 1):
        assert index.rank(stored[row], np.ones(len(stored), bool), 24).rows[0] == row


def test_added_rows_leave_the_scores_of_the_earlier_ones_as_they_were():
    stored, allowed = quantise(np.vstack([unit_vectors(500), np.eye(256)])), np.arange(756) < 500
    before = VectorIndex(stored[:500], np.arange(500)).rank(stored[7], allowed[:500], 24)
    grown = VectorIndex(stored, np.arange(756))
    after = grown.rank(stored[7], allowed, 24)
    assert (after.rows.tolist(), after.scores.tolist()) == (before.rows.tolist(), before.scores.tolist())
    assert grown.rank(stored[755], np.ones(756, bool), 1).rows.tolist() == [755]


def test_what_does_not_fit_the_index_never_reaches_a_kernel():
    stored = quantise(unit_vectors(10))
    index, allowed = VectorIndex(stored, np.arange(10)), np.ones(10, bool)
    for query, mask in (stored[0, :128], allowed), (restore(stored[0]), allowed), (stored[0], allowed[1:]):
        with pytest.raises(ValueError, match="do not fit"):
            index.rank(query, mask, 5)
