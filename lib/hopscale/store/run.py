"""A finished run: where it is, and its tables as DataFrames."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from hopscale.engine.locations import Location, PathLike
from hopscale.errors import HopscaleError
from hopscale.kernels.jit import Array
from hopscale.store.history import Version
from hopscale.store.output import require_free, staged, write_table
from hopscale.store.record import RECORD, Record, read_record, write_record

if TYPE_CHECKING:
    from pyspark.sql import Column, DataFrame, SparkSession


@dataclass(frozen=True, repr=False)
class StoredRun:
    """What can be known of a run without Spark."""

    folder: Location
    record: Record
    hidden: Sequence[Location] = ()  # lists of forgotten ids that its files still hold
    version: Version | None = None  # if it is one of a store's
    store: Location | None = None

    @staticmethod
    def at(folder: Location) -> StoredRun:
        return StoredRun(folder, read_record(folder))

    @property
    def name(self) -> str:
        return f"version {self.version.name} of {self.store}" if self.version else str(self.folder)

    @property
    def space(self) -> str:
        """Vectors can be compared if this is the same."""
        return str(self.record["space"])

    @property
    def main_table(self) -> str:
        """The table of vectors: the nodes', or else the graphs'."""
        for name in ("nodes", "graphs"):
            if name in self.record["tables"]:
                return name
        raise HopscaleError(f"{self.name} holds {self.record['job']}, not an embedding")

    @property
    def widths(self) -> list[int]:
        """The dimensions of each scale, or of the whole if it has no scales."""
        return [matrix["dimensions"] for matrix in self.record["matrices"]]

    @property
    def dimensions(self) -> int:
        return sum(self.widths)

    @property
    def size(self) -> int:
        """How many vectors the main table was written with."""
        table = self.main_table
        return int(self.record["counts"].get("transformed", self.record["counts"][table]))

    def opened(self, spark: SparkSession) -> Run:
        return Run(self.folder, self.record, self.hidden, self.version, self.store, spark=spark)

    def __repr__(self) -> str:
        nodes = self.record.get("counts", {}).get("nodes")
        size = f" of {nodes:,} nodes" if nodes else ""
        return f"<{type(self).__name__}: {self.record['job']}{size}, in {self.name}>"


@dataclass(frozen=True, repr=False, kw_only=True)
class Run(StoredRun):
    """The result of a job. Its DataFrames read from its folder."""

    spark: SparkSession

    def table(self, name: str) -> DataFrame:
        if name not in self.record["tables"]:
            raise HopscaleError(f"{self.name} has no {name} table, only {self.record['tables']}")
        table = self.spark.read.parquet((self.folder / name).pattern)
        if not (self.folder / RECORD).exists():  # Looked at after the listing: it is deleted first.
            raise HopscaleError(f"{self.name} was removed or rewritten meanwhile; load it again")
        return self._without_forgotten(name, table) if self.hidden else table

    @property
    def vectors(self) -> DataFrame:
        return self.table(self.main_table)

    def rotation(self) -> Array | None:
        """What a refresh turned the fitted vectors by, to bring them into the store's space."""
        if "rotation" not in self.record["tables"]:
            return None
        return np.array([row[1] for row in sorted(self.table("rotation").collect())])

    def save(self, out: PathLike, *, overwrite: bool = False) -> None:
        """Copy the run to `out`."""
        target = Location.of(out)
        require_free(target, overwrite, [self.folder])
        with staged(target, overwrite) as staging:
            self.copy_to(staging, {})

    def copy_to(self, folder: Location, changed: dict[str, DataFrame]) -> None:
        """With some tables replaced or added."""
        names = list(dict.fromkeys([*self.record["tables"], *changed]))
        for name in names:
            write_table(changed[name] if name in changed else self.table(name), folder / name)
        write_record(folder, {**self.record, "tables": names})

    def _without_forgotten(self, name: str, table: DataFrame) -> DataFrame:
        # Without a feature input, the "features" are the nodes themselves.
        if name == "rotation" or (name == "features" and self.record["counts"]["features"]):
            return table
        gone = self.spark.read.parquet(*(folder.pattern for folder in self.hidden))
        matches = id_digest(table["id"]) == gone["digest"]
        return table.join(
            gone, matches & table["is_node"] if name == "projection" else matches, "anti"
        )


def id_digest(ids: Column) -> Column:
    """What a store remembers of a forgotten id."""
    from pyspark.sql.functions import sha2

    return sha2(ids.cast("string"), 256)
