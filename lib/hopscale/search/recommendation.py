"""Suggestions: strangers ranked by ln(visits) + cosine, filled up by cosine and then popularity."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from hopscale.distributed.fetching import numbers_of, with_rows
from hopscale.distributed.graph import Graph
from hopscale.distributed.joins import looked_up
from hopscale.engine.bags import Bag, Member, Note
from hopscale.engine.workspace import Workspace
from hopscale.io.id_tables import both_ways, edges_of
from hopscale.io.sides import of_side
from hopscale.kernels.jit import Array
from hopscale.kernels.nearest import rescored, taken
from hopscale.kernels.ranks import unit_rows
from hopscale.options import Options, option
from hopscale.search.neighbours import Embedding, Restrictions, SearchSettings, find_neighbours
from hopscale.search.visiting import SCHEMA, Ranked, Visiting, as_table, most_visited, towards

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_ALL_WALKERS, _FEWEST_WALKERS, _MOST_WALKERS = 1 << 32, 1 << 12, 1 << 16
_ROWS_PER_TASK = 1 << 24
_SHORTLIST, _SPARE = 2, 24  # for each suggestion, and beyond those
# Below any ln(visits), so that scores fall with the rank.
_BY_COSINE, _BY_POPULARITY = -100, -200


@dataclass(frozen=True, kw_only=True)
class RecommendSettings(Options):
    top: int = option(20, "suggestions for each node", low=1, high=1_000)
    neighbor_side: str | None = option(None, "the side to suggest (default: the other one)")
    walks: int | None = option(
        None,
        "walkers from each node in a step (default: 2,048 to 65,536, by the graph's size)",
        low=1,
        high=1 << 20,
    )

    def walkers(self, nodes: int, scales: int) -> int:
        """The scales that are ranked share them."""
        afforded = _ALL_WALKERS >> (nodes - 1).bit_length()
        return self.walks or int(np.clip(afforded, _FEWEST_WALKERS, _MOST_WALKERS)) // scales


@dataclass(frozen=True)
class Suggester:
    """Each ranking is a table of `id`, `neighbor`, `rank` and `score`, with ids as text."""

    graph: Graph
    run: Embedding
    only: Restrictions
    settings: RecommendSettings
    sides: tuple[str | None, str | None]  # of those who ask, and of those suggested
    visible: DataFrame | None = None  # the nodes that may be named, if not all

    @property
    def workspace(self) -> Workspace:
        return self.graph.nodes.workspace

    @property
    def visiting(self) -> Visiting:
        """With two sides, a walk is on its own after two steps, and on the other after three."""
        ours, theirs = self.sides
        weights = {2: 1, 3: 2} if ours is None else {2 if ours == theirs else 3: 1}
        return Visiting(weights, self.settings.walkers(len(self.graph.nodes), len(weights)))

    @cached_property
    def edges(self) -> DataFrame:
        """`id` and `other`, with repeats."""
        rows = edges_of(self.workspace, self.graph.adjacency.scan)
        return rows if self.graph.adjacency.directed else both_ways(rows)

    @property
    def known(self) -> DataFrame:
        """The nodes that have edges or a vector."""
        return self.with_vectors.union(numbers_of(self.graph.nodes).select("id")).distinct()

    @cached_property
    def walking(self) -> Graph:
        graph = towards(self.graph, self.only.candidates)
        return graph if self.only.nodes is None else graph.starting_among(self.only.nodes)

    def suggestions(self, id_type: str = "string") -> DataFrame:
        top, workspace = self.settings.top, self.workspace
        found = workspace.spark.createDataFrame([], SCHEMA.replace("string", id_type))
        off_graph = (self.only.nodes or self.with_vectors).join(
            numbers_of(self.graph.nodes).hint("shuffle_hash"), "id", "anti"
        )
        # What the nodes with too few suggestions have so far.
        partly = off_graph.selectExpr("id", "string(NULL) AS other")
        if len(self.walking.starts):
            groups = workspace.budget.tasks_for(len(self.walking.starts) * top / _ROWS_PER_TASK)
            parted = self._by_walks().flat_map(partial(_with_short_lists, groups))
            with workspace.progress.stage("walk"):
                lists, are_short = parted.stored("suggestions", groups)
                found = as_table(self.graph, lists.of_order(0).values(), id_type)
            if any(are_short):
                short = as_table(self.graph, lists.of_order(1).values())
                partly = partly.union(short.selectExpr("id", "nullif(neighbor, id)"))
        with workspace.progress.stage("fill up"):
            for ranking in (self.by_cosine, self.by_popularity):
                partly = workspace.cached(partly)
                counts = partly.groupBy("id").agg({"other": "count"}).toDF("id", "found")
                if (counts := workspace.cached(counts.where(f"found < {top}"))).isEmpty():
                    break
                more = ranking(counts.select("id"), partly.dropna()).join(counts, "id", "inner")
                more = more.selectExpr("id", "neighbor", "int(rank + found) AS rank", "score")
                more = workspace.cached(more.where(f"rank <= {top}"))
                partly = partly.union(more.select("id", "neighbor"))
                ids = (f"{id_type}({own}) AS {own}" for own in ("id", "neighbor"))
                found = found.union(more.selectExpr(*ids, "rank", "score"))
        return found

    def shortlists(self, visiting: Visiting, count: int) -> Bag[Ranked]:
        excluded = self.only.exclude and both_ways(self.only.exclude)
        return most_visited(self.walking, visiting, count, excluded)

    def by_cosine(self, nodes: DataFrame, given: DataFrame | None = None) -> DataFrame:
        candidates = of_side(self.with_vectors, self.sides[1])
        if self.only.candidates is not None:
            candidates = candidates.join(self.only.candidates, "id", "semi")
        nodes = self.workspace.cached(nodes.join(self.with_vectors, "id", "semi"))
        if nodes.isEmpty() or candidates.isEmpty():
            return self.workspace.spark.createDataFrame([], SCHEMA)
        is_open = self.only.candidates is None and self.sides[1] is None
        barred = self._barred(nodes, given)
        only = Restrictions(nodes, None if is_open else candidates, barred, either_way=False)
        found, _ = find_neighbours(
            self.workspace, self.run, SearchSettings(top=self.settings.top), only
        )
        ids = "string(id) AS id", "string(neighbor) AS neighbor"
        return found.selectExpr(*ids, "rank", f"float(score + {_BY_COSINE}) AS score")

    def by_popularity(self, nodes: DataFrame, given: DataFrame | None = None) -> DataFrame:
        """By the number of nodes that have an edge to it."""
        top, itself = self.settings.top, nodes.selectExpr("id", "id AS other")
        barred = self.workspace.cached(self._barred(nodes, given).union(itself))
        ((most,),) = barred.groupBy("id").count().selectExpr("max(count)").collect()
        popular = of_side(self._in_degrees, self.sides[1], "other")
        if self.only.candidates is not None:
            popular = popular.join(self.only.candidates.toDF("other"), "other", "semi")
        popular = popular.orderBy(-popular["count"], "other").limit(most + top)
        place = "row_number() OVER (ORDER BY count DESC, other) AS place"
        popular = self.workspace.cached(popular.selectExpr("*", place))
        taken = barred.join(popular, "other", "left").groupBy("id").agg({"place": "collect_set"})
        free = f"slice(array_except(sequence(1, size(taken) + {top}), taken), 1, {top})"
        places = taken.toDF("id", "taken").selectExpr("id", f"posexplode({free}) AS (pos, place)")
        score = f"float(ln(count) + {_BY_POPULARITY}) AS score"
        offers = places.join(popular, "place", "inner")
        return offers.selectExpr("id", "other AS neighbor", "pos + 1 AS rank", score)

    @property
    def _in_degrees(self) -> DataFrame:
        if self.graph.adjacency.directed:
            return self.edges.distinct().groupBy("other").count()
        return numbers_of(self.graph.nodes, "neighbours").toDF("other", "count")

    @property
    def with_vectors(self) -> DataFrame:
        return self.run.vectors.selectExpr("string(id) AS id")

    def _barred(self, nodes: DataFrame, given: DataFrame | None) -> DataFrame:
        pairs = self.edges.union(both_ways(self.only.exclude)) if self.only.exclude else self.edges
        return (pairs.union(given) if given else pairs).join(nodes, "id", "semi")

    def _by_walks(self) -> Bag[Ranked]:
        top, run = self.settings.top, self.run
        with self.workspace.progress.stage("read vectors"):
            vectors, _ = looked_up(self.graph.nodes, run.vectors, run.dimensions, unit_rows)
            lists = self.shortlists(self.visiting, _SHORTLIST * top + _SPARE)
            wanted = lists.map(lambda own: (own.numbered[0], own))
            both = with_rows(wanted, vectors)
        return both.map(lambda own: _with_cosines(top, *own))


def _with_cosines(top: int, vectors: Array, places: Array, visited: Ranked) -> Ranked:
    """`places` are the rows of `vectors` that have `visited.numbered`."""
    count, is_found = len(visited.starts), visited.nodes >= 0
    listed = np.full(visited.nodes.shape, -1)
    listed[is_found] = places[count:]
    logs = np.log(visited.scores, where=is_found, out=np.zeros_like(visited.scores))
    queries = vectors[places[:count]]
    best, scores = rescored(queries, vectors, listed, top, logs)
    return replace(visited, nodes=taken(visited.nodes, best), scores=scores)


def _with_short_lists(groups: int, lists: Ranked) -> Iterator[Member[Ranked] | Note[bool]]:
    """Those that are too short come again, and end in their own node so that none is empty."""
    group, is_short = hash((int(lists.starts[0]), 0)) % groups, lists.nodes[:, -1] < 0
    yield Member(group, lists)
    if is_short.any():
        short = Ranked(lists.starts[is_short], lists.nodes[is_short], lists.scores[is_short])
        short.nodes[:, -1] = short.starts
        yield from (Member(group, short, 1), Note(True))
