"""The degree dimension: how well connected a node is, which PMI and unit length divide out."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from hopscale.engine.blocks import Blocks
from hopscale.engine.mail import Block, Inbox
from hopscale.graph.indexed import Graph
from hopscale.graph.selection import Selection
from hopscale.kernels.grouping import offsets
from hopscale.kernels.jit import Array
from hopscale.linalg.multiply import Piece
from hopscale.methods.node_table import NodeTable

# With this offset, two nodes' product is nearly linear in the sum of their log-degrees.
_OFFSET, _SLOPE = 0.5, 0.1


def degree_vectors(graph: Graph, selection: Selection | None, table: NodeTable) -> Blocks:
    """The last of the table's widths, for all nodes or the selected ones."""
    blocks = graph.blocks + selection.blocks if selection else graph.blocks
    rows = offsets(selection.counts) if selection else graph.bounds
    work = partial(_degrees, graph.bounds, rows, table)
    return blocks.exchange(graph.buckets, ["nodes", "starts"], work)


def _degrees(bounds: Array, rows: Array, table: NodeTable, inbox: Inbox) -> Iterator[Block]:
    neighbours = inbox.one("nodes").adjacency.lengths
    for selected in inbox.values("starts"):
        neighbours = neighbours[selected - bounds[inbox.task]]
    values = (_OFFSET + _SLOPE * np.log(neighbours[:, None])).astype(np.float32)
    return table.to_buckets(Piece(len(table.widths) - 1, int(rows[inbox.task]), values))
