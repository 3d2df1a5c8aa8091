"""What every reader produces: batches of (name, name[, number]) rows, and a tally of bad ones."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from hopscale.errors import HopscaleError
from hopscale.graph.layouts import Layout

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_EXAMPLE_LENGTH = 120


@dataclass(frozen=True)
class Fault:
    found: str  # completes "3 rows ..."
    remedy: str
    skippable: bool = True


@dataclass
class Faults:
    """How often each fault occurs, with one example."""

    seen: dict[Fault, tuple[int, str]] = field(default_factory=dict)
    table_rows: int = 0  # of a node table, where more rows than nodes is a fault

    def add(self, fault: Fault, count: int, example: str) -> None:
        before, first = self.seen.get(fault, (0, example[:_EXAMPLE_LENGTH]))
        self.seen[fault] = before + count, first

    def add_all(self, other: Faults) -> None:
        self.table_rows += other.table_rows
        for fault, (count, example) in other.seen.items():
            self.add(fault, count, example)

    def require_none(self, where: str, skip_bad_rows: bool) -> None:
        for fault, (count, example) in self.seen.items():
            if not (fault.skippable and skip_bad_rows):
                rows = "1 row" if count == 1 else f"{count:,} rows"
                skip = ", or leave such rows out with skip_bad_rows" if fault.skippable else ""
                raise HopscaleError(
                    f"{where} has {rows} {fault.found}: {example!r}; {fault.remedy}{skip}"
                )

    def remove(self, fault: Fault, table: pa.Table, bad: pa.ChunkedArray) -> pa.Table:
        """`table` without the rows marked `bad`, which are counted."""
        if not pc.any(bad).as_py():
            return table
        rows = table.filter(bad)
        cells = ["" if column[0].as_py() is None else str(column[0]) for column in rows.columns]
        self.add(fault, len(rows), ",".join(cells))
        return table.filter(pc.invert(bad))


Decoder = Callable[[pa.RecordBatch, Faults], Iterable[pa.Table]]


@dataclass(frozen=True)
class Source:
    """An input that has been looked at, but not yet read."""

    layout: Layout
    where: str
    frame: DataFrame
    decode: Decoder
    numbered: bool
    # The Spark types of the two name columns; None where the format has only text.
    types: tuple[str | None, str | None] = (None, None)
    encoding: tuple[Any, ...] = ()  # of a node table
    grouped: bool = False  # whether the rows belong to many graphs
    group_type: str | None = None
    may_be_empty: bool = False
