"""The partitioned plan: walkers travel to the partitions, and report their visits home.

A *home* is a block of start nodes, and the task that builds their rows. A partition tells it which
of its nodes the home's walkers reached, and those nodes' features, each once.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from hopscale.engine.blocks import Blocks, consecutive_spans, span_of
from hopscale.engine.mail import Block, Inbox, Reads
from hopscale.engine.workspace import Workspace
from hopscale.graph.partitions import GRAPH, Part, Partitions
from hopscale.kernels.features import FeatureRows
from hopscale.kernels.grouping import distinct, offsets
from hopscale.kernels.jit import Array
from hopscale.kernels.pmi import FeatureFactor, Surroundings, Visits
from hopscale.kernels.sparse import Csr, overlaid
from hopscale.methods.attributed.exact import Exact
from hopscale.methods.attributed.rooted import Rooted
from hopscale.methods.attributed.sampling import SurroundingsWork

_ROWS_AT_ONCE = 1 << 10
# Smaller homes, made only to keep more cores busy, would each need the graph shipped again.
LEAST_HOME_ROWS = 1 << 11


@dataclass(frozen=True)
class Stops:
    """The tasks that hold each partition. A busy partition, such as a hub's, has several."""

    bounds: Array
    start_bounds: Array
    spans: list[range]

    @staticmethod
    def of(partitions: Partitions, parallelism: int) -> "Stops":
        lanes = np.maximum(1, np.round(partitions.loads * max(parallelism, len(partitions))))
        return Stops(
            partitions.bounds,
            partitions.start_bounds,
            consecutive_spans(lanes.astype(int).tolist()),
        )

    @property
    def tasks(self) -> int:
        return self.spans[-1].stop

    def task(self, partition: int, home: int) -> int:
        span = self.spans[partition]
        return span[(home + partition) % len(span)]

    def read(self, inbox: Inbox) -> Part:
        partition = span_of(self.spans, inbox.task)
        return Part.read(inbox, int(self.bounds[partition]), int(self.start_bounds[partition]))


@dataclass(frozen=True)
class Report:
    """One partition's news for one home."""

    home: int
    scale: int
    ends: Csr  # its columns are the rows of `features`
    features: FeatureRows

    @staticmethod
    def of(home: int, scale: int, ends: Csr, part: Part) -> "Report":
        reached, places = distinct(ends.indices, len(part.keys))
        counts = np.minimum(ends.values, 2**31).astype(np.uint32)
        # Whole counts pack into a byte or two.
        values = counts if np.array_equal(counts, ends.values) else ends.values
        return Report(
            home, scale, Csr(ends.indptr, places, values), part.feature_rows.take(reached)
        )


# Gives the "report" blocks for some homes and scales, addressed by position in that list of homes.
Journey = Callable[[list[range], list[int]], Blocks]


@dataclass(frozen=True)
class Partitioned:
    workspace: Workspace
    journey: Journey
    homes: Callable[[int], list[range]]  # the homes that cover the first so many rows
    homes_per_wave: int

    def sweep(
        self,
        rows: int,
        scales: Sequence[Sequence[int]],
        shared: Blocks | None,
        reads: Reads,
        work: SurroundingsWork,
    ) -> Blocks:
        (wanted,), homes = scales, self.homes(rows)
        count = -(-len(homes) // self.homes_per_wave)
        waves = []
        for number in range(count):
            wave = homes[number::count]  # Strided, so that each wave starts in every partition.
            blocks = self.journey(wave, list(wanted))
            if shared is not None:
                blocks += shared.copied([range(len(wave))])
            blocks = blocks.exchange(
                len(wave), [*reads, "report"], partial(_at_home, wave, rows, work)
            )
            # A stored wave's shuffle files can go before the next wave starts.
            waves.append(self.workspace.keep(f"wave-{number}", blocks) if count > 1 else blocks)
        return Blocks.union(waves)


def cut_homes(bounds: Array, most_rows: int, parallelism: int, rows: int) -> list[range]:
    """The first `rows` nodes in even blocks, each within one partition."""
    most_rows = min(most_rows, max(-(-rows // parallelism), LEAST_HOME_ROWS))
    homes = []
    for start, stop in pairwise(np.minimum(bounds, rows).tolist()):
        count = -(-(stop - start) // most_rows)
        edges = [start + (stop - start) * n // max(count, 1) for n in range(count + 1)]
        homes += [range(*pair) for pair in pairwise(edges)]
    return homes


def travel(
    partitions: Partitions,
    parallelism: int,
    mover: Rooted | Exact,
    homes: list[range],
    scales: list[int],
) -> Blocks:
    """One exchange for each step. Reports ride along until the last."""
    stops = Stops.of(partitions, min(parallelism, len(homes)))
    graph = partitions.sent_to(stops.spans)
    blocks = None
    for scale in range(max(scales) + 1):
        stop = partial(_stop, stops, mover, homes, scales, scale)
        arriving = graph if blocks is None else graph + blocks
        blocks = arriving.exchange(stops.tasks, [*GRAPH, "report", "travellers"], stop)
    assert blocks is not None
    return blocks


def own_visits(part: Part, rows: range) -> Csr:
    """Scale 0: each node visits itself."""
    return Csr.one_per_row(part.start_rows(rows))


def homes_starting_in(stops: Stops, homes: list[range], task: int) -> Iterator[int]:
    partition = span_of(stops.spans, task)
    for home, rows in enumerate(homes):
        inside = stops.start_bounds[partition] <= rows.start < stops.start_bounds[partition + 1]
        if inside and stops.task(partition, home) == task:
            yield home


def _stop(
    stops: Stops, mover: Any, homes: list[range], scales: list[int], scale: int, inbox: Inbox
) -> Iterator[Block]:
    part, last = stops.read(inbox), max(scales)

    def forwarded(report: Report) -> Block:
        to = report.home if scale == last else report.home % stops.tasks
        return Block("report", to, report, rank=report.scale)

    yield from map(forwarded, inbox.values("report"))
    arrivals: Iterator[tuple[Any, ...]]
    if scale:
        arrivals = (
            (home, *mover.arrive(part, len(homes[home]), scale, batches, stops.bounds, last))
            for home, batches in inbox.by_rank("travellers")
        )
    else:
        arrivals = (
            (home, own_visits(part, homes[home]), mover.depart(part, homes[home], stops.bounds))
            for home in homes_starting_in(stops, homes, inbox.task)
        )
    for home, ends, onward in arrivals:
        if scale in scales:
            yield forwarded(Report.of(home, scale, ends, part))
        for partition, travellers in onward:
            yield Block("travellers", stops.task(partition, home), travellers, rank=home)


def _at_home(
    homes: list[range], rows: int, work: SurroundingsWork, inbox: Inbox
) -> Iterable[Block]:
    home = homes[inbox.task]

    def surroundings() -> Iterator[Surroundings]:
        by_scale = {scale: _gathered(list(reports)) for scale, reports in inbox.by_rank("report")}
        height = min(home.stop, rows) - home.start
        for first in range(0, height, _ROWS_AT_ONCE):
            piece = slice(first, min(first + _ROWS_AT_ONCE, height))
            visits = {
                scale: Visits.of(scale, overlaid([part.rows(piece) for part in ends]), factor)
                for scale, (ends, factor) in by_scale.items()
            }
            yield from Surroundings(home.start + first, visits).pieces()

    return work(0, inbox, surroundings())


def _gathered(reports: list[Report]) -> tuple[list[Csr], FeatureFactor]:
    starts = offsets([report.features.matrix.height for report in reports]).tolist()
    ends = [
        replace(report.ends, values=report.ends.values.astype(np.float32, copy=False)).shifted(
            start
        )
        for report, start in zip(reports, starts, strict=False)
    ]
    return ends, FeatureFactor(FeatureRows.stacked([report.features for report in reports]))
