import numpy as np
import pytest
import tensorly

from hopscale.engine.blocks import Blocks
from hopscale.engine.mail import DRIVER, Block
from hopscale.linalg import panels
from hopscale.linalg.cp import compressed_size, decompose
from hopscale.linalg.multiply import Piece
from hopscale.linalg.panels import Panels, as_panel, row_pieces


def decomposed(workspace, tensor, rank):
    height, width, depth = tensor.shape
    cuts = np.array([0, 70, 71, height])
    pieces = (
        p for k in range(depth) for p in row_pieces(cuts, Piece(k, 0, tensor[..., k].astype("f4")))
    )
    blocks = Blocks.of(workspace.spark, [block for piece in pieces for block in as_panel(piece)])
    size = compressed_size(rank, min(height, width * depth))
    matrix = Panels(blocks, [width] * depth).side_by_side(np.ones(depth), size, workspace)
    cp, rows = decompose(matrix, np.linalg.norm(tensor), rank, 2, 0), np.zeros((height, rank))
    for piece in cp.rows(np.eye(rank), lambda y: [Block("rows", DRIVER, y)]).notes():
        rows[piece.start : piece.start + len(piece.values)] += piece.values
    rebuilt = tensorly.cp_to_tensor((cp.weights, [rows, cp.columns, cp.slices]))
    return cp, rows, fit(tensor, rebuilt), len(matrix.product.layout.shares)


def fit(tensor, rebuilt):
    return 1 - np.linalg.norm(tensor - rebuilt) / np.linalg.norm(tensor)


def planted(shape, rank, noise):
    rng = np.random.default_rng(0)
    factors = [rng.normal(size=(size, rank)) for size in shape]
    return factors, tensorly.cp_to_tensor((None, factors)) + noise * rng.normal(size=shape)


def test_planted_factors_come_back_when_no_task_holds_all_slices(workspace, monkeypatch):
    monkeypatch.setattr(panels, "_SHARE_BYTES", 1 << 16)
    factors, tensor = planted((200, 30, 9), 5, 0.3)
    cp, rows, found, shares = decomposed(workspace, tensor, 5)
    assert shares > 1
    for true, own in zip(factors, (rows, cp.columns, cp.slices), strict=True):
        cosines = (true / np.linalg.norm(true, axis=0)).T @ (own / np.linalg.norm(own, axis=0))
        assert np.abs(cosines).max(1).min() > 0.995
    full = tensorly.cp_to_tensor(tensorly.decomposition.parafac(tensor, 5))
    assert found == pytest.approx(fit(tensor, full), abs=1e-3)
    assert cp.fit == pytest.approx(found, abs=1e-3)


def test_the_rank_may_exceed_two_modes(workspace):
    _, tensor = planted((150, 6, 4), 10, 0)
    _, rows, found, _ = decomposed(workspace, tensor, 12)
    full = tensorly.decomposition.parafac(tensor, 12, init="random", random_state=0)
    assert found > max(0.95, fit(tensor, tensorly.cp_to_tensor(full)) - 0.03)
    assert np.isfinite(rows).all()
