"""What an exercise test measures: the highest heart rate, and how the ST segment answers it."""

from datetime import datetime
from itertools import pairwise
from typing import Literal

import msgspec
import numpy as np

from pulsegate.common.arrays import Floats
from pulsegate.models.signal.st import LEAST_BEATS, StSegment, measure_ad8232
from pulsegate.sensors.chunks import Waveform

WINDOW_S = 20.0
STEP_S = 10.0
BEATS_LAG_S = 3.0
"""A window is judged this long after its end, when the Monitor has reported its beats."""
REST_WINDOWS = 3
LEAST_RISE_BPM = 25.0
NEAR_PEAK = 0.9
"""ST counts only if it could be read at this share of the highest rate."""
FLAT_MV_PER_S = 0.5


class ExerciseResult(msgspec.Struct, frozen=True, kw_only=True):
    format_version: Literal[1] = 1
    time: datetime | None = None
    max_heart_rate_bpm: float | None = None
    st_depression_mv: float | None = None
    st_slope: Literal["up", "flat", "down"] | None = None
    problem: str | None = None
    """Why a value is missing."""

    def describe(self) -> str:
        lines = [
            (self.time, "Exercise test of {:%Y-%m-%d %H:%M %Z}"),
            (self.max_heart_rate_bpm, "Highest heart rate: {:.0f} a minute"),
            (self.st_depression_mv, "ST depression: {:.2f} mV"),
            (self.st_slope, "ST slope: {}"),
            (self.problem, "{}."),
        ]
        text = "\n".join(line.format(value) for value, line in lines if value is not None)
        return text or "No exercise test has been made."


class ExerciseTest:
    """One test, which begins with 40 s of rest. It holds half a minute of ECG at most."""

    def __init__(self, start_s: float) -> None:
        self._window_start_s = start_s
        self._chunks: list[Waveform] = []
        self._beats: list[tuple[float, str]] = []
        self._windows: list[tuple[float | None, StSegment | None]] = []
        self._rest: StSegment | None = None

    def add_beat(self, time_s: float, label: str) -> None:
        self._beats.append((time_s, label))

    def add_ecg(self, chunk: Waveform) -> None:
        self._chunks.append(chunk)
        while chunk.end_s >= self._window_start_s + WINDOW_S + BEATS_LAG_S:
            self._windows.append(self._judge_window())
            if len(self._windows) <= REST_WINDOWS:
                self._rest = self._rest or self._windows[-1][1]
            self._window_start_s += STEP_S
            self._chunks = [kept for kept in self._chunks if kept.end_s > self._window_start_s]
            self._beats = [beat for beat in self._beats if beat[0] >= self._window_start_s]

    def result(self) -> ExerciseResult:
        resting_bpm = [rate for rate, _ in self._windows[:REST_WINDOWS] if rate]
        if not resting_bpm:
            return ExerciseResult(problem="There was no clear ECG at rest. Keep still for the first 40 s")
        peak_bpm = round(max(rate for rate, _ in self._windows if rate), 1)
        if peak_bpm < min(resting_bpm) + LEAST_RISE_BPM:
            problem = f"The heart rate rose by less than {LEAST_RISE_BPM:g} a minute, so it shows no maximum"
            return ExerciseResult(problem=problem)
        near_peak = [(rate, st) for rate, st in self._windows if st and rate and rate >= NEAR_PEAK * peak_bpm]
        # The higher of each two windows in a row, so that one disturbed window makes no depression.
        segments = [st for _, st in self._windows[REST_WINDOWS:] if st]
        levels_mv = [max(first.level_mv, second.level_mv) for first, second in pairwise(segments)]
        if self._rest is None or not near_peak or not levels_mv:
            problem = "ST needs a clean, unclipped AD8232 trace with a narrow, upright QRS throughout"
            return ExerciseResult(max_heart_rate_bpm=peak_bpm, problem=problem)
        slope = max(near_peak)[1].slope_mv_per_s
        return ExerciseResult(
            max_heart_rate_bpm=peak_bpm,
            st_depression_mv=round(max(0.0, self._rest.level_mv - min(levels_mv)), 3),
            st_slope="flat" if abs(slope) <= FLAT_MV_PER_S else "up" if slope > 0 else "down",
        )

    def _judge_window(self) -> tuple[float | None, StSegment | None]:
        beats = [beat for beat in self._beats if 0 <= beat[0] - self._window_start_s < WINDOW_S]
        intervals_s = [b[0] - a[0] for a, b in pairwise(beats) if a[1] == b[1] == "N"]
        if len(intervals_s) < LEAST_BEATS or sum(intervals_s) < WINDOW_S / 2:
            return None, None
        rate_bpm = 60 / float(np.median(intervals_s))
        ecg_mv = self._unbroken_ecg_mv()
        if ecg_mv is None:
            return rate_bpm, None
        first = self._chunks[0]
        normal_s = np.array([time_s for time_s, label in beats if label == "N"]) - first.start_s
        return rate_bpm, measure_ad8232(
            ecg_mv, first.rate_hz, normal_s, self._rest.qrs_s if self._rest else None
        )

    def _unbroken_ecg_mv(self) -> Floats | None:
        """The held ECG, with short gaps bridged. None if its scale is unknown or over 1% is missing."""
        first = self._chunks[0]
        if first.mv_per_unit is None:
            return None
        times_s = np.concatenate([c.start_s + np.arange(len(c.samples)) / c.rate_hz for c in self._chunks])
        samples = np.concatenate(
            [c.samples if c.faults is None else np.where(c.faults, np.nan, c.samples) for c in self._chunks]
        )
        grid_s = np.arange(first.start_s, self._window_start_s + WINDOW_S, 1 / first.rate_hz)
        is_there = np.isfinite(samples) & (times_s <= self._window_start_s + WINDOW_S)
        if not len(grid_s) or is_there.sum() < 0.99 * len(grid_s):
            return None
        ecg_mv: Floats = np.interp(grid_s, times_s[is_there], samples[is_there]) * first.mv_per_unit
        return ecg_mv
