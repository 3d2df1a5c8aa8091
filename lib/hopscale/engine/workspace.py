"""A job's folder of intermediate results: the one place where stages are run and recorded."""

from __future__ import annotations

import json
import math
import secrets
import shutil
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeVar

from hopscale.engine.batches import rows_per_batch
from hopscale.engine.blocks import Blocks
from hopscale.engine.channels import Block, Channel
from hopscale.engine.locations import SHARED_UNDER_CONNECT, Location
from hopscale.engine.machines import (
    Machines,
    add_files,
    clear_machine,
    on_every_machine,
    withdraw_files,
)
from hopscale.engine.packing import pack, unpack
from hopscale.engine.progress import Progress, log
from hopscale.engine.resources import Budget
from hopscale.engine.session import spark_context, spark_errors, spark_reason
from hopscale.engine.sharing import Appender, Shared
from hopscale.engine.spark_files import SparkFiles
from hopscale.engine.stages import Notes, Stage
from hopscale.engine.wire import SCHEMA, read_notes
from hopscale.engine.writing import (
    committed_names,
    is_on_this_disk,
    stoppably,
    whole_parts,
    write_parquet,
)
from hopscale.errors import HopscaleError
from hopscale.options import format_size

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

T = TypeVar("T")
# Writes one of a job's output tables, by name.
TableWriter = Callable[[str, "DataFrame"], None]

_MANIFEST = "hopscale-work.json"
_VECTORS_PER_BATCH = 1 << 12
# Sizes are estimated for a graph without clustering, where rows fill in fastest.
_ESTIMATE_ERROR = 4
_PARQUET = {
    "compression": "none",
    "parquet.enable.dictionary": "false",
    "parquet.block.size": str(16 << 20),
    "parquet.page.size.row.check.min": "1",
    "parquet.page.size.row.check.max": "8",
    "parquet.page.write-checksum.enabled": "false",
    "parquet.column.statistics.enabled#data": "false",
    "parquet.column.statistics.enabled#note": "false",
}


@dataclass(frozen=True)
class Stored:
    """What a stage made, in the work folder."""

    blocks: Blocks
    notes: Notes
    folders: list[Location]

    def files(self) -> list[Location]:
        if all(own.is_local for own in self.folders):
            return [file for own in self.folders for file in whole_parts(own)]
        frame = self.blocks.frame
        return [own / name for own in self.folders for name in committed_names(frame, own)]

    def discard(self) -> None:
        """Free the disk, once all that reads these blocks is stored. The notes stay."""
        for folder in self.folders:
            folder.delete()
            folder.suffixed(".data").delete()
            (folder / "_EMPTY").write_text("")  # A resumed job opens the folder again.


class Workspace:
    def __init__(
        self, spark: SparkSession, folder: Location, budget: Budget, resumable: bool = False
    ) -> None:
        self.spark, self.folder, self.budget = spark, folder, budget
        self.progress = Progress()
        self.resumed: list[str] = []
        self._resumable, self._section, self.stages = resumable, "inputs", 0
        self._job, self._added = secrets.token_hex(8), list[str]()
        self._shared: dict[tuple[str, str], Shared] = {}

    @cached_property
    def machines(self) -> Machines:
        return Machines.of(self.spark, self.budget.parallelism, self.folder / _MANIFEST)

    @cached_property
    def _is_here(self) -> bool:
        return is_on_this_disk(self.spark, self.folder)

    def adopt(self, budget: Budget) -> None:
        """With what the machines hold, unless the user has said."""
        held = budget.machine_memory or max(self.machines.memory, budget.task_memory)
        self.budget = replace(budget, machine_memory=held, copy_per_machine=self.machines.share)

    def shuffle(self, stage: Stage[Block]) -> Blocks:
        """For a later stage to read. On a cluster they stay on the executors' own disks."""
        return stage.to_blocks((self.folder / "shuffle").path if self._is_here else None)

    def store(self, name: str, *waves: Stage[Block]) -> Stored:
        """Run the stages one after the other, and keep their blocks. This cuts the lineage."""
        folders, notes = [], []
        # Tables that are only read have no shuffle files to free, so they share a job.
        for wave in [waves] if all(own.table is not None for own in waves) else zip(waves):
            folder, found = self._recorded(name, partial(self._write, wave))
            folders.append(folder)
            notes += found.blocks
        frame = self.spark.read.schema(SCHEMA).parquet(*(own.pattern for own in folders))
        return Stored(Blocks(frame), Notes(notes), folders)

    def collect(self, stage: Stage[T]) -> list[T]:
        return self._recorded("collected", lambda _: stage.collect())[1]

    def share(
        self, role: str, stored: Stored, channel: Channel[Any], append: Appender, height: int
    ) -> Shared:
        """Arrays that `append` makes of a channel's blocks. They take over from `role`'s last."""
        if (key := (stored.folders[0].uri, channel.name)) not in self._shared:
            name = f"{self._job}-{role}-{len(self._shared)}"
            self._shared[key] = self._reachable(Shared(name, channel, append, height), stored)
        return self._shared[key]

    def _reachable(self, shared: Shared, stored: Stored) -> Shared:
        if not self.machines.share:
            return replace(shared, shuffled=stored.blocks.for_everyone())
        files, context = stored.files(), spark_context(self.spark)
        if self.machines.open_work_folder or context is None:
            return replace(shared, files=[file.path for file in files])
        new = [file for file in files if file.name not in self._added]
        self._added += [file.name for file in new]
        add_files(context, new)
        return replace(shared, files=[file.name for file in files])

    def cached(self, table: DataFrame) -> DataFrame:
        """An ordinary table, computed once."""
        write_parquet(table, folder := self.folder / f"table-{uuid.uuid4().hex}", {})
        return self.spark.read.schema(table.schema).parquet(folder.pattern)

    def reading_vectors(self) -> AbstractContextManager[None]:
        return rows_per_batch(self.spark, _VECTORS_PER_BATCH)

    def resume_if_same(self, job: Any) -> None:
        """From here on, use an earlier attempt's stages, if it was the same `job`."""
        manifest, budget = self.folder / _MANIFEST, self.budget
        self._section, self.stages = "stages", 0
        memory = budget.task_memory, budget.working_memory, budget.machine_memory
        reach = self.machines.share, self.machines.open_work_folder, self.folder.path
        now = json.loads(json.dumps({"job": job, "memory": memory, "reach": reach}))
        earlier = {}
        with suppress(ValueError):  # The manifest is empty at first, or cut short by a crash.
            earlier = json.loads(manifest.read_text())
        if earlier and earlier["same"] == now:
            # Stored stages are laid out for the cores that the first attempt had.
            self.budget = replace(budget, parallelism=earlier["parallelism"])
            log.info("resuming from the finished stages in %s", self.folder)
            return
        if earlier:
            log.warning("inputs or settings differ from the earlier attempt's; starting afresh")
        (self.folder / "stages").delete()
        manifest.write_text(json.dumps({"same": now, "parallelism": budget.parallelism}))

    def clear_machines(self) -> None:
        """Of this job's copies. A machine that is missed is cleared by the next job."""
        failures: tuple[type[Exception], ...] = (OSError, *spark_errors())
        with suppress(*failures):
            if self._added and (context := spark_context(self.spark)):
                withdraw_files(context, self._added)
            if self._shared and self.machines.share:
                clear = partial(clear_machine, self._job, self._added)
                on_every_machine(self.spark, self.budget.parallelism, clear)

    def require_room(self, needed: float, remedy: str, exact: bool = False) -> None:
        """Refuse a job that is clearly too large for a local work folder's disk."""
        free = shutil.disk_usage(self.folder.path).free if self.folder.is_local else math.inf
        if needed > (1 if exact else _ESTIMATE_ERROR) * free:
            raise HopscaleError(
                f"the job needs about {format_size(needed)} in {self.folder}, which has "
                f"{format_size(free)} free; name a larger work_dir, or {remedy}"
            )

    def _recorded(self, name: str, run: Callable[[Location], T]) -> tuple[Location, T]:
        """The next stage's folder and outcome, which an earlier attempt may have left."""
        self.stages += 1
        folder = self.folder / self._section / f"{self.stages:04}-{name}"
        finished, records = (
            folder.suffixed(".finished"),
            self._resumable and self._section == "stages",
        )
        if records and finished.exists():
            self.resumed.append(folder.name)
            return folder, unpack(bytearray(folder.suffixed(".outcome").read_bytes()))
        outcome = run(folder)
        if self.folder.is_local:
            (self.folder / "shuffle").delete()
        if records:
            folder.suffixed(".outcome").write_bytes(b"".join(pack(outcome)))
            finished.write_text("")
        return folder, outcome

    def _write(self, stages: Sequence[Stage[Block]], folder: Location) -> Notes:
        large = f"{folder.path}.data" if self.machines.open_work_folder else None
        # Spark's own writer takes longer to start than a small stage takes to run.
        into = folder.path if self._is_here else None
        blocks = Blocks.union(own.to_blocks(large, refusing=True, into=into) for own in stages)
        if not self._is_here:
            write_parquet(blocks.frame, folder, _PARQUET)
            return Notes.of(Blocks(self.spark.read.schema(SCHEMA).parquet(folder.pattern)))
        folder.delete()
        folder.create()
        stoppably(self.spark, blocks.frame.collect)
        return Notes.of_rows(row for file in whole_parts(folder) for row in read_notes(file.path))


@contextmanager
def open_workspace(
    spark: SparkSession, folder: Location, budget: Budget, *, keep_on_failure: bool
) -> Iterator[Workspace]:
    """Create `folder`, or take over an earlier attempt's, and delete it afterwards."""
    if not (folder / _MANIFEST).exists():
        if folder.files():
            raise HopscaleError(f"{folder} exists and is not a work folder; choose another run_id")
        folder.create()
        (folder / _MANIFEST).write_text("")
    try:
        require_shared(spark, folder, budget.parallelism)
        workspace = Workspace(spark, folder, budget, resumable=keep_on_failure)
        with rows_per_batch(spark):
            try:
                yield workspace
            finally:
                workspace.clear_machines()
    except BaseException:
        if not (keep_on_failure and (folder / "stages").exists()):
            folder.delete()
        raise
    folder.delete()


def require_shared(spark: SparkSession, folder: Location, tasks: int) -> None:
    """Refuse a folder unless Spark and this process see each other's files in it."""
    if is_on_this_disk(spark, folder):
        return
    connect = spark_context(spark) is None
    place = SHARED_UNDER_CONNECT if connect else "a place that the driver and all executors share"
    remedy = f"give work_dir and the output {place}"
    probe, tasks = folder / f"probe-{uuid.uuid4().hex}", min(2 * tasks, 256)
    failures: tuple[type[Exception], ...] = (OSError, *spark_errors())
    try:
        # First, or Spark would write where nothing can be cleared away.
        if connect:
            (probe / "driver").write_text("seen")
            if not SparkFiles(spark).status((probe / "driver").uri):
                raise HopscaleError(f"Spark doesn't see this process's files in {folder}; {remedy}")
        spark.range(0, tasks, 1, tasks).write.parquet((probe / "executors").uri)
        seen = sum(entry.name.startswith("part-") for entry in probe.files())
    except failures as error:
        reason = spark_reason(error)
        raise HopscaleError(f"executors can't write to {folder} ({reason}); {remedy}") from error
    finally:
        probe.delete()
    if seen < tasks:
        raise HopscaleError(
            f"executors can't write to {folder}: {seen} of {tasks} test files arrived; {remedy}"
        )
