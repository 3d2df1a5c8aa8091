"""Y = M·X and Z = Mᵀ·Y for tiled matrices, with X and Z cut into column blocks."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from hopscale.engine.blocks import Blocks
from hopscale.engine.mail import EVERYONE, Block, Inbox, Reads
from hopscale.kernels.jit import Array
from hopscale.kernels.products import add_transposed_times_dense, aligned_zeros, times_dense
from hopscale.kernels.ritz import cross_product
from hopscale.linalg.tiles import Layout, StoredTiles, Tile, Tiles

BUCKET_SHIFT = 20


@dataclass(frozen=True)
class Piece:
    """Rows of a dense factor: column block `start` of X or Z, or the rows of Y from `start`."""

    matrix: int
    start: int
    values: Array


# Reads the blocks addressed to a share, and yields that share's pieces of X.
Loader = Callable[[int, Inbox], Iterable[Piece]]
# Takes a piece of Y, and yields the blocks to pass on.
RowSink = Callable[[Piece], Iterable[Block]]


@dataclass(frozen=True)
class Product:
    """Products with M·diag(scales), where all columns of a panel have one scale."""

    layout: Layout
    scales: list[list[float]]  # by matrix and panel
    column_tasks: int

    def rows(self, tiles: Tiles, x: Blocks, reads: Reads, load: Loader, sink: RowSink) -> Blocks:
        """What `sink` makes of Y. A row may come in several pieces, which add up."""
        return tiles.sweep(x, reads, partial(self._forward, load, sink))

    def round_trip(
        self, tiles: Tiles, x: Blocks, reads: Reads, load: Loader, sink: RowSink | None = None
    ) -> Blocks:
        """Terms of Z ("columns", to column tasks) and of YᵀY ("row_gram", to everyone)."""
        if self.layout.whole_rows:
            return tiles.sweep(x, reads, partial(self._there_and_back, load, sink))
        assert isinstance(tiles, StoredTiles), "rows cut across shares are read twice"
        terms = self.rows(tiles, x, reads, load, self._to_row_tasks)
        rows = terms.exchange(self.column_tasks, ["rows"], self._add_rows)
        return tiles.beside(rows, partial(self._back, sink))

    def column_task(self, matrix: int, block: int) -> tuple[int, int]:
        """The task and rank of a column block. A bucket's blocks meet in one task, together."""
        buckets, matrices = len(self.layout.bucket_sizes), len(self.layout.shapes)
        panel, bucket = divmod(block, buckets)
        return bucket % self.column_tasks, (bucket << BUCKET_SHIFT) + panel * matrices + matrix

    def _scale(self, matrix: int, block: int) -> np.float32:
        return np.float32(self.scales[matrix][block // len(self.layout.bucket_sizes)])

    def _factor(self, load: Loader, share: int, inbox: Inbox) -> dict[int, Array]:
        factor: dict[int, Array] = {}
        for piece in load(share, inbox):
            bounds = self.layout.bounds(share, piece.matrix)
            if piece.matrix not in factor:
                factor[piece.matrix] = aligned_zeros(bounds[-1], piece.values.shape[1])
            at = piece.start - self.layout.shares[share][piece.matrix].start
            rows = factor[piece.matrix][bounds[at] : bounds[at + 1]]
            np.multiply(piece.values, self._scale(piece.matrix, piece.start), out=rows)
        return factor

    def _forward(
        self, load: Loader, sink: RowSink, share: int, inbox: Inbox, tiles: Iterator[Tile]
    ) -> Iterator[Block]:
        x = self._factor(load, share, inbox)
        for tile in tiles:
            yield from sink(
                Piece(tile.matrix, tile.first_row, times_dense(tile.entries, x[tile.matrix]))
            )

    def _there_and_back(
        self, load: Loader, sink: RowSink | None, share: int, inbox: Inbox, tiles: Iterator[Tile]
    ) -> Iterator[Block]:
        x, total = self._factor(load, share, inbox), _Totals(self, share)
        for tile in tiles:
            y = Piece(tile.matrix, tile.first_row, times_dense(tile.entries, x[tile.matrix]))
            yield from total.take_rows(y, sink)
            total.add(tile, y)
        x.clear()
        yield from total.blocks()

    def _to_row_tasks(self, y: Piece) -> Iterator[Block]:
        rank = y.start * len(self.layout.shapes) + y.matrix
        yield Block("rows", hash((rank, 0)) % self.column_tasks, y, rank)

    def _add_rows(self, inbox: Inbox) -> Iterator[Block]:
        for _, terms in inbox.by_rank("rows"):
            y = added(terms)
            for share in self.layout.shares_of(y.matrix):
                yield Block("rows", share, y, rank=y.start)

    def _back(
        self, sink: RowSink | None, share: int, values: Iterator[Piece | Tile]
    ) -> Iterator[Block]:
        total, y = _Totals(self, share), None
        for value in values:
            if isinstance(value, Piece):
                y = value
                if share == self.layout.shares_of(y.matrix)[0]:  # Every share gets these rows.
                    yield from total.take_rows(y, sink)
            elif y is not None:
                total.add(value, y)
        yield from total.blocks()


class _Totals:
    """One task's terms of Z and YᵀY."""

    def __init__(self, product: Product, share: int) -> None:
        self._product, self._share = product, share
        self._z: dict[int, Array] = {}
        self._grams: dict[int, Array] = {}

    def take_rows(self, y: Piece, sink: RowSink | None) -> Iterable[Block]:
        self._grams[y.matrix] = self._grams.get(y.matrix, 0) + cross_product(y.values, y.values)
        return sink(y) if sink else ()

    def add(self, tile: Tile, y: Piece) -> None:
        if tile.matrix not in self._z:
            height = self._product.layout.bounds(self._share, tile.matrix)[-1]
            self._z[tile.matrix] = aligned_zeros(height, y.values.shape[1])
        add_transposed_times_dense(tile.entries, y.values, self._z[tile.matrix])

    def blocks(self) -> Iterator[Block]:
        product = self._product
        yield Block("row_gram", EVERYONE, self._grams)
        for matrix, z in self._z.items():
            bounds = product.layout.bounds(self._share, matrix)
            for at, block in enumerate(product.layout.shares[self._share][matrix]):
                values = z[bounds[at] : bounds[at + 1]] * product._scale(matrix, block)
                task, rank = product.column_task(matrix, block)
                yield Block("columns", task, Piece(matrix, block, values), rank)


def added(terms: Iterable[Piece]) -> Piece:
    remaining = iter(terms)
    total = next(remaining)
    for term in remaining:
        total.values[...] += term.values
    return total


def added_by_key(terms: Iterable[dict[int, Array]]) -> dict[int, Array]:
    total: dict[int, Array] = {}
    for term in terms:
        for key, value in term.items():
            total[key] = total.get(key, 0) + value
    return total
