"""Approximate search in one shard: FAISS scans short codes, and rescores the best exactly."""

import math
from typing import Any

import numpy as np

from hopscale.kernels.jit import Array
from hopscale.kernels.nearest import nearest, rescored
from hopscale.kernels.sparse import Csr

_TRAINING_ROWS_PER_CELL = 40
_TUNING_QUERIES = 400
_LONGEST_SHORTLIST = 64  # times the neighbours asked for


class Index:
    def __init__(self, candidates: Array, count: int, recall: float) -> None:
        """The candidates are in random order, so the first ones are a sample."""
        import faiss

        size, width = candidates.shape
        self._candidates, self._count, self._recall = candidates, count, recall
        self._cells, self._padding = max(1, int(math.sqrt(size))), width % 2
        factory: Any = faiss.index_factory
        self._codes = factory(
            width + self._padding,
            f"IVF{self._cells},PQ{(width + 1) // 2}x4fsr",
            faiss.METRIC_INNER_PRODUCT,
        )
        self._codes.cp.niter = self._codes.pq.cp.niter = 8
        self._codes.cp.min_points_per_centroid = self._codes.pq.cp.min_points_per_centroid = 1
        self._codes.train(self._padded(candidates[: _TRAINING_ROWS_PER_CELL * self._cells]))
        for start in range(0, size, 1 << 16):
            self._codes.add(self._padded(candidates[start : start + (1 << 16)]))
        self._shortlist = 0

    def search(self, queries: Array, barred: Csr) -> tuple[Array, Array]:
        """Like `nearest`. The first queries also settle how much is searched."""
        if not self._shortlist:
            first = slice(0, min(_TUNING_QUERIES, len(queries)))
            self._tune(queries[first], barred.rows(first))
        rows, scores = self._search(queries, barred)
        # A query whose shortlist was mostly barred gets an exact search.
        short = np.flatnonzero(rows[:, -1] < 0)
        rows[short], scores[short] = nearest(
            queries[short], self._candidates, barred.take(short), self._count
        )
        return rows, scores

    def _search(self, queries: Array, barred: Csr) -> tuple[Array, Array]:
        _, listed = self._codes.search(self._padded(queries), self._shortlist)
        return rescored(queries, self._candidates, listed, barred, self._count)

    def _tune(self, queries: Array, barred: Csr) -> None:
        """Widen whichever gains more, the cells or the shortlist, until the recall is reached."""
        least = nearest(queries, self._candidates, barred, self._count)[1][:, -1:] - 1e-6

        def recall_with(cells: int, shortlist: int) -> tuple[float, int, int]:
            self._codes.nprobe, self._shortlist = cells, shortlist
            return float((self._search(queries, barred)[1] >= least).mean()), cells, shortlist

        recall, cells, shortlist = recall_with(1, 2 * self._count + 8)
        while recall < self._recall:
            wider = [(cells + cells // 3 + 1, shortlist)] * (cells < self._cells)
            longer = [(cells, shortlist * 3 // 2)] * (shortlist < _LONGEST_SHORTLIST * self._count)
            if not wider + longer:
                break
            recall, cells, shortlist = max(recall_with(*step) for step in wider + longer)
        self._codes.nprobe, self._shortlist = cells, shortlist

    def _padded(self, vectors: Array) -> Array:
        return np.pad(vectors, ((0, 0), (0, 1))) if self._padding else vectors
