"""Cutting the candidates into shards of similar vectors, so that a query visits only a few."""

from dataclasses import dataclass, replace

import numpy as np

from hopscale.kernels.grouping import members
from hopscale.kernels.jit import Array
from hopscale.kernels.ranks import best_columns
from hopscale.search.cells import Cells, margin_for

_CELLS_PER_SHARD = 16
_TUNING_QUERIES, _TUNING_NEIGHBOURS = 500, 5


@dataclass(frozen=True)
class Router:
    cells: Cells
    owners: Array  # each cell's shard
    shards: int
    margin: float = 0.0

    @staticmethod
    def fitted(sample: Array, shards: int, recall: float) -> "Router":
        count = min(_CELLS_PER_SHARD * shards, len(sample))
        cells, owners = Cells.fitted(sample, count), np.zeros(count, np.int64)
        homes = cells.homes(sample)
        sizes = np.bincount(homes, minlength=count)
        _bisect(cells.centres, sizes, np.arange(count), range(shards), owners)
        # Neighbours within a sample are farther off than the real ones, which leaves some slack.
        router, queries = Router(cells, owners, shards), sample[:_TUNING_QUERIES]
        wanted = owners[homes[best_columns(queries @ sample.T, _TUNING_NEIGHBOURS + 1)]]
        gaps = np.take_along_axis(router._gaps(queries).T, wanted, axis=1)
        return replace(router, margin=margin_for(gaps, recall))

    def homes(self, vectors: Array) -> Array:
        return self.owners[self.cells.homes(vectors)]

    def visits(self, queries: Array) -> Array:
        """By shard and query: whether the query searches there."""
        return self._gaps(queries) <= self.margin

    def _gaps(self, queries: Array) -> Array:
        by_cell, gaps = self.cells.gaps(queries), np.full((self.shards, len(queries)), np.inf)
        for shard, own in members(self.owners, self.shards):
            gaps[shard] = by_cell[own].min(0)
        return gaps


def _bisect(centres: Array, sizes: Array, cells: Array, shards: range, owners: Array) -> None:
    """Halve the cells by weight along their main direction, and so on."""
    if len(shards) == 1 or len(cells) < 2:
        owners[cells] = shards.start
        return
    spread = centres[cells] - centres[cells].mean(0)
    cells = cells[np.argsort(spread @ np.linalg.svd(spread, full_matrices=False)[2][0])]
    half, totals = len(shards) // 2, np.cumsum(sizes[cells])
    cut = np.abs(totals - totals[-1] * half / len(shards)).argmin() + 1
    _bisect(centres, sizes, cells[:cut], shards[:half], owners)
    _bisect(centres, sizes, cells[cut:], shards[half:], owners)
