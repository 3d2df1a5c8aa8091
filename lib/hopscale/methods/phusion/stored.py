"""Proximities in the work folder: computed once, and filtered whenever they are read.

Rows are all nodes, and columns are the landmarks.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import groupby

import numpy as np

from hopscale.engine.blocks import Blocks, lanes_for
from hopscale.engine.mail import DRIVER, Block, Inbox
from hopscale.engine.progress import log
from hopscale.engine.workspace import Workspace
from hopscale.errors import HopscaleError
from hopscale.kernels.filters import Summary
from hopscale.kernels.grouping import cuts
from hopscale.kernels.jit import Array
from hopscale.linalg.multiply import Piece
from hopscale.linalg.panels import row_cuts, row_pieces
from hopscale.linalg.solving import Solved, apply_operators
from hopscale.linalg.tiles import Layout, Shape, StoredTiles, Tile
from hopscale.methods.loaded import Loaded
from hopscale.methods.phusion.landmarks import Landmarks, choose_landmarks
from hopscale.methods.phusion.members import Member, summaries_in
from hopscale.methods.phusion.proximities import Proximity

_TILE_ENTRIES = 1 << 22
_SHARE_BYTES = 128 << 20
_BUCKET_COLUMNS = 1 << 10


@dataclass(frozen=True)
class StoredProximities:
    blocks: Blocks  # "tile", addressed by proximity
    reached: Blocks  # one bit for each row of a block of columns, ranked by its first node
    summaries: list[Summary]
    landmarks: Landmarks
    cuts: Array  # the rows at which tiles start, and the number of nodes

    @property
    def width(self) -> int:
        return len(self.landmarks.numbers)

    @property
    def column_keys(self) -> list[Array]:
        """In a few buckets, so that several tasks share the work on the SVD's factors."""
        return np.array_split(self.landmarks.keys, -(-self.width // _BUCKET_COLUMNS))

    @property
    def findings(self) -> dict[str, object]:
        return {
            "columns": "all" if self.width == self.cuts[-1] else "landmarks",
            "width": self.width,
        }

    def empty_rows(self) -> int:
        """How many nodes no landmark reaches, by any of the proximities."""
        if self.width == self.cuts[-1]:
            return 0
        (reached,) = self.reached.exchange(1, ["reached"], _count_reached).notes()
        return int(self.cuts[-1]) - reached

    def check_reach(self, empty_rows: int, name: str) -> None:
        """Refuse landmarks that leave most nodes without an entry in `name`."""
        nodes = int(self.cuts[-1])
        if self.width < nodes < 2 * empty_rows:
            raise HopscaleError(
                f"{empty_rows:,} of {nodes:,} nodes are near none of the {self.width:,} landmarks "
                f"by {name}, and would all get one vector; raise landmarks, or use embed, which "
                "needs none. On long paths, the proximity pinv reaches farthest"
            )
        if empty_rows:
            log.warning(
                "%s nodes have no entry in %s, and so share one vector", f"{empty_rows:,}", name
            )

    def apart(
        self, members: Sequence[Member], rank: int, parallelism: int
    ) -> tuple[Layout, StoredTiles]:
        """One matrix for each member. A share has members of one proximity, which it reads once."""
        shape, sizes, groups = Shape(rank), list(map(len, self.column_keys)), []
        for _, numbered in groupby(enumerate(members), lambda pair: pair[1].proximity):
            numbers = [number for number, _ in numbered]
            held = np.full(len(numbers), 8 * self.width * shape.width)
            groups += [numbers[run] for run in cuts(held, _SHARE_BYTES)]
        shares = [dict.fromkeys(group, range(len(sizes))) for group in groups]
        readers = [
            [share for share, group in enumerate(groups) if members[group[0]].proximity == number]
            for number in range(len(self.summaries))
        ]
        tiles = StoredTiles(
            self.blocks.copied(readers),
            lanes_for(list(map(len, groups)), parallelism),
            partial(_filtered, members, groups),
        )
        return Layout([shape] * len(members), sizes, shares), tiles

    def stacked(
        self, members: Sequence[Member], scales: Sequence[float], rank: int, parallelism: int
    ) -> tuple[Layout, StoredTiles]:
        """One matrix, of the scaled members one below the other."""
        tiles = StoredTiles(self.blocks.folded(1), [parallelism], partial(_as_one, members, scales))
        sizes = list(map(len, self.column_keys))
        return Layout([Shape(rank)], sizes, [{0: range(len(sizes))}]), tiles


def store_proximities(
    workspace: Workspace,
    loaded: Loaded,
    proximities: Sequence[Proximity],
    width: int,
    transposed: bool = False,
) -> StoredProximities:
    nodes = loaded.graph.total("nodes")
    log.info("columns: %s", "all" if width == nodes else f"{width:,} landmarks")
    workspace.require_room(4 * nodes * width * len(proximities), "take fewer landmarks", exact=True)
    landmarks = choose_landmarks(loaded.graph, width)
    starts = row_cuts(loaded.graph.bounds, _TILE_ENTRIES // width)
    operators = [p.operator.transposed() if transposed else p.operator for p in proximities]
    sink = partial(_store, starts, nodes * width)
    blocks = apply_operators(workspace, loaded.partitions, operators, landmarks.numbers, sink)
    summaries = summaries_in(blocks.notes(), len(proximities))
    return StoredProximities(
        blocks.only("tile"), blocks.only("reached"), summaries, landmarks, starts
    )


def _store(starts: Array, entries: int, solved: Solved) -> Iterator[Block]:
    with np.errstate(over="ignore"):  # The summary shows it.
        block = solved.scales[0].astype(np.float32)
    summary = Summary.of_block(block, solved.first_node, solved.first_column, entries)
    yield Block("summary", DRIVER, (solved.operator, summary))
    yield Block("reached", 0, np.packbits(block.any(1)), solved.first_node)
    for piece in row_pieces(starts, Piece(solved.operator, solved.first_node, block)):
        yield Block("tile", solved.operator, (solved.first_column, piece), piece.start)


def _count_reached(inbox: Inbox) -> Iterator[Block]:
    unions = (reduce(np.bitwise_or, bits) for _, bits in inbox.by_rank("reached"))
    yield Block("count", DRIVER, sum(int(np.unpackbits(bits).sum()) for bits in unions))


def _filtered(
    members: Sequence[Member],
    groups: list[list[int]],
    share: int,
    stored: Iterator[tuple[int, Piece]],
) -> Iterator[Tile]:
    pieces = [piece for _, piece in sorted(stored, key=lambda pair: (pair[1].matrix, pair[0]))]
    for proximity, own in groupby(pieces, lambda piece: piece.matrix):
        entries = np.hstack([piece.values for piece in own])
        for number in groups[share]:
            if members[number].proximity == proximity:
                yield Tile(number, pieces[0].start, members[number].filter(entries))


def _as_one(
    members: Sequence[Member], scales: Sequence[float], _: int, stored: Iterator[tuple[int, Piece]]
) -> Iterator[Tile]:
    for tile in _filtered(members, [list(range(len(members)))], 0, stored):
        yield Tile(0, tile.first_row, np.asarray(tile.entries) * np.float32(scales[tile.matrix]))
