"""Running solvers on the graph: whole in each task, or across its partitions."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count

import numpy as np

from hopscale.engine.blocks import Blocks, consecutive_spans, refusing
from hopscale.engine.mail import DRIVER, Block, Inbox
from hopscale.engine.workspace import Workspace
from hopscale.graph.partitions import GRAPH, Part, Partitions
from hopscale.kernels.grouping import distinct
from hopscale.kernels.jit import Array
from hopscale.kernels.products import add_transposed_times_dense
from hopscale.kernels.solvers import NOT_ASKED, Operator, Solver, solve, unit_columns
from hopscale.kernels.sparse import Csr
from hopscale.kernels.wide_rows import WIDTH

_SOLVER_BYTES = 256 << 20
_GROUP_ENTRIES, _WIDEST_GROUP = 1 << 22, 256
_WAVE_BYTES_PER_CORE = 1 << 30
_STEPS_PER_JOB = 6


@dataclass(frozen=True)
class Solved:
    """Some rows and columns of one operator's result."""

    operator: int
    first_node: int
    first_column: int
    scales: list[Array]


Sink = Callable[[Solved], Iterable[Block]]


def apply_operators(
    workspace: Workspace,
    partitions: Partitions,
    operators: Sequence[Operator],
    columns: Array | None,
    sink: Sink,
) -> Blocks:
    """Store what `sink` makes of these `columns` of each operator, or of its row sums if None."""
    width, budget = 1 if columns is None else len(columns), workspace.budget
    if len(partitions) == 1:
        nodes = int(partitions.bounds[-1])
        tasks = min(budget.tasks_for(nodes * width / 2**27), width)
        work = refusing(partial(_in_one_task, operators, columns, tasks, sink))
        return workspace.keep(
            "solved", partitions.sent_to([range(tasks)]).exchange(tasks, GRAPH, work)
        )
    waves = []
    for number, operator in enumerate(operators):
        at_once = solve_width(int(np.diff(partitions.bounds).max()), operator, _WIDEST_GROUP)
        column_bytes = 8 * partitions.bounds[-1] * (len(partitions) + operator.blocks_held)
        groups = _cut(range(width), at_once)
        per_wave = max(1, _WAVE_BYTES_PER_CORE * budget.parallelism // (at_once * column_bytes))
        for first in range(0, len(groups), per_wave):
            own = groups[first : first + per_wave]
            lanes = min(len(own), -(-budget.parallelism // len(partitions)))
            wave = _Wave(number, operator, columns, own, partitions.bounds, lanes, sink)
            waves.append(workspace.keep("solved", partial(wave.run, workspace, partitions)))
    return Blocks.union(waves)


def solve_width(height: int, operator: Operator, most: int = WIDTH) -> int:
    fitting = max(1, _SOLVER_BYTES // (8 * height * operator.blocks_held))
    return min(1 << fitting.bit_length() - 1, most)


def solved_in_groups(
    adjacency: Csr, degrees: Array, operator: Operator, columns: Array | None, wanted: range
) -> Iterator[tuple[int, list[Array]]]:
    """The `wanted` ones of `columns`, some at a time, where one process has the whole graph."""
    height = len(degrees)
    at_once = solve_width(height, operator)
    for group in _cut(wanted, max(at_once, min(_GROUP_ENTRIES // height, _WIDEST_GROUP))):
        solved = [
            solve(adjacency, degrees, operator, _start(columns, own, 0, height))
            for own in _cut(group, at_once)
        ]
        scales = solved[0] if len(solved) == 1 else list(map(np.hstack, zip(*solved, strict=True)))
        del solved
        yield group.start, scales
        scales.clear()  # Before the next group's memory is taken.


def _cut(whole: range, size: int) -> list[range]:
    return [whole[start : start + size] for start in range(0, len(whole), size)]


def _start(columns: Array | None, own: range, first_node: int, height: int) -> Array:
    if columns is None:
        return np.ones((height, 1))
    return unit_columns(columns[own.start : own.stop], first_node, height)


def _in_one_task(
    operators: Sequence[Operator], columns: Array | None, tasks: int, sink: Sink, inbox: Inbox
) -> Iterator[Block]:
    graph, width = Part.read(inbox, 0), 1 if columns is None else len(columns)
    own = range(width * inbox.task // tasks, width * (inbox.task + 1) // tasks)
    for number, operator in enumerate(operators):
        for first, scales in solved_in_groups(graph.matrix, graph.degrees, operator, columns, own):
            yield from sink(Solved(number, 0, first, scales))


@dataclass(frozen=True)
class _Wave:
    """Groups of columns that go through the partitioned graph together, one exchange a step."""

    number: int
    operator: Operator
    columns: Array | None
    groups: list[range]
    bounds: Array
    lanes: int  # tasks that hold each partition, and divide the groups
    sink: Sink

    def run(self, workspace: Workspace, partitions: Partitions) -> Blocks:
        tasks, mail = self.lanes * len(partitions), ("partial_sums", "product", "solver")
        graph = partitions.sent_to(consecutive_spans([self.lanes] * len(partitions)))
        blocks = graph.exchange(tasks, GRAPH, self._begin)
        for job in count():
            for _ in range(_STEPS_PER_JOB):
                blocks = (graph + blocks).exchange(tasks, [*GRAPH, mail], self._step)
            blocks = workspace.put(f"solvers-{job % 2}", blocks)
            if not any(blocks.notes()):
                break
        return blocks.exchange(tasks, ["solver"], refusing(self._finish))

    def _begin(self, inbox: Inbox) -> Iterator[Block]:
        part = self._part(inbox)
        for group in range(inbox.task % self.lanes, len(self.groups), self.lanes):
            start = _start(self.columns, self.groups[group], part.first_node, len(part.degrees))
            yield Block("solver", inbox.task, self.operator.solver(part.degrees, start), group)

    def _step(self, inbox: Inbox) -> Iterator[Block]:
        part, lane, busy = self._part(inbox), inbox.task % self.lanes, False
        # A is symmetric, so these rows, transposed, are what this partition adds to each other's.
        outgoing = []
        for partition, entries in part.matrix.by_columns(self.bounds):
            rows, places = distinct(entries.indices, int(np.diff(self.bounds)[partition]))
            outgoing.append((partition, rows, Csr(entries.indptr, places, entries.values)))
        for group, solver in _advanced(part.degrees, inbox):
            busy |= not solver.finished
            yield Block("solver", inbox.task, solver, group)
            if solver.operand is not None:
                for partition, rows, entries in outgoing:
                    terms = np.zeros((len(rows), solver.operand.shape[1]))
                    add_transposed_times_dense(entries, solver.operand, terms)
                    yield Block("product", partition * self.lanes + lane, (rows, terms), group)
            if solver.sums is not None:
                for partition in range(len(self.bounds) - 1):
                    yield Block("partial_sums", partition * self.lanes + lane, solver.sums, group)
        yield Block("busy", DRIVER, busy)

    def _finish(self, inbox: Inbox) -> Iterator[Block]:
        first_node = int(self.bounds[inbox.task // self.lanes])
        for block in inbox.blocks("solver"):
            first_column = self.groups[block.rank].start
            yield from self.sink(Solved(self.number, first_node, first_column, block.value.outcome))

    def _part(self, inbox: Inbox) -> Part:
        return Part.read(inbox, int(self.bounds[inbox.task // self.lanes]))


def _advanced(degrees: Array, inbox: Inbox) -> Iterator[tuple[int, Solver]]:
    """Each group's solver, once it has taken the answers that come just before it."""
    product = totals = NOT_ASKED
    for block in inbox.blocks("solver"):
        if block.kind == "product":
            rows, terms = block.value
            if product is NOT_ASKED:
                product = np.zeros((len(degrees), terms.shape[1]))
            product[rows] += terms
        elif block.kind == "partial_sums":
            totals = block.value if totals is NOT_ASKED else totals + block.value
        else:
            if product is not NOT_ASKED or totals is not NOT_ASKED:
                block.value.advance(degrees, product, totals)
            yield block.rank, block.value
            product = totals = NOT_ASKED
