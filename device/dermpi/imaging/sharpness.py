"""How sharp a view is."""

import math
from functools import lru_cache

import cv2
import numpy as np

from dermpi.arrays import Array, Mask
from dermpi.imaging.view import View
from dermpi.jit import kernel

_LEAST_FINE, _LEAST_MIDDLE = -0.62, 0.46  # set on HAM10000's atlas split
_SCALES = ((0.6, 1), (1.0, 2), (2.0, 4))  # smoothing and step, in pixels of the view
_MARGIN, _TILE, _BEST_TILES = 8, 32, 4
_BAND = 8  # rows that are smoothed at a time, within the first-level cache
_BORDER = 8  # the reach of the widest smoothing
_DIAGONAL_GAIN = (0.0, 0.0, 0.35, 0.35)


def sharpness(view: View) -> float:
    """How far the sharpest parts are above the limit of blur, in log units; negative is blurred.

    Fine detail is weighed against coarse, so that a faint lesion is not taken for a blurred one. Its weakest
    direction counts, which catches a shaken camera; the middle scale catches blur under sensor noise.
    """
    green = cv2.extractChannel(view.rgb, 1)
    gain = 150 / max(60.0, cv2.mean(green, view.field.view(np.uint8))[0])  # dark skin is not blur
    grey = cv2.copyMakeBorder(green, _BORDER, _BORDER, _BORDER, _BORDER, cv2.BORDER_REFLECT_101).astype(
        np.float32
    )
    rows, columns = (_tile_edges(side) for side in green.shape)
    edges = rows + _BORDER, columns + _BORDER
    fine, middle, coarse = (_curvature(_blurred(grey, _taps(sigma)), step, *edges) for sigma, step in _SCALES)
    return _margin(fine, middle, coarse, _lit_tiles(np.array(view.field, order="C"), rows, columns), gain)


@lru_cache
def _tile_edges(side: int) -> Array:
    tiles = max(1, round((side - 2 * _MARGIN) / _TILE))
    return np.linspace(_MARGIN, side - _MARGIN, tiles + 1).round().astype(np.int64)


@kernel
def _lit_tiles(field: Mask, rows: Array, columns: Array) -> Mask:
    """Whether each tile lies wholly in the field, with the margin beyond it if it is an outer one."""
    lit = np.empty((len(rows) - 1, len(columns) - 1), np.bool_)
    for row in range(len(lit)):
        throughout = np.ones(field.shape[1], np.bool_)
        for y in range(rows[row] if row else 0, rows[row + 1] if row + 1 < len(lit) else len(field)):
            for x in range(len(throughout)):
                throughout[x] &= field[y, x]
        for column in range(lit.shape[1]):
            right = columns[column + 1] if column + 1 < lit.shape[1] else len(throughout)
            lit[row, column] = sum(~throughout[columns[column] if column else 0 : right]) == 0
    return lit


@kernel
def _margin(fine: Array, middle: Array, coarse: Array, lit: Mask, gain: float) -> float:
    """The margin above blur, from each scale's `_curvature`.

    It uses the lit tiles, or the middle row if none is lit.
    """
    by_fine, by_middle, tiles = np.empty(lit.size), np.empty(lit.size), 0
    for row in range(len(lit)):
        for column in range(lit.shape[1]):
            if lit[row, column] or (row == len(lit) // 2 and sum(lit.ravel()) == 0):
                weakest, medium, contrast = np.inf, 0.0, 0.0
                for direction, diagonal_gain in enumerate(_DIAGONAL_GAIN):
                    at = row, column, direction
                    weakest = min(weakest, np.log(gain**2 * fine[at] + 1e-4) / 2 - diagonal_gain)
                    medium += np.log(gain**2 * middle[at] + 1e-4) / 8
                    contrast += np.log(gain**2 * coarse[at] + 1e-4) / 8
                by_fine[tiles], by_middle[tiles] = weakest - 0.5 * contrast, medium - 0.4 * contrast
                tiles += 1
    return min(_best(by_fine[:tiles]) - _LEAST_FINE, _best(by_middle[:tiles]) - _LEAST_MIDDLE)


@kernel
def _best(scores: Array) -> float:
    """The mean of the highest few, which are struck out."""
    total, count = 0.0, min(_BEST_TILES, len(scores))
    for _ in range(count):
        highest = 0
        for place in range(len(scores)):
            highest = place if scores[place] > scores[highest] else highest
        total, scores[highest] = total + scores[highest], -np.inf
    return total / count


@lru_cache
def _taps(sigma: float) -> tuple[np.float32, ...]:
    """A Gaussian's weights, from its middle outwards."""
    reach = math.ceil(4 * sigma)
    return tuple(cv2.getGaussianKernel(2 * reach + 1, sigma, cv2.CV_32F)[reach:, 0])


@kernel
def _blurred(grey: Array, taps: tuple[np.float32, ...]) -> Array:
    """A Gaussian blur, right everywhere but in the `_BORDER`.

    The picture is taken as one line, and a tuple's loop is unrolled.
    """
    width, source, at = grey.shape[1], grey.reshape(-1), np.uint64
    blurred, down = np.empty(len(source), np.float32), np.empty(width * _BAND, np.float32)
    for first in range(_BORDER * width, len(source) - _BORDER * width, len(down)):
        length = min(len(down), len(source) - _BORDER * width - first)
        for x in range(length):
            total = taps[0] * source[at(first + x)]
            for reach in range(1, len(taps)):
                step = reach * width
                total += taps[reach] * (source[at(first + x - step)] + source[at(first + x + step)])
            down[x] = total
        for x in range(_BORDER, length - _BORDER):
            total = taps[0] * down[at(x)]
            for reach in range(1, len(taps)):
                total += taps[reach] * (down[at(x - reach)] + down[at(x + reach)])
            blurred[at(first + x)] = total
    return blurred.reshape(grey.shape)


@kernel
def _curvature(grey: Array, step: int, rows: Array, columns: Array) -> Array:
    """Mean of (a + b - 2 centre)^2 in each tile, for a and b across, down and along both diagonals."""
    width = columns[-1] - columns[0]
    means = np.empty((len(rows) - 1, len(columns) - 1, 4))
    for row in range(len(rows) - 1):
        for direction, (down, across) in enumerate(((0, step), (step, 0), (step, step), (step, -step))):
            sums = np.zeros(width, np.float32)
            for y in range(rows[row], rows[row + 1]):
                centre = grey[y, columns[0] :]
                ahead, behind = grey[y + down, columns[0] + across :], grey[y - down, columns[0] - across :]
                for x in range(width):
                    bend = ahead[x] + behind[x] - centre[x] - centre[x]
                    sums[x] += bend * bend
            for column in range(len(columns) - 1):
                tile = sums[columns[column] - columns[0] : columns[column + 1] - columns[0]]
                means[row, column, direction] = sum(tile) / (len(tile) * (rows[row + 1] - rows[row]))
    return means
