"""The engine's one primitive: numbered tasks that each run a function on their inbox."""

from __future__ import annotations

import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import chain
from operator import itemgetter
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import pyarrow as pa

from hopscale.engine.blocks import Blocks
from hopscale.engine.channels import DRIVER, Block, Channel, Inbox, Reads
from hopscale.engine.packing import unpack
from hopscale.engine.sharing import Shared
from hopscale.engine.wire import SCHEMA, to_batches, to_blocks, write_rows
from hopscale.engine.worker import settle
from hopscale.errors import HopscaleError
from hopscale.kernels.tables import Batches, regrouped

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

T = TypeVar("T")
U = TypeVar("U")

_LEAST_BATCH_BYTES = 1 << 19
_RESULT = Channel[Any]("result")
_REFUSAL = Channel[str]("refusal")


@dataclass(frozen=True)
class Stage(Generic[T]):
    """Values that tasks have yet to compute. Spark may run a task again, so `work` must be pure."""

    spark: SparkSession
    tasks: int
    work: Callable[[Inbox], Iterable[T]]
    blocks: Blocks | None = None
    reads: Reads = ()
    shared: tuple[Shared, ...] = ()
    table: DataFrame | None = None

    @staticmethod
    def of_table(table: DataFrame, work: Callable[[Batches], Iterable[T]]) -> Stage[T]:
        """One task for each partition. Their numbers are random, and Spark chooses how many."""
        return Stage(table.sparkSession, 1, lambda inbox: work(inbox.batches), table=table)

    def then(self, step: Callable[[Inbox, Iterable[T]], Iterable[U]]) -> Stage[U]:
        """`step` runs in the same tasks, and streams the values."""
        work = self.work

        def later(inbox: Inbox) -> Iterator[T]:  # So that `step` can read its own blocks first.
            yield from work(inbox)

        return replace(self, work=lambda inbox: step(inbox, later(inbox)))  # type: ignore[arg-type,return-value]

    def reading_first(self, blocks: Blocks, channel: Channel[Any]) -> Stage[T]:
        own = blocks.only(channel)
        every = own if self.blocks is None else self.blocks + own
        return replace(self, blocks=every, reads=[channel, *self.reads])

    def sharing(self, shared: Iterable[Shared]) -> Stage[T]:
        return replace(self, shared=tuple(dict.fromkeys([*self.shared, *shared])))

    def collect(self) -> list[T]:
        """On the driver, by task."""
        sent = self.then(lambda inbox, values: (_RESULT.block(DRIVER, own) for own in values))
        return Notes.of_rows(sent.to_blocks(None, refusing=True).frame.collect()).on(_RESULT)

    def to_blocks(
        self: Stage[Block], folder: str | None, refusing: bool = False, into: str | None = None
    ) -> Blocks:
        """If `refusing`, a `HopscaleError` becomes a note: Spark would retry it, and bury it.

        Given a folder to write `into`, the tasks put their rows there and hand Spark none.
        """
        serial = secrets.randbits(63)

        def rows(inbox: Inbox, blocks: Iterable[Block]) -> Batches:
            own = to_batches(_refusing(blocks) if refusing else blocks, serial, inbox.task, folder)
            if into is None:
                yield from own
            else:
                write_rows(own, serial, into)

        return Blocks(self.then(rows).to_table(SCHEMA))

    def to_table(self: Stage[pa.RecordBatch], schema: str) -> DataFrame:
        stage = self
        for own in self.shared:
            stage = stage.reading_first(own.shuffled, own.channel) if own.shuffled else stage
        work, reads, shared = stage.work, stage.reads, stage.shared
        if stage.table is not None:
            source, inbox_of = stage.table, _table_inbox
        elif stage.blocks is None:
            source, inbox_of = self.spark.range(0, stage.tasks, 1, stage.tasks), _empty_inbox
        else:
            source, inbox_of = stage.blocks.delivered(stage.tasks, reads), _block_inbox

        def run(batches: Batches) -> Iterator[pa.RecordBatch]:
            inbox = inbox_of(rest := iter(batches), reads)
            with ExitStack() as held:
                for own in reversed(shared):
                    held.enter_context(own.opened(inbox))
                yield from work(inbox)
            for _ in rest:  # Spark reuses a worker only if it has read all its input.
                pass
            settle()

        return source.mapInArrow(run, schema)


@dataclass(frozen=True)
class Notes:
    """The blocks that a stage addressed to the driver. They must be small."""

    blocks: list[Block]

    @staticmethod
    def of(blocks: Blocks) -> Notes:
        return Notes.of_rows(blocks.frame.where(f"to = {DRIVER}").drop("data").collect())

    @staticmethod
    def of_rows(rows: Iterable[Any]) -> Notes:
        ordered = sorted(rows, key=itemgetter("rank", "serial"))
        notes = Notes(
            [Block(r["channel"], DRIVER, unpack(bytearray(r["note"])), r["rank"]) for r in ordered]
        )
        for message in notes.on(_REFUSAL):
            raise HopscaleError(message)
        return notes

    def on(self, channel: Channel[T]) -> list[T]:
        """By rank, and then by task."""
        return [block.value for block in self.blocks if block.channel == channel.name]


def _refusing(blocks: Iterable[Block]) -> Iterator[Block]:
    try:
        yield from blocks
    except HopscaleError as error:
        yield _REFUSAL.block(DRIVER, str(error))


def _table_inbox(batches: Iterator[pa.RecordBatch], reads: Reads) -> Inbox:
    # Work has a cost for each batch, and Spark's may be small.
    tables = (table.combine_chunks() for table in regrouped(batches, _LEAST_BATCH_BYTES))
    larger = chain.from_iterable(table.to_batches() for table in tables)
    return Inbox(secrets.randbits(30), iter(()), reads, larger)


def _empty_inbox(batches: Iterator[pa.RecordBatch], reads: Reads) -> Inbox:
    return Inbox(next(batches).column(0)[0].as_py(), iter(()), reads)


def _block_inbox(batches: Iterator[pa.RecordBatch], reads: Reads) -> Inbox:
    first = next(batches)
    return Inbox(first.column("to")[0].as_py(), to_blocks(chain([first], batches)), reads)
