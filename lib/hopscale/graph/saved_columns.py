"""A saved model's columns, brought to the buckets of another graph's."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from hopscale.engine.blocks import Batches, Blocks
from hopscale.engine.mail import Block, matrix_of
from hopscale.engine.workspace import Workspace
from hopscale.graph.indexed import Graph
from hopscale.kernels.grouping import members, shared
from hopscale.kernels.hashing import bucket_of, text_keys
from hopscale.kernels.jit import Array

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

Part = tuple[Array, Array, Array]  # keys, weights and rows of V


@dataclass(frozen=True)
class Lookup:
    weight_rows: int
    reweigh: bool  # whether the columns keep the weights that they have in the new graph

    def find(
        self, parts: Iterable[Part], keys: Array, own_weights: Array
    ) -> tuple[Array, Array, Array]:
        """Which of the ascending `keys` the model has; and their weights and V, else zeros."""
        known, weights = np.zeros(len(keys), np.bool_), np.zeros((self.weight_rows, len(keys)))
        basis = np.zeros((len(keys), 0), np.float32)
        for saved_keys, saved_weights, saved_basis in parts:
            if not basis.shape[1]:
                basis = np.zeros((len(keys), saved_basis.shape[1]), np.float32)
            here, there = shared(keys, saved_keys)
            known[here], basis[here] = True, saved_basis[there]
            weights[:, here] = own_weights[:, here] if self.reweigh else saved_weights[there].T
        return known, weights, basis


@dataclass(frozen=True)
class SavedColumns:
    projection: DataFrame
    lookup: Lookup

    def ingest(self, workspace: Workspace, graph: Graph) -> Blocks:
        """Blocks "saved_features" by feature bucket, and "saved_nodes" by node bucket."""
        scatter = partial(_scatter, graph.feature_buckets, graph.buckets)
        with workspace.reading_vectors():
            return workspace.put("model", Blocks.from_rows(self.projection, scatter))


def _scatter(feature_buckets: int, node_buckets: int, batches: Batches) -> Iterator[Block]:
    for batch in filter(len, batches):
        keys, weights = text_keys(batch.column("id")), matrix_of(batch.column("weights"))
        packed = b"".join(batch.column("basis").to_pylist())
        basis = np.frombuffer(packed, "<f4").reshape(len(batch), -1)
        is_node = batch.column("is_node").to_numpy(zero_copy_only=False)
        for kind, buckets, rows in (
            ("saved_features", feature_buckets, np.flatnonzero(~is_node)),
            ("saved_nodes", node_buckets, np.flatnonzero(is_node)),
        ):
            for bucket, chosen in members(bucket_of(keys[rows], buckets), buckets):
                own = rows[chosen]
                yield Block(kind, bucket, (keys[own], weights[own], basis[own]))
