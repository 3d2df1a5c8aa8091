"""The exact sampler: rows of Pʳ themselves, as walkers that split at every step."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from hopscale.graph.partitions import Part
from hopscale.kernels.grouping import cuts
from hopscale.kernels.jit import Array
from hopscale.kernels.sparse import Csr, summed

_ENTRIES_AT_ONCE = 1 << 21


@dataclass(frozen=True)
class Exact:
    def on_whole_graph(
        self, graph: Part, rows: range, scales: list[int]
    ) -> Iterator[tuple[int, dict[int, Csr]]]:
        def spread(first: int, powers: list[Csr]) -> Iterator[tuple[int, dict[int, Csr]]]:
            if len(powers) > max(scales):
                yield first, dict(enumerate(powers))
                return
            # Rows fill in quickly, so each further step takes fewer of them at once.
            for piece in cuts(graph.transitions.sizes(powers[-1]), _ENTRIES_AT_ONCE):
                kept = [power.rows(piece) for power in powers]
                yield from spread(first + piece.start, [*kept, _step(graph, kept[-1])])

        return spread(rows.start, [Csr.one_per_row(graph.start_rows(rows))])

    def depart(self, part: Part, rows: range, bounds: Array) -> Iterator[tuple[int, Csr]]:
        return _step(part, Csr.one_per_row(part.start_rows(rows))).by_columns(bounds)

    def arrive(
        self, part: Part, height: int, scale: int, batches: Iterable[Csr], bounds: Array, last: int
    ) -> tuple[Csr, Iterator[tuple[int, Csr]]]:
        visits = summed(batches)
        return visits, _step(part, visits).by_columns(bounds) if scale < last else iter(())


def _step(part: Part, power: Csr) -> Csr:
    step = part.transitions
    return step.product(power, step.sizes(power), np.ones(power.height), None)
