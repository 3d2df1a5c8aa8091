"""A lazy collection of blocks, and changing whom they are addressed to."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import chain
from typing import TYPE_CHECKING, Any

from hopscale.engine.batches import padded
from hopscale.engine.channels import EVERYONE, Channel, Reads, turns
from hopscale.engine.placement import placement_keys
from hopscale.engine.wire import HEADER
from hopscale.kernels.grouping import consecutive_spans

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


@dataclass(frozen=True)
class Blocks:
    """Like any DataFrame it is computed anew for each use, so store what is used twice."""

    frame: DataFrame

    @staticmethod
    def union(parts: Iterable[Blocks]) -> Blocks:
        return reduce(Blocks.__add__, parts)

    def __add__(self, other: Blocks) -> Blocks:
        return self if other is self else Blocks(self.frame.union(other.frame))

    def only(self, *channels: Channel[Any]) -> Blocks:
        return Blocks(self.frame.where(f"channel IN ({_quoted(turns(channels))})"))

    def ranked(self, ranks: Iterable[int]) -> Blocks:
        return Blocks(self.frame.where(f"rank IN ({', '.join(map(str, ranks))})"))

    def folded(self, tasks: int) -> Blocks:
        """Address a goes to task a mod `tasks`."""
        return self._addressed(f"IF(to < 0, to, to % {tasks})")

    def by_rank(self, ranks_per_task: int, below: int) -> Blocks:
        own = Blocks(self.frame.where(f"rank < {below}"))
        return own._addressed(f"CAST(rank DIV {ranks_per_task} AS INT)")

    def transposed(self) -> Blocks:
        """With address and rank swapped."""
        return self._addressed("CAST(rank AS INT)", "CAST(to AS LONG)")

    def for_everyone(self) -> Blocks:
        return self._addressed(str(EVERYONE))

    def copied(self, targets: Sequence[Sequence[int]]) -> Blocks:
        """Address a goes to every task in `targets[a]`, which may be none."""
        spans = consecutive_spans(map(len, targets))
        first, size = _array(span.start for span in spans), _array(map(len, spans))
        listed = _array([*chain.from_iterable(targets), 0])
        return self._addressed(
            f"explode(IF(to < 0, array(to), slice({listed}, {first}[to] + 1, {size}[to])))"
        )

    def delivered(self, tasks: int, reads: Reads) -> DataFrame:
        """Partition t has task t's rows in the order of `reads`, and at least one row."""
        order, keys = turns(reads), _array(placement_keys(tasks))
        copies = f"explode(IF(to = {EVERYONE}, sequence(0, {tasks - 1}), array(to)))"
        turn = f"{_array(order.values())}[array_position(array({_quoted(order)}), channel) - 1]"
        # Each call on a DataFrame has its price, and so has each column that it names.
        own = self.frame.where(f"channel IN ({_quoted(order)})").selectExpr("*", f"{copies} task")
        header = ("task AS to" if name == "to" else name for name in HEADER)
        rows = own.selectExpr(f"{keys}[task] key", f"{turn} turn", "part", *header, "data")
        # Without these, a task whose blocks were all lost would never get to say so.
        starters = self.frame.sparkSession.range(0, tasks, 1, 1).selectExpr(
            f"{keys}[id]", "0", "0", "''", "CAST(id AS INT)", "id", "id", "id", "NULL"
        )
        return padded(
            rows.union(starters)
            .repartition(tasks, "key")
            .sortWithinPartitions("turn", "rank", "channel", "serial", "stage", "part")
            .drop("key", "turn", "part")
        )

    def _addressed(self, address: str, rank: str = "rank") -> Blocks:
        columns = (
            "channel",
            f"{address} AS to",
            f"{rank} AS rank",
            *HEADER[3:],
            "part",
            "data",
            "note",
        )
        return Blocks(self.frame.selectExpr(*columns))


def _quoted(names: Iterable[str]) -> str:
    return ", ".join(f"'{name}'" for name in names)


def _array(numbers: Iterable[int]) -> str:
    # One string parses much faster than thousands of literals, and is folded to a constant.
    return f"CAST(split('{','.join(map(str, numbers))}', ',') AS ARRAY<INT>)"
