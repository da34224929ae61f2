"""What the last refit found nearest to each lesion, so that adding a few cases repeats only a few searches.

The file is only a saving. One that is missing, damaged or of another atlas costs a whole refit, no more.
"""

import hashlib
import zlib
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import msgspec
import numpy as np

from dermpi.arrays import Array, Mask
from dermpi.atlas.cases import Modality
from dermpi.atlas.store import Atlas
from dermpi.bounded import read_at_most
from dermpi.durable import write_durably
from dermpi.errors import DermpiError
from dermpi.retrieval.histogram.distance import Distance
from dermpi.retrieval.histogram.parameters import parameters_of
from dermpi.retrieval.histogram.signature import FINE, FINE_BINS
from dermpi.retrieval.learned.rankers import FUSED
from dermpi.retrieval.learned.signature import VECTOR
from dermpi.retrieval.opinion.screening import NEAREST_SHAPE
from dermpi.retrieval.shelves import index_of
from dermpi.retrieval.vectors import restore

VERSION = 1
MOST_GROWTH = 0.02  # beyond it, so many lesions gain a neighbour that little is saved
_MOST_BYTES = 16_000_000
_ROUNDING = 1e-4


class _Kept(msgspec.Struct):
    cases: int
    seal: bytes
    rows: bytes
    nearest: bytes


def keep_nearest(atlas: Atlas, modality: Modality, rows: Array, nearest: Array) -> None:
    parts = rows.astype("<i8").tobytes(), nearest.astype("<f8").tobytes()
    kept = _Kept(len(atlas), _seal(atlas, len(atlas), *parts), *parts)
    with suppress(OSError):
        write_durably(_path(atlas, modality), msgspec.msgpack.encode(kept))


def still_nearest(atlas: Atlas, modality: Modality, members: Mask) -> dict[int, Array]:
    """By row, the kept scores among which none of the `members` that were added since would come."""
    try:
        kept = msgspec.msgpack.decode(read_at_most(_path(atlas, modality), _MOST_BYTES), type=_Kept)
    except (OSError, DermpiError, ValueError, RecursionError):
        return {}
    grew_little = kept.cases <= len(atlas) <= kept.cases * (1 + MOST_GROWTH)
    if not grew_little or kept.seal != _seal(atlas, kept.cases, kept.rows, kept.nearest):
        return {}
    rows, index = np.frombuffer(kept.rows, "<i8"), index_of(atlas, FUSED.signatures)
    nearest = np.frombuffer(kept.nearest, "<f8").reshape(len(rows), *NEAREST_SHAPE)
    parameters, vectors = parameters_of(index), restore(index.columns[VECTOR][rows])
    colour, fine = Distance(parameters.weights, parameters.discounts, FINE_BINS), index.columns[FINE]
    last, stands = nearest.min(axis=-1) - _ROUNDING, np.ones(len(rows), bool)
    for added in kept.cases + np.flatnonzero(members[kept.cases :]):
        scores = vectors @ restore(index.columns[VECTOR][added]), colour.scores(fine[added], fine, rows)
        stands &= (np.column_stack(scores) < last[..., 0 if index.malignant[added] else 1]).all(axis=1)
    return dict(zip(rows[stands].tolist(), nearest[stands], strict=True))


def _seal(atlas: Atlas, cases: int, *parts: bytes) -> bytes:
    """Covers all that the scores rest on. A column is only appended to, and is renamed when it is remade."""
    signatures = (atlas.manifest.signatures[each.name] for each in FUSED.signatures)
    files = [column.extent.file for stored in signatures for column in stored.columns.values()]
    parameters = parameters_of(index_of(atlas, FUSED.signatures))
    grounds = VERSION, version("dermpi"), files, parameters, zlib.crc32(atlas.facts[:cases].tobytes())
    return hashlib.sha256(msgspec.msgpack.encode((grounds, parts))).digest()


def _path(atlas: Atlas, modality: Modality) -> Path:
    return atlas.path / f"nearest-{modality}.msgpack"
