"""Writing a run so that a failure never costs what was there before."""

from __future__ import annotations

import re
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import pyarrow as pa

from hopscale.engine.locations import Location
from hopscale.engine.writing import write_parquet
from hopscale.errors import HopscaleError
from hopscale.store.record import BARE_RECORD, RECORD, find_record

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

# Left by file managers, and no loss.
_LITTER = {".DS_Store", "Thumbs.db"}
_SPARK_FILES = r"\.?(part-\d+-|_SUCCESS|_started_|_committed_)"
_DENSE = {
    "compression": "none",
    "parquet.enable.dictionary": "false",
    "parquet.column.statistics.enabled#embedding.list.element": "false",
    "parquet.column.statistics.enabled#basis": "false",
    "parquet.size.statistics.enabled": "false",
}


def require_free(out: Location, overwrite: bool, in_use: Iterable[Location] = ()) -> None:
    """Refuse an `out` that exists, unless it is nothing but a run and may be overwritten."""
    for other in in_use:
        if out.contains(other):
            raise HopscaleError(f"the output {out} would replace {other}; write to another folder")
    if not out.exists():
        return
    record = find_record(out)
    if record is None:
        raise HopscaleError(f"{out} exists and is not a hopscale run; name a new folder")
    if not overwrite:
        raise HopscaleError(
            f"{out} exists; name a new folder, or replace this run with --overwrite"
        )
    others = sorted(set(out.names()) - {RECORD, BARE_RECORD, *record["tables"]} - _LITTER)
    if not record["tables"]:
        others = [name for name in others if not re.match(_SPARK_FILES, name)]
    if others:
        raise HopscaleError(f"{out} holds more than a run: {others[:5]}; move those out first")


@contextmanager
def staged(out: Location, overwrite: bool) -> Iterator[Location]:
    """A new folder beside `out`, which takes its place if the block ends well."""
    require_free(out, overwrite)
    token = secrets.token_hex(4)
    staging, replaced = out.suffixed(f".partial-{token}"), out.suffixed(f".replaced-{token}")
    staging.create()
    try:
        yield staging
    except BaseException:
        staging.delete()
        raise
    try:
        require_free(out, overwrite)  # Another job may have written it meanwhile.
    except HopscaleError as error:
        raise HopscaleError(f"{error} (this job's result is in {staging})") from None
    try:
        if out.exists():
            out.move_to(replaced, last=RECORD)
        staging.move_to(out, last=RECORD)
    except BaseException:
        if find_record(replaced) and not find_record(out):
            out.delete()
            replaced.move_to(out, last=RECORD)
        raise
    replaced.delete()


def write_table(table: DataFrame, folder: Location) -> None:
    # Vectors neither repeat nor compress, and trying costs more than writing them.
    dense = bool({"embedding", "basis"} & set(table.columns))
    write_parquet(table, folder, _DENSE if dense else {})


def require_new_file(file: Location, overwrite: bool) -> None:
    if file.is_folder() or (file.exists() and not overwrite):
        raise HopscaleError(f"{file} exists; name a new file, or replace a file with --overwrite")


@contextmanager
def written_whole(file: Location) -> Iterator[pa.NativeFile]:
    """A stream to a file beside `file`, which takes its place if the block ends well."""
    file.without(f"/{file.path.rpartition('/')[2]}").create()
    staging = file.suffixed(f".partial-{secrets.token_hex(4)}")
    try:
        with file.system.open_output_stream(staging.path) as stream:
            yield stream
        file.system.move(staging.path, file.path)
    finally:
        staging.delete()
