"""The rows that carry blocks through Spark's shuffles and Parquet files.

The JVM copies a row's bytes several times. So where workers can open the work folder, a large
block goes into a file there, and its row only says where.
"""

import os
import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, groupby
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.parquet import ParquetFile, ParquetWriter

from hopscale.engine.channels import DRIVER, Block, LostBlock
from hopscale.engine.packing import pack, unpack

# Notes, the blocks for the driver, have a column of their own, so that it reads nothing else.
SCHEMA = (
    "channel string, to int, rank long, serial long, stage long, part int, data binary, note binary"
)
HEADER = "channel", "to", "rank", "serial", "stage"
PART_BYTES = 1 << 20
_LEAST_FILED_BYTES = 32 << 10


@dataclass(frozen=True)
class _Filed:
    path: str
    start: int
    size: int

    def value(self) -> Any:
        data = np.fromfile(self.path, np.uint8, self.size, offset=self.start)
        if len(data) < self.size:
            raise LostBlock(f"the end of {self.path}")
        return unpack(data)


def to_batches(
    blocks: Iterable[Block], stage: int, task: int, folder: str | None
) -> Iterator[pa.RecordBatch]:
    """Rows of at most `PART_BYTES`, so that no block can exceed Spark's limits on a row.

    `stage` and `task` tell these blocks' parts from all others', the same way on every attempt.
    """
    rows: list[tuple[Any, ...]] = []
    size, file = 0, None
    with ExitStack() as files:
        for serial, block in enumerate(blocks, task << 32):
            buffers = pack(block.value)
            header = block.channel, block.to, block.rank, serial, stage
            if block.to == DRIVER:
                rows.append((*header, 0, b"", b"".join(buffers)))
                continue
            if folder and (length := sum(map(len, buffers))) >= _LEAST_FILED_BYTES:
                if file is None:
                    os.makedirs(folder, exist_ok=True)
                    file = files.enter_context(open(f"{folder}/{secrets.token_hex(8)}", "xb"))
                filed = _Filed(file.name, file.tell(), length)
                file.writelines(buffers)
                buffers = pack(filed)
            data = memoryview(b"".join(buffers))
            for part, start in enumerate(range(0, len(data), PART_BYTES)):
                rows.append((*header, part, data[start : start + PART_BYTES], b""))
                size += len(rows[-1][-2])
                if size >= PART_BYTES:
                    yield _batch(rows)
                    rows, size = [], 0
    if rows:
        yield _batch(rows)


def to_blocks(batches: Iterable[pa.RecordBatch]) -> Iterator[Block]:
    """The inverse of `to_batches`, for rows in which each block's parts follow each other."""
    return _assembled(row for batch in batches for row in _rows(batch))


def read_blocks(files: Sequence[str], channel: str) -> Iterator[Block]:
    """One channel's blocks by rank, straight from the Parquet files that they are stored in."""

    @lru_cache(maxsize=8)
    def data_of(file: str, group: int) -> pa.ChunkedArray:
        return ParquetFile(file).read_row_group(group, ["data"], use_threads=False).column(0)

    places = []
    for file in files:
        for group in range((parquet := ParquetFile(file)).num_row_groups):
            headers = parquet.read_row_group(group, [*HEADER, "part"], use_threads=False)
            for row, header in enumerate(zip(*headers.to_pydict().values(), strict=True)):
                if header[0] == channel:
                    places.append((header[2:], header[:-1], file, group, row))
    return _assembled(
        (*header, data_of(file, group)[row].as_buffer())
        for _, header, file, group, row in sorted(places)
    )


def read_notes(file: str) -> list[dict[str, Any]]:
    """The rows for the driver, likewise."""
    rows = ParquetFile(file).read([*HEADER, "note"], use_threads=False)
    return rows.filter(pa.array(rows["to"].to_numpy() == DRIVER)).to_pylist()


def write_rows(batches: Iterator[pa.RecordBatch], stage: int, folder: str) -> None:
    """This task's file in a folder on its own disk. Another attempt at the task replaces it.

    Its name has the `stage`, since Spark may run partitions of a union's sides in one task.
    """
    from pyspark import TaskContext

    if (first := next(batches, None)) is None:
        return
    task, unfinished = TaskContext.get(), f"{folder}/_{secrets.token_hex(8)}"
    assert task
    plain = {"compression": "none", "use_dictionary": False, "write_statistics": [*HEADER]}
    with ParquetWriter(unfinished, first.schema, **plain) as file:
        for batch in chain([first], batches):
            file.write_batch(batch)
    os.replace(unfinished, f"{folder}/part-{task.partitionId():05}-{stage}.parquet")


def _batch(rows: list[tuple[Any, ...]]) -> pa.RecordBatch:
    *headers, data, notes = zip(*rows, strict=True)
    types = pa.string(), pa.int32(), pa.int64(), pa.int64(), pa.int64(), pa.int32()
    arrays = [*map(pa.array, headers, types), _binary(data), _binary(notes)]
    return pa.record_batch(arrays, names=[column.split()[0] for column in SCHEMA.split(", ")])


def _binary(pieces: Sequence[bytes | memoryview]) -> pa.Array:
    # From buffers, because `pa.array` copies a memoryview and then never releases it.
    bounds = np.cumsum([0, *map(len, pieces)], dtype=np.int32)
    data = pieces[0] if len(pieces) == 1 else b"".join(pieces)
    buffers = [None, pa.py_buffer(bounds), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.binary(), len(pieces), buffers)


def _rows(batch: pa.RecordBatch) -> Iterator[tuple[Any, ...]]:
    data = batch.column("data")
    rows = pc.indices_nonzero(data.is_valid())  # The others are padding, or only start the task.
    headers = [batch.column(name).take(rows).to_pylist() for name in HEADER]
    return zip(*headers, (data[row].as_buffer() for row in rows.to_pylist()), strict=True)


def _assembled(rows: Iterator[tuple[Any, ...]]) -> Iterator[Block]:
    for (channel, to, rank, *_), parts in groupby(rows, lambda row: row[:-1]):
        value = unpack(bytearray().join([part[-1] for part in parts]))
        yield Block(channel, to, value.value() if isinstance(value, _Filed) else value, rank)
