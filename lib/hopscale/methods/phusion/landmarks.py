"""Choosing the nodes whose columns stand for all: those of the highest degree."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from hopscale.engine.mail import DRIVER, Block, Inbox
from hopscale.graph.indexed import Graph
from hopscale.kernels.jit import Array


@dataclass(frozen=True)
class Landmarks:
    """In the order of their numbers."""

    numbers: Array
    keys: Array
    degrees: Array

    def best(self, count: int) -> "Landmarks":
        chosen = np.sort(np.argsort(-self.degrees, kind="stable")[:count])
        return Landmarks(self.numbers[chosen], self.keys[chosen], self.degrees[chosen])

    def __add__(self, later: "Landmarks") -> "Landmarks":
        return Landmarks(*map(np.append, vars(self).values(), vars(later).values()))


def choose_landmarks(graph: Graph, count: int) -> Landmarks:
    blocks = graph.blocks.only("nodes").folded(1)
    (landmarks,) = blocks.exchange(1, ["nodes"], partial(_best, count)).notes()
    return landmarks


def _best(count: int, inbox: Inbox) -> Iterator[Block]:
    best, first = Landmarks(np.empty(0, np.int64), np.empty(0, np.uint64), np.empty(0)), 0
    for nodes in inbox.values("nodes"):
        numbers = first + np.arange(len(nodes.keys))
        best = (best + Landmarks(numbers, nodes.keys, nodes.degrees)).best(count)
        first += len(numbers)
    yield Block("landmarks", DRIVER, best)
