"""The run record, `run.json`. It is written last, so a folder that has one is complete."""

import json
from contextlib import suppress
from typing import Any

from hopscale.engine.locations import Location
from hopscale.errors import HopscaleError

RECORD = "run.json"
# In a folder that is itself one Parquet table, under a name that readers skip.
BARE_RECORD = "_run.json"
FORMAT = "hopscale-run"
FORMAT_VERSION = 1

Record = dict[str, Any]


def write_record(folder: Location, record: Record, name: str = RECORD) -> None:
    (folder / name).write_text(json.dumps(record, indent=2, ensure_ascii=False) + "\n")


def find_record(folder: Location) -> Record | None:
    """The folder's record, if it is a run of any version."""
    for name in (RECORD, BARE_RECORD):
        with suppress(OSError, ValueError):
            record = json.loads((folder / name).read_text())
            if isinstance(record, dict) and record.get("format") == FORMAT:
                return record
    return None


def read_record(folder: Location) -> Record:
    record = find_record(folder)
    if record is None:
        raise HopscaleError(f"{folder} is not a finished hopscale run: it has no valid {RECORD}")
    require_readable(folder, record["format_version"], FORMAT_VERSION)
    return record


def require_readable(folder: Location, found: int, supported: int) -> None:
    if found > supported:
        raise HopscaleError(
            f"{folder} has format version {found}, and this hopscale reads up to {supported}; "
            "upgrade hopscale"
        )
