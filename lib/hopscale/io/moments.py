"""Dates and spans in options, in microseconds since 1970. One without a zone is in UTC."""

import re
from datetime import UTC, date, datetime, timedelta

from hopscale.errors import HopscaleError

_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
_SPAN_UNITS = {"h": timedelta(hours=1), "d": timedelta(days=1), "w": timedelta(weeks=1)}


def span_of(text: str) -> int | None:
    """Of text such as `180d`."""
    found = re.fullmatch(r"(\d{1,6}) ?([hdw])", text.strip().lower())
    return int(found[1]) * _SPAN_UNITS[found[2]] // _MICROSECOND if found else None


def time_of(text: str, name: str, day_end: timedelta = timedelta(), or_else: str = "") -> datetime:
    """A date alone stands for `day_end` after that day's start."""
    try:
        moment = datetime.fromisoformat(text := text.strip())
    except ValueError:
        raise HopscaleError(
            f"{name} {text!r} is not a date; write it like 2027-03-31 or 2027-03-31T06:00+01:00"
            + or_else
        ) from None
    if len(text) <= len(str(date.min)):
        moment += min(day_end, datetime.max - moment)
    return moment.replace(tzinfo=moment.tzinfo or UTC)


def moment_of(text: str, name: str, day_ends: bool = False) -> int:
    """A date alone stands for that day's start, or if `day_ends` for the next one's."""
    spans = ", or give a span like 180d, with h, d or w"
    return (time_of(text, name, timedelta(days=day_ends), spans) - _EPOCH) // _MICROSECOND


def written(moment: int) -> str:
    first, last = (own.replace(tzinfo=UTC) - _EPOCH for own in (datetime.min, datetime.max))
    return (_EPOCH + min(max(moment * _MICROSECOND, first), last)).isoformat()
