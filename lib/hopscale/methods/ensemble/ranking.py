"""Judging embeddings without labels: how well their cosines tell edges from other pairs."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from hopscale.engine.blocks import Blocks
from hopscale.engine.mail import DRIVER, Block, Inbox
from hopscale.graph.indexed import Graph, NodeBlock
from hopscale.kernels.hashing import mix, uniform
from hopscale.kernels.jit import Array
from hopscale.kernels.ranks import auc, unit_rows
from hopscale.linalg.multiply import Piece

_PAIRS = 1 << 13
_BEST = 10
# Members that are nearly as good count nearly as much, and a clear leader is not diluted.
_STEEPNESS, _LEAST_EDGE = 6, 1e-3
_SAMPLING = 1 << 33  # Tells this use of the seed from the others.


def edge_aucs(graph: Graph, panels: Blocks, count: int, tasks: int, seed: int) -> Array:
    """For each of `count` panels, the chance that an edge has the higher cosine."""
    chance = _PAIRS / (graph.total("entries") + graph.total("sinks"))
    sample = partial(_sample, graph.bounds, chance, seed)
    notes = graph.blocks.exchange(graph.buckets, ["nodes"], sample).notes()
    tails, heads, draws = map(np.concatenate, zip(*notes, strict=True))
    # Another edge's end has an end's degree, so knowing the degrees alone earns nothing.
    tails, heads = tails[draws.argsort()], heads[draws.argsort()]
    strangers = np.roll(heads, 1)
    nodes, places = np.unique(np.stack([tails, heads, strangers]), return_inverse=True)
    own = panels.ranked_by_address().folded(tasks)
    judge = partial(_judge, nodes, places.reshape(3, -1))
    found = dict(own.exchange(tasks, ["tile"], judge).notes())
    return np.array([found[panel] for panel in range(count)])


def member_weights(aucs: Array, runs: int) -> Array:
    """The best members together have as much weight as each earlier run. Squares add up to 1."""
    weights = np.zeros(len(aucs))
    best = np.argsort(-aucs, kind="stable")[:_BEST]
    weights[best] = np.maximum(aucs[best] - 0.5, _LEAST_EDGE) ** _STEEPNESS
    weights /= np.linalg.norm(weights) or 1
    weights = np.append(weights, np.ones(runs))
    return weights / np.linalg.norm(weights)


def _sample(bounds: Array, chance: float, seed: int, inbox: Inbox) -> Iterator[Block]:
    nodes: NodeBlock = inbox.one("nodes")
    adjacency, rows = nodes.adjacency, nodes.adjacency.entry_rows()
    places = np.arange(len(rows)) - adjacency.indptr[rows]
    keys = mix(nodes.keys[rows]) + places.astype(np.uint64)
    tails = rows + bounds[inbox.task]
    chosen = (uniform(keys, seed, _SAMPLING) < chance) & (tails != adjacency.indices)
    pairs = tails[chosen], adjacency.indices[chosen], uniform(keys[chosen], seed, _SAMPLING + 1)
    yield Block("pairs", DRIVER, pairs, inbox.task)


def _judge(nodes: Array, places: Array, inbox: Inbox) -> Iterator[Block]:
    for panel, pieces in inbox.by_rank("tile"):
        parts = sorted(((p.start, _sampled_rows(nodes, p)) for p in pieces), key=lambda p: p[0])
        tails, heads, strangers = unit_rows(np.vstack([rows for _, rows in parts]))[places]
        cosines = [np.einsum("ij,ij->i", tails, others).round(4) for others in (heads, strangers)]
        yield Block("auc", DRIVER, (panel, auc(*cosines)))


def _sampled_rows(nodes: Array, piece: Piece) -> Array:
    first, last = np.searchsorted(nodes, [piece.start, piece.start + len(piece.values)])
    return piece.values[nodes[first:last] - piece.start]
