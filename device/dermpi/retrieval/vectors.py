"""Unit vectors as they are stored, and the index that finds the nearest.

Only 16-bit vectors are stored. The smaller codes that are scanned are derived from them on opening, with no
training, so an atlas that gains cases has nothing to rebuild.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from dermpi.arrays import Array, Mask
from dermpi.intrinsics import CACHE_LINE, LANES
from dermpi.jit import across_cores
from dermpi.retrieval import vector_scans as scans
from dermpi.retrieval.method import Ranking, best_per_lesion
from dermpi.retrieval.vector_scans import LEADING

STORED_TYPE = "int16"
LARGE = 100_000
"""From this many rows on, a scan looks at the leading dimensions first: they must carry the most variance."""

_FULL_SCALE = 32767
_TAIL_AGREEMENT = 0.75  # the cosine expected between what two neighbours have beyond their leading dimensions
_LEAST_DEPTH = 24
_SHORT_LIST = 3  # rows, for each match wanted
_ROWS_A_CORE = 250_000
_ROWS_A_CHUNK = 1024


def quantise(vectors: Array) -> Array:
    """Unit vectors, along the last axis, as they are stored."""
    return np.rint(vectors * _FULL_SCALE).astype(STORED_TYPE)


def restore(stored: Array) -> Array:
    """The inverse of `quantise`, to within 0.00002 in each dimension."""
    return stored * np.float32(1 / _FULL_SCALE)


class VectorIndex:
    """Never changes, so any thread may search it. Queries are stored vectors too, and scores are cosines."""

    def __init__(self, stored: Array, lesions: Array) -> None:
        self._stored, self._lesions = _readonly(stored.astype(STORED_TYPE, casting="no", copy=False)), lesions
        large = len(stored) >= LARGE and stored.shape[1] > LEADING
        self._scan = (_SievedScan if large else _FullScan)(self._stored)

    def rank(self, query: Array, allowed: Mask, k: int) -> Ranking:
        """The `k` nearest lesions among the `allowed` rows. Looks deeper until that many are found."""
        if query.dtype != STORED_TYPE or (*allowed.shape, *query.shape) != self._stored.shape:
            raise ValueError(f"The mask and the {query.dtype} query do not fit {self._stored.shape} vectors.")
        query, allowed, depth = _readonly(query), _readonly(allowed), max(k, _LEAST_DEPTH)
        while True:
            rows, products = self._scan.nearest(query, allowed, depth)
            order = rows.argsort()  # so that ties go to the earlier row
            ranking = best_per_lesion(rows[order], products[order] / _FULL_SCALE**2, self._lesions, k)
            if len(ranking.rows) >= k or len(rows) == np.count_nonzero(allowed):
                return ranking
            depth *= 2


class _FullScan:
    """Reads 8-bit codes of every dimension."""

    def __init__(self, stored: Array) -> None:
        self._stored = stored
        self._codes, self._steps = _encode(stored, restore)

    def nearest(self, query: Array, allowed: Mask, depth: int) -> tuple[Array, Array]:
        """The best `2 * depth` rows, room for second pictures of a lesion, and their exact products."""
        coded, rows = scans.coded_query(restore(query), self._steps), np.flatnonzero(allowed)
        return scans.sieve_codes(self._codes, coded, self._stored, query, rows, _SHORT_LIST * depth, depth)


class _SievedScan:
    """Reads a 64-bit sketch of the leading dimensions, then their 8-bit codes for the rows that pass."""

    def __init__(self, stored: Array) -> None:
        codes, steps = _encode(stored, scans.folded)
        steps[-1] *= _TAIL_AGREEMENT
        # A random rotation shares the variance out among the bits, each of which then says as much.
        rotation, _ = np.linalg.qr(np.random.default_rng(0).standard_normal((LEADING, LEADING), np.float32))
        centre = scans.folded(_readonly(stored[:: len(stored) // _ROWS_A_CHUNK])).mean(axis=0)
        sketches = np.zeros(-(-len(stored) // LANES) * LANES, np.uint64)
        for chunk in _chunks(len(stored)):
            signs = (scans.folded(stored[chunk]) - centre) @ rotation > 0
            sketches[chunk] = np.packbits(signs, bitorder="little").view("<u8")
        self._stored, self._sieves = stored, scans.Sieves(sketches, centre, rotation, codes, steps)

    def nearest(self, query: Array, allowed: Mask, depth: int) -> tuple[Array, Array]:
        sieve = partial(scans.sieve_band, self._sieves, self._stored, query, allowed, depth)
        bands = across_cores(sieve, len(self._sieves.sketches) // LANES, least=_ROWS_A_CORE // LANES)
        if len(bands) == 1:
            return bands[0]
        return scans.best_rows(self._stored, query, np.concatenate([rows for rows, _ in bands]), 2 * depth)


def compile_sieves() -> None:
    """Compile a large index's kernels without needing one."""
    stored = _readonly(quantise(np.eye(_ROWS_A_CHUNK, 2 * LEADING)))
    _SievedScan(stored).nearest(stored[0], _readonly(np.ones(len(stored), bool)), _LEAST_DEPTH)
    scans.best_rows(stored, stored[0], np.arange(2), 1)


def _encode(stored: Array, scanned: Callable[[Array], Array]) -> tuple[Array, Array]:
    """8-bit codes of what is `scanned` of each row, and the size of a step in each dimension."""
    peaks = scanned(_readonly(np.ones((1, stored.shape[1]), STORED_TYPE)))[0]  # never zero
    for chunk in _chunks(len(stored)):
        peaks = np.maximum(peaks, abs(scanned(stored[chunk])).max(axis=0))
    # Codes start on a cache line, or each scattered row would cost one line more.
    memory = np.empty(len(stored) * len(peaks) + CACHE_LINE, np.int8)
    codes = memory[-memory.ctypes.data % CACHE_LINE :][: len(memory) - CACHE_LINE].reshape(-1, len(peaks))
    steps = peaks / 127
    for chunk in _chunks(len(stored)):
        codes[chunk] = np.rint(scanned(stored[chunk]) / steps)
    return codes, steps


def _chunks(rows: int) -> list[slice]:
    return [slice(start, min(start + _ROWS_A_CHUNK, rows)) for start in range(0, rows, _ROWS_A_CHUNK)]


def _readonly(array: Array) -> Array:
    """Contiguous, and read-only as mapped files are, so that one compilation of a kernel serves all."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view
