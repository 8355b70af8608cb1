"""What the lines above the rows say: column names, units, the rate and the kind of signal.

These lines may hold a name or a birth date, so nothing is taken from them but what is listed here.
"""

import re
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from itertools import pairwise

import msgspec

from pulsegate.common.errors import InputError
from pulsegate.common.tabular.cells import LEADS_OFF_CELL
from pulsegate.common.tabular.structure import Row, find_header
from pulsegate.recordings.channels import Channel, meaning_of
from pulsegate.recordings.limits import MAX_HEADER_LINES
from pulsegate.recordings.rows import SECONDS_PER_UNIT, Header
from pulsegate.sensors.text.layout import COMMENT_MARKS, Layout

_SIGNAL_UNIT = r"[mµμun\ufffd]?V|mmHg|kPa"
_UNIT_IN_NAME = re.compile(rf"(?i)(?:^|[\s_(\[/,;:\"])({_SIGNAL_UNIT})[\s)\]\"]*$")
_UNIT_CELL = re.compile(
    rf"(?i)[(\[]?(?:{_SIGNAL_UNIT}|[\d.]* ?(?:{'|'.join(SECONDS_PER_UNIT)})|hh:mm.*|nu|a\.?u\.?|adu|counts?"
    r"|no_units|units?|%|-|bpm)?[)\]]?"
)
_PERSONAL = re.compile(
    r"(?i)\b(name|nom|nombre|nome|naam|navn|namn|patient\w*|paciente|subject|user|birth\w*|dob|born|geburt\w*)\b"
    r"|имя|名前|姓名|이름"
)
_FIGURE = r"(?<![\d.])(\d{1,6}(?:[.,]\d+)?)"
_HERTZ = r"(?:hz|her[tc]\w*|sps|samples?/s|гц|герц|赫|ヘルツ|헤르츠)"
_NAMED_RATE = re.compile(
    r"(?i)(?:sampl\w{0,4}[ _]?(?:rate|freq\w*)|samples?[ _]per[ _]second|\bfs\b|\bsps\b"
    rf"|^\W*(?:rate|frequency)\b)[^\d\n]{{0,16}}(?<![a-z]){_FIGURE} ?(k(?=hz))?"
)
_INTERVAL = re.compile(
    rf"(?i)(?:(?:\binterval|sampl\w{{0,4}} ?(?:period|interval))[^\d\n]{{0,12}}|(?=[\d.,]+ ?[a-zµ]+/sample))"
    rf"{_FIGURE} ?([a-zµ]+)"
)
_ANY_FREQUENCY = re.compile(rf"(?i){_FIGURE}[ \"\u00a0,;]{{0,3}}(k)?{_HERTZ}")
_NOT_THE_RATE = re.compile(
    r"(?i)filt|notch|mains|pass\b|cut|band|power|\b[hlb]pf?\b|netz|\bbw\b|respons|(?<![\d.])[56]0 ?hz"
    r"|(?:(?:\d|hz|\bdc) ?(?:[-~/…]|\.\.+|to|bis)|[<>≤≥]) ?[\d.,]+ ?k?hz"
)
"""Words and forms for a filter or the mains, such as `.05 - 150 Hz`."""
_START = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(?:\.\d+)?(?:Z| ?[-+]\d\d:?\d\d)?")


def read_header(lines: list[str], layout: Layout) -> tuple[Header, int]:
    """The header, and the number of the first line after it."""
    lines, width = lines[: MAX_HEADER_LINES + 1], len(layout.types)
    named, start = find_header(map(layout.cells_of, lines), layout.types)
    repeated = (n for n, (line, next_line) in enumerate(pairwise(lines[:start])) if line == next_line)
    start = next((n for n in repeated if LEADS_OFF_CELL.fullmatch(lines[n].strip())), start)
    if start is None:
        raise InputError(f"it has no row of numbers within the first {MAX_HEADER_LINES} lines, the limit.")
    text = {n: line.strip()[:20_000] for n, line in enumerate(lines[:start]) if re.search(r"\w", line)}
    dated = [lines[start], *(line for line in text.values() if re.search(r"(?i)record|start|aufz", line))]
    names = _column_names({n: layout.cells_of(lines[n]) for n in named if n in text}, text, width)
    titles = list(text.values())
    names = _opensignals_names(titles, width) or _biopac_names(titles, width) or names
    if any(layout.labels):
        names = [label or name for label, name in zip(layout.labels, names, strict=True)]
    shared_unit = next(filter(None, (_unit_in(line) for line in reversed(titles) if len(line) < 40)), "")
    channels = [Channel(n, name[:60], _unit_in(name) or shared_unit) for n, name in enumerate(names, 1)]
    if width == 1 and not layout.labels:
        # The line above a single column may be a title that names someone, so only its meaning is kept.
        channels = [replace(channels[0], name=meaning_of(names[0]))]
    is_microvolts = shared_unit.casefold() in ("uv", "μv", "\ufffdv")
    return Header(
        channels=channels,
        types=layout.types,
        rate_hz=_stated_rate(titles + names),
        title=" ".join([line for line in titles if not _PERSONAL.match(line)] + ["ecg"] * is_microvolts),
        started=_first_date(dated),
        is_sparse=layout.sentence is not None,
    ), start


def _column_names(candidates: dict[int, Row], text: dict[int, str], width: int) -> list[str]:
    """The names, each followed by what a row of units adds to it. Their line leaves `text`."""
    units = [""] * width
    for depth, number in enumerate(list(text)[:-13:-1]):
        row = candidates.get(number)
        if row and width > 1 and not any(units) and all(map(_UNIT_CELL.fullmatch, row)):
            units = row
        elif row and not (width <= 2 and _PERSONAL.search(row[0])):
            is_known = any(meaning_of(name) or re.search(r"(?i)time|sample", name) for name in row)
            if is_known or (depth == any(units) and not text[number].startswith(COMMENT_MARKS)):
                if width > 1:
                    del text[number]
                return [
                    f"{name} ({unit.strip('()[]')})" if unit else name
                    for name, unit in zip(row, units, strict=True)
                ]
    return units


class _Device(msgspec.Struct):
    column: list[str]
    sensor: list[str]


def _opensignals_names(lines: list[str], width: int) -> list[str] | None:
    """Its header says in JSON what each device's inputs, which are its last columns, are wired to."""
    for line in lines:
        with suppress(msgspec.DecodeError, RecursionError):
            names = []
            for device in msgspec.json.decode(line.lstrip("# "), type=dict[str, _Device]).values():
                sensors = [""] * (len(device.column) - len(device.sensor)) + device.sensor
                names += [
                    f"{name} {sensor}".strip() for name, sensor in zip(device.column, sensors, strict=False)
                ]
            if len(names) == width:
                return names
    return None


def _biopac_names(lines: list[str], width: int) -> list[str] | None:
    """Under `2 channels`, each has a line with its name and one with its unit. Times may come first."""
    for number, line in enumerate(lines):
        if (count := re.fullmatch(r"(\d{1,2}) channels?", line)) and width - int(count[1]) in (0, 1):
            described = lines[number + 1 : number + 1 + 2 * int(count[1])]
            names = [f"{name} ({unit})" for name, unit in zip(described[::2], described[1::2], strict=False)]
            return ["time"] * (width - len(names)) + names
    return None


def _unit_in(text: str) -> str:
    found = _UNIT_IN_NAME.search(text.rstrip(",;\t"))
    return found[1] if found and (found.start(1) > 0 or len(text) > 1) else ""


def _stated_rate(lines: list[str]) -> float | None:
    """A figure in hertz that is not called the rate counts only if it is the one figure that could be."""
    named = [
        found for line in lines if (found := _NAMED_RATE.search(line)) and not _NOT_THE_RATE.search(found[0])
    ]
    for found in filter(None, map(_INTERVAL.search, [] if named else lines)):
        if interval_s := float(found[1].replace(",", ".")) * SECONDS_PER_UNIT.get(found[2].casefold(), 0):
            return 1 / interval_s
    unnamed = [
        found for line in lines if not _NOT_THE_RATE.search(line) for found in _ANY_FREQUENCY.finditer(line)
    ]
    # No recording has one sample a second: 1,000 Hz is a thousand.
    rates_hz = {
        float(found[1].replace(",", "."))
        * (1000 if found[2] or re.fullmatch(r"\d[.,]\d{3}", found[1]) else 1)
        for found in named[:1] or unnamed
    }
    return rates_hz.pop() or None if len(rates_hz) == 1 else None


def _first_date(lines: list[str]) -> datetime | None:
    for found in filter(None, map(_START.search, lines)):
        with suppress(ValueError):
            return datetime.fromisoformat(re.sub(r" (?=[-+])", "", found[0]))
    return None
