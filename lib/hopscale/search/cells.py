"""Clusters of similar vectors, from FAISS, and how far from its own a query must look."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hopscale.kernels.jit import Array

_ROWS_AT_ONCE = 1 << 12


@dataclass(frozen=True)
class Cells:
    centres: Array

    @staticmethod
    def fitted(sample: Array, count: int) -> "Cells":
        import faiss

        means: Any = faiss.Kmeans(
            sample.shape[1], count, niter=8, spherical=True, min_points_per_centroid=1
        )
        means.train(sample)
        return Cells(means.centroids)

    def homes(self, vectors: Array) -> Array:
        parts = np.array_split(vectors, len(vectors) // _ROWS_AT_ONCE + 1)
        return np.concatenate([(own @ self.centres.T).argmax(1) for own in parts])

    def gaps(self, queries: Array) -> Array:
        """By cell and query: how much farther its centre is than the query's nearest one."""
        cosines = self.centres @ queries.T
        gaps: Array = np.subtract(cosines.max(0), cosines, out=cosines)
        return gaps


def margin_for(gaps: Array, recall: float) -> float:
    """The gap within which that share of the true neighbours is, given theirs."""
    return float(np.quantile(gaps, recall, method="higher")) if gaps.size else 0.0
