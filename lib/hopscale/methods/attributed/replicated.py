"""The replicated plan: every task has the whole graph, and no walker is shuffled."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from hopscale.engine.blocks import Blocks, consecutive_spans, lanes_for, span_of
from hopscale.engine.mail import Block, Inbox, Reads
from hopscale.graph.partitions import GRAPH, Part, Partitions
from hopscale.kernels.pmi import Surroundings, Visits
from hopscale.methods.attributed.exact import Exact
from hopscale.methods.attributed.rooted import Rooted
from hopscale.methods.attributed.sampling import SurroundingsWork

_LEAST_ROWS_PER_TASK = 512
_BYTES_PER_ENTRY = 8  # shipped in the time that one entry of a row takes
# About two minutes of work, which is all that a lost executor then costs.
_MOST_ROWS_PER_TASK = 1 << 22


@dataclass(frozen=True)
class Replicated:
    partitions: Partitions
    mover: Rooted | Exact
    parallelism: int
    costs: Sequence[float]  # the relative work in a row, by scale

    def sweep(
        self,
        rows: int,
        scales: Sequence[Sequence[int]],
        shared: Blocks | None,
        reads: Reads,
        work: SurroundingsWork,
    ) -> Blocks:
        costs = [sum(self.costs[scale] for scale in share) for share in scales]
        # A further task is worth it only if it saves more than shipping the graph to it costs.
        worthwhile = math.ceil(_BYTES_PER_ENTRY * rows * sum(costs) / self.partitions.total_bytes)
        cores = min(self.parallelism, -(-rows // _LEAST_ROWS_PER_TASK), worthwhile)
        spans = consecutive_spans(
            lanes_for(costs, cores, -(-rows // (cores * _MOST_ROWS_PER_TASK)))
        )
        blocks = self.partitions.sent_to([range(spans[-1].stop)])
        if shared is not None:
            blocks += shared.copied(spans)
        run = partial(_run, self.mover, rows, [list(share) for share in scales], spans, work)
        return blocks.exchange(spans[-1].stop, [*GRAPH, *reads], run)


def _run(
    mover: Rooted | Exact,
    rows: int,
    scales: list[list[int]],
    spans: list[range],
    work: SurroundingsWork,
    inbox: Inbox,
) -> Iterable[Block]:
    graph, share = Part.read(inbox, 0), span_of(spans, inbox.task)
    lane, lanes = inbox.task - spans[share].start, len(spans[share])
    own = range(rows * lane // lanes, rows * (lane + 1) // lanes)
    return work(share, inbox, surroundings_in(graph, mover, own, scales[share]))


def surroundings_in(
    graph: Part, mover: Rooted | Exact, rows: range, scales: list[int]
) -> Iterator[Surroundings]:
    for first, ends in mover.on_whole_graph(graph, rows, scales):
        visits = {scale: Visits.of(scale, ends[scale], graph.feature_factor) for scale in scales}
        yield from Surroundings(first, visits).pieces()
