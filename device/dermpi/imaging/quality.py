"""Whether a picture is fit to judge: focus, exposure, glare and framing, all read from its view."""

from typing import Any, Literal
from weakref import WeakKeyDictionary

import cv2
import msgspec
import numpy as np

from dermpi.arrays import Array, Mask
from dermpi.imaging.sharpness import sharpness
from dermpi.imaging.view import View
from dermpi.jit import kernel
from dermpi.wording import N_


class Fault(msgspec.Struct, frozen=True):
    kind: Literal["blur", "glare", "dark", "bright", "framing"]
    message: str


BLUR = Fault("blur", N_("The picture is blurred. Rest the glass flat on the skin and hold still."))
GLARE = Fault("glare", N_("Glare hides the skin. Add contact fluid, or use polarised light."))
DARK = Fault(
    "dark", N_("The picture is too dark. Check that the light is on and the glass touches the skin.")
)
BRIGHT = Fault("bright", N_("The picture is too bright. Keep other light out, or calibrate again."))
FRAMING = Fault("framing", N_("The lesion is near the edge. Move it to the middle."))


class Quality(msgspec.Struct, frozen=True):
    """A picture's focus and faults. `focus` runs from 0 to 1, and is blurred below a half."""

    focus: float
    faults: tuple[Fault, ...]


# Set on HAM10000's atlas split. The darkest skin, about L* 25, must stay above _LEAST_BRIGHTNESS.
_LEAST_BRIGHTNESS = 75
_CLIPPED = 250
_MOST_CLIPPED_IN_ONE, _MOST_CLIPPED_IN_TWO, _MOST_GLARE = 0.85, 0.25, 0.05
_MOST_OFF_CENTRE = 0.35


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
    """The view's quality, worked out only once, since the capture and the opinion both ask."""
    if view not in _judgements:
        margin = sharpness(view)
        _judgements[view] = Quality(round(0.5 + float(np.tanh(margin)) / 2, 3), _spoilt(view, margin))
    return _judgements[view]


def _spoilt(view: View, margin: float) -> tuple[Fault, ...]:
    # Bad exposure wipes out detail, so blur would be the wrong thing to tell the user.
    brightness, in_one, in_two, white = _levels(
        np.ascontiguousarray(view.rgb), np.ascontiguousarray(view.field)
    )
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
    area: Any = max(1, np.int64(total))
    level: Any = 0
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
    median, below, total = 0, counts[0], sum(counts)
    while 2 * below < total:
        median += 1
        below += counts[median]
    mass = across = down = 0.0
    for y in range(blue.shape[0]):
        for x in range(blue.shape[1]):
            darkness = max(0.7 * median - blue[y, x], 0.0) * field[y, x]
            mass, across, down = mass + darkness, across + darkness * x, down + darkness * y
    return mass, across, down
