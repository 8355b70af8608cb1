"""Finds where a table starts in its first rows, and what its columns are called."""

import csv
from collections import Counter
from dataclasses import dataclass

from pulsegate.common.errors import InputError
from pulsegate.models.tables.cells import decimal_mark, is_number, name_key, parse_number, tidy
from pulsegate.models.tables.layouts import TARGET_NAMES, headerless_names

MOST_COLUMNS = 5000


@dataclass(frozen=True)
class Header:
    names: dict[int, str]
    """By position. Empty columns without a name are left out."""
    width: int
    first_data_row: int
    decimal: str
    is_written: bool


def split_lines(lines: list[str], separator: str) -> list[list[str]]:
    if separator == " ":
        lines = [line.replace("\t", " ").strip() for line in lines]
    return list(csv.reader(lines, delimiter=separator, skipinitialspace=True))


def find_separator(lines: list[str]) -> str:
    """The first separator that splits most lines. Commas come late, as they may be decimal marks."""
    lines = [line for line in lines if line.strip() and not line.startswith("#")]
    for separator in "\t;|, ":
        rows = split_lines(lines, separator)  # Fewer than the lines, if cells hold line breaks.
        if 2 * sum(len(row) > 1 for row in rows) > len(rows):
            return separator
    return ","


def find_header(sample: list[list[str]], separator: str) -> Header:
    rows = {number: [tidy(cell) for cell in row] for number, row in enumerate(sample) if any(map(tidy, row))}
    if not rows:
        raise InputError("it is empty")
    usual_width = Counter(map(len, reversed(rows.values()))).most_common(1)[0][0]
    if usual_width > MOST_COLUMNS:
        raise InputError(f"it has {usual_width:,} columns, and the limit is {MOST_COLUMNS:,}")
    most_filled = max(sum(map(bool, row[:usual_width])) for row in rows.values())
    start = next(number for number, row in rows.items() if not _is_title(row, most_filled))
    width = max(len(row) for number, row in rows.items() if number >= start)
    first, *body = [row + [""] * (width - len(row)) for number, row in rows.items() if number >= start]
    decimal = decimal_mark([cell for row in (first, *body) for cell in row], separator)

    if not _is_header(first, body):
        used = [position for position in range(width) if any(row[position] for row in (first, *body))]
        span = range(used[0], max(used[-1] + 1, min(usual_width, len(rows[start])) - 1))
        names = headerless_names([row[span.start : span.stop] for row in (first, *body)], decimal)
        return Header(dict(zip(span, names, strict=True)), width, start, decimal, is_written=False)

    for number, row in rows.items():
        if number > start and any(row[len(rows[start]) :]):
            raise InputError(
                f"row {number + 1} has {len(row)} cells, but the header has {len(rows[start])}. "
                "Put quotes around a cell that holds the separator"
            )
    named: dict[int, str] = {}
    seen: Counter[str] = Counter()
    for position, name in enumerate(first):
        if name or any(row[position] for row in body):
            name = name.removeprefix("# ") or f"unnamed {position + 1}"
            seen[name_key(name)] += 1
            named[position] = name if seen[name_key(name)] == 1 else f"{name} ({seen[name_key(name)]})"
    return Header(named, width, start + 1, decimal, is_written=True)


def _is_title(row: list[str], most_filled: int) -> bool:
    filled = [cell for cell in row if cell]
    return 2 * len(filled) <= most_filled and parse_number(filled[0]) is None


def _is_header(first: list[str], body: list[list[str]]) -> bool:
    """A row without any number is a header, and so is one with text above most of the columns of numbers."""
    if not any(map(is_number, first)) or (len(first) > 2 and first == [str(n) for n in range(len(first))]):
        return True
    tops = [cell for at, cell in enumerate(first) if 2 * sum(is_number(row[at]) for row in body) > len(body)]
    named = sum(parse_number(cell) is None for cell in tops)
    return 2 * named > len(tops) or named > 1 or any(name_key(cell) in TARGET_NAMES[0] for cell in first)
