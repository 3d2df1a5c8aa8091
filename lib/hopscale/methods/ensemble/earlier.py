"""Earlier runs' vectors, put in the rows of this graph's nodes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from hopscale.engine.blocks import Blocks
from hopscale.engine.mail import DRIVER, Block, Inbox
from hopscale.engine.progress import log
from hopscale.engine.workspace import Workspace
from hopscale.errors import HopscaleError
from hopscale.graph.indexed import Graph
from hopscale.graph.keyed import ingest_keyed
from hopscale.kernels.grouping import shared
from hopscale.kernels.jit import Array
from hopscale.linalg.multiply import Piece
from hopscale.linalg.panels import as_panel, row_pieces

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_LEAST_COVERED = 0.5


@dataclass(frozen=True)
class EarlierRun:
    name: str
    nodes: DataFrame
    width: int


def earlier_panels(
    workspace: Workspace, graph: Graph, cuts: Array, runs: Sequence[EarlierRun], first_panel: int
) -> list[Blocks]:
    """A panel for each run. A node that a run lacks gets zeros."""
    panels, nodes = [], graph.total("nodes")
    for panel, run in enumerate(runs, first_panel):
        vectors = ingest_keyed(workspace, run.nodes, "run", graph.buckets)
        place = partial(_place, graph.bounds, cuts, panel, run.width)
        blocks = (vectors + graph.blocks.only("nodes")).exchange(
            graph.buckets, ["nodes", "run"], place
        )
        panels.append(workspace.keep("run", blocks))
        if (covered := sum(panels[-1].notes())) < _LEAST_COVERED * nodes:
            raise HopscaleError(
                f"{run.name} has vectors for only {covered:,} of the graph's {nodes:,} nodes; "
                "give a run of this graph, with the ids spelled alike"
            )
        if covered < nodes:
            log.warning("%s lacks %s of the nodes", run.name, f"{nodes - covered:,}")
    return panels


def _place(bounds: Array, cuts: Array, panel: int, width: int, inbox: Inbox) -> Iterator[Block]:
    keys, covered = inbox.one("nodes").keys, 0
    rows = np.zeros((len(keys), width), np.float32)
    for part in inbox.values("run"):
        here, there = shared(keys, part.keys)
        rows[here] = part.vectors[there]
        covered += len(here)
    for piece in row_pieces(cuts, Piece(panel, int(bounds[inbox.task]), rows)):
        yield from as_panel(piece)
    yield Block("covered", DRIVER, covered)
