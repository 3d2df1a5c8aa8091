"""Link prediction: telling held-out edges from pairs that are no edges."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from hopscale.engine.workspace import Workspace
from hopscale.errors import HopscaleError
from hopscale.evaluation.learners import random_splits, scores_on_each
from hopscale.evaluation.results import Result
from hopscale.evaluation.samples import frame_of, sampled
from hopscale.io.id_tables import both_ways
from hopscale.io.ids import SIDE_END
from hopscale.kernels.jit import Array
from hopscale.kernels.ranks import auc

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

OPERATORS: dict[str, Callable[[Array, Array], Array]] = {
    "average": lambda a, b: (a + b) / 2,
    "hadamard": np.multiply,
    "l1": lambda a, b: np.abs(a - b),
    "l2": lambda a, b: np.square(a - b),
}
UNIFORM, MATCHED = "uniform", "degree-matched"
_LEAST_EDGES = 10
_DRAWS_PER_EDGE = 3


@dataclass(frozen=True)
class Pairs:
    """Rows of two positions in `ids`."""

    ids: Array
    edges: Array  # held out
    non_edges: dict[str, Array]
    degrees: Array  # in the graph that is trained on
    held_out: int

    def labelled(self, kind: str, known: Array) -> tuple[Array, Array]:
        """As many edges as non-edges, between nodes that have vectors, and which are edges."""
        edges, others = (own[known[own].all(1)] for own in (self.edges, self.non_edges[kind]))
        count = min(len(edges), len(others))
        if count < _LEAST_EDGES:
            raise HopscaleError(
                f"only {len(edges):,} held-out edges and {len(others):,} non-edges can be scored; "
                "link prediction needs a graph with more cycles, that is not complete"
            )
        return np.vstack([edges[:count], others[:count]]), np.repeat([1, 0], count)


def undirected(edges: DataFrame) -> DataFrame:
    """The pairs of different nodes, with the lesser id first."""
    ends = "least(id, other) AS id", "greatest(id, other) AS other"
    return edges.where("id != other").selectExpr(*ends)


def draw_pairs(
    workspace: Workspace, every: DataFrame, train: DataFrame, count: int, seed: int, two_sided: bool
) -> Pairs:
    marked = undirected(every).selectExpr("*", "1 AS mark")
    marked = marked.union(undirected(train).selectExpr("*", "2"))
    pairs = marked.groupBy("id", "other").agg({"mark": "bit_or"}).toDF("id", "other", "marks")
    pairs = workspace.cached(pairs)
    every, train, held_out = (
        pairs.where(f"marks IN ({own})").drop("marks") for own in ("1, 3", "2, 3", "1")
    )
    edges = _texts(sampled(held_out, count, seed, "id", "other")).reshape(-1, 2)
    nodes = _texts(sampled(both_ways(every).select("id").distinct(), 2 * count, seed, "id"))
    if len(edges) < _LEAST_EDGES:
        raise HopscaleError(
            f"only {len(edges):,} edges could be held out; link prediction needs {_LEAST_EDGES}, "
            "so a graph with cycles, or train_edges that lack some of the edges"
        )
    ids, places = np.unique(np.append(edges, nodes), return_inverse=True)
    edge_ends, pool = places[: edges.size], places[edges.size :]
    random, shape = np.random.default_rng(seed), (_DRAWS_PER_EDGE * len(edges), 2)
    # The ends of edges, paired anew, have the edges' degrees.
    drawn = {UNIFORM: random.choice(pool, shape), MATCHED: random.choice(edge_ends, shape)}
    if two_sided:  # Each column of `edges` has one side. Two of a side would be too easy.
        side = str(edges[0, 0]).partition(SIDE_END)[0] + SIDE_END
        is_first = np.array([own.startswith(side) for own in ids])
        drawn = {
            kind: np.stack([random.choice(own[is_first[own] == n], shape[0]) for n in (1, 0)], 1)
            for kind, own in ((UNIFORM, pool), (MATCHED, edge_ends))
        }
    tried = np.sort(np.vstack(list(drawn.values())))
    asked = frame_of(workspace, {"id": ids[tried[:, 0]], "other": ids[tried[:, 1]]})
    real = _texts(every.join(undirected(asked), ["id", "other"], "semi")).reshape(-1, 2)
    taken = np.sort(np.searchsorted(ids, real)) @ [len(ids), 1]
    non_edges = {
        kind: own[(own[:, 0] != own[:, 1]) & ~np.isin(np.sort(own) @ [len(ids), 1], taken)]
        for kind, own in drawn.items()
    }
    ends = both_ways(train).join(frame_of(workspace, {"id": ids}), "id", "semi")
    counted = dict(map(tuple, ends.groupBy("id").count().collect()))
    degrees = np.array([counted.get(node, 0) for node in ids])
    return Pairs(ids, edge_ends.reshape(-1, 2), non_edges, degrees, held_out.count())


def score_links(
    pairs: Pairs, vectors: Array, known: Array, features: Any, splits: int, seed: int
) -> list[Result]:
    results = []
    for kind in pairs.non_edges:
        ends, y = pairs.labelled(kind, known)
        parts = list(random_splits(len(y), splits, seed))
        for name, operator in OPERATORS.items():
            # With this many pairs the penalty hardly matters, so the scale is not searched.
            found = scores_on_each(parts, operator(*vectors[ends.T]), y, choose_scale=False)
            results.append(Result.of(kind, name, ({"auc": own["auc"]} for own in found)))
        for name, scores in _baselines(pairs, ends, features).items():
            trials = ({"auc": auc(scores[b][y[b] == 1], scores[b][y[b] == 0])} for _, b in parts)
            results.append(Result.of(kind, name, trials))
    return results


def _baselines(pairs: Pairs, ends: Array, features: Any) -> dict[str, Array]:
    from sklearn.preprocessing import normalize

    baselines = {"degrees alone": pairs.degrees[ends].prod(1)}
    if features is not None:
        left, right = (normalize(features)[own] for own in ends.T)
        baselines["features alone"] = np.asarray(left.multiply(right).sum(1)).ravel()
    return baselines


def _texts(table: DataFrame) -> Array:
    return np.array(table.collect(), object).ravel()
