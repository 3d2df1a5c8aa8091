"""Which edges join two components, by union-find."""

import numpy as np

from hopscale.kernels.jit import Array, kernel


def join(parents: Array, tails: Array, heads: Array) -> Array:
    """Add the edges in turn, and tell which of them joined what was apart."""
    joined = np.zeros(len(tails), np.bool_)
    _join(parents, tails, heads, joined)
    return joined


@kernel
def _root(parents: Array, node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@kernel
def _join(parents: Array, tails: Array, heads: Array, joined: Array) -> None:
    for edge in range(tails.size):
        a, b = _root(parents, tails[edge]), _root(parents, heads[edge])
        if a != b:
            parents[max(a, b)], joined[edge] = min(a, b), True
