"""Dense matrices with the same rows, stored in pieces, and used as one matrix side by side."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from hopscale.engine.blocks import Blocks, lanes_for
from hopscale.engine.mail import DRIVER, Block, Inbox
from hopscale.engine.workspace import Workspace
from hopscale.kernels.hashing import mix
from hopscale.kernels.jit import Array
from hopscale.linalg.multiply import Piece, Product, RowSink, added_by_key
from hopscale.linalg.svd import Svd, truncated_svd
from hopscale.linalg.tiles import Layout, Shape, StoredTiles, Tile

_MOST_ROWS, _LEAST_ROWS, _FEWEST_PIECES = 1 << 12, 1 << 8, 16
_SHARE_BYTES = 192 << 20


def row_cuts(bounds: Array, most_rows: int) -> Array:
    """Where pieces start, and where the last ends. No piece crosses one of `bounds`."""
    rows = min(most_rows, _MOST_ROWS, max(int(bounds[-1]) // _FEWEST_PIECES, _LEAST_ROWS))
    starts = [
        np.linspace(start, stop, -((start - stop) // rows), endpoint=False).astype(np.int64)
        for start, stop in pairwise(bounds.tolist())
    ]
    return np.concatenate([*starts, bounds[-1:]])


def row_pieces(cuts: Array, whole: Piece) -> Iterator[Piece]:
    """`whole`, which starts and ends at a cut, in pieces."""
    first, last = np.searchsorted(cuts, [whole.start, whole.start + len(whole.values)])
    for start, stop in pairwise(cuts[first : last + 1].tolist()):
        yield Piece(whole.matrix, start, whole.values[start - whole.start : stop - whole.start])


def as_panel(piece: Piece) -> Iterator[Block]:
    """The block that stores a piece of panel `piece.matrix`."""
    yield Block("tile", piece.matrix, piece, piece.start)


def tile_squares(tiles: StoredTiles) -> dict[int, Array]:
    """Each matrix's sum of squares."""
    return added_by_key(tiles.sweep(tiles.blocks.only("nothing"), [], _squares).notes())


def _squares(_: int, __: Inbox, tiles: Iterator[Tile]) -> Iterator[Block]:
    terms = ({t.matrix: np.square(np.asarray(t.entries), dtype=np.float64).sum()} for t in tiles)
    yield Block("squares", DRIVER, added_by_key(terms))


@dataclass(frozen=True)
class Panels:
    blocks: Blocks  # made by `as_panel`; every panel is cut at the same rows
    widths: list[int]

    def narrowed(self, weights: Array, workspace: Workspace) -> "Panels":
        """Only the panels of positive weight, stored apart so that no pass reads the others."""
        if weights.all():
            return self
        chosen = self.blocks.copied([[panel] * bool(own) for panel, own in enumerate(weights)])
        return Panels(workspace.put("chosen-panels", chosen), self.widths)

    def norms(self, parallelism: int) -> Array:
        tiles = StoredTiles(self.blocks.folded(1), [parallelism], _apart)
        squares = tile_squares(tiles)
        return np.sqrt(np.array([squares.get(panel, 0) for panel in range(len(self.widths))]))

    def side_by_side(self, weights: Array, rank: int, workspace: Workspace) -> "SideBySide":
        """The panels of positive weight, times their weights, to be cut to `rank`."""
        chosen = np.flatnonzero(weights).tolist()
        layout = Layout.within([Shape(rank)], [self.widths[p] for p in chosen], _SHARE_BYTES)
        shares = {panel: [layout.share_of(0, at)] for at, panel in enumerate(chosen)}
        tiles = StoredTiles(
            self.blocks.copied([shares.get(panel, []) for panel in range(len(self.widths))]),
            lanes_for([1] * len(layout.shares), workspace.budget.parallelism),
            partial(_joined, weights.astype(np.float32)),
        )
        tasks = min(len(chosen), workspace.budget.parallelism)
        return SideBySide(workspace, chosen, Product(layout, [[1.0]], tasks), tiles)


@dataclass(frozen=True)
class SideBySide:
    workspace: Workspace
    panels: list[int]
    product: Product
    tiles: StoredTiles

    def svd(self, passes: int, seed: int) -> Svd:
        sizes = zip(self.panels, self.product.layout.bucket_sizes, strict=True)
        blocks = [
            Block("column_keys", at, mix(np.arange(size, dtype=np.uint64) + (panel << 32)), at)
            for at, (panel, size) in enumerate(sizes)
        ]
        keys = Blocks.of(self.workspace.spark, blocks)
        return truncated_svd(
            self.workspace, self.tiles, self.product, keys, passes=passes, seed=seed
        )

    def times(self, factor: Callable[[int], Array], sink: RowSink) -> Blocks:
        """M·X, where `factor(i)` gives the rows of X for the i-th of `panels`."""
        load = partial(_load, self.product.layout, factor)
        return self.product.rows(self.tiles, self.tiles.blocks.only("nothing"), [], load, sink)


def _load(layout: Layout, factor: Callable[[int], Array], share: int, _: Inbox) -> Iterator[Piece]:
    return (Piece(0, at, factor(at).astype(np.float32)) for at in layout.shares[share][0])


def _apart(_: int, pieces: Iterator[Piece]) -> Iterator[Tile]:
    return (Tile(piece.matrix, piece.start, piece.values) for piece in pieces)


def _joined(weights: Array, _: int, pieces: Iterator[Piece]) -> Iterator[Tile]:
    ordered = sorted(pieces, key=lambda piece: piece.matrix)
    yield Tile(0, ordered[0].start, np.hstack([p.values * weights[p.matrix] for p in ordered]))
