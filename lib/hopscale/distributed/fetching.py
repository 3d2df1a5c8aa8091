"""For work on single nodes: the rows of a matrix that it names, and a list for each node."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pyarrow as pa

from hopscale.distributed.index import LABELS, Index
from hopscale.distributed.joins import beside_labels
from hopscale.distributed.lazy import Lazy
from hopscale.distributed.products import factor_limit
from hopscale.distributed.rows import Rows, whole
from hopscale.engine.bags import Bag, cogroup
from hopscale.engine.channels import Block
from hopscale.kernels.grouping import offsets, shared
from hopscale.kernels.jit import Array
from hopscale.kernels.keyed import Keyed
from hopscale.kernels.tables import Batches, batches_of, list_column, matrix_of

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

T = TypeVar("T")


def with_rows(numbered: Bag[tuple[Array, T]], x: Rows) -> Bag[tuple[Array, Array, T]]:
    """In place of the row numbers: a matrix that has those rows of `x`, and their places in it."""
    workspace, index = numbered.workspace, x.index
    if x.nbytes <= factor_limit(workspace.budget, False):
        (copy,) = whole([x])
        own = Bag(workspace, [wave.sharing(copy.shared) for wave in numbered.waves])
        return own.map(lambda pair: (copy.array, *pair))
    width = x.width

    def as_labels(bucket: int, parts: Iterator[Array]) -> list[Block]:
        rows = list_column(np.vstack([np.empty((0, width), np.float32), *parts]))
        return [LABELS.block(bucket, pa.record_batch([rows], ["id"]), bucket)]

    blocks = x.cut(index.bounds).grouped("rows", index.buckets).apply(as_labels)
    fetched = replace(index, labels=workspace.store("rows", *blocks.waves).blocks).named(numbered)
    return fetched.map(
        lambda own: (matrix_of(own[0].dictionary), own[0].indices.to_numpy(), own[1])
    )


def with_lists(index: Index, table: DataFrame) -> Index:
    """With the label `listed`: each `number` that `table` has for a row's `id`."""

    def add(
        bucket: int, labels: Iterator[pa.RecordBatch], parts: Iterator[Keyed]
    ) -> Iterator[Block]:
        for own in list(labels):
            listed = Keyed.joined(parts, 1)
            rows, entries = shared(own.column("key").to_numpy(), listed.keys)
            bounds = offsets(np.bincount(rows, minlength=len(own)))
            lists = pa.LargeListArray.from_arrays(bounds, listed.vectors[entries, 0].astype("u4"))
            labelled = pa.record_batch([*own.columns, lists], [*own.schema.names, "listed"])
            yield LABELS.block(bucket, labelled, bucket)

    numbers = table.selectExpr("id", "array(CAST(number AS DOUBLE)) AS embedding")
    added = cogroup(beside_labels(index, numbers), add)
    return replace(index, labels=index.workspace.store("lists", *added.waves).blocks)


def numbers_of(index: Index, label: str | None = None) -> DataFrame:
    """`id` as text, and a `number`: this label, or else its row's."""

    def rows(piece: tuple[range, Any]) -> Batches:
        ids = piece[1]["id"].combine_chunks().cast(pa.string())
        numbers = np.array(piece[1][label] if label else piece[0], np.int64)
        return batches_of({"id": ids, "number": numbers})

    return Lazy.of_labels(index).bag().flat_map(rows).to_table("id string, number long")
