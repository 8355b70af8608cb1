"""What one cell of a text recording can be."""

import re

from pulsegate.common.decimals import other_mark, shown_decimal_mark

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

_SMALL_INTEGER = re.compile(r"[-+]?[0-9]{1,3}")
_PADDED = re.compile(r"0[0-9]+")


def has_no_value(cell: str) -> bool:
    return not cell or bool(MISSING_CELL.fullmatch(cell) or LEADS_OFF_CELL.fullmatch(cell))


def decimal_mark(numbers: list[str]) -> str:
    """The mark before the fraction; the other one of point and comma then groups thousands."""
    if shown := shown_decimal_mark(numbers):
        return shown
    mark = "," if sum("," in number for number in numbers) > sum("." in number for number in numbers) else "."
    has_marks = any(mark in number for number in numbers)
    # Beside 987, and with no 0.987 or 1.2 anywhere, 1.023 is a thousand and twenty-three.
    small_integers = sum(bool(_SMALL_INTEGER.fullmatch(number)) for number in numbers)
    return other_mark(mark) if has_marks and small_integers > 1 else mark


def is_split_number(left: list[str], right: list[str]) -> bool:
    """Whether two columns are halves of a number: a fraction may start with 0, or never end in it."""
    pairs = [(whole, part) for whole, part in zip(left, right, strict=True) if part]
    integers = [(whole, part) for whole, part in pairs if whole.lstrip("+-").isdigit() and part.isdigit()]
    wholes, parts = {whole for whole, _ in integers}, {part for _, part in integers}
    if len(integers) < 0.8 * len(pairs) or any(map(_PADDED.fullmatch, wholes)):
        return False
    padded = sum(bool(_PADDED.fullmatch(part)) for part in parts)
    never_round = len(parts) > 100 and {part[-1] for part in parts} == set("123456789")
    return "-0" in wholes or padded > 2 or never_round
