"""The three-stage search: 36 scalars for every case, 16x16x9 for the best n, 32x32x9 for the best m."""

import numpy as np

from dermpi.arrays import Array, Mask
from dermpi.jit import kernel
from dermpi.retrieval.histogram.distance import Distance
from dermpi.retrieval.histogram.parameters import Parameters, parameters_of
from dermpi.retrieval.histogram.signature import COARSE, COARSE_BINS, FINE, FINE_BINS, SCALARS, SIGNATURE
from dermpi.retrieval.method import Description, Index, Method, Ranking, best_per_lesion

TUNED_MATCHES = 24


class Cascade:
    def __init__(self, index: Index, parameters: Parameters | None = None) -> None:
        self.parameters = parameters = parameters or parameters_of(index)
        self._index = index
        self._coarse = Distance(parameters.weights, parameters.discounts, COARSE_BINS)
        self._fine = Distance(parameters.weights, parameters.discounts, FINE_BINS)
        self._projection = np.array(parameters.projection, np.float32)
        self._points = self._projection.T @ np.asarray(index.columns[SCALARS]).T  # a column per case

    def rank(self, query: Description, allowed: Mask, k: int) -> Ranking:
        """n and m grow for more matches, or a larger atlas, than they were chosen for."""
        depth = max(1, k / TUNED_MATCHES)
        growth = max(1, len(self._index) / self.parameters.cases)
        n, m = self.parameters.n * depth * growth**0.5, self.parameters.m * depth * growth**0.25
        return self.rank_within(query, allowed, k, round(n), round(m))

    def rank_within(self, query: Description, allowed: Mask, k: int, n: int, m: int) -> Ranking:
        """Widens n and m if the best m pictures show fewer than `k` lesions."""
        available = np.count_nonzero(allowed)
        while True:
            rows = self.first_stage(query, allowed, n)
            if len(rows) > m:
                rows = rows[_least(-self.coarse_scores(query, rows), m)]
            ranking = best_per_lesion(rows, self.fine_scores(query, rows), self._index.lesions, k)
            if len(ranking.rows) >= k or len(rows) == available:
                return ranking
            n, m = 2 * n, 2 * m

    def rank_exhaustively(self, query: Description, allowed: Mask, k: int) -> Ranking:
        """What the cascade approximates."""
        rows = np.flatnonzero(allowed)
        return best_per_lesion(rows, self.fine_scores(query, rows), self._index.lesions, k)

    def first_stage(self, query: Description, allowed: Mask, n: int) -> Array:
        """The `n` allowed rows whose scalars are nearest to the query's, in order of row."""
        if np.count_nonzero(allowed) <= n:
            return np.flatnonzero(allowed)
        distances = _squared_distances(self._points, query[SCALARS].astype(np.float32) @ self._projection)
        distances[~allowed] = np.inf
        return _least(distances, n)

    def coarse_scores(self, query: Description, rows: Array) -> Array:
        """The second stage's scores for `rows`, from 0 to 1."""
        return self._coarse.scores(query[COARSE], self._index.columns[COARSE], rows)

    def fine_scores(self, query: Description, rows: Array) -> Array:
        """The third stage's scores for `rows`, from 0 to 1."""
        return self._fine.scores(query[FINE], self._index.columns[FINE], rows)


METHOD = Method(signatures=(SIGNATURE,), ranker=lambda index, members: Cascade(index), learns=False)


def _least(values: Array, count: int) -> Array:
    """Where the `count` least values are, with any that tie with the last of them, in order of place."""
    return np.flatnonzero(values <= np.partition(values, count - 1)[count - 1])


@kernel
def _squared_distances(points: Array, point: Array) -> Array:
    distances = np.zeros(points.shape[1], np.float32)
    for axis in range(len(point)):
        coordinates, origin = points[axis], point[axis]
        for case in range(len(distances)):
            distances[case] += (coordinates[case] - origin) ** 2
    return distances
