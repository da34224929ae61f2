"""What a simulated camera can be pointed at, filling a frame whose short side is the 14 mm field."""

import cv2
import numpy as np

from dermpi.arrays import Array, Picture
from dermpi.calibration.slide import FIELD_MM, PALETTE, SURROUND, slide_indices
from dermpi.hardware.simulated.lesions import Size

PAPER = (245, 245, 245)


def slide_in_frame(size: Size, degrees: float) -> Array:
    """The slide turned about the frame's centre, as indices into its palette."""
    indices = slide_indices(100)
    middle = (len(indices) - 1) / 2
    placing: Array = cv2.getRotationMatrix2D((middle, middle), degrees, min(size) / (100 * FIELD_MM))
    placing[:, 2] += (np.array(size) - 1) / 2 - middle
    return cv2.warpAffine(indices, placing, size, flags=cv2.INTER_NEAREST, borderValue=[SURROUND])


def slide_scene(size: Size, degrees: float) -> Picture:
    return PALETTE[slide_in_frame(size, degrees)]


def plain_scene(size: Size, colour: tuple[int, int, int] = PAPER) -> Picture:
    return np.full((size[1], size[0], 3), colour, np.uint8)


def filling(picture: Picture, size: Size) -> Picture:
    """The largest middle part of the picture that has the frame's shape, at the frame's size."""
    height, width = picture.shape[:2]
    scale = min(width / size[0], height / size[1])
    left, top = int(width - scale * size[0]) // 2, int(height - scale * size[1]) // 2
    middle = picture[top : height - top, left : width - left]
    return np.asarray(
        cv2.resize(middle, size, interpolation=cv2.INTER_AREA if scale > 1 else cv2.INTER_CUBIC)
    )
