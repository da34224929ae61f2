"""The vector index against FAISS, on the network's embeddings, at a recall of 0.99 or more.

The 25,000 vectors are embeddings of real pictures and of augmented copies. Embedding a million pictures would
take hours, so each further vector is one of the 25,000, moved half as far and in the same direction as an
augmentation moved some other picture. Queries are pictures of other lesions.
"""

from collections.abc import Callable, Iterator
from functools import partial
from statistics import median
from typing import Any

import faiss
import numpy as np

from benchmarks.augmented import CASES, augmented_index, query_descriptions, sources
from benchmarks.timing import BUILD, milliseconds, side_by_side
from dermpi.arrays import Array
from dermpi.retrieval.learned.signature import SIGNATURE, VECTOR
from dermpi.retrieval.vectors import VectorIndex, quantise, restore

MATCHES = 24
RECALL = 0.99
MILLION = 1_000_000

# Each scanning index re-ranks a short list by the float vectors: the shortest that reaches the recall.
SCANNING = (
    *("SQ8", "SQ4", "PQ64x4fs", "PQ128x4fs"),
    *("PCAR32,PQ16x4fs", "PCAR48,PQ24x4fs", "PCAR64,PQ32x4fs", "OPQ32_64,PQ32x4fs"),
)
SHORT_LISTS = (1, 2, 4, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512)
PARTITIONED = {
    "IVF1024,SQfp16": ("nprobe", (2, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128)),
    "HNSW16_SQfp16": ("efSearch", (24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 1024, 2048)),
}

Search = Callable[[Array], Array]


def rows() -> Iterator[dict[str, Any]]:
    vectors = restore(augmented_index(SIGNATURE).columns[VECTOR])
    queries = restore(np.stack([each[VECTOR] for each in query_descriptions(SIGNATURE)]))
    small = Contest(vectors, queries, faiss.METRIC_INNER_PRODUCT)
    yield small.row("index_25k", "FAISS IndexFlatIP", _search(small.flat))

    large = Contest(_million(vectors), queries[::2], faiss.METRIC_L2)  # the same order, and better for PQ
    scanning = {kind: large.best_of(kind) for kind in SCANNING}
    partitioned = {kind: large.best_of(kind) for kind in PARTITIONED}
    best = min(
        (kind for kind in SCANNING if scanning[kind][1]["recall"] >= RECALL),
        key=lambda kind: scanning[kind][1]["ms"],
    )
    others = {kind: figures for kind, (_, figures) in (scanning | partitioned).items()}
    yield large.row("index_1m", f"FAISS {best}, re-ranked", scanning[best][0]) | {"faiss": others}


class Contest:
    def __init__(self, vectors: Array, queries: Array, metric: int) -> None:
        self.vectors, self.queries = vectors, queries
        self.flat = faiss.IndexFlat(vectors.shape[1], metric)
        self.flat.add(vectors)
        self.exact = self.flat.search(queries, MATCHES)[1]

    def row(self, name: str, peer_name: str, peer: Search) -> dict[str, Any]:
        stored = np.concatenate([quantise(part) for part in np.array_split(self.vectors, 40)])
        index, allowed = VectorIndex(stored, np.arange(len(stored))), np.ones(len(stored), bool)

        def ours(query: Array) -> Array:
            return index.rank(quantise(query), allowed, MATCHES).rows

        recalls = {"recall": self.recall(ours), "peer_recall": self.recall(peer)}
        return side_by_side(name, ours, peer_name, peer, list(self.queries), **recalls)

    def recall(self, search: Search) -> float:
        return round(
            float(np.mean([np.isin(e, search(q)) for q, e in zip(self.queries, self.exact, strict=True)])), 4
        )

    def best_of(self, kind: str) -> tuple[Search, dict[str, Any]]:
        """The index at its cheapest setting that reaches the recall, or else at its dearest."""
        index = self._built(kind)
        knob, settings = PARTITIONED.get(kind, ("k_factor_rf", SHORT_LISTS))
        if kind in SCANNING:
            index = faiss.IndexRefine(index, self.flat)
        search = _search(index)
        for setting in settings:
            faiss.ParameterSpace().set_index_parameter(index, knob, setting)
            if (recall := self.recall(search)) >= RECALL:
                break
        took = median(map(partial(milliseconds, search), self.queries[:25]))
        return search, {knob: setting, "recall": recall, "ms": round(took, 3)}

    def _built(self, kind: str) -> Any:
        """Kept under `build/`: the graph alone takes minutes."""
        path = BUILD / "faiss" / f"{SIGNATURE.version}-{len(self.vectors)}-{kind}.index"
        if not path.exists():
            index = faiss.index_factory(self.vectors.shape[1], kind, self.flat.metric_type)
            index.train(self.vectors[:: 23 if kind in PARTITIONED else 101].copy())
            index.add(self.vectors)
            path.parent.mkdir(exist_ok=True)
            faiss.write_index(index, str(path.with_suffix(".partial")))
            path.with_suffix(".partial").rename(path)
        return faiss.read_index(str(path))


def _million(vectors: Array) -> Array:
    random, originals = np.random.default_rng(0), len(sources())
    million = np.tile(vectors, (MILLION // CASES, 1))
    for start in range(CASES, MILLION, CASES):
        copies = random.integers(originals, CASES, CASES)
        million[start : start + CASES] += (vectors[copies] - vectors[copies % originals]) / 2
        faiss.normalize_L2(million[start : start + CASES])
    return million


def _search(index: Any) -> Search:
    return lambda query: index.search(query[None], MATCHES)[1][0]
