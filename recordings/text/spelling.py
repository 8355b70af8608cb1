"""Unusual spellings of times and numbers, which would otherwise be split into columns or skipped."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain

from pulsegate.common.errors import InputError

_AS_ASCII = {code + 0xFEE0: code for code in range(ord("!"), ord("~") + 1)} | {0x2013: ord("-")}
"""Full-width forms, and the en dash as a minus."""
_ASCII = bytes(range(128))

_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_SIXTY = r"[0-5]\d"
_TIMES_WITHOUT_COLONS = [
    re.compile(rf"(?<![\w.:-]){pattern}(?:[-_.](?P<fraction>\d{{1,9}}))?(?![\d:])")
    for pattern in (
        r"(?:(?P<date>\d{1,4}[-_./]\d\d?[-_./]\d{1,4})[-_T ])?"
        rf"(?P<hour>\d\d?)(?P<mark>[-_.])(?P<minute>{_SIXTY})(?P=mark)(?P<second>{_SIXTY})",
        rf"(?P<date>\d{{8}})[-_T](?P<hour>[0-2]\d)(?P<minute>{_SIXTY})(?P<second>{_SIXTY})",
    )
]

_EMPATICA_START = r"\A(?:1\d{9}(?:\.0+)?|\d{4}-\d\d-\d\d [\d:]{8})"
_EMPATICA_RATE = re.compile(rf"{_EMPATICA_START}\n(64|(?:1|4|32|64)(?=\.))(?:\.0+)?\n")
_EMPATICA_IBI = re.compile(rf"{_EMPATICA_START}, ?IBI\n")
"""Its files have the start time, and the rate, where others have their first values."""

_BRACKETED_NUMBER = re.compile(r"\([.,]?\d[\d.,]*+\)")
_TRAILING_MINUS = re.compile(r"-(?<=\d-)(?![\w>-])")
_NEGATIVE = "\x01"
_NOT_SHAPE = str.maketrans("", "", "-+., ")
_FEWEST_LINES = 3
"""The first and the last line may be cut."""
_MOST_IN_A_LINE = 50


def respelled(blocks: Iterator[str]) -> Iterator[str]:
    """The blocks with ASCII digits, and with times as `12:34:56.789`."""
    blocks = map(_as_ascii, blocks)
    first = _EMPATICA_IBI.sub("time,IBI\n", _EMPATICA_RATE.sub(r"# sample rate \1\nBVP\n", next(blocks, "")))
    time = next((pattern for pattern in _TIMES_WITHOUT_COLONS if _advances(pattern, first)), None)
    for block in chain([first], blocks):
        block = time.sub(_with_colons, block) if time else block
        _refuse_accounting_negatives(block)
        yield block


def _as_ascii(block: str) -> str:
    """Translating is slow, so a garbled byte or a µ must not set it off."""
    others = "" if block.isascii() else block.encode().translate(None, _ASCII).decode()
    return block if _AS_ASCII.keys().isdisjoint(map(ord, set(others))) else block.translate(_AS_ASCII)


def _advances(time: re.Pattern[str], text: str) -> bool:
    """A date such as `31.01.24` fits too, but takes two values at most, and one in a header comes once."""
    if not any(map(time.search, set(text.encode().translate(_AS_ZEROS).decode().split("\n")))):
        return False  # Far quicker than a search of every line.
    row_counts = Counter(found.group("hour", "minute", "second") for found in time.finditer(text))
    return sum(count > 1 for count in row_counts.values()) > 2


def _with_colons(time: re.Match[str]) -> str:
    date = time["date"] or ""
    date = f"{date[:4]}-{date[4:6]}-{date[6:]}" if date.isdigit() else date.replace("_", "-")
    fraction = f".{time['fraction']}" if time["fraction"] else ""
    return f"{date} {time['hour']}:{time['minute']}:{time['second']}{fraction}".lstrip()


def _refuse_accounting_negatives(block: str) -> None:
    """Marks that every like line has are punctuation. Those that come and go are signs."""
    marked = _TRAILING_MINUS.sub(_NEGATIVE, _BRACKETED_NUMBER.sub(f"0{_NEGATIVE}", block))
    if _NEGATIVE not in marked:
        return
    lines = Counter(re.sub(r"\d+", "0", marked.translate(_NOT_SHAPE)).split("\n"))
    alike: Counter[tuple[str, int]] = Counter()
    for line, count in lines.items():
        alike[re.sub(f"[0{_NEGATIVE}]+", "0", line), line.count(_NEGATIVE)] += count
    shapes = [shape for (shape, _), count in alike.items() if count >= _FEWEST_LINES]
    if len(set(shapes)) < len(shapes) or max(signs for _, signs in alike) > _MOST_IN_A_LINE:
        raise InputError("it seems to write negative numbers as (1.5) or 1.5-. Save them as -1.5.")
