"""Where things are, by the network: the lesion's outline, and the places that make two pictures alike."""

import cv2
import numpy as np

from dermpi.arrays import Array, Mask
from dermpi.imaging.view import View
from dermpi.retrieval.learned.heads import unit
from dermpi.retrieval.learned.models import current_model

_LEAST_LESION_PIXELS = 20
_RIM = 0.25  # of the weight that the middle has


def learned_outline(view: View) -> Mask | None:
    """The lesion that was aimed at, without holes, at the view's size. None means that none was found."""
    return aimed_at((_spread_over(view, current_model().network.maps(view).outline) > 0) & view.field)


def aimed_at(marked: Mask) -> Mask | None:
    """The piece with most area near the middle: a shadow at the frame's edge can be larger than a mole."""
    contours, _ = cv2.findContours(marked.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    nearness = np.outer(*map(np.hanning, marked.shape))
    pieces = (
        cv2.drawContours(np.zeros(marked.shape, np.uint8), [each], 0, (1,), cv2.FILLED) > 0
        for each in contours
    )
    best = max(pieces, key=lambda piece: nearness[piece].sum(), default=None)
    if best is None or nearness[best].sum() < _LEAST_LESION_PIXELS or nearness[best].max() <= _RIM:
        return None
    return best


def heat_maps(first: View, second: View) -> tuple[Array, Array]:
    """How much each place in a view adds to its likeness to the other, from 0 to 1, at each view's size.

    A look is the mean of its map, so these are the very terms that sum to the product of the two looks.
    """
    model = current_model()
    maps = [model.network.maps(view).look_map - model.heads.look_mean for view in (first, second)]

    def heat(view: View, own: Array, other: Array) -> Array:
        added = np.maximum(_spread_over(view, own @ unit(other.mean(axis=(0, 1)))), 0) * view.field
        return added / max(added.max(), 1e-12)

    return heat(first, *maps), heat(second, *reversed(maps))


def _spread_over(view: View, coarse: Array) -> Array:
    return cv2.resize(coarse, view.field.shape[::-1], interpolation=cv2.INTER_CUBIC)
