"""What the lines above the rows say: column names, units, the rate and the kind of signal.

These lines may hold a name or a birth date, so nothing is taken from them but what is listed here.
"""

import re
from dataclasses import dataclass, replace

import msgspec

from pulsegate.recordings.channels import Channel, kind_mentioned, named_kind
from pulsegate.recordings.text import cells
from pulsegate.recordings.text.layout import SPACES, Layout, split
from pulsegate.sensors.chunks import SignalKind

SECONDS_PER_UNIT = {
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds", "seg", "sek"], 1.0),
    **dict.fromkeys(["ms", "msec", "millis", "millisecond", "milliseconds"], 1e-3),
    **dict.fromkeys(["us", "μs", "usec", "micros", "microsecond", "microseconds"], 1e-6),
    **dict.fromkeys(["ns", "nanos", "nanosecond", "nanoseconds"], 1e-9),
    **dict.fromkeys(["min", "minutes"], 60.0),
}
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
_FIGURE = r"(\d{1,6}(?:[.,]\d+)?)"
_RATE_PATTERNS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"(?:sampl\w{{0,4}} ?(?:rate|freq\w*)|samples?[ _]per[ _]second|\bfs\b|\bsps\b)"
        rf"[^\d\n]{{0,16}}(?<![a-z]){_FIGURE} ?(k(?=hz))?",
        rf"(?<![\d.]){_FIGURE}[ \"\u00a0,;]{{0,3}}(k)?"
        r"(?:hz|her[tc]\w*|sps|samples?/s|гц|герц|赫|ヘルツ|헤르츠)",
        rf"^\W*(?:rate|frequency)\W{{1,4}}(?:hz\W{{1,4}})?{_FIGURE}()\W*$",
    )
]
_INTERVAL_PATTERNS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"(?:\binterval|sampl\w{{0,4}} ?(?:period|interval))[^\d\n]{{0,12}}{_FIGURE} ?([a-zµ]+)",
        rf"(?<![\d.]){_FIGURE} ?([a-zµ]+)/sample",
    )
]
_NOT_THE_RATE = re.compile(r"(?i)filt|notch|mains|pass\b|cut|band|power|[hl]pf|netz")
_LONGEST_LINE = 20_000


@dataclass(frozen=True)
class Header:
    channels: list[Channel]
    rate_hz: float | None
    kind: SignalKind | None


def is_numbered_header(line: str, layout: Layout) -> bool:
    """Whether a line is `,0,1` or `0,1`, as pandas names the columns of a bare array."""
    row = split(line, layout.separator)
    numbers = row[1:] if row[:1] == [""] else row
    return len(row) > 1 and numbers == [str(number) for number in range(len(numbers))]


def read_header(lines: list[str], layout: Layout) -> Header:
    lines = [line.strip()[:_LONGEST_LINE] for line in lines if re.search(r"\w", line)]
    width = len(layout.types)
    names, above = _column_names(lines, layout)
    names = _described_names(lines, width) or names
    if any(layout.labels):
        names = [label or name for label, name in zip(layout.labels, names, strict=True)]
    shared_unit = next(filter(None, (_unit_in(line) for line in reversed(above) if len(line) < 40)), "")
    channels = [
        Channel(index + 1, name[:60], _unit_in(name) or shared_unit) for index, name in enumerate(names)
    ]
    if width == 1 and not layout.labels:
        # The line above a single column may be a title that names someone, so only its meaning is kept.
        named = named_kind(names[0])
        channels = [replace(channels[0], name=named[1] if named else "")]
    kind = kind_mentioned(" ".join(line for line in above if not _PERSONAL.match(line)))
    if kind is None and shared_unit.casefold() in ("uv", "μv", "\ufffdv"):
        kind = "ecg"
    return Header(channels, _stated_rate(lines + names), kind)


def _column_names(lines: list[str], layout: Layout) -> tuple[list[str], list[str]]:
    """The names, each followed by what a row of units adds to it, and the lines above them."""
    width = len(layout.types)
    units = [""] * width
    for depth, line in enumerate(reversed(lines[-12:]), start=1):
        commented = line.startswith(("#", "%", "//"))
        row = _as_names(re.sub(r"^[#%/]+\s*(?:(?i:format|columns?|fields)\s*[:=]\s*)?", "", line), layout)
        if row and width > 1 and not any(units) and all(map(_UNIT_CELL.fullmatch, row)):
            units = row
        elif row and not (width <= 2 and _PERSONAL.search(row[0])):
            known = any(named_kind(name) or re.search(r"(?i)time|sample", name) for name in row)
            if known or (depth == 1 + any(units) and not commented):
                named = [
                    f"{name} ({unit.strip('()[]')})" if unit else name
                    for name, unit in zip(row, units, strict=True)
                ]
                return named, lines[:-depth] + lines[len(lines) - depth + 1 :] + [line] * (width == 1)
    return units, lines


def _as_names(line: str, layout: Layout) -> list[str] | None:
    width = len(layout.types)
    rows = [
        split(line, separator, '"' in line)
        for separator in (layout.separator, ",", "\t", ";")
        if separator != SPACES
    ]
    rows += [re.split(r"\s{2,}", line), re.split(r"\s+(?![(\[])", line)]
    rows += [["", *row] for row in rows if layout.types[0] == "clock" or layout.separator == "\t"]
    for row in rows:
        named = row[:width]
        # Names may go on past the last column that has values.
        fits = not any(row[width:]) or (row is rows[0] and layout.separator != SPACES and not layout.sentence)
        if len(named) == width and fits and not any(map(_is_value, named)):
            return named
    return None


def _is_value(cell: str) -> bool:
    return any(pattern.fullmatch(cell) for pattern in (cells.NUMBER_CELL, cells.DATE_CELL, cells.CLOCK_CELL))


class _Device(msgspec.Struct):
    column: list[str]
    sensor: list[str]


def _described_names(lines: list[str], width: int) -> list[str] | None:
    """Names from an OpenSignals header, which says in JSON what each device's inputs are wired to."""
    for line in lines:
        try:
            devices = msgspec.json.decode(line.lstrip("# "), type=dict[str, _Device]).values()
        except (msgspec.DecodeError, RecursionError):
            continue
        names = []
        for device in devices:
            inputs = device.column[len(device.column) - len(device.sensor) :]
            names += device.column[: len(device.column) - len(inputs)]
            names += [f"{name} {sensor}" for name, sensor in zip(inputs, device.sensor, strict=False)]
        if len(names) == width:
            return names
    return None


def _unit_in(text: str) -> str:
    found = _UNIT_IN_NAME.search(text.rstrip(",;\t"))
    return found[1] if found and (found.start(1) > 0 or len(text) > 1) else ""


def _stated_rate(lines: list[str]) -> float | None:
    plain = [line for line in lines if not _NOT_THE_RATE.search(line)]
    for pattern, searched in zip(_RATE_PATTERNS, (lines, plain, plain), strict=True):
        for line in searched:
            if (found := pattern.search(line)) and (figure := float(found[1].replace(",", "."))):
                # No recording has one sample a second: 1,000 Hz is a thousand.
                grouped = re.fullmatch(r"\d[.,]\d{3}", found[1])
                return figure * (1000 if found[2] or grouped else 1)
    for pattern in _INTERVAL_PATTERNS:
        for line in plain:
            if (found := pattern.search(line)) and (unit_s := SECONDS_PER_UNIT.get(found[2].casefold())):
                interval_s = float(found[1].replace(",", ".")) * unit_s
                return 1 / interval_s if interval_s else None
    return None
