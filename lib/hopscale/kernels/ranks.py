"""Cosines, and what is measured by their order."""

import numpy as np

from hopscale.kernels.jit import Array
from hopscale.kernels.ritz import reciprocal


def row_lengths(vectors: Array) -> Array:
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64))


def unit_rows(vectors: Array) -> Array:
    """A row of zeros stays one."""
    return vectors * reciprocal(row_lengths(vectors)).astype(np.float32)[:, None]


def auc(positives: Array, negatives: Array) -> float:
    """The chance that a positive scores above a negative, with ties as halves."""
    if not len(positives):
        return 0.5
    ordered = np.sort(negatives)
    below = np.searchsorted(ordered, positives, "left") + np.searchsorted(
        ordered, positives, "right"
    )
    return float(below.mean() / (2 * len(negatives)))


def best_columns(scores: Array, count: int) -> Array:
    """The columns of each row's `count` highest scores, in no order."""
    if scores.shape[1] <= count:
        return np.broadcast_to(np.arange(scores.shape[1]), scores.shape)
    return np.argpartition(scores, -count, axis=1)[:, -count:]
