"""CP decomposition of a tensor whose slices are panels: X[i, j, k] ≈ Σ A[i, r]·B[j, r]·C[k, r].

Spark compresses the rows' mode with one SVD of the slices side by side, M ≈ UΣVᵀ. The core UᵀX is
then ΣVᵀ, which is small, and TensorLy decomposes that. A follows by least squares from all of X.
"""

import warnings
from dataclasses import dataclass
from functools import partial

import numpy as np

from hopscale.engine.blocks import Blocks
from hopscale.kernels.jit import Array
from hopscale.kernels.ritz import reciprocal
from hopscale.linalg.multiply import RowSink
from hopscale.linalg.panels import SideBySide

_ITERATIONS, _LEAST_GAIN = 100, 1e-6
# Keeps the least squares solvable where the rank exceeds what the tensor has to give.
_RIDGE = 1e-9


def compressed_size(rank: int, size: int) -> int:
    """How many directions of a mode are kept, for a decomposition of this rank."""
    return min(size, rank + min(max(rank, 32), 128))


@dataclass(frozen=True)
class Cp:
    """The factors have columns of length 1, and the terms are in order of weight."""

    matrix: SideBySide
    weights: Array
    core_rows: Array  # A in the compressed basis
    columns: Array  # B
    slices: Array  # C
    fit: float  # 1 − ‖X − X̂‖/‖X‖

    def rows(self, transform: Array, sink: RowSink) -> Blocks:
        """A·`transform`."""
        gram = (self.columns.T @ self.columns) * (self.slices.T @ self.slices)
        solved = np.linalg.pinv(gram, 1e-6, hermitian=True) * reciprocal(self.weights) @ transform
        return self.matrix.times(partial(_factor, self.columns, self.slices, solved), sink)

    def slice_weights(self) -> Array:
        """The norm of each slice of X̂."""
        gram = (self.core_rows.T @ self.core_rows) * (self.columns.T @ self.columns)
        terms = self.slices * self.weights
        return np.sqrt(np.maximum(((terms @ gram) * terms).sum(1), 0))


def decompose(matrix: SideBySide, norm: float, rank: int, passes: int, seed: int) -> Cp:
    """`matrix` has the slices, all of one width. `norm` is ‖X‖, before any earlier compression."""
    import tensorly  # It takes a second to import, and only this needs it.

    svd = matrix.svd(passes, seed)
    core = np.stack([(piece * svd.values[0]).T for piece in svd.collected()], axis=2) / norm
    random = np.random.default_rng(seed)
    with warnings.catch_warnings(action="ignore"):  # It warns of a rank above a mode's size.
        _, factors = tensorly.decomposition.parafac(
            core,
            rank,
            n_iter_max=_ITERATIONS,
            init=(np.ones(rank), [random.normal(size=(size, rank)) for size in core.shape]),
            tol=_LEAST_GAIN,
            l2_reg=_RIDGE,
            linesearch=True,
        )
    missed = np.square(core - tensorly.cp_to_tensor((None, factors))).sum()
    fit = 1 - np.sqrt(max(1 - np.square(core).sum() + missed, 0))
    lengths = [np.linalg.norm(factor, axis=0) for factor in factors]
    weights = np.prod(lengths, axis=0) * norm
    order = np.argsort(-weights)
    a, b, c = ((f * reciprocal(n))[:, order] for f, n in zip(factors, lengths, strict=True))
    return Cp(matrix, weights[order], a, b, c, float(fit))


def _factor(columns: Array, slices: Array, solved: Array, at: int) -> Array:
    return (columns * slices[at]) @ solved
