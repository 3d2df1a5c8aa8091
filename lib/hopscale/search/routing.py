"""Cutting the candidates into shards of similar vectors, so that a query visits only a few."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hopscale.kernels.jit import Array
from hopscale.kernels.ranks import best_columns

_CELLS_PER_SHARD = 16
_TUNING_QUERIES, _TUNING_NEIGHBOURS = 500, 5


@dataclass(frozen=True)
class Router:
    centres: Array
    shards: Array  # of each centre
    probes: int

    @staticmethod
    def fitted(sample: Array, shards: int, recall: float) -> "Router":
        import faiss

        cells = min(_CELLS_PER_SHARD * shards, len(sample))
        means: Any = faiss.Kmeans(
            sample.shape[1], cells, niter=10, spherical=True, min_points_per_centroid=1
        )
        means.train(sample)
        homes = means.assign(sample)[1]
        owners = np.zeros(cells, np.int64)
        _bisect(
            means.centroids,
            np.bincount(homes, minlength=cells),
            np.arange(cells),
            range(shards),
            owners,
        )
        # How far down its list of centres a query must go for its neighbours' shards. Neighbours
        # within a sample are farther off than the real ones, so this errs on the safe side.
        queries = sample[:_TUNING_QUERIES]
        wanted = owners[homes[best_columns(queries @ sample.T, _TUNING_NEIGHBOURS + 1)]]
        visited = owners[np.argsort(-queries @ means.centroids.T, axis=1)]
        needed = [(visited == own[:, None]).argmax(1) + 1 for own in wanted.T]
        return Router(means.centroids, owners, int(np.quantile(needed, recall, method="higher")))

    def homes(self, vectors: Array) -> Array:
        return self.shards[(vectors @ self.centres.T).argmax(1)]

    def visits(self, vectors: Array) -> Array:
        """The shards that each vector searches, perhaps with repeats."""
        return self.shards[best_columns(vectors @ self.centres.T, self.probes)]


def _bisect(centres: Array, sizes: Array, cells: Array, shards: range, owners: Array) -> None:
    """Halve the cells by weight along their main direction, and so on."""
    if len(shards) == 1 or len(cells) < 2:
        owners[cells] = shards.start
        return
    spread = centres[cells] - centres[cells].mean(0)
    cells = cells[np.argsort(spread @ np.linalg.svd(spread, full_matrices=False)[2][0])]
    half, totals = len(shards) // 2, np.cumsum(sizes[cells])
    cut = np.searchsorted(totals, totals[-1] * half / len(shards)) + 1
    _bisect(centres, sizes, cells[:cut], shards[:half], owners)
    _bisect(centres, sizes, cells[cut:], shards[half:], owners)
