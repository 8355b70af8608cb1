"""From the time stamps of rows to an even grid of samples.

Most stamps say when a row reached a computer, not when it was measured: they repeat, jitter and come in
bunches. So rows are taken as evenly spaced wherever the stamps allow it, and follow the smoothed stamps
elsewhere. Only time that is lost and never made up is a gap.
"""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pulsegate.common.arrays import Floats, Ints

_KNOT_SPACING_S = 0.25
_LONGEST_BUNCH_S = 0.15
_SHORTEST_GAP_S = 0.06
_RESTART_GAP_S = 1.0
_SHORTEST_LEAP_S = 12 * 3600
_LOOK_AHEAD_KNOTS = 8
# Clocks without their larger parts, daylight saving, and the counters of microcontrollers.
_WRAPS_S = np.array(
    [1, 60, 3600, 43_200, 86_400, 2**16 / 1e3, 2**30 / 1e6, 2**32 / 1e6, 2**30 / 1e3, 2**32 / 1e3]
)


@dataclass(frozen=True)
class Grid:
    """Sample `positions[k]` is row `rows[k]`, with straight lines between, but for the gaps."""

    rate_hz: float
    positions: Floats
    rows: Floats
    gap_edges: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    """The first missing sample of each gap, and the first one after it."""
    restarts: int = 0
    has_packed_clock: bool = False

    @classmethod
    def even(cls, rate_hz: float, row_count: int) -> "Grid":
        ends = np.array([0.0, row_count - 1])
        return cls(rate_hz, ends, ends)

    @property
    def length(self) -> int:
        return int(self.positions[-1]) + 1

    @property
    def is_even(self) -> bool:
        return len(self.rows) == 2 and self.rows[1] == self.positions[1]

    def rows_at(self, first: int, stop: int) -> Floats:
        """The row of each sample, with a fraction between rows; NaN in a gap."""
        rows = np.interp(np.arange(first, stop), self.positions, self.rows)
        gaps = self.gap_edges.reshape(-1, 2) - first
        for start, end in gaps[(gaps[:, 1] > 0) & (gaps[:, 0] < len(rows))].tolist():
            rows[max(start, 0) : end] = np.nan
        return rows


class Stamps:
    """Gathers stamps block by block, and keeps a few a second: the knots."""

    def __init__(self) -> None:
        self._rows: list[Ints] = []
        self._times_s: list[Floats] = []
        self._ticks_s: list[float] = []
        self._count = 0

    def add(self, times_s: Floats) -> None:
        """The stamps of the next rows; NaN where a row has none."""
        rows = np.flatnonzero(np.isfinite(times_s))
        first_row, self._count = self._count, self._count + len(times_s)
        if not len(rows):
            return
        # Of the rows that share a stamp, the last has waited least.
        rows = rows[np.append(np.diff(times_s[rows]) != 0, True)]
        times_s = times_s[rows]
        steps_s = np.diff(times_s)
        keep = np.ones(len(rows), bool)
        if len(steps_s):
            tick_s = tick(steps_s, _LONGEST_BUNCH_S / np.median(np.abs(steps_s)))
            self._ticks_s.append(tick_s)
            jumps = np.abs(steps_s) > max(1.5 * tick_s, _SHORTEST_GAP_S / 2)
            ends_bin = np.diff(np.floor((times_s - times_s[0]) / _KNOT_SPACING_S)) != 0
            keep[2:-2] = (ends_bin | jumps)[2:-1] | jumps[1:-2]
        self._rows.append(rows[keep] + first_row)
        self._times_s.append(times_s[keep])

    def grid(self) -> Grid | None:
        """None where the stamps don't advance. It uses the knots up: a fortnight has five million."""
        if not self._ticks_s:
            return None
        rows: Floats = np.concatenate(self._rows, dtype=np.float64)
        times_s = np.concatenate(self._times_s)
        self._rows, self._times_s, tick_s = [], [], float(np.median(self._ticks_s))
        unpacked_s = unpacked_clock_s(times_s, tick_s)
        times_s = times_s if unpacked_s is None else unpacked_s
        times_s -= times_s[len(times_s) // 2]
        rows, times_s = _without_garbled(rows, times_s, tick_s)
        period_s = _typical_period_s(rows, times_s, tick_s)
        if not period_s > 0:
            return None
        times_s, restarts = _unwrapped(rows, times_s, period_s, tick_s)
        breaks = np.union1d(_gaps(rows, times_s, period_s, tick_s), restarts).astype(int) + 1
        runs = [
            _smoothed(run_rows, run_times_s, period_s, tick_s)
            for run_rows, run_times_s in zip(np.split(rows, breaks), np.split(times_s, breaks), strict=True)
        ]
        edges = [0, *(rows[breaks - 1] + 1), self._count]
        grid = _laid_out(runs, edges, _fitted_rate_hz(runs, period_s), tick_s, len(restarts))
        return replace(grid, has_packed_clock=unpacked_s is not None)


def unpacked_clock_s(stamps: Floats, tick_s: float) -> Floats | None:
    """The time of day, if the stamps are `HHMMSS.f`, with or without a date before it.

    Such stamps have no second from 60 to 99, and go straight from the end of 59 to 00.
    """
    minutes = (stamps + 0.5) // 100  # Rounding may leave a stamp just short of its minute.
    seconds = stamps - 100 * minutes
    turns = np.flatnonzero(np.diff(minutes))
    if not 0 < len(turns) < 0.2 * len(stamps) or np.mean((seconds < 60.5) & (minutes % 100 < 60)) < 0.95:
        return None
    times_s: Floats = minutes // 100 % 100 * 3600 + minutes % 100 * 60 + seconds
    step_s = 1.5 * tick_s + _SHORTEST_GAP_S
    seamless = (seconds[turns] > 60 - step_s) & (np.diff(times_s)[turns] % 86_400 < step_s)
    return times_s if seamless.any() else None


def tick(steps: Floats, bunch_steps: float = 256) -> float:
    """The longest step that comes all the time: the stamps' resolution, or the time between bunches."""
    size = max(min(len(steps) // 7, int(np.clip(bunch_steps, 16, 256))), 1)
    return float(np.median(np.abs(steps[: len(steps) // size * size]).reshape(-1, size).max(axis=1)))


def _without_garbled(rows: Floats, times_s: Floats, tick_s: float) -> tuple[Floats, Floats]:
    """Drop each stamp that leaps away and straight back, and a leap at either end: a cut line."""
    steps_s = np.diff(times_s)
    wild = np.abs(steps_s) > max(3 * tick_s, 4 * _KNOT_SPACING_S)
    there_and_back = wild[:-1] & wild[1:] & (steps_s[:-1] * steps_s[1:] < 0)
    keep = ~np.concatenate([wild[:1], there_and_back, wild[-1:]])
    return (rows[keep], times_s[keep]) if keep.sum() >= 2 else (rows, times_s)


def _typical_period_s(rows: Floats, times_s: Floats, tick_s: float) -> float:
    steady = np.abs(np.diff(times_s)) <= np.minimum(
        np.diff(rows) * 1.5 * tick_s, 2 * _KNOT_SPACING_S + 3 * tick_s
    )
    lag = max(min(_LOOK_AHEAD_KNOTS, (int(steady.sum()) + 1 if steady.any() else len(rows)) // 8), 1)

    def over_lag(values: Floats) -> Floats:
        values = np.append(0, np.cumsum(np.diff(values)[steady])) if steady.any() else values
        return values[lag:] - values[:-lag]

    row_counts = over_lag(rows)
    periods_s = over_lag(times_s) / row_counts
    order = np.argsort(periods_s)
    # Weighted by rows, since knots crowd around gaps.
    weight = np.cumsum(row_counts[order], out=row_counts)
    return float(periods_s[order[np.searchsorted(weight, weight[-1] / 2)]])


def _unwrapped(rows: Floats, times_s: Floats, period_s: float, tick_s: float) -> tuple[Floats, Ints]:
    """Times that go on where the clock was set, and the steps where the time lost is unknown."""
    steps_s = np.diff(times_s)
    back = np.flatnonzero(steps_s < -max(3 * tick_s, 2 * _KNOT_SPACING_S))
    fall_s = np.diff(rows)[back] * period_s - steps_s[back]
    wrap_s = _WRAPS_S[np.abs(fall_s[:, None] - _WRAPS_S).argmin(axis=1)]
    wrapped = np.abs(fall_s - wrap_s) < 2 * tick_s + _SHORTEST_GAP_S
    steps_s[back] += np.where(wrapped, wrap_s, fall_s + _RESTART_GAP_S)
    # A Pi without a clock battery leaps by days or years when it first learns the time.
    leaps = np.flatnonzero(steps_s > max(_SHORTEST_LEAP_S, 10 * rows[-1] * period_s))
    steps_s[leaps] = np.diff(rows)[leaps] * period_s + _RESTART_GAP_S
    return np.append(0, np.cumsum(steps_s)), np.append(back[~wrapped], leaps)


def _gaps(rows: Floats, times_s: Floats, period_s: float, tick_s: float) -> Ints:
    """The steps after which the stamps stay late. After a mere stall, a burst of rows catches up."""
    late_s = times_s - rows * period_s
    padded = np.append(late_s[1:], np.full(_LOOK_AHEAD_KNOTS - 1, np.inf))
    lost_s = sliding_window_view(padded, _LOOK_AHEAD_KNOTS).min(axis=1) - late_s[:-1]
    # A step that spans many rows is a gap only if the rows share a stamp; otherwise they just came slowly.
    steps_s = np.diff(times_s)
    sudden = (np.diff(rows) * period_s < 1.5 * tick_s) | (steps_s > 2 * _KNOT_SPACING_S + tick_s)
    return np.flatnonzero(sudden & (steps_s > 1.5 * tick_s) & (lost_s > max(_SHORTEST_GAP_S, 0.6 * tick_s)))


def _smoothed(rows: Floats, times_s: Floats, period_s: float, tick_s: float) -> tuple[Floats, Floats]:
    """One point for each span that is long enough to average the jitter out."""
    in_burst = np.append(np.diff(times_s) < 0.5 * period_s * np.diff(rows), False)
    rows, times_s = rows[~in_burst], times_s[~in_burst]
    elapsed_s = np.maximum.accumulate(times_s) - times_s[0]
    count = max(elapsed_s[-1] // max(_KNOT_SPACING_S, min(50 * tick_s, elapsed_s[-1] / 4)), 1)
    spans = (elapsed_s * count) // (elapsed_s[-1] + 1e-6)
    starts = np.flatnonzero(np.diff(spans, prepend=-1))
    ends = np.append(starts[1:], len(rows)) - 1
    late_s = times_s - rows * period_s
    median = np.lexsort((late_s, spans))[(starts + ends) // 2]
    return rows[median], times_s[median]


def _fitted_rate_hz(runs: list[tuple[Floats, Floats]], period_s: float) -> float:
    """The least-squares rate of all runs, with no more decimals than the stamps can show."""
    rows = np.concatenate([run_rows - run_rows.mean() for run_rows, _ in runs])
    times_s = np.concatenate([run_times_s - run_times_s.mean() for _, run_times_s in runs])
    rate_hz = float(rows @ rows / (rows @ times_s)) if rows @ times_s > 0 else 1 / period_s
    for decimals in range(7):
        rounded_hz = round(rate_hz, decimals)
        if rounded_hz and abs(1 / rounded_hz - 1 / rate_hz) * max(np.ptp(rows), 1000) < 1e-3:
            return rounded_hz
    return rate_hz


def _laid_out(
    runs: list[tuple[Floats, Floats]], edges: list[float], rate_hz: float, tick_s: float, restarts: int
) -> Grid:
    positions, rows, gap_edges = [], [], []
    origin, free = None, 0.0
    for (run_rows, times_s), first, stop in zip(runs, edges, edges[1:], strict=False):
        shift = times_s * rate_hz - run_rows
        if np.ptp(shift) / rate_hz < max(0.02, tick_s):
            run_rows, shift = run_rows[:1], np.median(shift, keepdims=True)
        inner = (run_rows > first) & (run_rows < stop - 1) & (len(run_rows) > 1)
        run_rows = np.concatenate([[first], run_rows[inner], [stop - 1]])
        shift = np.concatenate([shift[:1], shift[inner], shift[-1:]])
        origin = shift[0] if origin is None else origin
        start = max(round(first + shift[0] - origin), free)
        run_positions = np.maximum.accumulate(start + (run_rows - first) + (shift - shift[0]))
        run_positions[-1] = np.ceil(run_positions[-1])
        if start > free:
            gap_edges += [free, start]
        free = run_positions[-1] + 1
        positions.append(run_positions)
        rows.append(run_rows)
    edges_array = np.minimum(gap_edges, 2.0**62).astype(np.int64)
    return Grid(rate_hz, np.concatenate(positions), np.concatenate(rows), edges_array, restarts)
