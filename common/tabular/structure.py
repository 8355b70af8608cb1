"""Finds a table's separator, the type of each column, and its header."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from pulsegate.common.tabular.cells import (
    CLOCK_CELL,
    DATE_CELL,
    LEADS_OFF_CELL,
    NUMBER_CELL,
    has_no_value,
    is_value,
)

CellType = Literal["number", "clock", "date", "text", "empty"]
Row = list[str]
SPACES = " "


def split_lines(lines: Iterable[str], separator: str) -> list[Row]:
    """There are fewer rows than lines if cells hold line breaks."""
    if separator == SPACES:
        lines = (line.replace("\t", " ").strip() for line in lines)
    return [
        list(map(str.strip, row)) for row in csv.reader(lines, delimiter=separator, skipinitialspace=True)
    ]


def find_separators(lines: Sequence[str]) -> Iterator[str]:
    """Those that split most lines, the likeliest first. Commas come late, as they may be decimal marks."""
    lines = [line for line in lines if line.strip() and not line.startswith("#")]
    for separator in "\t;|, :":
        rows = split_lines(lines, separator)
        if 2 * sum(len(row) > 1 for row in rows) > len(rows):
            yield separator
    yield "\t"  # One column.


def usual_width(rows: Sequence[Row]) -> int:
    return Counter(len(row) for row in reversed(rows) if any(row)).most_common(1)[0][0]


def columns_of(rows: Sequence[Row], width: int) -> list[list[str]]:
    return [[row[index] if index < len(row) else "" for row in rows] for index in range(width)]


def type_of(column: Iterable[str]) -> CellType:
    filled = [cell for cell in column if not has_no_value(cell)]
    kind: CellType
    for kind, pattern in (("date", DATE_CELL), ("number", NUMBER_CELL), ("clock", CLOCK_CELL)):
        matches = sum(bool(pattern.fullmatch(cell)) for cell in filled)
        # In a sparse column the header may outnumber the values.
        if matches and matches >= 0.6 * (len(filled) - 2):
            return kind
    return "text" if len(filled) > 2 else "empty"


def find_header(rows: Iterable[Row], types: Sequence[CellType]) -> tuple[list[int], int | None]:
    """The rows that may name the columns, and the first row of values, which ends the search."""
    named = []
    for number, row in enumerate(rows):
        if holds_names(row, types):
            named.append(number)
        elif holds_values(row, types):
            return named, number
    return named, None


def holds_names(row: Row, types: Sequence[CellType]) -> bool:
    """Whether it is wider than a title, and has words above most columns of values, or pandas' `,0,1`."""
    is_indexed = row[:1] == [""] and types[0] == "number"
    if len(row) > 2 - is_indexed and row[is_indexed:] == [str(n) for n in range(len(row) - is_indexed)]:
        return True
    if 2 * (sum(map(bool, row)) + is_indexed) <= sum(kind != "empty" for kind in types):
        return False
    if not any(map(is_value, row)):
        return not all(map(has_no_value, row))
    tops = [cell for cell, kind in zip(row, types, strict=False) if kind in ("number", "clock", "date")]
    words = sum(not is_value(cell) and not has_no_value(cell) for cell in tops)
    return 2 * words > len(tops) or words > 1


def holds_values(row: Row, types: Sequence[CellType]) -> bool:
    numbers = [cell for cell, kind in zip(row, types, strict=False) if kind == "number"]
    clocks = [cell for cell, kind in zip(row, types, strict=False) if kind == "clock"]
    return (
        len(row) >= len(types)
        and not any(row[len(types) :])
        and any(NUMBER_CELL.fullmatch(cell) or LEADS_OFF_CELL.fullmatch(cell) for cell in numbers)
        and all(NUMBER_CELL.fullmatch(cell) or has_no_value(cell) for cell in numbers)
        and all(map(CLOCK_CELL.fullmatch, clocks))
    )
