"""Every node's proximities within its truncated neighbourhood, in either plan."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from hopscale.engine.blocks import Blocks
from hopscale.engine.mail import DRIVER, Block, Inbox
from hopscale.engine.workspace import Workspace
from hopscale.graph.partitions import GRAPH, Part, Partitions
from hopscale.kernels.frontier import Frontier, Spreader, last_hop, series_rows
from hopscale.kernels.grouping import cuts
from hopscale.kernels.jit import Array
from hopscale.kernels.products import RightFactor
from hopscale.kernels.solvers import Series
from hopscale.kernels.sparse import Csr

_EDGES_AT_ONCE = 1 << 19
_NODES_PER_TASK = 1 << 17

# Takes consecutive start nodes' proximities: the first node's number, and a matrix for each scale.
RowsWork = Callable[[Iterator[tuple[int, Iterator[Csr]]]], Iterable[Block]]


@dataclass(frozen=True)
class Neighbourhoods:
    series: Series
    edges: int  # a hop

    def sweep(self, workspace: Workspace, partitions: Partitions) -> Callable[[RowsWork], Blocks]:
        """A function that calls its argument in tasks that together see every start node once."""
        nodes = int(partitions.bounds[-1])
        tasks = workspace.budget.tasks_for(nodes / _NODES_PER_TASK)
        if len(partitions) == 1:
            graph = partitions.sent_to([range(tasks)])
            return lambda work: graph.exchange(tasks, GRAPH, partial(self._whole, tasks, work))
        count = len(partitions)
        graph = partitions.sent_to([range(number, number + 1) for number in range(count)])
        hops: list[Blocks] = []
        for hop in range(last_hop(self.series) + 1):
            arriving = graph + hops[-1].only("frontier") if hops else graph
            step = partial(self._hop, partitions.bounds, tasks, hop)
            hops.append(workspace.keep("hop", arriving.exchange(count, [*GRAPH, "frontier"], step)))
            if not any(hops[-1].notes()):
                break
        terms = Blocks.union(hops)
        return lambda work: terms.exchange(tasks, ["term"], partial(self._at_home, work))

    def _spreader(self, part: Part) -> Spreader:
        factor = RightFactor.of(part.adjacency)
        return Spreader(self.series, factor, part.degrees, part.first_node, self.edges)

    def _homes(self, part: Part, rows: slice) -> Iterator[range]:
        """These rows of the part, as runs of start nodes that are followed together."""
        first = part.first_node + rows.start
        for run in cuts(part.adjacency.lengths[rows] + self.edges, _EDGES_AT_ONCE):
            yield range(first + run.start, first + run.stop)

    def _whole(self, tasks: int, work: RowsWork, inbox: Inbox) -> Iterable[Block]:
        graph = Part.read(inbox, 0)
        spreader, nodes = self._spreader(graph), len(graph.degrees)

        def rows_of(home: range) -> tuple[int, Iterator[Csr]]:
            terms: list[tuple[int, Csr]] = []
            frontier: Frontier | None = spreader.start(home)
            while frontier:
                term, frontier = spreader.visit(frontier, len(terms))
                terms.append((len(terms), term))
            return home.start, series_rows(self.series, terms)

        own = slice(nodes * inbox.task // tasks, nodes * (inbox.task + 1) // tasks)
        return work(map(rows_of, self._homes(graph, own)))

    def _hop(self, bounds: Array, tasks: int, hop: int, inbox: Inbox) -> Iterator[Block]:
        part = Part.read(inbox, int(bounds[inbox.task]))
        spreader, alive = self._spreader(part), False
        arrivals = ((h, Frontier.added(list(own))) for h, own in inbox.by_rank("frontier"))
        homes = self._homes(part, slice(0, len(part.degrees)))
        for home, here in arrivals if hop else ((h.start, spreader.start(h)) for h in homes):
            term, frontier = spreader.visit(here, hop)
            yield Block("term", int(np.int64(home) * tasks // bounds[-1]), (hop, term), home)
            for partition, onward in frontier.by_columns(bounds) if frontier else ():
                yield Block("frontier", partition, onward, home)
                alive = True
        yield Block("alive", DRIVER, alive)

    def _at_home(self, work: RowsWork, inbox: Inbox) -> Iterable[Block]:
        return work(
            (home, series_rows(self.series, sorted(terms, key=lambda term: term[0])))
            for home, terms in inbox.by_rank("term")
        )
