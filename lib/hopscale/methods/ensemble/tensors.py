"""Cong's two ensembles: CP of the filtered matrices (stage 1), or of their embeddings (stage 2).

Slices differ in scale by orders of magnitude, so each is brought to norm 1 first.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from hopscale.engine.mail import Block, Inbox
from hopscale.engine.workspace import Workspace
from hopscale.kernels.jit import Array
from hopscale.kernels.products import times_dense
from hopscale.kernels.ritz import reciprocal, whitening
from hopscale.linalg.cp import Cp, compressed_size, decompose
from hopscale.linalg.multiply import Piece
from hopscale.linalg.panels import Panels, as_panel, tile_squares
from hopscale.linalg.svd import Vectors
from hopscale.linalg.tiles import Tile
from hopscale.methods.ensemble.settings import EnsembleSettings
from hopscale.methods.phusion.members import Member
from hopscale.methods.phusion.positional import landmark_svd
from hopscale.methods.phusion.stored import StoredProximities


def stage1(
    workspace: Workspace,
    stored: StoredProximities,
    members: Sequence[Member],
    settings: EnsembleSettings,
) -> tuple[Cp, Array]:
    """The decomposition, and what turns its row factor into the embedding.

    VVᵀ is UUᵀ of the transposed matrices, which `stored` then has to hold.
    """
    parallelism = workspace.budget.parallelism
    width = compressed_size(settings.dimensions, stored.width)
    layout, apart = stored.apart(members, 0, parallelism)
    squares = tile_squares(apart)
    scales = np.array([squares[number] ** -0.5 for number in range(len(members))])
    stacked = stored.stacked(members, scales.tolist(), width, parallelism)
    # The core has directions to spare, so it needs one pass less, of the costliest kind.
    quicker = replace(settings, svd_passes=max(1, settings.svd_passes - 1))
    svd = landmark_svd(workspace, stored, *stacked, [1.0], quicker)
    basis = svd.by_share().copied([range(len(layout.shares))])
    slices = apart.sweep(basis, ["basis"], partial(_compress_columns, svd.vectors))
    panels = Panels(workspace.keep("slices", slices), [width] * len(members))
    cp = _decomposed(workspace, panels, scales, int(stored.cuts[-1]), settings)
    u, v = cp.core_rows * np.sqrt(cp.weights), cp.columns * np.sqrt(cp.weights)
    # With U = QR, the left singular vectors of U·Wᵀ are Q times those of R·Wᵀ.
    lengths, to_q = whitening(u.T @ u)
    left, values, _ = np.linalg.svd(
        (u @ to_q).T @ u @ (u if settings.factors in ("UU", "VV") else v).T
    )
    values = np.pad(values, (0, len(lengths) - len(values)))
    return cp, np.sqrt(cp.weights)[:, None] * to_q @ left * np.sqrt(values)


def stage2(
    workspace: Workspace, embeddings: Panels, nodes: int, settings: EnsembleSettings
) -> tuple[Cp, Array]:
    scales = reciprocal(embeddings.norms(workspace.budget.parallelism))
    cp = _decomposed(workspace, embeddings, scales, nodes, settings)
    return cp, np.eye(settings.dimensions)


def _decomposed(
    workspace: Workspace, slices: Panels, scales: Array, nodes: int, settings: EnsembleSettings
) -> Cp:
    size = compressed_size(settings.dimensions, min(nodes, sum(slices.widths)))
    matrix = slices.side_by_side(scales, size, workspace)
    norm = np.sqrt(len(scales))
    return decompose(matrix, norm, settings.dimensions, settings.svd_passes, settings.seed)


def _compress_columns(
    vectors: Vectors, share: int, inbox: Inbox, tiles: Iterator[Tile]
) -> Iterator[Block]:
    basis = np.vstack([piece.values for piece in vectors.load(share, inbox)])
    for tile in tiles:
        values = times_dense(tile.entries, basis)
        yield from as_panel(Piece(tile.matrix, tile.first_row, values))
