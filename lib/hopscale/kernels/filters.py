"""PhUSION's element-wise filters, and what they need to know about a whole proximity matrix."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from hopscale.kernels.grouping import offsets
from hopscale.kernels.jit import Array
from hopscale.kernels.sparse import Csr

_SAMPLE = 1 << 18


@dataclass(frozen=True)
class Summary:
    """A matrix's exact extremes, and a sample that takes evenly from every row and column.

    Entries count as float32, which makes ties of values that differ only by rounding.
    """

    low: float
    high: float
    least_positive: float
    sample: Array

    @staticmethod
    def of_block(block: Array, first_row: int, first_column: int, entries: int) -> "Summary":
        """`block` is part of a matrix that has so many `entries`."""
        stride, (height, width) = _stride(entries), block.shape
        columns = np.arange(width)
        firsts = -(first_row + first_column + columns) % stride
        counts = _sampled(firsts, height, stride)
        steps = np.arange(counts.sum()) - np.repeat(offsets(counts)[:-1], counts)
        rows = np.repeat(firsts, counts) + stride * steps
        return Summary._of(block, block[rows, np.repeat(columns, counts)])

    @staticmethod
    def of_sparse(rows: Csr, first_row: int, width: int) -> "Summary":
        """`rows` are part of a square matrix."""
        stride = _stride(width * width)
        numbers = np.arange(first_row, first_row + rows.height)
        sample = rows.values[(np.repeat(numbers, rows.lengths) + rows.indices) % stride == 0]
        zeros = _sampled(-numbers % stride, width, stride).sum() - len(sample)
        has_zero = len(rows.values) < rows.height * width
        values = np.append(rows.values, np.zeros(int(has_zero), np.float32))
        return Summary._of(values, np.append(sample, np.zeros(zeros, np.float32)))

    @staticmethod
    def joined(parts: Iterable["Summary"]) -> "Summary":
        lows, highs, leasts, samples = zip(*(vars(part).values() for part in parts), strict=True)
        return Summary(min(lows), max(highs), min(leasts), np.concatenate(samples))

    @staticmethod
    def _of(values: Array, sample: Array) -> "Summary":
        values = values.astype(np.float32, copy=False)
        low, high = float(values.min()), float(values.max())
        least = low if low > 0 else float(np.where(values > 0, values, np.float32(np.inf)).min())
        return Summary(low, high, least, sample.astype(np.float32))


@dataclass(frozen=True)
class Filter:
    name: str
    level: float = 1.0  # what a logarithm divides by, or what an entry must exceed

    @staticmethod
    def needs_summary(name: str) -> bool:
        return name not in ("identity", "log")

    @staticmethod
    def fitted(name: str, summary: Summary) -> "Filter":
        if name.startswith("bin"):
            # What exceeds the interpolated percentile also exceeds the entry below it, and back.
            return Filter(name, float(np.percentile(summary.sample, int(name[3:]), method="lower")))
        found = name == "logmin" and math.isfinite(summary.least_positive)
        return Filter(name, summary.least_positive if found else 1.0)

    def __call__(self, entries: Array) -> Array:
        if self.name == "identity":
            return entries
        result = np.empty_like(entries)
        if self.name.startswith("bin"):
            rounded = entries.astype(np.float32, copy=False)
            return np.greater(rounded, np.float32(self.level), out=result)
        level = entries.dtype.type(self.level)
        np.log(np.maximum(entries, level, out=result), out=result)
        return result if level == 1 else np.subtract(result, np.log(level), out=result)

    def extremes(self, summary: Summary) -> tuple[float, float]:
        """The lowest and highest filtered entry: no filter changes the entries' order."""
        low, high = self(np.array([summary.low, summary.high], np.float32)).tolist()
        return low, high


def _stride(entries: int) -> int:
    """Entries are sampled where row + column is a multiple of this. Odd is fair to the diagonal."""
    return -(-entries // _SAMPLE) | 1


def _sampled(firsts: Array, length: int, stride: int) -> Array:
    return np.maximum(-((firsts - length) // stride), 0)
