"""The PMI matrices as tiles: built afresh for each pass, or stored where that is cheaper."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from hopscale.engine.blocks import Blocks, lanes_for
from hopscale.engine.mail import DRIVER, Block, Inbox, Reads
from hopscale.engine.workspace import Workspace
from hopscale.kernels.pmi import Surroundings
from hopscale.kernels.ritz import reciprocal
from hopscale.kernels.sparse import Csr, overlaid
from hopscale.linalg.multiply import added_by_key
from hopscale.linalg.tiles import Layout, StoredTiles, Tile, Tiles, TileWork, tile_blocks
from hopscale.methods.attributed.sampling import Sampler
from hopscale.methods.attributed.settings import Matrix
from hopscale.methods.attributed.sizing import Sizing


@dataclass(frozen=True)
class Recipe:
    """How a task turns visits into tiles."""

    matrices: list[Matrix]
    layout: Layout

    def panels(self, matrix: int, surroundings: Surroundings) -> list[Csr]:
        own = self.matrices[matrix]
        return [surroundings.pmi(scales, own.shift, own.clipped) for scales in own.panels]

    def tiles(self, matrices: Iterable[int], pieces: Iterator[Surroundings]) -> Iterator[Tile]:
        columns = sum(self.layout.bucket_sizes)
        for surroundings in pieces:
            for matrix in matrices:
                panels = enumerate(self.panels(matrix, surroundings))
                entries = overlaid([panel.shifted(number * columns) for number, panel in panels])
                yield Tile(matrix, surroundings.first_node, entries)

    def scales(self, matrices: Iterable[int]) -> list[int]:
        return sorted({scale for matrix in matrices for scale in self.matrices[matrix].scales})

    @property
    def everything(self) -> range:
        return range(len(self.matrices))


@dataclass(frozen=True)
class SampledTiles:
    sampler: Sampler
    recipe: Recipe
    rows: int

    def sweep(self, shared: Blocks, reads: Reads, work: TileWork) -> Blocks:
        scales = [self.recipe.scales(share) for share in self.recipe.layout.shares]
        return self.sampler.sweep(
            self.rows, scales, shared, reads, partial(_on_tiles, self.recipe, work)
        )


@dataclass(frozen=True)
class Storage:
    """Whether tiles are stored. The results are the same either way."""

    sizing: Sizing
    layout: Layout
    partitions: int

    @property
    def in_place(self) -> bool:
        """Whether rows are sampled without a shuffle."""
        return self.partitions == 1 and self.sizing.settings.sampler != "sliding"

    @property
    def stores_last_pass(self) -> bool:
        return not (len(self.layout.shares) == 1 or (self.in_place and self.layout.whole_rows))

    def stores_fit(self, rows: int) -> bool:
        sizing = self.sizing
        if not (self.in_place and self.layout.whole_rows and sizing.settings.sampler == "rooted"):
            return True
        # Walking again is quicker than reading an entry back, but each task needs the graph again.
        entries = rows * sum(map(sizing.row_entries, range(sizing.settings.steps + 1)))
        return 4 * entries < sizing.graph_bytes * sizing.budget.parallelism


def tiles_of(
    workspace: Workspace, sampler: Sampler, recipe: Recipe, rows: int, stored: bool
) -> Tiles:
    """The first `rows` rows."""
    layout = recipe.layout
    if not stored:
        return SampledTiles(sampler, recipe, rows)
    blocks = sampler.sweep(
        rows, [recipe.scales(recipe.everything)], None, [], partial(_store, recipe)
    )
    blocks = workspace.keep("tiles", blocks)
    by_share = added_by_key(blocks.notes())
    entries = [int(by_share.get(share, 0)) + 1 for share in range(len(layout.shares))]
    return StoredTiles(blocks.only("tile"), lanes_for(entries, workspace.budget.parallelism))


def panel_scales(sampler: Sampler, recipe: Recipe, rows: int) -> list[list[float]]:
    """What brings panels that stand side by side to one norm: rows of length 1, on average."""
    if all(len(matrix.panels) == 1 for matrix in recipe.matrices):
        return [[1.0] for _ in recipe.matrices]
    work = partial(_squares, recipe)
    squares = added_by_key(
        sampler.sweep(rows, [recipe.scales(recipe.everything)], None, [], work).notes()
    )
    scales = (reciprocal(np.sqrt(squares[matrix] / rows)).tolist() for matrix in recipe.everything)
    return [own if len(own) > 1 else [1.0] for own in scales]


def _on_tiles(
    recipe: Recipe, work: TileWork, share: int, inbox: Inbox, pieces: Iterator[Surroundings]
) -> Iterable[Block]:
    return work(share, inbox, recipe.tiles(recipe.layout.shares[share], pieces))


def _store(recipe: Recipe, _: int, inbox: Inbox, pieces: Iterator[Surroundings]) -> Iterator[Block]:
    entries: dict[int, int] = {}
    for tile in recipe.tiles(recipe.everything, pieces):
        for block in tile_blocks(recipe.layout, tile):
            entries[block.to] = entries.get(block.to, 0) + len(block.value.entries.indices)
            yield block
    yield Block("entries", DRIVER, entries)


def _squares(
    recipe: Recipe, _: int, inbox: Inbox, pieces: Iterator[Surroundings]
) -> Iterator[Block]:
    def squares(matrix: int, piece: Surroundings) -> list[float]:
        return [np.square(p.values, dtype=np.float64).sum() for p in recipe.panels(matrix, piece)]

    terms = ({m: np.array(squares(m, piece)) for m in recipe.everything} for piece in pieces)
    yield Block("squares", DRIVER, added_by_key(terms))
