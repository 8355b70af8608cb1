"""What one cell of a text recording can be."""

import re
from collections import Counter
from collections.abc import Iterable

NUMBER = r"(?>[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)"
_DATE = r"(?:\d{1,4}[-/. ](?:\d{1,2}|[^\W\d]{3,9}\.?)[-/. ]\d{1,4}|[^\W\d]{3,9} \d{1,2},? \d{4})"
_TIME = r"\d{1,3}:\d\d:\d\d(?:[.:]\d+|,\d{3}(?=[\s\]]))?"
STAMP = rf"(?>(?:{_DATE}[ T_])?{_TIME}(?: ?[AaPp][Mm]\b)?(?:Z|[-+]\d\d:?\d\d\b)?)"

NUMBER_CELL = re.compile(r"[-+]?[.,]?[0-9][0-9.,]*(?:[eE][-+]?[0-9]+)?")
DATE_CELL = re.compile(rf"\[?{_DATE},?")
CLOCK_CELL = re.compile(
    rf"\[?(?:{_DATE},?[ T_-])?\d{{1,4}}:\d\d(?::\d\d)?(?:[.,:]\d+)?"
    rf"(?: ?[AaPp][Mm])?(?: ?(?:Z|UTC|[-+]\d\d:?\d\d))?(?: {_DATE})?\]?"
)
MISSING_CELL = re.compile(r"(?i)-+|\?|nan?|n/a|null|none|[-+]?inf(?:inity)?|ovf|#[A-Z/0]+[!?]?|\"\"")
LEADS_OFF = (
    r"(?i:!+|[^\d\n]{0,20}?(?:leads?|electrodes?)[ _-]?(?:are |is )?"
    r"(?:off|disconnected|not connected)[^\d\n]{0,40})"
)
LEADS_OFF_CELL = re.compile(LEADS_OFF)

_GROUPED = re.compile(r"[-+]?[1-9][0-9]{0,2}([.,])[0-9]{3}")
_PADDED = re.compile(r"0[0-9]+")


def has_no_value(cell: str) -> bool:
    return not cell or bool(MISSING_CELL.fullmatch(cell) or LEADS_OFF_CELL.fullmatch(cell))


def decimal_mark(numbers: Iterable[str]) -> str:
    """The mark before the fraction; the other one of point and comma then groups thousands."""
    votes: Counter[str] = Counter()
    unsure: Counter[str] = Counter()
    small_integers = 0
    for number in numbers:
        last = max(number.rfind("."), number.rfind(","))
        if last < 0:
            small_integers += len(number.lstrip("+-")) <= 3
        elif _GROUPED.fullmatch(number):
            unsure[number[last]] += 1
        else:
            votes[other_mark(number[last]) if number.count(number[last]) > 1 else number[last]] += 1
    if votes:
        return votes.most_common(1)[0][0]
    if not unsure:
        return "."
    # Beside 987, and with no 0.987 or 1.2 anywhere, 1.023 is a thousand and twenty-three.
    mark = unsure.most_common(1)[0][0]
    return other_mark(mark) if small_integers > 1 else mark


def other_mark(mark: str) -> str:
    return "," if mark == "." else "."


def is_split_number(left: list[str], right: list[str]) -> bool:
    """Whether two columns are halves of a number: a fraction may start with 0, or never end in it."""
    pairs = [
        (whole, part)
        for whole, part in zip(left, right, strict=True)
        if NUMBER_CELL.fullmatch(whole) and part
    ]
    if not all(whole.lstrip("+-").isdigit() and part.isdigit() for whole, part in pairs):
        return False
    wholes, parts = {whole for whole, _ in pairs}, {part for _, part in pairs}
    if any(map(_PADDED.fullmatch, wholes)):
        return False
    padded = sum(bool(_PADDED.fullmatch(part)) for part in parts)
    never_round = (
        len(parts) > 100
        and not any(part.endswith("0") for part in parts)
        and len({p[-1] for p in parts}) == 9
    )
    return "-0" in wholes or padded > 2 or never_round
