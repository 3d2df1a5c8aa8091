"""A member is one proximity under one filter. Some of those say nothing about any node."""

from collections.abc import Iterable
from dataclasses import dataclass

from hopscale.errors import HopscaleError
from hopscale.kernels.filters import Filter, Summary

_LARGEST = 1e30


@dataclass(frozen=True)
class Member:
    name: str
    proximity: int  # its position among the job's
    filter: Filter
    low: float
    high: float
    why_constant: str | None

    @staticmethod
    def of(proximity_name: str, proximity: int, filter_name: str, summary: Summary) -> "Member":
        if not max(-summary.low, summary.high) <= _LARGEST:
            raise HopscaleError(
                f"{proximity_name} has entries above {_LARGEST:g}; take a lower power, or scale "
                "the weights down"
            )
        chosen = Filter.fitted(filter_name, summary)
        low, high = chosen.extremes(summary)
        why = None
        if summary.low == summary.high:
            why = f"every entry of {proximity_name} is {summary.low:.3g}"
        elif low == high:
            why = (
                f"it is all zero, since the largest entry of {proximity_name}, {summary.high:.3g}, "
                f"is not above {chosen.level:.3g}"
                if not high
                else f"every filtered entry is {high:.3g}"
            )
        return Member(f"{proximity_name}/{filter_name}", proximity, chosen, low, high, why)


def require_informative(members: Iterable[Member]) -> None:
    """Refuse if every one of them is constant."""
    members = list(members)
    if all(member.why_constant for member in members):
        raise HopscaleError(
            f"{members[0].name} tells no node from another on this graph: "
            f"{members[0].why_constant}; choose another filter or proximity"
        )


def summaries_in(notes: Iterable[tuple[int, Summary]], count: int) -> list[Summary]:
    """Each matrix's summary, from (matrix, summary of a part) notes."""
    parts: list[list[Summary]] = [[] for _ in range(count)]
    for matrix, summary in notes:
        parts[matrix].append(summary)
    return list(map(Summary.joined, parts))
