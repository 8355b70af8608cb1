"""What one cell can be, however it was typed."""

import re
from collections import Counter
from collections.abc import Iterable

NUMBER = r"(?>[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)"
_DATE = r"(?:\d{1,4}[-/. ](?:\d{1,2}|[^\W\d]{3,9}\.?)[-/. ]\d{1,4}|[^\W\d]{3,9} \d{1,2},? \d{4})"
_TIME = r"\d{1,3}:\d\d:\d\d(?:[.:]\d+|,\d{3}(?=[\s\]]))?"
STAMP = rf"(?>(?:{_DATE}[ T_])?{_TIME}(?: ?[AaPp][Mm]\b)?(?:Z|[-+]\d\d:?\d\d\b)?)"
LEADS_OFF = (
    r"(?i:!+|[^\d\n]{0,20}?(?:leads?|electrodes?)[ _-]?(?:are |is )?"
    r"(?:off|disconnected|not connected)[^\d\n]{0,40})"
)

NUMBER_CELL = re.compile(r"[-+]?[.,]?[0-9][0-9.,]*(?:[eE][-+]?[0-9]+)?")
DATE_CELL = re.compile(rf"\[?{_DATE},?")
CLOCK_CELL = re.compile(
    rf"\[?(?:{_DATE},?[ T_-])?\d{{1,4}}:\d\d(?::\d\d)?(?:[.,:]\d+)?"
    rf"(?: ?[AaPp][Mm])?(?: ?(?:Z|UTC|[-+]\d\d:?\d\d))?(?: {_DATE})?\]?"
)
LEADS_OFF_CELL = re.compile(LEADS_OFF)
MISSING_CELL = re.compile(r'(?i)-*|[?.]|n[/.]?a\.?|nan|<na>|null|""|#(n/?[av]|[a-z/0]+[!?])')
NO_NUMBER_CELL = re.compile(rf"{MISSING_CELL.pattern}|none|unknown|missing|[-+]?inf(inity)?|ovf")
"""The added words may be real answers in a column of categories."""

_DIGITS_AND_MARKS = re.compile(r"[-+]?[\d.,' \u00a0\u202f]*\d[.,]?(?:[eE][-+]?\d+)?")
_EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


def has_no_value(cell: str) -> bool:
    return bool(NO_NUMBER_CELL.fullmatch(cell) or LEADS_OFF_CELL.fullmatch(cell))


def is_value(cell: str) -> bool:
    return any(pattern.fullmatch(cell) for pattern in (NUMBER_CELL, DATE_CELL, CLOCK_CELL))


def other_mark(mark: str) -> str:
    return "," if mark == "." else "."


def shown_decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark in 1.5 or in 1,5. None where no number settles it: `1,234` can be read both ways."""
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
