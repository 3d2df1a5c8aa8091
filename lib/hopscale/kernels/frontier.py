"""A series' terms near their start nodes: what a random walk is unlikely to reach is left out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hopscale.kernels.jit import Array
from hopscale.kernels.products import RightFactor
from hopscale.kernels.solvers import Series
from hopscale.kernels.sparse import Csr, summed

MOST_HOPS = 16


@dataclass(frozen=True)
class Frontier:
    """One row for each start node: A times its last term, and where a walk from it would be."""

    terms: Csr
    chances: Array  # entry for entry

    @staticmethod
    def added(parts: Sequence["Frontier"]) -> "Frontier":
        if len(parts) == 1:
            return parts[0]
        return Frontier(summed(p.terms for p in parts), summed(p._walks for p in parts).values)

    def by_columns(self, bounds: Array) -> Iterator[tuple[int, "Frontier"]]:
        pairs = zip(self.terms.by_columns(bounds), self._walks.by_columns(bounds), strict=True)
        return ((part, Frontier(terms, walks.values)) for (part, terms), (_, walks) in pairs)

    @property
    def _walks(self) -> Csr:
        return replace(self.terms, values=self.chances)


class Spreader:
    """Moves frontiers through consecutive rows of the adjacency."""

    def __init__(
        self, series: Series, adjacency: RightFactor, degrees: Array, first_node: int, edges: int
    ) -> None:
        """A step from one start node crosses at most `edges` edges, or the node's own."""
        self._adjacency, self._degrees, self._first_node = adjacency, degrees, first_node
        self._step, (self._left, self._right) = series.step.of(degrees), series.sides(degrees)
        # Just off the round number, on which the chances in a regular graph would tie.
        self._least_chances = adjacency.matrix.lengths / (edges + 0.37)
        self._last_hop = last_hop(series)

    def start(self, rows: range) -> Frontier:
        own = Csr.one_per_row(np.arange(rows.start, rows.stop) - self._first_node)
        values = (self._right[own.indices] / self._step[own.indices]).astype(np.float32)
        return Frontier(replace(own, values=values), np.ones(len(rows), np.float32))

    def visit(self, frontier: Frontier, hop: int) -> tuple[Csr, Frontier | None]:
        """The term for this hop, and the frontier for the next if there is one."""
        here, chances = frontier.terms, frontier.chances
        values = here.values * self._step.take(here.indices)
        term = _with(here, values * self._left.take(here.indices)).shifted(self._first_node)
        likely = np.flatnonzero((chances >= self._least_chances.take(here.indices)) | (hop == 0))
        if hop == self._last_hop or not len(likely):
            return term, None
        moving = _with(here, values).entries(likely)
        walks = _with(moving, chances.take(likely) / self._degrees.take(moving.indices))
        sizes, ones = self._adjacency.sizes(moving), np.ones(here.height)
        terms, walks = (
            self._adjacency.product(left, sizes, ones, None) for left in (moving, walks)
        )
        return term, Frontier(terms, walks.values)


def last_hop(series: Series) -> int:
    return min(series.coefficients.shape[1] - 1, MOST_HOPS)


def series_rows(series: Series, terms: Sequence[tuple[int, Csr]]) -> Iterator[Csr]:
    """For each scale, the start nodes' proximities, from (hop, term) pairs."""
    for coefficients in series.coefficients:
        yield summed(_with(term, term.values * coefficients[hop]) for hop, term in terms)


def _with(pattern: Csr, values: Array) -> Csr:
    return replace(pattern, values=values.astype(np.float32, copy=False))
