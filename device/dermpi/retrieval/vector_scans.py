"""The vector index's kernels, from the cheapest look at a row to the exact one."""

from typing import NamedTuple

import numpy as np

from dermpi.arrays import Array, Mask
from dermpi.intrinsics import CACHE_LINE, LANES, count_ones, lanes_within, prefetch
from dermpi.jit import kernel

LEADING = 64  # dimensions: a bit each fills a word, and a byte each a cache line

_SKETCHES_PASSED, _CODES_PASSED = 200, 8  # rows, for each match wanted
_MARGIN = 2  # a short list is long enough once the best rows all lie in its first half
_FIRST_CELLS, _CELL_MARGIN = 24, 3
_SAMPLE_RUN, _SAMPLE_STRIDE = 8, 7  # rows of a block; blocks
_BYTES_AHEAD, _BLOCKS_AHEAD = 2048, 8
_ROW_BITS = 0xFFFFFFFF


class Sieves(NamedTuple):
    """What a large index scans: a cell, a sketch and a code of each row's `folded` form.

    Sketches lie cell by cell, and each cell is padded to whole blocks of `LANES` places.
    """

    cells: Array  # a column for the centre of each
    first_blocks: Array  # of each cell, and then the number of blocks
    rows: Array  # at each place, or -1
    places: Array  # of each row
    sketches: Array  # the signs of (folded - centre) @ rotation
    centre: Array
    rotation: Array
    codes: Array  # of each row
    steps: Array


@kernel
def sieve_all(sieves: Sieves, stored: Array, query: Array, allowed: Mask, depth: int) -> tuple[Array, Array]:
    """As `sieve_codes`, for the rows that lie in the nearest cells and then have the nearest sketches.

    If one of the best only just passed a sieve, others may not have, and that sieve is widened.
    """
    vector, rotated = folded(query.reshape(1, -1))[0], np.zeros(LEADING, np.float32)
    for d in range(LEADING):
        for bit in range(LEADING):
            rotated[bit] += (vector[d] - sieves.centre[d]) * sieves.rotation[d, bit]
    coded, probe, ranks = coded_query(vector, sieves.steps), probe_of(rotated), _ranks(sieves.cells, vector)
    scanned, passed = _FIRST_CELLS, _SKETCHES_PASSED * depth
    while True:
        blocks = _blocks_of(sieves.first_blocks, ranks, scanned)
        within = count_within(sieves.sketches, sieves.rows, blocks, allowed, probe)
        if scanned < len(ranks) and within[-1] < _MARGIN * passed:
            scanned *= 3
            continue
        limit = int(np.searchsorted(within, passed))
        near = near_sketches(sieves.sketches, sieves.rows, blocks, allowed, probe, limit)
        rows, products = sieve_codes(sieves.codes, coded, stored, query, near, _CODES_PASSED * depth, depth)
        farthest = last_cell = 0
        for row in best_rows(stored, query, rows, depth)[0]:
            place = sieves.places[row]
            farthest = max(farthest, sketch_distance(sieves.sketches[place], probe))
            last_cell = max(last_cell, ranks[np.searchsorted(sieves.first_blocks, place // LANES + 1) - 1])
        enough_cells = scanned >= len(ranks) or _CELL_MARGIN * last_cell < scanned
        if enough_cells and farthest < limit:
            return rows, products
        scanned = scanned if enough_cells else 2 * _CELL_MARGIN * last_cell
        passed = passed if farthest < limit else 3 * within[limit]


@kernel
def _ranks(cells: Array, vector: Array) -> Array:
    """For each cell, how many are nearer."""
    distances, ranks = np.zeros(cells.shape[1], np.float32), np.zeros(cells.shape[1], np.int32)
    for d in range(LEADING):
        origin = vector[d]
        for cell in range(len(distances)):
            distances[cell] += (cells[d, cell] - origin) ** 2
    for other in distances:
        for cell in range(len(distances)):
            ranks[cell] += other < distances[cell]
    return ranks


@kernel
def _blocks_of(first_blocks: Array, ranks: Array, scanned: int) -> Array:
    blocks, found = np.empty(first_blocks[-1], np.int64), np.uint64(0)
    for cell in range(len(ranks)):
        if ranks[cell] < scanned:
            for block in range(first_blocks[cell], first_blocks[cell + 1]):
                blocks[found] = block
                found += np.uint64(1)
    return blocks[:found]


@kernel
def folded(stored: Array) -> Array:
    """Each row's leading dimensions, the last of them replaced by the length of all that is left out."""
    vectors = np.empty((len(stored), LEADING), np.float32)
    for row in range(len(stored)):
        for d in range(LEADING):
            vectors[row, d] = stored[row, d]
        rest = np.float32(0)
        for d in range(LEADING - 1, stored.shape[1]):
            rest += np.float32(stored[row, np.uint64(d)]) ** 2
        vectors[row, -1] = np.sqrt(rest)
    return vectors


@kernel
def coded_query(vector: Array, steps: Array) -> Array:
    """A query for codes with these `steps`: in 16 bits, and small enough that no product overflows 32."""
    largest = 1e-20
    for d in range(len(steps)):
        largest = max(largest, abs(vector[d] * steps[d]))
    scale = min(2**15 - 1, 2**31 // (128 * len(steps))) / largest
    query = np.empty(len(steps), np.int16)
    for d in range(len(steps)):
        query[d] = round(vector[d] * steps[d] * scale)
    return query


@kernel
def probe_of(query: Array) -> Array:
    """The query's signs, and two masks of the dimensions in which it is far, and farther, from zero.

    Where it is near zero its neighbours have either sign, so such bits count less or not at all.
    """
    signs = wide = narrow = np.uint64(0)
    for d in range(LEADING):
        weaker = np.int32(0)
        for other in range(LEADING):
            weaker = np.int32(weaker + (abs(query[other]) <= abs(query[d])))
        signs |= np.uint64(query[d] > 0) << np.uint64(d)
        wide |= np.uint64(weaker > 16) << np.uint64(d)
        narrow |= np.uint64(weaker > 40) << np.uint64(d)
    return np.array((signs, wide, narrow))


@kernel
def sketch_distance(sketch: np.uint64, probe: Array) -> int:
    differing = sketch ^ probe[0]
    return count_ones(differing & probe[1]) + count_ones(differing & probe[2])


@kernel
def count_within(sketches: Array, rows: Array, blocks: Array, allowed: Mask, probe: Array) -> Array:
    """About how many allowed rows of the `blocks` lie within each sketch distance, judged from a sample."""
    counts = np.zeros(2 * LEADING + 1, np.int64)
    for block in blocks[::_SAMPLE_STRIDE]:
        for place in range(block * LANES, block * LANES + _SAMPLE_RUN):
            counts[sketch_distance(sketches[place], probe)] += (rows[place] >= 0) & allowed[rows[place]]
    return counts.cumsum() * (_SAMPLE_STRIDE * LANES // _SAMPLE_RUN)


@kernel
def near_sketches(
    sketches: Array, rows: Array, blocks: Array, allowed: Mask, probe: Array, limit: int
) -> Array:
    """The allowed rows of the `blocks` that are within `limit`, in no particular order."""
    hits, words, total = np.empty(len(blocks), np.uint64), (probe[0], probe[1], probe[2]), 0
    for i, block in enumerate(blocks):
        coming = blocks[min(i + _BLOCKS_AHEAD, len(blocks) - 1)] * LANES
        for offset in range(0, LANES * sketches.itemsize, CACHE_LINE):
            prefetch(sketches, coming * sketches.itemsize + offset)
        hits[i] = lanes_within(sketches, block * LANES, words, limit)
        total += count_ones(hits[i])
    near, found = np.empty(total, np.int64), np.uint64(0)
    for i, block in enumerate(blocks):
        hit = hits[i]
        while hit:
            rest = hit & (hit - np.uint64(1))
            near[found] = block * LANES + count_ones((hit ^ rest) - np.uint64(1))
            hit, found = rest, found + np.uint64(1)
    # Each scattered read has a loop of its own, so that many are under way at once.
    for i in range(total):
        near[i] = rows[np.uint64(near[i])]
    for i in range(total):
        near[i] |= np.int64(allowed[near[i]]) - 1
    kept = np.uint64(0)
    for row in near:
        near[kept] = row
        kept += np.uint64(row >= 0)
    return near[:kept]


@kernel
def sieve_codes(
    codes: Array, coded: Array, stored: Array, query: Array, rows: Array, count: int, depth: int
) -> tuple[Array, Array]:
    """The best `2 * depth` of `rows` and their exact products, among the `count` or more best by code."""
    while True:
        short_list, rough = best_rows(codes, coded, rows, count)
        kept, products = best_rows(stored, query, short_list, 2 * depth)
        if len(short_list) == len(rows):
            return kept, products
        best, _ = best_rows(stored, query, kept, depth)
        needed = _MARGIN * sum(rough >= min(best_rows(codes, coded, best, depth)[1]))
        if needed <= count:
            return kept, products
        count = 2 * needed


@kernel
def best_rows(table: Array, query: Array, rows: Array, count: int) -> tuple[Array, Array]:
    """The `count` of `rows` with the largest inner product with `query`, as they came, and the products.

    All are integers, and the products must fit 32 bits. Ties go to the lower row.
    """
    row_bytes = table.shape[1] * table.itemsize
    ahead = _BYTES_AHEAD // row_bytes + 1
    # Entries hold the product above the row. Those over the bar pile up, and a full pile raises the bar.
    pile = np.empty(min(4 * count, len(rows)) + 1, np.int64)
    piled, bar = 0, -(2**63)
    for i in range(len(rows)):
        coming = rows[min(i + ahead, len(rows) - 1)]
        for offset in range(0, row_bytes, CACHE_LINE):
            prefetch(table, coming * row_bytes + offset)
        row, product = np.uint32(rows[i]), np.int32(0)
        for d in range(table.shape[1]):
            product = np.int32(product + np.int32(table[row, d]) * np.int32(query[d]))
        entry = np.int64(product) << 32 | ~row & _ROW_BITS
        pile[np.uint64(piled)] = entry
        piled += int(entry >= bar)
        if piled == len(pile):
            piled, bar = _keep_largest(pile, count)
    if piled > count:
        piled, bar = _keep_largest(pile[:piled], count)
    return ~pile[:piled] & _ROW_BITS, pile[:piled] >> 32


@kernel
def _keep_largest(entries: Array, count: int) -> tuple[int, int]:
    """Move the `count` largest of some distinct entries to the front. Give their number and a bar.

    Counting vectorises, which makes a bisection for the bar faster than any partition.
    """
    low = high = entries[0]
    for i in range(len(entries)):
        low, high = min(low, entries[i]), max(high, entries[i])
    while low < high:
        middle, above = (low | high) - ((low ^ high) >> 1), 0  # their mean, rounded up, without overflow
        for i in range(len(entries)):
            above += entries[i] >= middle
        low, high = (low, middle - 1) if above < count else (middle, middle if above == count else high)
    kept = 0
    for entry in entries:
        entries[np.uint64(kept)] = entry
        kept += entry >= low
    return kept, low
