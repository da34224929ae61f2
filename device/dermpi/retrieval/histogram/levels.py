"""What the histograms count: each pixel's colour, local variance and colour ratios, and its weight."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import cv2
import numpy as np

from dermpi.arrays import Array, Mask
from dermpi.imaging.reduce import reduce
from dermpi.imaging.view import View
from dermpi.jit import kernel

LEVELS = 255
FIELD_WIDTH = 90
"""Pixels across the field. Coarse enough that a thumbnail and a 12-megapixel capture show one texture."""

STEPS = ((1, 1), (3, 2), (6, 4), (10, 7))
"""The four distances, each as a step along an axis and as the nearest step along both for a diagonal."""

BAND = 64
"""The columns of a co-occurrence histogram that each distance has."""

_LARGEST_DEVIATION = 40
_LOG_RATIO_RANGES = ((-0.2, 1.3), (-0.5, 0.8), (-1.7, 0.3))  # R/G, G/B, B/R
_DARK_GREY = 20
_FULL_WEIGHT = 4000
_SKIN_WEIGHT = 0.05
_SKIN_SPREAD = 70  # the distance in RGB from the skin's colour at which a pixel weighs about half
_RIM = 0.85  # of the field's radius: the skin's colour is read beyond it


@dataclass(frozen=True, eq=False)
class Levels:
    """Three planes each of `LEVELS` levels, and integer weights that are zero where a pixel is masked."""

    colour: Array  # R, G, B
    variance: Array  # of R, G, B
    ratio: Array  # R/G, G/B, B/R
    weight: Array
    ratio_weight: Array  # zero for dark pixels too, whose ratios are noise


def levels_of(view: View) -> Levels:
    """A view's levels and weights. Every step commutes with quarter turns and mirrors."""
    pixels = round(view.field.size * (FIELD_WIDTH / _least_width(view.field)) ** 2)
    rgb = cv2.GaussianBlur(reduce(view.rgb, pixels), (3, 3), 0)
    field = np.ones(rgb.shape[:2], bool) if view.field.all() else _reduced_field(view.field, pixels)
    colour = np.array(cv2.split(rgb))
    weight = _weights(colour, field)
    padded = np.array(cv2.split(cv2.copyMakeBorder(rgb, 1, 1, 1, 1, cv2.BORDER_REFLECT_101)))
    ratio, ratio_weight = _ratios(colour, weight, _ratio_tables())
    variance = _variances(padded, _variance_table())
    return Levels(np.minimum(colour, LEVELS - 1), variance, ratio, weight, ratio_weight)


def gap_columns() -> Array:
    """The column within its band for each difference between two ratio levels. Most differences are small."""
    return np.minimum(np.sqrt(np.arange(LEVELS) * 2 * BAND), BAND - 1).astype(np.uint8)


def _least_width(field: Mask) -> float:
    """The field's width at its narrowest.

    Unlike its area, this stays the same when a turn or a lens cuts off the field's corners.
    """
    if field.all() or not field.any():
        return min(field.shape)
    outlines, _ = cv2.findContours(field.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    x, y = cv2.convexHull(np.concatenate(outlines)).reshape(-1, 2).T.astype(np.int64)
    dx, dy = np.roll(x, -1) - x, np.roll(y, -1) - y
    heights = np.ptp(np.outer(dx, y) - np.outer(dy, x), axis=1)
    return float((heights / np.maximum(np.hypot(dx, dy), 1)).min()) + 1


def _reduced_field(field: Mask, pixels: int) -> Mask:
    outside = reduce(np.dstack([np.uint8(255) * ~field] * 3), pixels)[..., 0] > 0
    # The blur and the window carry the surround two pixels inwards.
    return cv2.dilate(outside.view(np.uint8), np.ones((5, 5), np.uint8)) == 0


@kernel
def _weights(colour: Array, field: Mask) -> Array:
    """Each pixel's weight.

    A pixel weighs less the nearer it is to the rim, and to the colour of the skin there.
    """
    height, width = field.shape
    in_row, in_column = np.zeros(height, np.int64), np.zeros(width, np.int64)
    for y in range(height):
        for x in range(width):
            in_row[y] += field[y, x]
            in_column[x] += field[y, x]
    down, across = _squared_offsets(in_row), _squared_offsets(in_column)
    rim = np.float32(0)
    for y in range(height):
        for x in range(width):
            rim = max(rim, (down[y] + across[x]) * np.float32(field[y, x]))
    rim = min(rim, np.float32(_RIM**2))
    counts = np.zeros((3, 256), np.int64)
    for y in range(height):
        for x in range(width):
            if field[y, x] and down[y] + across[x] >= rim:
                for c in range(3):
                    counts[c, colour[c, y, x]] += 1
    skin = _median(counts[0]), _median(counts[1]), _median(counts[2])
    weight, one = np.empty((height, width), np.uint16), np.float32(1)
    for y in range(height):
        for x in range(width):
            red, green, blue = colour[0, y, x] - skin[0], colour[1, y, x] - skin[1], colour[2, y, x] - skin[2]
            unlike = red * red + green * green + blue * blue
            fading = one + np.float32(1.5) * (down[y] + across[x])
            share = (np.float32(_SKIN_WEIGHT) + unlike / (unlike + np.float32(_SKIN_SPREAD**2))) / fading**2
            weight[y, x] = np.int32(np.ceil(np.float32(_FULL_WEIGHT) * share)) * field[y, x]
    return weight


@kernel
def _squared_offsets(counts: Array) -> Array:
    """The squared distance of each place from the centre of the counts, in radii of the field."""
    area = moment = 0
    for place, count in enumerate(counts):
        area, moment = area + count, moment + place * count
    squares = np.empty(len(counts), np.float32)
    for place in range(len(counts)):
        squares[place] = ((place * area - moment) / (max(area, 1) * FIELD_WIDTH / 2)) ** 2
    return squares


@kernel
def _median(counts: Array) -> np.float32:
    level, below, total = 0, counts[0], sum(counts)
    while 2 * below < total:
        level += 1
        below += counts[level]
    return np.float32(level)


@kernel
def _variances(padded: Array, table: Array) -> Array:
    """The level of 81 times the variance in each 3 x 3 window."""
    height, width = padded.shape[1] - 2, padded.shape[2] - 2
    levels, spreads = np.empty((3, height, width), np.uint8), np.empty(height * (width + 2), np.uint32)
    for c in range(3):
        plane = padded[c].reshape(-1)  # as one line: windows that wrap round an edge are not used
        for at in range(len(spreads) - 2):
            total: Any = 0
            squares: Any = 0
            for down in range(3):
                for across in range(3):
                    value = np.int32(plane[np.uint64(at + down * (width + 2) + across)])
                    total, squares = total + value, squares + value * value
            spreads[at] = min(np.int32(9 * squares - total * total), np.int32(len(table) - 1))
        for y in range(height):
            for x in range(width):
                levels[c, y, x] = table[spreads[np.uint64(y * (width + 2) + x)]]
    return levels


@kernel
def _ratios(colour: Array, weight: Array, tables: Array) -> tuple[Array, Array]:
    ratio, ratio_weight = np.empty(colour.shape, np.uint8), np.empty(weight.shape, np.uint16)
    for y in range(weight.shape[0]):
        for x in range(weight.shape[1]):
            red, green, blue = colour[0, y, x], colour[1, y, x], colour[2, y, x]
            ratio[0, y, x], ratio[1, y, x] = tables[0, red, green], tables[1, green, blue]
            ratio[2, y, x] = tables[2, blue, red]
            ratio_weight[y, x] = weight[y, x] * (red + green + blue >= 3 * _DARK_GREY)
    return ratio, ratio_weight


@cache
def _variance_table() -> Array:
    """The level for each variance.

    Levels are even in the logarithm of the deviation: on a linear scale all skin would share the first.
    """
    deviation = np.sqrt(np.arange((9 * _LARGEST_DEVIATION) ** 2 + 1, dtype=np.float32)) / 9
    levels = np.log(1 + deviation) * np.float32(LEVELS / np.log(1 + _LARGEST_DEVIATION))
    return np.minimum(levels, LEVELS - 1).astype(np.uint8)


@cache
def _ratio_tables() -> Array:
    logs = np.log(np.arange(1, 257))
    levels = [(logs[:, None] - logs - low) * LEVELS / (high - low) for low, high in _LOG_RATIO_RANGES]
    return np.clip(levels, 0, LEVELS - 1).astype(np.uint8)
