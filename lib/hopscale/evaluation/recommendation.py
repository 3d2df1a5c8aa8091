"""How many later edges the suggestions foresee, beside simpler rankings."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from hopscale.engine.progress import log
from hopscale.errors import HopscaleError
from hopscale.evaluation.links import undirected
from hopscale.evaluation.results import Evaluation, Result
from hopscale.evaluation.samples import sampled
from hopscale.io.id_tables import both_ways
from hopscale.io.sides import of_side
from hopscale.kernels.jit import Array
from hopscale.search.recommendation import Suggester
from hopscale.search.visiting import Visiting, as_table

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def recall_of_later_edges(
    suggester: Suggester, later: DataFrame, tops: Sequence[int], sample: int, seed: int
) -> Evaluation:
    workspace, is_directed = suggester.workspace, suggester.graph.adjacency.directed
    pairs = (later.where("id != other") if is_directed else undirected(later)).distinct()
    new, facts = _scorable(suggester, pairs)
    new = of_side(new if is_directed else both_ways(new), suggester.sides[0])
    nodes = workspace.cached(sampled(new.select("id").distinct(), sample, seed, "id"))
    wanted = workspace.cached(new.join(nodes, "id", "semi").toDF("id", "neighbor"))
    sizes = dict(sorted(map(tuple, wanted.groupBy("id").count().collect())))
    asking = replace(suggester, only=replace(suggester.only, nodes=nodes))
    name, baseline = _neighbourhoods(asking)
    rankings: dict[str, Callable[[], DataFrame]] = {
        "recommend": asking.suggestions,
        "cosine alone": lambda: asking.by_cosine(nodes),
        "popularity": lambda: asking.by_popularity(nodes),
        name: lambda: as_table(asking.graph, asking.shortlists(baseline, max(tops))),
    }
    results, mean = [], sum(sizes.values()) / len(sizes)
    for method, ranking in rankings.items():
        if method == name and not len(asking.walking.starts):
            continue
        hits = ranking().join(wanted, ["id", "neighbor"], "semi")
        ranks = dict(map(tuple, hits.groupBy("id").agg({"rank": "collect_list"}).collect()))
        trials = (_scores(ranks.get(node, []), size, mean, tops) for node, size in sizes.items())
        results.append(Result.of("later edges", method, trials))
    return Evaluation("recall", results, {"nodes": len(sizes), **facts})


def _scorable(suggester: Suggester, pairs: DataFrame) -> tuple[DataFrame, dict[str, int]]:
    """The new edges between nodes that have vectors, and what became of the others."""
    cached, known = suggester.workspace.cached, suggester.with_vectors
    pairs = cached(pairs)
    # The lesser id of an undirected pair comes first.
    edges = suggester.edges.where("true" if suggester.graph.adjacency.directed else "id < other")
    fresh = cached(pairs.join(edges, ["id", "other"], "anti"))
    new = cached(fresh.join(known, "id", "semi").join(known.toDF("other"), "other", "semi"))
    total, unjoined, scored = (own.count() for own in (pairs, fresh, new))
    if not scored:
        raise HopscaleError(
            f"no later edge is new and joins two nodes of {suggester.run.name}; check the ids"
        )
    if scored < total:
        log.warning(
            f"{total - scored:,} of {total:,} later edges ({1 - scored / total:.0%}) can't be "
            f"scored: {total - unjoined:,} were there before, and {unjoined - scored:,} have an "
            "end that the run does not know"
        )
    facts = {"already_joined": total - unjoined, "with_an_unknown_node": unjoined - scored}
    return new.select("id", "other"), {"later_edges": total, "new_edges": scored, **facts}


def _neighbourhoods(suggester: Suggester) -> tuple[str, Visiting]:
    """Both are walks whose steps count for more or less by the degrees d."""
    walkers = 4 * suggester.visiting.walkers
    if suggester.sides[0] is None:  # Σ 1 / ln d over the common neighbours
        return "adamic-adar", Visiting({2: 1}, 16 * walkers, {1: _over_its_log})
    # Σ over a node's items of their cosine with the candidate, as columns of A
    return "item-knn", Visiting({3: 1}, walkers, {1: np.sqrt, 2: np.positive, 3: _over_its_root})


def _over_its_log(degrees: Array) -> Array:
    return np.asarray(degrees / np.log(np.maximum(degrees, 2)))


def _over_its_root(degrees: Array) -> Array:
    return np.asarray(degrees**-0.5)


def _scores(ranks: list[int], wanted: int, mean: float, tops: Sequence[int]) -> dict[str, float]:
    """Of one node's hits. Over all nodes, `edges` is the share of the edges that were found."""

    def gain(ranks: Iterable[int]) -> float:
        return sum(1 / math.log2(1 + rank) for rank in ranks)

    scores = {}
    for k in tops:
        hits, ideal = [rank for rank in ranks if rank <= k], range(1, min(wanted, k) + 1)
        scores[f"recall@{k}"] = len(hits) / wanted
        scores[f"ndcg@{k}"] = gain(hits) / gain(ideal)
        scores[f"edges@{k}"] = len(hits) / mean
    return scores
