"""What one cell of a table means, however it was typed."""

import math
import re
import unicodedata
from collections.abc import Iterable

from pulsegate.common.tabular.cells import MISSING_CELL, NO_NUMBER_CELL, shown_decimal_mark

_PLAIN = re.compile(r"[+-]?(\d+(?:[.,]\d*)?|[.,]\d+)(e[+-]?\d+)?")
_WITH_UNIT = re.compile(r"([+-]?[\d.,]*\d) ?((?:[^\W\d]|[%°$£€¥])[^\s\d]*[23]?)")
_GROUPED = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}([, '\u2019]\d{3})+(\.\d*)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}([. '\u2019]\d{3})+(,\d*)?"),
}


def tidy(cell: object) -> str:
    return "" if cell is None else " ".join(str(cell).split())


def _folded(cell: object) -> str:
    return unicodedata.normalize("NFKC", tidy(cell)).casefold()


def name_key(name: object) -> str:
    """`Max HR`, `max_hr` and `MaxHR` name the same column."""
    return re.sub(r"[\s_.-]", "", _folded(name))


def parse_number(cell: object, decimal: str = ".") -> float | None:
    """NaN for a missing value, and None for text. `decimal` settles what `1,234` and `1.234` mean."""
    if isinstance(cell, int | float):
        return float(cell)
    text = _folded(cell).replace("\N{MINUS SIGN}", "-")
    if NO_NUMBER_CELL.fullmatch(text):
        return math.nan
    if _GROUPED[decimal].fullmatch(text):
        text = re.sub(rf"[^\d{decimal}-]", "", text)
    return float(text.replace(",", ".")) if _PLAIN.fullmatch(text) else None


def split_unit(cell: object) -> tuple[float, str] | None:
    """`140 mmHg` as (140, "mmhg"); None for any other kind of cell."""
    match = _WITH_UNIT.fullmatch(re.sub(r"^([$£€¥]) ?(.*)", r"\2\1", _folded(cell)))
    number = match and parse_number(match[1])
    return (number, match[2]) if match and number is not None else None


def is_number(cell: object) -> bool:
    number = parse_number(cell)
    return number is not None and not math.isnan(number)


def category_key(cell: object) -> str | None:
    """One spelling for each category: `3.0` is `3`, and `Flat ` is `flat`. None for a missing value."""
    text = _folded(cell)
    if MISSING_CELL.fullmatch(text):
        return None
    return f"{parse_number(text):.15g}" if is_number(text) else text.removesuffix(".")


def decimal_mark(cells: list[str], separator: str) -> str:
    """The mark that a file's numbers show; where all could be read both ways, the separator's custom."""
    has_points = any("." in cell and is_number(cell) for cell in cells)
    return shown_decimal_mark(cells) or ("," if separator == ";" and not has_points else ".")


def listed(names: Iterable[str], most: int = 20) -> str:
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
