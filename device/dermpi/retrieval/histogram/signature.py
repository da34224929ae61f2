"""The nine histograms of a view, in the three forms that the cascade's stages compare."""

import numpy as np

from dermpi.arrays import Array
from dermpi.imaging.view import View
from dermpi.jit import kernel
from dermpi.retrieval.histogram.levels import BAND, STEPS, Levels, gap_columns, levels_of
from dermpi.retrieval.method import Description, Signature

SCALARS, COARSE, FINE = "histogram.scalars", "histogram.coarse", "histogram.fine"
SCALAR_COUNT, COARSE_BINS, FINE_BINS = 36, 16, 32
NAMES = (
    *("colour R-G", "colour G-B", "colour B-R"),
    *("variance R", "variance G", "variance B"),
    *("ratio R/G", "ratio G/B", "ratio B/R"),
)

_BIN = 256 // FINE_BINS  # levels in a fine bin
_BAND_BINS = BAND // _BIN
# The least gap of each bin of a band but the first. Comparing with these vectorises, as a table would not.
_LEAST_GAPS = tuple(np.searchsorted(gap_columns() // _BIN, range(1, _BAND_BINS)).astype(np.uint8))


def describe(view: View) -> Description:
    fine = count(levels_of(view)).astype(np.float32)
    rows = fine[:, ::2] + fine[:, 1::2]
    return {SCALARS: _scalars(fine), COARSE: _roots(rows[..., ::2] + rows[..., 1::2]), FINE: _roots(fine)}


SIGNATURE = Signature(
    name="histogram",
    version="1",
    columns={
        SCALARS: ("float32", (SCALAR_COUNT,)),
        COARSE: ("uint8", (len(NAMES), COARSE_BINS, COARSE_BINS)),
        FINE: ("uint8", (len(NAMES), FINE_BINS, FINE_BINS)),
    },
    describe=describe,
)


def count(levels: Levels) -> Array:
    """The reference's histograms, counted straight into bins of eight levels a side."""
    counts = np.zeros((len(NAMES), FINE_BINS * FINE_BINS), np.uint32)
    _count_pixels(levels.colour, levels.variance, levels.weight, counts)
    for band, (straight, diagonal) in enumerate(STEPS):
        for down, across in (0, straight), (straight, 0), (diagonal, diagonal), (diagonal, -diagonal):
            _count_pairs(levels.ratio, levels.ratio_weight, down, across, band * _BAND_BINS, counts[6:])
    return counts.reshape(-1, FINE_BINS, FINE_BINS)


def _roots(counts: Array) -> Array:
    """Square roots, scaled to fill a byte. The distance normalises them, so the scale is not kept."""
    peaks = np.maximum(counts.max(axis=(1, 2), keepdims=True), 1)
    return (np.sqrt(counts / peaks) * 255 + 0.5).astype(np.uint8)


def _scalars(fine: Array) -> Array:
    """Mean colours and local variances; each ratio's mean and deviation, and its gaps' at each distance."""
    colour, _ = _moments(fine[:3].sum(axis=2))
    variance, _ = _moments(fine[3:6].sum(axis=1))
    ratio = _moments(fine[6:].sum(axis=2))
    gaps = _moments(fine[6:].sum(axis=1).reshape(-1, _BAND_BINS))
    return np.concatenate([colour, variance, *ratio, *gaps]).astype(np.float32)


def _moments(counts: Array) -> tuple[Array, Array]:
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    bins = np.arange(counts.shape[1])
    mean = shares @ bins
    return mean, np.sqrt(np.maximum(shares @ bins**2 - mean**2, 0))


@kernel
def _count_pixels(colour: Array, variance: Array, weight: Array, counts: Array) -> None:
    for y in range(weight.shape[0]):
        for x in range(weight.shape[1]):
            for c in range(3):
                row = colour[c, y, x] // _BIN * FINE_BINS
                counts[c, row + colour[(c + 1) % 3, y, x] // _BIN] += weight[y, x]
                counts[3 + c, row + variance[c, y, x] // _BIN] += weight[y, x]


@kernel
def _count_pairs(ratio: Array, weight: Array, down: int, across: int, column: int, counts: Array) -> None:
    """A pair weighs as its lighter pixel, and falls in the row of its mean and the column of its gap."""
    height, width = weight.shape
    step, left, right = down * width + across, max(0, -across), width - max(0, across)
    if down >= height or left >= right:
        return
    # The planes are taken as single lines. Pairs that wrap round an edge are worked out, but not counted.
    length = weight.size - step
    cells, weights = np.empty((3, length), np.uint16), np.empty(length, np.uint16)
    here, there = weight.reshape(-1), weight.reshape(-1)[step:]
    for x in range(length):
        weights[x] = min(here[x], there[x])
    for c in range(3):
        first, second = ratio[c].reshape(-1), ratio[c].reshape(-1)[step:]
        for x in range(length):
            a, b = first[x], second[x]
            gap, gap_bin = np.uint8(max(a, b) - min(a, b)), np.uint8(column)
            for least in _LEAST_GAPS:
                gap_bin = np.uint8(gap_bin + (gap >= least))
            cells[c, x] = (np.uint16(a + b) >> 1) // _BIN * FINE_BINS + gap_bin
    for y in range(height - down):
        for x in range(np.uint64(y * width + left), np.uint64(y * width + right)):
            pair_weight = weights[x]
            for c in range(3):
                counts[c, cells[c, x]] += pair_weight
