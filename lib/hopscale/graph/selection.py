"""Some of a graph's nodes, named by their ids."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from hopscale.engine.blocks import Blocks
from hopscale.engine.mail import DRIVER, Block, Inbox
from hopscale.engine.workspace import Workspace
from hopscale.errors import HopscaleError
from hopscale.graph.indexed import Graph
from hopscale.graph.keyed import Keyed, ingest_keyed
from hopscale.kernels.grouping import cuts, offsets, shared
from hopscale.kernels.jit import Array

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


@dataclass(frozen=True)
class Selection:
    blocks: Blocks  # by bucket: "starts", the nodes' numbers, and their "ids"
    counts: list[int]  # by bucket

    def gathered(self, most_rows: int) -> tuple[Array, Blocks]:
        """Bounds and ids for as few buckets as hold the selected nodes."""
        runs = list(cuts(np.array(self.counts), most_rows))
        targets = [[number] for number, run in enumerate(runs) for _ in self.counts[run]]
        return offsets([sum(self.counts[run]) for run in runs]), self.blocks.only("ids").copied(
            targets
        )


def select_nodes(
    workspace: Workspace, graph: Graph, listed: DataFrame, strict: bool = True
) -> Selection:
    """Unless `strict`, listed nodes that the graph lacks are passed over, if it has any."""
    blocks = ingest_keyed(workspace, listed, "listed", graph.buckets) + graph.blocks.only(
        "nodes", "ids"
    )
    find = partial(_find, graph.bounds)
    blocks = workspace.put(
        "selection", blocks.exchange(graph.buckets, ["listed", "nodes", "ids"], find)
    )
    counts, missing, examples = zip(*blocks.notes(), strict=True)
    if sum(missing) and (strict or not sum(counts)):
        some = [example for own in examples for example in own][:3]
        raise HopscaleError(
            f"{sum(missing):,} of the listed nodes, such as {some}, are in neither the edges nor "
            "the features; add them to one, or take them off the list"
        )
    if not sum(counts):
        raise HopscaleError("the list of nodes is empty; list some, or leave it out")
    return Selection(blocks, list(counts))


def _find(bounds: Array, inbox: Inbox) -> Iterator[Block]:
    bucket, listed = inbox.task, Keyed.joined(inbox.values("listed"), 0)
    here, there = shared(inbox.one("nodes").keys, listed.keys)
    rows, absent = np.unique(here), np.delete(np.arange(len(listed.keys)), there)
    yield Block("starts", bucket, rows + bounds[bucket], bucket)
    yield Block("ids", bucket, inbox.one("ids").take(rows), bucket)
    report = len(rows), len(absent), listed.ids.take(absent[:3]).to_pylist()
    yield Block("report", DRIVER, report, bucket)
