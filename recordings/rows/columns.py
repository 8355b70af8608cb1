"""The role of each column, judged from the first block of rows: time, counter, lead-off pin or signal."""

import math
import re
from typing import NamedTuple

import numpy as np

from pulsegate.common.arrays import Floats
from pulsegate.common.errors import InputError
from pulsegate.common.tabular.structure import CellType
from pulsegate.recordings.channels import TEST_WAVE, Channel
from pulsegate.recordings.limits import MAX_RATE_HZ
from pulsegate.recordings.rows import SECONDS_PER_UNIT, Header, Rows
from pulsegate.recordings.rows.timing import tick, unpacked_clock_s
from pulsegate.sensors.text.names import LEADS_OFF_NAME, named_kind, words

TIME_NAME = re.compile(
    r"time|stamp|epoch|elapsed|clock|tick|zeit|tiempo|temp[os]\b|tijd|czas|время|时间|時間|^ts?\b|date"
)
_COUNTER_NAME = re.compile(
    r"^(n|no|nr|id|idx|index|unnamed.*|count(er)?|n? ?seq\w*|sample( (no|nr|num\w*|index|id))?)$"
)
_UNIT_NAMES = {
    1.0: "seconds",
    1e-3: "milliseconds",
    1e-6: "microseconds",
    1e-9: "nanoseconds",
    86_400: "days",
}
_SLOWEST_HZ = 5
_EARLIEST_SPREADSHEET_DAY = 30_000


class TimeColumn(NamedTuple):
    channel: Channel
    unit_s: float
    rate_hz: float
    """Roughly, from the first block."""
    evidence: int
    """2: a date, or a name that says time; 1: numbers that rise steadily; 0: a count of samples."""
    unsteadiness: float
    guessed_unit: str = ""


class Roles(NamedTuple):
    signals: list[Channel]
    times: list[TimeColumn]
    leads_off: list[int]

    def as_runs(self) -> "Roles":
        """The roles once the signal columns have turned out to be runs of samples of one signal."""
        times = [t._replace(rate_hz=t.rate_hz * len(self.signals)) for t in self.times if t.evidence]
        return Roles(self.signals[:1], times, self.leads_off)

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


def assign_roles(header: Header, rows: Rows, rate_hz: float | None) -> Roles:
    """`rate_hz` is the rate that the user or the header states, if any."""
    signals, flat, times, leads_off = [], [], [], []
    for channel, kind in zip(header.channels, header.types, strict=True):
        if kind not in ("number", "clock"):
            continue
        column = _with_clock_unpacked(rows.columns[channel.index])
        values = column[np.isfinite(column)]
        name = words(channel.name)
        steps = np.diff(values)
        moving = steps[steps != 0]
        one_way = len(moving) < 20 or abs(np.sign(moving).mean()) > 0.8
        says_time = kind == "clock" or (one_way and bool(TIME_NAME.search(name) or name in SECONDS_PER_UNIT))
        rises = len(moving) > 0 and np.mean(moving > 0) > 0.9 and (len(moving) > 20 or len(values) < 40)
        if says_time and len(moving) > 20 and np.mean(moving < 0) > 0.9:
            raise InputError(f"its times, in column {channel.number}, run backwards. Sort the rows by time.")
        may_be_time = channel.unit.casefold() not in ("mmhg", "kpa") and not TEST_WAVE.search(name)
        if says_time or (rises and may_be_time and _is_steady(values)):
            if time := _time_column(channel, kind, column, says_time, rate_hz):
                times.append(time)
        elif LEADS_OFF_NAME.search(name) and np.isin(values, (0, 1)).all():
            leads_off.append(channel.index)
        elif len(steps) and np.mean(steps == 1) > 0.7 and np.mean(steps == -1) < 0.01:
            continue  # A counter that wraps.
        elif named_kind(channel.name) or len(np.unique(values[:20_000])) > 4:
            signals.append(channel)
        else:
            flat.append(channel)
    return Roles(signals or flat, times, leads_off)


def _with_clock_unpacked(column: Floats) -> Floats:
    """`HHMMSS.f` as seconds and `HHMMSSfff` as milliseconds, so that they rise steadily; others unchanged."""
    for per_second in (1, 1e3, 1e6):
        if (times_s := unpacked_clock_s(column[np.isfinite(column)] / per_second, tick_s=1)) is not None:
            column = column.copy()
            column[np.isfinite(column)] = np.unwrap(times_s, period=86_400) * per_second
            break
    return column


def _is_steady(values: Floats) -> bool:
    """Whether the values rise at one pace throughout, as a clock does and a cuff being pumped does not."""
    paces = np.diff(values[:: max(len(values) // 16, 1)])
    return bool(np.mean(np.abs(paces - np.median(paces)) <= 0.5 * abs(np.median(paces))) > 0.5)


def _time_column(
    channel: Channel, kind: CellType, column: Floats, says_time: bool, stated_hz: float | None
) -> TimeColumn | None:
    rows = np.flatnonzero(np.isfinite(column))
    values = column[rows]
    steps = np.diff(values)
    changes = np.flatnonzero(steps)
    lag = max(len(changes) // 16, 1)
    early, late = changes[:-lag], changes[lag:]
    step = float(np.median((values[late] - values[early]) / (rows[late] - rows[early]))) if len(late) else 0
    if not step > 0:
        return None
    name = words(channel.name)
    unsteadiness = tick(steps[changes]) / step

    named_units_s = [1.0] if kind == "clock" else [SECONDS_PER_UNIT.get(word, 0) for word in name.split()]
    if unit_s := next(filter(None, reversed(named_units_s)), None):
        if (_SLOWEST_HZ if stated_hz else 0.9) < 1 / (step * unit_s) < 2 * MAX_RATE_HZ:
            return TimeColumn(channel, unit_s, 1 / (step * unit_s), 2, unsteadiness)
        if kind == "clock":
            return None
    # Steps of 1 may be milliseconds, but more often count samples. A count shows where samples were lost.
    if np.mean(steps == 1) > 0.99 and (stated_hz or not says_time or values[0] <= 1):
        return TimeColumn(channel, 1 / stated_hz, stated_hz, 0, unsteadiness) if stated_hz else None
    if _COUNTER_NAME.match(name):
        return None
    unit_s = _likeliest_unit_s(float(values[0]), step, stated_hz)
    return TimeColumn(channel, unit_s, 1 / (step * unit_s), 1 + says_time, unsteadiness, _UNIT_NAMES[unit_s])


def _likeliest_unit_s(first: float, step: float, stated_hz: float | None) -> float:
    """The units lie a thousandfold apart, so only one gives a rate at which hearts are recorded."""
    for unit_s in (1.0, 1e-3):
        if 1e9 < first * unit_s < 4e9 and step * unit_s < 2:
            return unit_s  # Unix time
    middle_hz = stated_hz or _SLOWEST_HZ * math.sqrt(1000)
    units_s = [unit_s for unit_s in _UNIT_NAMES if unit_s <= 1 or first > _EARLIEST_SPREADSHEET_DAY]
    return min(units_s, key=lambda unit_s: abs(math.log(step * unit_s * middle_hz)))
