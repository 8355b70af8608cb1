"""The report's charts of a whole recording. Each has a bounded number of points, however long that is."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from pulsegate.analysis.clock import DAY_S, HOUR_S, Clock
from pulsegate.analysis.drawing import WIDTH_MM, Ticks, path
from pulsegate.analysis.result import Analysis
from pulsegate.analysis.spans import Spans
from pulsegate.analysis.timeline import Timeline
from pulsegate.common.arrays import Floats
from pulsegate.gateway.protocol.messages import LABELS, Level
from pulsegate.gateway.protocol.reasons import AF, TABLE, UNUSABLE
from pulsegate.gateway.risk.thresholds import ASYSTOLE_S, RATE_SPAN_S

TREND_MM, POINCARE_MM = 26, 50
_COLUMNS = 500
_MOST_TICKS = 9
_TICK_STEPS_S = (
    *(1, 2, 5, 10, 30, 60, 120, 300, 600, 1800),
    *(hours * HOUR_S for hours in (1, 2, 3, 6, 12)),
    *(days * DAY_S for days in (1, 2, 4, 7, 14, 28, 91, 364, 1820)),
)
Bars = list[tuple[float, float]]
"""The left edge and the width of each."""


@dataclass(frozen=True)
class Trend:
    line: str
    band: str
    rates: Ticks


@dataclass(frozen=True)
class Poincare:
    dots: dict[str, str]
    """Paths by "normal" and "ectopic"."""
    ticks: Ticks


def time_ticks(clock: Clock, start_s: float, length_s: float) -> Ticks:
    step_s = next((step for step in _TICK_STEPS_S if length_s / step <= _MOST_TICKS), _TICK_STEPS_S[-1])
    ticks = []
    for tick_s in clock.edges_s(start_s, start_s + length_s, step_s):
        text = clock.time(tick_s)
        if clock.is_elapsed:
            text = f"{text.removesuffix(':00:00')} h" if step_s >= HOUR_S else text
        elif step_s >= 60:
            text = clock.day(tick_s) if text == "00:00:00" else text.removesuffix(":00")
        if -1e-4 <= (share := (tick_s - start_s) / length_s) < 0.94:
            ticks.append((round(share * WIDTH_MM, 2), text))
    return ticks


def marked_spans(timeline: Timeline) -> dict[str, Spans]:
    """What the charts colour, from the bottom up."""
    urgent = (kind for kind, reason in TABLE.items() if reason.level == Level.HIGH)
    return {
        "recorded": timeline.recorded,
        "unusable": timeline.spans(UNUSABLE),
        "af": timeline.spans(AF),
        "urgent": timeline.spans(*urgent),
    }


def level_spans(analysis: Analysis) -> dict[str, Spans]:
    changes = analysis.risk_spans()
    return {
        LABELS[level]: Spans((change.time_s, end_s) for change, end_s in changes if change.level == level)
        for level in (None, *Level)
    }


def bars(spans: dict[str, Spans], start_s: float, length_s: float) -> dict[str, Bars]:
    """What is a finding shows however short it is. The rest shows where it fills most of a column."""
    edges_s, found = start_s + np.linspace(0, length_s, _COLUMNS + 1), {}
    for name, times in spans.items():
        least_s = 0.5 * length_s / _COLUMNS if name in ("unusable", "low", "average") else 0
        changes = np.flatnonzero(
            np.diff(times.seconds_between(edges_s) > least_s, prepend=False, append=False)
        )
        left_mm, right_mm = changes.reshape(-1, 2).T * WIDTH_MM / _COLUMNS
        found[name] = list(
            zip(left_mm.round(2).tolist(), (right_mm - left_mm).round(2).tolist(), strict=True)
        )
    return found


def days(analysis: Analysis, spans: dict[str, Spans]) -> dict[float, dict[str, Bars]]:
    """A row for each day, by its start. A single day needs none beside its trend."""
    if analysis.duration_s <= 1.25 * DAY_S:
        return {}
    edges_s = Clock.of(analysis).edges_s(analysis.start_s, analysis.end_s, DAY_S)
    return {start_s: bars(spans, start_s, end_s - start_s) for start_s, end_s in pairwise(edges_s)}


def rate_steps(timeline: Timeline, start_s: float, length_s: float) -> tuple[Floats, Floats, Floats, Floats]:
    """The middle of each step of time, and its lowest, mean and highest rate; NaN where there is none."""
    count = int(min(_COLUMNS, max(length_s / RATE_SPAN_S, 1)))
    timed = timeline.intervals_s < ASYSTOLE_S
    steps = np.clip((timeline.times_s[timed] - start_s) / length_s * count, 0, count - 1).astype(int)
    filled, firsts = np.unique(steps, return_index=True)
    low, mean, high = np.full((3, count), np.nan)
    if len(steps):
        mean[filled] = (
            60 * np.diff(firsts, append=len(steps)) / np.add.reduceat(timeline.intervals_s[timed], firsts)
        )
        low[filled] = np.fmin.reduceat(timeline.rates_bpm[timed], firsts)
        high[filled] = np.fmax.reduceat(timeline.rates_bpm[timed], firsts)
    return (
        start_s + (np.arange(count) + 0.5) / count * length_s,
        np.fmin(low, mean),
        mean,
        np.fmax(high, mean),
    )


def trend(timeline: Timeline, start_s: float, length_s: float) -> Trend | None:
    times_s, low_bpm, mean_bpm, high_bpm = rate_steps(timeline, start_s, length_s)
    if np.isnan(mean_bpm).all():
        return None
    bottom = min(40, 20 * math.floor(np.nanmin(low_bpm) / 20))
    top = max(120, 20 * math.ceil(np.nanmax(high_bpm) / 20))

    def y_mm(rates_bpm: Floats) -> Floats:
        return np.interp(rates_bpm, [bottom, top], [TREND_MM, 0])

    x_mm = (times_s - start_s) / length_s * WIDTH_MM
    ranges_mm = np.column_stack([x_mm, y_mm(high_bpm), y_mm(low_bpm)])[~np.isnan(mean_bpm)]
    rates = np.arange(bottom, top + 1.0, 20 * math.ceil((top - bottom) / 140))
    ticks = [
        (round(at_mm, 2), f"{rate:.0f}") for at_mm, rate in zip(y_mm(rates).tolist(), rates, strict=True)
    ]
    band = "".join(f"M{x:.2f} {high:.1f}V{low:.1f}" for x, high, low in ranges_mm.tolist())
    return Trend(path(x_mm, y_mm(mean_bpm)), band, ticks)


def poincare(timeline: Timeline) -> Poincare | None:
    """Each interval against the one before, with one dot for all that fall on the same spot."""
    before_s, after_s = timeline.intervals_s[1:-1], timeline.intervals_s[2:]
    usable = np.isfinite(before_s) & np.isfinite(after_s)
    if usable.sum() < 2:
        return None
    longest_s = np.percentile(np.append(before_s[usable], after_s[usable]), 99.9, overwrite_input=True)
    top_s = float(np.clip(math.ceil(longest_s * 2 + 0.2) / 2, 1, 3))
    odd = np.isin(timeline.labels, [b"S", b"V"])
    ectopic = odd[:-2] | odd[1:-1] | odd[2:]
    dots, side = {}, 3 * POINCARE_MM
    for name, chosen in (("normal", usable & ~ectopic), ("ectopic", usable & ectopic)):
        is_hit = np.zeros((side + 1, side + 1), bool)
        columns, rows = (
            (np.minimum(own_s[chosen] / top_s, 1) * side).round().astype(np.int16)
            for own_s in (before_s, after_s)
        )
        is_hit[columns, rows] = True
        dots[name] = "".join(f"M{x / 3:.1f} {(side - y) / 3:.1f}h0" for x, y in np.argwhere(is_hit).tolist())
    ticks_s = np.arange(0, top_s + 0.1, 0.5).tolist()
    return Poincare(dots, [(round(at_s / top_s * POINCARE_MM, 2), f"{at_s:g}") for at_s in ticks_s])
