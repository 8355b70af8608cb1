"""What one cell of a table means, however it was typed."""

import math
import re
from collections.abc import Iterable

MISSING_WORDS = frozenset({"", "?", "-", "--", ".", "na", "n/a", "n.a.", "#n/a", "nan", "<na>", "null"})
NO_NUMBER_WORDS = MISSING_WORDS | {"none", "unknown", "missing"}
"""These last three are real answers in a column of categories."""

_PLAIN = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?")
_GROUPED = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}([, '\u2019]\d{3})+(\.\d*)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}([. '\u2019]\d{3})+(,\d*)?"),
}


def tidy(cell: object) -> str:
    return "" if cell is None else " ".join(str(cell).split())


def name_key(name: object) -> str:
    """`Max HR`, `max_hr` and `MaxHR` name the same column."""
    return re.sub(r"[\s_.-]", "", str(name)).casefold()


def parse_number(cell: object, decimal: str = ".") -> float | None:
    """NaN for a missing value, and None for text. `decimal` settles what `1,234` and `1.234` mean."""
    if isinstance(cell, int | float):
        return float(cell)
    text = tidy(cell).casefold().replace("\N{MINUS SIGN}", "-")
    if text in NO_NUMBER_WORDS:
        return math.nan
    if _GROUPED[decimal].fullmatch(text):
        text = re.sub(rf"[^\d{decimal}-]", "", text)
    return float(text.replace(",", ".")) if _PLAIN.fullmatch(text) else None


def is_number(cell: object) -> bool:
    number = parse_number(cell)
    return number is not None and not math.isnan(number)


def category_key(cell: object) -> str | None:
    """One spelling for each category: `3.0` is `3`, and `Flat ` is `flat`. None for a missing value."""
    text = tidy(cell).casefold()
    if text in MISSING_WORDS:
        return None
    return f"{parse_number(text):.15g}" if is_number(text) else text


def decimal_mark(cells: list[str], separator: str) -> str:
    """The mark that a file's numbers show; where all could be read both ways, the separator's custom."""
    votes = {".": 0, ",": 0}
    for cell in filter(_GROUPED[","].fullmatch, cells):
        votes[","] += "," in cell or cell.count(".") > 1
    for cell in filter(_GROUPED["."].fullmatch, cells):
        votes["."] += "." in cell or cell.count(",") > 1
    for cell in filter(_PLAIN.fullmatch, cells):
        votes["."] += "." in cell and not _GROUPED[","].fullmatch(cell)
        votes[","] += "," in cell and not _GROUPED["."].fullmatch(cell)
    if votes["."] == votes[","]:
        return "," if separator == ";" and not any("." in cell for cell in cells if is_number(cell)) else "."
    return max(votes, key=votes.__getitem__)


def listed(names: Iterable[str], most: int = 20) -> str:
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
