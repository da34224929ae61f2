"""Applying a colour profile: response curves, shading, matrix and the sRGB curve in one pass."""

from functools import lru_cache, partial

import numpy as np

from dermpi.arrays import Array, Picture
from dermpi.calibration.colours import encode
from dermpi.calibration.errors import CalibrationError
from dermpi.calibration.pixels import same_shape, size_of
from dermpi.calibration.profile import Profile, linearise
from dermpi.intrinsics import CACHE_LINE, aligned_empty, aligned_floats, prefetch
from dermpi.jit import across_cores, kernel

_RUN = 256  # pixels at a time, so that the stages meet in the first-level cache

# Above its straight foot the sRGB curve is a polynomial in the square root, to a tenth of a code.
# Unlike a table, that vectorises. The half turns truncation into rounding.
_FOOT = 0.0031308
_ROOTS = (1 + _FOOT**0.5) / 2 + (1 - _FOOT**0.5) / 2 * np.cos(np.linspace(0, np.pi, 64))
_POWERS = tuple(np.polyfit(_ROOTS, 255 * encode(_ROOTS**2) + 0.5, 6).astype(np.float32))
_ONE = np.float32(1).view(np.int32)


@kernel
def _correct_rows(
    rows: Array, curves: Array, gains: Array, matrix: Array, out: Array, start: int, stop: int
) -> None:
    """Correct a band of rows.

    Each run of pixels is looked up one by one into three planes, then finished in vector registers.
    """

    def encoded(bits: np.int32) -> np.uint8:  # nested, so that numba inlines it
        # Floats order as their bits do, and NEON clamps those in a third of the instructions.
        linear = np.int32(min(max(bits, np.int32(0)), _ONE)).view(np.float32)
        root = np.sqrt(linear)
        a, b, c, d, e, f, g = _POWERS
        curve = (((((a * root + b) * root + c) * root + d) * root + e) * root + f) * root + g
        foot = linear * np.float32(255 * 12.92) + np.float32(0.5)
        return np.uint8(np.int32(curve if linear > np.float32(_FOOT) else foot))

    rr, rg, rb, gr, gg, gb, br, bg, bb = matrix
    planes, codes = aligned_floats(3 * _RUN), np.empty(3 * _RUN, np.uint8)
    # Copied as integers, two at a time: stores are what a core can do fewest of.
    curve_bits, plane_pairs = curves.view(np.uint32), planes.view(np.uint64)
    plane_bits = planes.view(np.int32)
    source, target, length = rows.reshape(-1), out.reshape(-1), rows.shape[1]
    at = np.uint64  # an unsigned index needs no test for counting from the end
    for y in range(start, stop):
        node = (y + 0.5) / len(rows) * len(gains)
        span, share = at(node), np.float32(node - int(node))
        for run in range(gains.shape[1]):
            first = y * length + min(3 * _RUN * run, length - 3 * _RUN)  # the last run overlaps
            for pair in range(_RUN // 2):
                for channel in range(3):
                    left = curve_bits[channel, source[at(first + 6 * pair + channel)]]
                    right = curve_bits[channel, source[at(first + 6 * pair + 3 + channel)]]
                    plane_pairs[channel * _RUN // 2 + pair] = at(left) | at(right) << at(32)
            for ahead in range(0, 3 * _RUN, CACHE_LINE):
                prefetch(source, (first + 6 * _RUN + ahead) * source.itemsize)
            for x in range(_RUN):
                r, g, b = x, _RUN + x, 2 * _RUN + x
                red = planes[r] * (gains[span, run, r] + share * gains[span, run, r + 3 * _RUN])
                green = planes[g] * (gains[span, run, g] + share * gains[span, run, g + 3 * _RUN])
                blue = planes[b] * (gains[span, run, b] + share * gains[span, run, b + 3 * _RUN])
                planes[r] = rr * red + rg * green + rb * blue
                planes[g] = gr * red + gg * green + gb * blue
                planes[b] = br * red + bg * green + bb * blue
            for ahead in range(0, 3 * _RUN, CACHE_LINE):
                prefetch(target, first + 3 * _RUN + ahead)
            for x in range(3 * _RUN):
                codes[x] = encoded(plane_bits[x])
            for x in range(_RUN):
                for channel in range(3):
                    target[at(first + 3 * x + channel)] = codes[channel * _RUN + x]


@lru_cache(maxsize=6)  # two lights, each with a preview, a reduced picture and a full one
def _tables(profile: Profile, width: int, largest_code: int) -> tuple[Array, Array, Array]:
    """The kernel's look-up tables.

    They hold the curves by code and, for each span of the grid and run of pixels, the gains above and their
    change below.
    """
    codes = np.linspace(np.zeros(3), np.ones(3), largest_code + 1)
    curves = linearise(np.array(profile.curves), codes).T
    grid = np.array(profile.gains).transpose(0, 2, 1)
    lefts = np.minimum(np.arange(0, width, _RUN), max(0, width - _RUN))
    places = ((lefts[:, None] + np.arange(_RUN)).ravel() + 0.5) / width
    nodes = np.linspace(0, 1, grid.shape[2])
    wide = np.array([[np.interp(places, nodes, channel) for channel in row] for row in grid], np.float32)
    spans = np.concatenate([wide[:-1], np.diff(wide, axis=0)], axis=1)
    gains = aligned_empty((len(spans), len(lefts), 6 * _RUN), np.float32)
    gains[:] = spans.reshape(len(spans), 6, -1, _RUN).transpose(0, 2, 1, 3).reshape(gains.shape)
    return np.ascontiguousarray(curves, np.float32), gains, np.array(profile.matrix, np.float32).ravel()


def require_frame(pixels: Array, profile: Profile) -> None:
    """Refuse a picture whose shape is not the profile's frame.

    A cropped or turned picture would be given another place's shading.
    """
    if not same_shape(size_of(pixels), profile.frame_size):
        raise CalibrationError(
            "The picture is {}x{}, but the profile is for whole frames shaped like {}x{}.".format(
                *size_of(pixels), *profile.frame_size
            )
        )


def correct(pixels: Array, profile: Profile) -> Picture:
    """Turn the profile's whole frame, of 8 or 16 bits and at any resolution, into sRGB."""
    if pixels.dtype not in (np.uint8, np.uint16) or pixels.shape[2:] != (3,):
        raise ValueError(f"expected rows of 8-bit or 16-bit RGB, not {pixels.dtype} {pixels.shape}")
    require_frame(pixels, profile)
    height, width, _ = pixels.shape
    curves, gains, matrix = _tables(profile, width, np.iinfo(pixels.dtype).max)
    if width < _RUN:
        pixels = np.pad(pixels, ((0, 0), (0, _RUN - width), (0, 0)))
    rows = np.ascontiguousarray(pixels).reshape(height, -1)
    rows.flags.writeable = False  # one compiled form serves writable and read-only pictures
    out = np.empty(rows.shape, np.uint8)
    across_cores(partial(_correct_rows, rows, curves, gains, matrix, out), height, least=256)
    return np.ascontiguousarray(out.reshape(pixels.shape)[:, :width])


def compile_correction() -> None:
    """Compile the kernel for both depths, so that no capture waits for it."""
    gains, matrix = np.ones((1, 1, 6 * _RUN), np.float32), np.zeros(9, np.float32)
    for depth in (np.uint8, np.uint16):
        rows = np.zeros((2, 3 * _RUN), depth)
        rows.flags.writeable = False
        _correct_rows(rows, np.zeros((3, 2), np.float32), gains, matrix, np.empty(rows.shape, np.uint8), 0, 2)
