"""The parts of the graph that tasks hold: runs of buckets that fit the task memory."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hopscale.engine.blocks import Blocks
from hopscale.engine.mail import Inbox
from hopscale.graph.columns import Columns
from hopscale.graph.indexed import Graph, NodeBlock
from hopscale.graph.selection import Selection
from hopscale.kernels.adjacency import transition_matrix
from hopscale.kernels.features import FeatureRows
from hopscale.kernels.grouping import cuts, offsets
from hopscale.kernels.jit import Array
from hopscale.kernels.pmi import FeatureFactor
from hopscale.kernels.products import RightFactor
from hopscale.kernels.sparse import Csr, stacked

GRAPH = ["nodes", "features", "starts"]


@dataclass(frozen=True)
class Part:
    """One partition, in a task's memory."""

    first_node: int
    keys: Array
    degrees: Array
    adjacency: Csr
    features: FeatureRows | None
    starts: Array | None = None  # the nodes that walks start from, if not all
    first_start: int = 0  # how many of those the partitions before have

    @staticmethod
    def read(inbox: Inbox, first_node: int, first_start: int = 0) -> "Part":
        nodes: list[NodeBlock] = list(inbox.values("nodes"))
        keys = np.concatenate([block.keys for block in nodes])
        degrees = np.concatenate([block.degrees for block in nodes])
        adjacency = stacked([block.adjacency for block in nodes])
        del nodes
        rows = list(inbox.values("features"))
        features = FeatureRows.stacked(rows) if rows else None
        listed = list(inbox.values("starts"))
        starts = np.concatenate(listed) if listed else None
        return Part(first_node, keys, degrees, adjacency, features, starts, first_start)

    def start_rows(self, places: range) -> Array:
        """The rows, in this part, of the start nodes at these places among all start nodes."""
        if self.starts is None:
            return np.arange(places.start, places.stop) - self.first_node
        own = slice(places.start - self.first_start, places.stop - self.first_start)
        return self.starts[own] - self.first_node

    @property
    def feature_rows(self) -> FeatureRows:
        assert self.features is not None, "only walks are made without features"
        return self.features

    @cached_property
    def feature_factor(self) -> FeatureFactor:
        return FeatureFactor(self.feature_rows)

    @cached_property
    def transitions(self) -> RightFactor:
        return RightFactor.of(transition_matrix(self.adjacency))

    @cached_property
    def matrix(self) -> Csr:
        """These rows of A, from a graph that was indexed to keep its weights."""
        return replace(self.adjacency, values=self.adjacency.entry_values())


@dataclass(frozen=True)
class Partitions:
    blocks: Blocks  # "nodes" and, if there are columns, "features", addressed by bucket
    buckets: list[slice]
    bounds: Array  # partition p has the nodes from bounds[p] up to bounds[p + 1]
    loads: Array  # each partition's share of the walkers
    total_bytes: int
    start_bounds: Array  # like `bounds`, counting only the nodes that walks start from

    @staticmethod
    def of(graph: Graph, columns: Columns | None, task_memory: int) -> "Partitions":
        blocks = graph.blocks.only("nodes")
        sizes = np.array([report.adjacency_bytes for report in graph.reports])
        if columns is not None:
            blocks, sizes = blocks + columns.blocks.only("features"), sizes + columns.feature_bytes
        runs = list(cuts(sizes, task_memory))
        starts = [run.start for run in runs]
        arrivals = np.add.reduceat(
            [report.arrivals + report.sinks for report in graph.reports], starts
        )
        bounds = graph.bounds[[*starts, graph.buckets]]
        return Partitions(blocks, runs, bounds, arrivals / arrivals.sum(), int(sizes.sum()), bounds)

    def starting_at(self, selection: Selection) -> "Partitions":
        counts = [sum(selection.counts[run]) for run in self.buckets]
        blocks = self.blocks + selection.blocks.only("starts")
        return replace(self, blocks=blocks, start_bounds=offsets(counts))

    def __len__(self) -> int:
        return len(self.buckets)

    def sent_to(self, tasks: Sequence[range]) -> Blocks:
        """Partition p's blocks, addressed to each of `tasks[p]`."""
        runs = zip(self.buckets, tasks, strict=True)
        return self.blocks.copied([span for run, span in runs for _ in range(run.start, run.stop)])
