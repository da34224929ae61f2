"""Whether a picture is fit to judge: focus, exposure, glare and framing, all read from its view."""

import math
from functools import lru_cache
from typing import Literal
from weakref import WeakKeyDictionary

import cv2
import msgspec
import numpy as np

from dermpi.arrays import Array, Mask
from dermpi.imaging.view import View
from dermpi.jit import kernel


class Fault(msgspec.Struct, frozen=True):
    kind: Literal["blur", "glare", "dark", "bright", "framing"]
    message: str


BLUR = Fault("blur", "The picture is blurred. Rest the glass flat on the skin and hold still.")
GLARE = Fault("glare", "Glare hides the skin. Add contact fluid, or use polarised light.")
DARK = Fault("dark", "The picture is too dark. Check that the light is on and the glass touches the skin.")
BRIGHT = Fault("bright", "The picture is too bright. Keep other light out, or calibrate again.")
FRAMING = Fault("framing", "The lesion is near the edge. Move it to the middle.")


class Quality(msgspec.Struct, frozen=True):
    """`focus` runs from 0 to 1, and is blurred below a half."""

    focus: float
    faults: tuple[Fault, ...]


# Set on HAM10000's atlas split. The darkest skin, about L* 25, must stay above _LEAST_BRIGHTNESS.
_LEAST_FINE, _LEAST_MIDDLE = -0.62, 0.46
_LEAST_BRIGHTNESS = 75
_CLIPPED = 250
_MOST_CLIPPED_IN_ONE, _MOST_CLIPPED_IN_TWO, _MOST_GLARE = 0.85, 0.25, 0.05
_MOST_OFF_CENTRE = 0.35

_SCALES = ((0.6, 1), (1.0, 2), (2.0, 4))  # smoothing and step, in pixels of the view
_MARGIN, _TILE, _BEST_TILES = 8, 32, 4
_BAND = 8  # rows that are smoothed at a time, within the first-level cache
_BORDER = 8  # the reach of the widest smoothing
_DIAGONAL_GAIN = np.array([0, 0, 0.35, 0.35])

_judgements: WeakKeyDictionary[View, Quality] = WeakKeyDictionary()


def faults(view: View) -> tuple[Fault, ...]:
    """What spoils the picture for any opinion, the worst first."""
    return _judged(view).faults


def assess(view: View) -> Quality:
    """The faults, and what only the person who holds the camera can improve."""
    quality = _judged(view)
    if not quality.faults and _off_centre(view) > _MOST_OFF_CENTRE:
        return Quality(quality.focus, (FRAMING,))
    return quality


def _judged(view: View) -> Quality:
    """Once for each view, though the capture and the opinion both ask."""
    if view not in _judgements:
        margin = sharpness(view)
        _judgements[view] = Quality(round(0.5 + float(np.tanh(margin)) / 2, 3), _spoilt(view, margin))
    return _judgements[view]


def sharpness(view: View) -> float:
    """How far the sharpest parts are above the limit of blur, in log units; negative is blurred.

    Fine detail is weighed against coarse, so that a faint lesion is not taken for a blurred one. Its weakest
    direction counts, which catches a shaken camera; the middle scale catches blur under sensor noise.
    """
    green = cv2.extractChannel(view.rgb, 1)
    gain = 150 / max(60.0, cv2.mean(green, view.field.view(np.uint8))[0])  # dark skin is not blur
    grey = cv2.copyMakeBorder(green, *[_BORDER] * 4, cv2.BORDER_REFLECT_101).astype(np.float32)
    rows, columns = (_tile_edges(side) for side in green.shape)
    inside = _lit_tiles(np.array(view.field), rows, columns)
    if not inside.any():
        inside[len(inside) // 2] = True
    edges = rows + _BORDER, columns + _BORDER
    curvatures = np.array([_curvature(_blurred(grey, _taps(sigma)), step, *edges) for sigma, step in _SCALES])
    fine, middle, coarse = np.log(gain**2 * curvatures[:, inside] + 1e-4) / 2
    contrast = coarse.mean(1)
    return min(
        _best((fine - _DIAGONAL_GAIN).min(1) - 0.5 * contrast) - _LEAST_FINE,
        _best(middle.mean(1) - 0.4 * contrast) - _LEAST_MIDDLE,
    )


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
            lit[row, column] = throughout[columns[column] if column else 0 : right].all()
    return lit


def _best(scores: Array) -> float:
    return float(np.sort(scores)[-_BEST_TILES:].mean())


@lru_cache
def _taps(sigma: float) -> tuple[np.float32, ...]:
    """A Gaussian's weights, from its middle outwards."""
    reach = math.ceil(4 * sigma)
    return tuple(cv2.getGaussianKernel(2 * reach + 1, sigma, cv2.CV_32F)[reach:, 0])


@kernel
def _blurred(grey: Array, taps: tuple[np.float32, ...]) -> Array:
    """Right but for the `_BORDER`. The picture is taken as one line, and a tuple's loop is unrolled."""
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
                means[row, column, direction] = tile.sum() / (len(tile) * (rows[row + 1] - rows[row]))
    return means


def _spoilt(view: View, margin: float) -> tuple[Fault, ...]:
    # Bad exposure wipes out detail, so blur would be the wrong thing to tell the user.
    brightness, in_one, in_two, white = _levels(*map(np.ascontiguousarray, (view.rgb, view.field)))
    if brightness < _LEAST_BRIGHTNESS:
        return (DARK,)
    if in_one > _MOST_CLIPPED_IN_ONE or in_two > _MOST_CLIPPED_IN_TWO:
        return (BRIGHT,)
    return (BLUR,) * (margin < 0) + (GLARE,) * (white > _MOST_GLARE)


@kernel
def _levels(rgb: Array, field: Mask) -> tuple[int, float, float, float]:
    """The 90th centile of the brightest channel, and the shares clipped in at least 1, 2 and 3 channels."""
    pixels, lit = rgb.reshape(-1), field.reshape(-1).view(np.uint8)
    peaks = np.empty(len(lit), np.uint8)  # zero outside the field
    total = in_one = in_two = white = np.uint32(0)
    for x in range(len(lit)):
        at = np.uint64(3 * x)
        red, green, blue = pixels[at], pixels[at + np.uint64(1)], pixels[at + np.uint64(2)]
        peaks[x] = max(red, green, blue) * lit[x]
        channels = np.uint8((int(red >= _CLIPPED) + int(green >= _CLIPPED) + int(blue >= _CLIPPED)) * lit[x])
        total, in_one = np.uint32(total + lit[x]), np.uint32(in_one + (channels >= 1))
        in_two, white = np.uint32(in_two + (channels >= 2)), np.uint32(white + (channels == 3))
    area, level = max(1, np.int64(total)), 0
    for bit in range(7, -1, -1):  # counting vectorises, as a histogram would not
        trial, above = np.uint8(level | 1 << bit), np.uint32(0)
        for x in range(len(peaks)):
            above = np.uint32(above + (peaks[x] >= trial))
        level = np.int64(trial) if above * 10 >= area else level
    return level, in_one / area, in_two / area, white / area


def _off_centre(view: View) -> float:
    """How far the dark part's centre lies from the middle, as a share of the picture's side."""
    height, width = view.field.shape
    blue = cv2.blur(np.ascontiguousarray(view.rgb[::4, ::4, 2]), (3, 3))
    field = cv2.erode(np.ascontiguousarray(view.field[::4, ::4]).view(np.uint8), np.ones((5, 5), np.uint8))
    mass, across, down = _darkness_moments(blue, field)
    if mass < 0.1 * blue.size:  # nothing stands out, so there is nothing to centre
        return 0.0
    return max(abs(4 * across / mass / width - 0.5), abs(4 * down / mass / height - 0.5))


@kernel
def _darkness_moments(blue: Array, field: Array) -> tuple[float, float, float]:
    """How much of the field is darker than 0.7 of its median, and that weighted by column and by row."""
    counts = np.zeros(256, np.int64)
    for y in range(blue.shape[0]):
        for x in range(blue.shape[1]):
            counts[blue[y, x]] += field[y, x]
    median, below, total = 0, counts[0], counts.sum()
    while 2 * below < total:
        median += 1
        below += counts[median]
    mass = across = down = 0.0
    for y in range(blue.shape[0]):
        for x in range(blue.shape[1]):
            darkness = max(0.7 * median - blue[y, x], 0.0) * field[y, x]
            mass, across, down = mass + darkness, across + darkness * x, down + darkness * y
    return mass, across, down
