"""Whether a file writes one and a half as 1.5 or as 1,5."""

import re
from collections import Counter
from collections.abc import Iterable

_DIGITS_AND_MARKS = re.compile(r"[-+]?[\d.,' \u00a0\u202f]*\d[.,]?(?:[eE][-+]?\d+)?")
_EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


def other_mark(mark: str) -> str:
    return "," if mark == "." else "."


def shown_decimal_mark(cells: Iterable[str]) -> str | None:
    """None where no number settles it: `1,234` can be read both ways."""
    votes: Counter[str] = Counter()
    for cell in filter(_DIGITS_AND_MARKS.fullmatch, cells):
        last = max(cell.rfind("."), cell.rfind(","))
        if last >= 0 and not _EITHER_WAY.fullmatch(cell):
            mark = cell[last]
            if cell.count(mark) == 1:
                votes[mark] += 1
            elif all(len(group) == 3 for group in cell.split(mark)[1:]):  # Not a date like 31.01.2024.
                votes[other_mark(mark)] += 1
    return None if votes["."] == votes[","] else max(".,", key=votes.__getitem__)
