"""Writing so that Ctrl-C really stops it."""

from __future__ import annotations

import threading
import time
import uuid
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from hopscale.engine.locations import Location
from hopscale.engine.session import local_cores, spark_context

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession


def write_parquet(table: DataFrame, folder: Location, options: Mapping[str, str]) -> None:
    """Replace `folder`."""
    writer = table.write.options(**options).mode("overwrite")
    stoppably(table.sparkSession, lambda: writer.parquet(folder.uri))


def stoppably(spark: SparkSession, action: Callable[[], object]) -> None:
    """After an interrupt the action writes nothing more, so its folder can be deleted."""
    tag = f"hopscale-{uuid.uuid4().hex}"
    thread, add_tag, cancel = _controls(spark)
    outcome: Future[None] = Future()

    def write() -> None:
        try:
            add_tag(tag)
            action()
            outcome.set_result(None)
        except BaseException as error:
            outcome.set_exception(error)

    # Interrupting the call itself would leave Spark at work, perhaps yet to submit the job.
    thread(target=write, daemon=True).start()
    try:
        outcome.result()
    except KeyboardInterrupt:
        while not outcome.done():
            cancel(tag)
            wait([outcome], timeout=0.2)
        time.sleep(2)  # A cancelled job's tasks are only asked to stop.
        raise


def _controls(spark: SparkSession) -> tuple[Callable[..., Any], ...]:
    """How to make a thread, tag its jobs, and cancel them."""
    if context := spark_context(spark):
        from pyspark import InheritableThread  # Keeps the caller's job group and pool.

        return InheritableThread, context.addJobTag, context.cancelJobsWithTag
    return threading.Thread, spark.addTag, spark.interruptTag


def is_on_this_disk(spark: SparkSession, folder: Location) -> bool:
    """Whether the tasks run on this machine, and `folder` is a plain path on it."""
    return folder.is_local and local_cores(spark) is not None


def whole_parts(folder: Location) -> list[Location]:
    """On a disk, a file gets this name only once it is whole."""
    return [folder / name for name in folder.names() if name.startswith("part-")]


def committed_names(table: DataFrame, folder: Location) -> list[str]:
    """The files that `table` was written to. Only Spark knows those of failed tasks apart."""
    if is_on_this_disk(table.sparkSession, folder):
        return sorted(file.name for file in whole_parts(folder))
    written = table.sparkSession.read.schema(table.schema).parquet(folder.pattern)
    return sorted(unquote(uri.rpartition("/")[2]) for uri in written.inputFiles())
