"""How a delimited file is written, as its first lines show."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from itertools import takewhile

from hopscale.errors import EmptyInput, HopscaleError
from hopscale.graph.cells import NUMBER
from hopscale.graph.layouts import InputOptions, Layout

_SEPARATORS = "\t,;| "
_MOST_TITLE_LINES = 20
# Without the space, a line may start with a #hashtag.
_SURE_COMMENT, _ANY_COMMENT = r"^[#%]+(\s|$)", r"^[#%]"

Row = list[str]


@dataclass(frozen=True)
class Dialect:
    separator: str
    width: int
    column_names: Row  # in lower case; a row of two of these is a header in the wrong place
    not_data: list[str]  # the header and the lines above it, in every file of a folder
    comment: str


def dialect_of(
    sample: list[str], layout: Layout, options: InputOptions, where: str
) -> tuple[Dialect, Row, list[Row]]:
    """The dialect, the header if there is one, and the rows below it."""
    if any("\0" in line for line in sample):
        raise HopscaleError(
            f"{where} is not UTF-8 text (UTF-16? a workbook?); save it as UTF-8 CSV"
        )
    sample = [line for line in sample if line.strip()]
    last_lines = [line for line in sample if not re.match(_ANY_COMMENT, line)][-20:]
    numeric_ids = bool(last_lines) and all(
        re.match(r'[\s"]*\d', line) for line in last_lines[1:] or last_lines
    )
    opening = _ANY_COMMENT if numeric_ids else _SURE_COMMENT
    comments = list(takewhile(lambda line: re.match(opening, line.strip()), sample))
    body = [line for line in sample[len(comments) :] if not re.match(_SURE_COMMENT, line.strip())]
    if not body:
        raise EmptyInput(f"{where} has no rows; check that the file was written completely")
    separator, width = _separator_of(body)
    if width == 1 and layout.right:
        raise HopscaleError(
            f"{where} has one column, as in {body[0][:80]!r}; "
            "separate two columns with a comma, a tab or a space"
        )
    if not layout.right:
        cut = sum(len(_cells(line, separator)) > 1 for line in body)
        spaced_names = separator == " " and not _has_number(_cells(body[-1], " "))
        if spaced_names or 2 * cut <= len(body):
            separator, width = "\t", 1
    body = [line for line in body if any(_cells(line, separator))]
    rows = [_cells(line, separator) for line in body]

    at = _header_position(rows, layout, options, where)
    header = [] if at is None else rows[at]
    if at is None and comments and options.header is not False:
        # NumPy and SNAP put the header in the last comment.
        names = _cells(comments[-1].lstrip("#% "), separator)
        header = names if len(names) == width and layout.recognises(names, options) else []
    if header:
        header = header + [""] * (width - len(header))
        width = len(header)
    not_data = [line.strip() for line in comments + body[: 0 if at is None else at + 1]]
    comment = opening if separator in " \t" and width > 1 else _SURE_COMMENT
    names = [name.lower() for name in header if name]
    if 2 * sum(_has_number(row[:1]) for row in rows) >= len(rows):  # Else these may be ids.
        names += [name for role in (layout.left, layout.right) if role for name in role.usual]
    data = rows[0 if at is None else at + 1 :]
    return Dialect(separator, width, names, not_data, comment), header, data


def _column(rows: list[Row], at: int) -> list[str]:
    return [row[at] for row in rows if row[at:] and row[at]]


def _separator_of(sample: list[str]) -> tuple[str, int]:
    """The separator that cuts most lines into one number of cells, and that number."""
    best = 0, ",", 1
    for separator in _SEPARATORS:
        widths = Counter(len(_cells(line, separator)) for line in sample)
        del widths[1]
        for width, lines in widths.most_common(1):
            # Spaces also occur inside values and titles, so they count only when nothing else does.
            if lines > best[0] and (separator != " " or 2 * best[0] < len(sample)):
                best = lines, separator, width
    return best[1:]


def _cells(line: str, separator: str) -> Row:
    if separator == " ":
        line = line.replace("\t", " ").strip()
    reader = csv.reader(
        [line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True
    )
    return [cell.strip() for cell in next(reader, [])]


def _header_position(
    rows: list[Row], layout: Layout, options: InputOptions, where: str
) -> int | None:
    if options.header is False or not rows:
        return None
    filled = max(2 if layout.right else 1, sum(map(bool, rows[-1])))
    first_full = next((at for at, row in enumerate(rows) if sum(map(bool, row)) >= filled), 0)
    for at, row in enumerate(rows[:_MOST_TITLE_LINES]):
        # Lines above the header are titles only if they can't be taken for data.
        titled = (
            at <= first_full
            or not layout.right
            or (_heads_numbers(row, rows[at + 1 :]) and not _has_number(rows[first_full][:1]))
        )
        if layout.recognises(row, options) and titled and not _has_number(row[:1]):
            return at
    first, rest = rows[first_full], rows[first_full + 1 :]
    # An id that is taken for a list's header would be missed, by an erasure too.
    if options.header or (len(first) > 1 and _heads_numbers(first, rest)):
        return first_full
    if (
        not layout.right
        or _has_number(first)
        or any(cell in row[:2] for row in rest for cell in first[:2])
    ):
        return None
    raise HopscaleError(
        f"can't tell whether {where} starts with a header or with data: {first[:4]}; "
        "say which with --header or --no-header (header=True or False)"
    )


def _heads_numbers(row: Row, below: list[Row]) -> bool:
    """Whether `row` is all text, above a column of nothing but numbers."""
    columns = (_column(below, at) for at in range(len(row)))
    return not _has_number(row) and any(
        cells and all(re.fullmatch(NUMBER, cell) for cell in cells) for cells in columns
    )


def _has_number(row: Row) -> bool:
    return any(re.fullmatch(NUMBER, cell) for cell in row)
