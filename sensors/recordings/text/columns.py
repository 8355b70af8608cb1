"""The role of each column, judged from the first block of rows: time, counter, selector or signal."""

import math
import re
from dataclasses import dataclass

import numpy as np

from pulsegate.common.arrays import Floats
from pulsegate.common.errors import InputError
from pulsegate.sensors.recordings.channels import Channel, named_kind, words
from pulsegate.sensors.recordings.limits import MAX_RATE_HZ
from pulsegate.sensors.recordings.text.header import SECONDS_PER_UNIT
from pulsegate.sensors.recordings.text.layout import CellType
from pulsegate.sensors.recordings.text.table import Rows
from pulsegate.sensors.recordings.text.timing import tick

_TIME_NAME = re.compile(
    r"time|stamp|epoch|elapsed|clock|tick|zeit|tiempo|temp[os]\b|tijd|czas|время|时间|時間|^ts?\b|date"
)
_COUNTER_NAME = re.compile(
    r"^(n|no|nr|id|idx|index|unnamed.*|count(er)?|n? ?seq\w*|sample( (no|nr|num\w*|index|id))?)$"
)
_SELECTOR_NAME = re.compile(r"^(sensor|channel|ch|device|type|signal|source)( (id|no|name|type))?$")
_LEADS_OFF_NAME = re.compile(r"^lo( ?(plus|minus|[pnm12]))?$|leads? ?off")
_UNIT_NAMES = {
    1.0: "seconds",
    1e-3: "milliseconds",
    1e-6: "microseconds",
    1e-9: "nanoseconds",
    86_400.0: "days",
}
_SLOWEST_HZ = 5


@dataclass(frozen=True)
class TimeColumn:
    channel: Channel
    unit_s: float
    rate_hz: float
    """Roughly, from the first block."""
    evidence: int
    """2: a date, or a name that says time; 1: numbers that rise steadily; 0: a count of samples."""
    unsteadiness: float
    guessed_unit: str = ""


@dataclass(frozen=True)
class Roles:
    signals: list[Channel]
    times: list[TimeColumn]
    leads_off: list[int]

    def time_of(self, signal: Channel) -> TimeColumn | None:
        """The signal's own time column or, if one agrees with it, a steadier one: the device's clock."""
        if not self.times:
            return None

        def closeness(time: TimeColumn) -> tuple[int, int, bool, int]:
            shared = set(words(signal.name).split()) & set(words(time.channel.name).split())
            distance = signal.number - time.channel.number
            return time.evidence, len(shared), distance > 0, -abs(distance)

        own = max(self.times, key=closeness)
        agreeing = [t for t in self.times if t.evidence and abs(t.rate_hz / own.rate_hz - 1) < 0.03]
        return min([own, *agreeing], key=lambda time: round(time.unsteadiness, 1))


def find_selector(channels: list[Channel], rows: Rows) -> tuple[Channel, float] | None:
    """The column that says which of several sensors a row is from, and its value for the first sensor."""
    for channel in channels:
        column = rows.columns.get(channel.number - 1, np.empty(0))[:4000]
        levels, counts = np.unique(column[np.isfinite(column)], return_counts=True)
        if not 2 <= len(levels) <= 8 or np.mean(np.diff(column) != 0) < 0.05:
            continue
        level = levels[np.argmax(counts > 0.8 * counts.max())]
        for other in rows.columns.values():
            mixed = other[: len(column)]
            together, apart = _roughness(mixed), _roughness(mixed[column == level])
            if 0 < apart < 0.3 * together or _SELECTOR_NAME.match(words(channel.name)):
                return channel, float(level)
    return None


def _roughness(values: Floats) -> float:
    steps = np.abs(np.diff(values[np.isfinite(values)]))
    return float(steps.mean()) if len(steps) else 0.0


def assign_roles(
    channels: list[Channel], types: tuple[CellType, ...], rows: Rows, rate_hz: float | None
) -> Roles:
    """`rate_hz` is the rate that the user or the header states, if any."""
    signals, flat, times, leads_off = [], [], [], []
    for channel, kind in zip(channels, types, strict=True):
        if kind not in ("number", "clock"):
            continue
        column = rows.columns[channel.number - 1]
        values = column[np.isfinite(column)]
        name = words(channel.name)
        steps = np.diff(values)
        moving = steps[steps != 0]
        one_way = len(moving) < 20 or abs(np.sign(moving).mean()) > 0.8
        says_time = kind == "clock" or (one_way and bool(_TIME_NAME.search(name) or name in SECONDS_PER_UNIT))
        rises = len(moving) > 0 and np.mean(moving > 0) > 0.9 and (len(moving) > 20 or len(values) < 40)
        if says_time and len(moving) > 20 and np.mean(moving < 0) > 0.9:
            raise InputError(f"its times, in column {channel.number}, run backwards. Sort the rows by time.")
        if says_time or (rises and channel.unit.casefold() not in ("mmhg", "kpa") and _is_steady(values)):
            if time := _time_column(channel, kind, column, says_time, rate_hz):
                times.append(time)
        elif _LEADS_OFF_NAME.search(name) and np.isin(values, (0, 1)).all():
            leads_off.append(channel.number - 1)
        elif len(steps) and np.mean(steps == 1) > 0.7 and np.mean(steps == -1) < 0.01:
            continue  # A counter that wraps.
        elif named_kind(channel.name) or len(np.unique(values[:20_000])) > 4:
            signals.append(channel)
        else:
            flat.append(channel)
    return Roles(signals or flat, times, leads_off)


def _is_steady(values: Floats) -> bool:
    """Whether the values rise at one pace throughout, as a clock does and a cuff being pumped does not."""
    paces = np.diff(values[:: max(len(values) // 16, 1)])
    return bool(np.mean(np.abs(paces - np.median(paces)) <= 0.5 * abs(np.median(paces))) > 0.5)


def _time_column(
    channel: Channel, kind: CellType, column: Floats, says_time: bool, rate_hz: float | None
) -> TimeColumn | None:
    rows = np.flatnonzero(np.isfinite(column))
    values = column[rows]
    changes = np.flatnonzero(np.diff(values))
    if len(changes) < 2:
        return None
    lag = max(len(changes) // 16, 1)
    step = float(
        np.median(
            (values[changes[lag:]] - values[changes[:-lag]]) / (rows[changes[lag:]] - rows[changes[:-lag]])
        )
    )
    if not step > 0:
        return None
    name = words(channel.name)
    unit_s = (
        1.0
        if kind == "clock"
        else next((SECONDS_PER_UNIT[w] for w in name.split()[::-1] if w in SECONDS_PER_UNIT), None)
    )
    unsteadiness = tick(np.diff(values)[changes]) / step
    counts = np.mean(np.diff(values) == 1) > 0.99
    if not says_time and (counts or _COUNTER_NAME.match(name)):
        # A count has no rate of its own, but shows where samples were lost.
        return TimeColumn(channel, 1 / rate_hz, rate_hz, 0, unsteadiness) if rate_hz and counts else None
    if unit_s is None and counts and rate_hz:
        return TimeColumn(channel, 1 / rate_hz, rate_hz, 0, unsteadiness)
    if unit_s is not None and 0.2 < 1 / (step * unit_s) < MAX_RATE_HZ * 2:
        return TimeColumn(channel, unit_s, 1 / (step * unit_s), 2, unsteadiness)
    if kind == "clock":
        return None
    # The units lie a thousandfold apart, so only one gives a rate at which hearts are recorded.
    middle_hz = rate_hz or _SLOWEST_HZ * math.sqrt(1000)
    units_s = [unit for unit in _UNIT_NAMES if unit <= 1 or values[0] > 30_000]
    unit_s = min(units_s, key=lambda unit: abs(math.log(step * unit * middle_hz)))
    if 1e9 < values[0] < 4e9 and step < 2:
        unit_s = 1.0  # Unix time
    return TimeColumn(channel, unit_s, 1 / (step * unit_s), 1 + says_time, unsteadiness, _UNIT_NAMES[unit_s])
