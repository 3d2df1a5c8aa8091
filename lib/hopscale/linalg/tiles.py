"""Several matrices with the same rows, as tiles that tasks stream past a dense factor.

A task holds the dense factor's rows for one *share* of the columns. If the factors of all the
matrices fit a task, there is one share; else each matrix has its own, or several.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import groupby
from typing import Any, Protocol

import numpy as np

from hopscale.engine.blocks import Blocks, consecutive_spans, span_of
from hopscale.engine.mail import Block, Inbox, Reads
from hopscale.kernels.grouping import cuts, offsets
from hopscale.kernels.jit import Array
from hopscale.kernels.sparse import Csr

_OVERSAMPLING = 16


@dataclass(frozen=True)
class Shape:
    """One matrix: `panels` copies of the column buckets side by side, to be cut to `rank`."""

    rank: int
    panels: int = 1

    @property
    def width(self) -> int:
        """Columns of the dense factor: oversampled, and a whole number of SIMD registers."""
        return -(-(self.rank + max(_OVERSAMPLING, self.rank // 4)) // 8) * 8


@dataclass(frozen=True)
class Layout:
    """Which tasks hold which columns. A matrix's column blocks are its panels' buckets in turn."""

    shapes: list[Shape]
    bucket_sizes: list[int]
    shares: list[dict[int, range]]  # each share's column blocks, by matrix

    @staticmethod
    def within(shapes: list[Shape], bucket_sizes: list[int], task_memory: int) -> "Layout":
        # A task holds X, and the product MᵀMX that it is adding up.
        sizes = [np.tile(bucket_sizes, shape.panels) * shape.width * 8 for shape in shapes]
        if sum(blocks.sum() for blocks in sizes) <= max(task_memory, 1 << 16):
            shares = [{matrix: range(len(blocks)) for matrix, blocks in enumerate(sizes)}]
        else:
            shares = [
                {matrix: range(run.start, run.stop)}
                for matrix, blocks in enumerate(sizes)
                for run in cuts(blocks, task_memory)
            ]
        return Layout(shapes, bucket_sizes, shares)

    @property
    def whole_rows(self) -> bool:
        """Whether each matrix is in one share, so that a task can finish rows of M·X alone."""
        return sum(map(len, self.shares)) == len(self.shapes)

    @property
    def factor_bytes(self) -> int:
        return sum(self.bucket_sizes) * sum(4 * shape.panels * shape.width for shape in self.shapes)

    @cached_property
    def block_bounds(self) -> Array:
        return offsets(np.tile(self.bucket_sizes, max(shape.panels for shape in self.shapes)))

    @property
    def column_blocks(self) -> list[tuple[int, int]]:
        """Every (matrix, column block)."""
        buckets = len(self.bucket_sizes)
        return [
            (m, b) for m, shape in enumerate(self.shapes) for b in range(shape.panels * buckets)
        ]

    @property
    def shares_by_bucket(self) -> list[list[int]]:
        """For each column bucket, the shares that have it in any matrix or panel."""
        buckets = len(self.bucket_sizes)
        shares: list[set[int]] = [set() for _ in range(buckets)]
        for number, share in enumerate(self.shares):
            for blocks in share.values():
                for block in blocks:
                    shares[block % buckets].add(number)
        return [sorted(numbers) for numbers in shares]

    def blocks_of(self, share: int, bucket: int) -> Iterator[tuple[int, int]]:
        """The share's (matrix, column block) pairs that have this bucket's columns."""
        for matrix, blocks in self.shares[share].items():
            in_panels = range(bucket, blocks.stop, len(self.bucket_sizes))
            yield from ((matrix, block) for block in in_panels if block in blocks)

    def shares_of(self, matrix: int) -> list[int]:
        return [number for number, share in enumerate(self.shares) if matrix in share]

    def share_of(self, matrix: int, block: int) -> int:
        return next(n for n, share in enumerate(self.shares) if block in share.get(matrix, ()))

    def bounds(self, share: int, matrix: int) -> Array:
        """Where the share's column blocks start and end, counted from the share's first column."""
        blocks = self.shares[share][matrix]
        bounds: Array = self.block_bounds[blocks.start : blocks.stop + 1]
        return bounds - bounds[0]


@dataclass(frozen=True)
class Tile:
    """Consecutive rows of one matrix, within one share's columns."""

    matrix: int
    first_row: int
    entries: Csr | Array


TileWork = Callable[[int, Inbox, Iterator[Tile]], Iterable[Block]]


class Tiles(Protocol):
    def sweep(self, shared: Blocks, reads: Reads, work: TileWork) -> Blocks:
        """Call `work(share, inbox, tiles)` in tasks that together see every tile once.

        `shared` is addressed by share, and reaches every task of that share. `work` must read it
        before it takes the first tile.
        """


def tile_blocks(layout: Layout, tile: Tile) -> Iterator[Block]:
    """A sparse tile of whole rows, cut into the blocks that `StoredTiles` reads."""
    assert isinstance(tile.entries, Csr)
    shares = layout.shares_of(tile.matrix)
    starts = [layout.shares[share][tile.matrix].start for share in shares]
    stop = layout.shares[shares[-1]][tile.matrix].stop
    for part, entries in tile.entries.by_columns(layout.block_bounds[[*starts, stop]]):
        yield Block(
            "tile", shares[part], Tile(tile.matrix, tile.first_row, entries), tile.first_row
        )


# Makes a share's tiles of the values that were stored for the same rows.
Assembler = Callable[[int, Iterator[Any]], Iterable[Tile]]


def _as_stored(_share: int, tiles: Iterator[Tile]) -> Iterator[Tile]:
    return tiles


@dataclass(frozen=True)
class StoredTiles:
    blocks: Blocks  # "tile", addressed by share, with the first row as the rank
    lanes: list[int]  # how many tasks divide each share's rows
    assemble: Assembler = _as_stored

    def sweep(self, shared: Blocks, reads: Reads, work: TileWork) -> Blocks:
        assemble = self.assemble

        def with_tiles(share: int, inbox: Inbox) -> Iterable[Block]:
            return work(share, inbox, _assembled(assemble, share, inbox))

        return self._run(shared.copied(self._spans), [*reads, "tile"], with_tiles)

    def beside(self, rows: Blocks, work: Callable[[int, Iterator[Any]], Iterable[Block]]) -> Blocks:
        """Call `work(share, values)`, where each value of "rows" comes just before its tiles."""
        assemble = self.assemble

        def with_tiles(share: int, inbox: Inbox) -> Iterable[Block]:
            return work(share, _assembled(assemble, share, inbox))

        return self._run(rows.dealt(self._spans), [("rows", "tile")], with_tiles)

    @property
    def _spans(self) -> list[range]:
        return consecutive_spans(self.lanes)

    def _run(
        self, others: Blocks, reads: Reads, work: Callable[[int, Inbox], Iterable[Block]]
    ) -> Blocks:
        blocks = others + self.blocks.dealt(self._spans)
        return blocks.exchange(sum(self.lanes), reads, partial(_in_share, self._spans, work))


def _in_share(
    spans: Sequence[range], work: Callable[[int, Inbox], Iterable[Block]], inbox: Inbox
) -> Iterable[Block]:
    return work(span_of(spans, inbox.task), inbox)


def _assembled(assemble: Assembler, share: int, inbox: Inbox) -> Iterator[Any]:
    for (_, kind), blocks in groupby(inbox.blocks("tile"), lambda block: (block.rank, block.kind)):
        values = (block.value for block in blocks)
        yield from assemble(share, values) if kind == "tile" else values
