"""CP decomposition of a tensor whose slices are panels: X[i, j, k] ≈ Σ A[i, r]·B[j, r]·C[k, r].

Spark compresses the rows' mode with one SVD of the slices side by side, M ≈ UΣVᵀ. The core UᵀX is
then ΣVᵀ, which is small, and TensorLy decomposes that. A follows by least squares from all of X.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from hopscale.engine.blocks import Blocks
from hopscale.kernels.jit import Array
from hopscale.kernels.ritz import reciprocal
from hopscale.linalg.multiply import RowSink
from hopscale.linalg.panels import SideBySide

_ITERATIONS, _LEAST_GAIN = 50, 1e-5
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
    svd = matrix.svd(passes, seed)
    core = np.stack([(piece * (svd.values[0] / norm)).T for piece in svd.collected()])
    factors = _parafac(core, rank, seed)
    pairs = zip(core, factors[0], strict=True)
    missed = sum(np.square(own - factors[1] * scales @ factors[2].T).sum() for own, scales in pairs)
    fit = 1 - np.sqrt(max(1 - np.vdot(core, core) + missed, 0))
    lengths = [np.linalg.norm(factor, axis=0) for factor in factors]
    weights = np.prod(lengths, axis=0) * norm
    order = np.argsort(-weights)
    c, a, b = ((f * reciprocal(n))[:, order] for f, n in zip(factors, lengths, strict=True))
    return Cp(matrix, weights[order], a, b, c, float(fit))


def _parafac(core: Array, rank: int, seed: int) -> list[Array]:
    """The factors of the slices, the rows and the columns, which are `core`'s axes."""
    from tensorly import decomposition, tenalg  # It takes a second, and only this needs it.

    random, name = np.random.default_rng(seed), "unfolding_dot_khatri_rao"
    start = np.ones(rank), [random.normal(size=(size, rank)) for size in core.shape]
    usual = getattr(tenalg.current_backend(), name)
    tenalg.register_backend_method(name, _contracted)
    try:
        options = {"n_iter_max": _ITERATIONS, "tol": _LEAST_GAIN, "l2_reg": _RIDGE}
        return list(decomposition.parafac(core, rank, init=start, **options).factors)
    finally:
        tenalg.register_backend_method(name, usual)


def _contracted(core: Array, cp: tuple[Array, list[Array]], mode: int) -> Array:
    """`core` times the other two factors. TensorLy's own forms their product: gigabytes."""
    weights, (slices, rows, columns) = cp
    if mode == 0:
        return np.array([np.einsum("ir,ir->r", own @ columns, rows) for own in core]) * weights
    terms = (own @ columns if mode == 1 else own.T @ rows for own in core)
    return sum(term * scales for term, scales in zip(terms, slices, strict=True)) * weights


def _factor(columns: Array, slices: Array, solved: Array, at: int) -> Array:
    return (columns * slices[at]) @ solved
