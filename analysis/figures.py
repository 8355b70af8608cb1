"""The geometry of the report's figures. Each has a bounded number of points, however long the recording."""

import math
from dataclasses import dataclass

import msgspec
import numpy as np

from pulsegate.analysis.result import Analysis
from pulsegate.analysis.wording import clock
from pulsegate.common.arrays import Floats
from pulsegate.models.signal.wavelets import denoise
from pulsegate.recordings import Track

WIDTH = 1000
STRIP_HEIGHT = 110
TREND_HEIGHT = 170
POINCARE_SIZE = 260
_TIME_STEPS_S = (1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 10_800, 21_600, 86_400, 345_600)
Ticks = list[tuple[float, str]]


@dataclass(frozen=True)
class Strip:
    raw: str
    denoised: str
    beats: Ticks
    times: Ticks
    scale: str
    """What the height of the strip stands for, where the unit is known."""
    onset_x: float | None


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


def time_ticks(start_s: float, length_s: float) -> Ticks:
    step_s = next((step for step in _TIME_STEPS_S if length_s / step <= 12), _TIME_STEPS_S[-1])
    ticks_s = range(math.ceil(start_s / step_s) * step_s, math.ceil(start_s + length_s * 0.98), step_s)
    return [(round((tick_s - start_s) / length_s * WIDTH, 1), clock(tick_s)) for tick_s in ticks_s]


class Beats:
    """The beats as arrays, with the intervals that touch no unusable stretch."""

    def __init__(self, analysis: Analysis) -> None:
        self.times_s, self.labels = np.array(analysis.beats.time_s), np.array(analysis.beats.label)
        self.intervals_s = np.diff(self.times_s)
        for episode in analysis.episodes:
            if episode.kind == "unusable":
                first, stop = np.searchsorted(self.times_s, [episode.start_s, episode.end_s or math.inf])
                self.intervals_s[max(first - 1, 0) : stop] = np.nan
        if analysis.heart_rate_bpm is None:
            self.intervals_s[:] = np.nan


def strip(track: Track, beats: Beats, start_s: float, length_s: float, onset_s: float | None = None) -> Strip:
    waveform = track.between(start_s, start_s + length_s)
    raw = waveform.samples.astype(np.float64)
    present = np.isfinite(raw) if waveform.faults is None else np.isfinite(raw) & (waveform.faults == 0)
    x = (waveform.start_s - start_s + np.arange(len(raw)) / track.rate_hz) / length_s * WIDTH
    paths, scale = ["", ""], ""
    if present.any():
        traces: list[Floats] = [raw]
        if track.kind != "cuff":
            traces.append(
                denoise(
                    np.interp(x, x[present], raw[present]),
                    levels=max(round(math.log2(track.rate_hz / 44)), 1),
                )
            )
        low, high = _range(raw[present], track)
        for index, trace in enumerate(traces):
            y = np.where(present, np.clip((high - trace) / (high - low), 0, 1) * STRIP_HEIGHT, np.nan)
            paths[index] = _trace(x, y)
        if track.kind == "cuff":
            scale = f"{low:.0f} to {high:.0f} mmHg"
        elif track.mv_per_unit:
            scale = f"height {(high - low) * track.mv_per_unit:.1f} mV"
    shown = slice(*np.searchsorted(beats.times_s, [start_s, start_s + length_s]))
    beat_xs = ((beats.times_s[shown] - start_s) / length_s * WIDTH).round(1).tolist()
    marks = list(zip(beat_xs, beats.labels[shown].tolist(), strict=True)) if track.kind != "cuff" else []
    onset_x = None if onset_s is None else round((onset_s - start_s) / length_s * WIDTH, 1)
    return Strip(paths[0], paths[1], marks, time_ticks(start_s, length_s), scale, onset_x)


def _range(samples: Floats, track: Track) -> tuple[float, float]:
    low, high = map(float, np.percentile(samples, [0.1, 99.9]))
    # A flat ECG must look flat, not like magnified noise.
    least = 1 / track.mv_per_unit if track.mv_per_unit else 0
    half = max(1.1 * (high - low), least) / 2 or 1
    return (low + high) / 2 - half, (low + high) / 2 + half


def _trace(x: Floats, y: Floats) -> str:
    """A path through each group's extremes, in their order, so that no spike is lost."""
    size = len(x) // (WIDTH * 2 // 3)
    if size > 2:
        groups = np.nan_to_num(y[: len(y) // size * size], nan=0).reshape(-1, size)
        extremes = (
            np.sort([groups.argmin(axis=1), groups.argmax(axis=1)], axis=0) + np.arange(len(groups)) * size
        )
        x, y = x[extremes.T.ravel()], y[extremes.T.ravel()]
    return _path(x, y)


def _path(x: Floats, y: Floats) -> str:
    """In tenths of a unit and relative steps, which are short. NaN lifts the pen."""
    parts = []
    for run in np.split(np.arange(len(y)), np.flatnonzero(np.diff(np.isnan(y))) + 1):
        if len(run) and not np.isnan(y[run[0]]):
            points = np.round(np.column_stack([x[run], y[run]]) * 10).astype(int)
            # JSON writes numbers several times as fast as `str` does.
            listed = msgspec.json.encode(np.diff(points, axis=0).ravel().tolist()).decode()
            steps = listed[1:-1].replace(",", " ") or "0 0"
            parts.append(f"M{points[0, 0]} {points[0, 1]}l{steps.replace(' -', '-')}")
    return "".join(parts)


def trend(beats: Beats, duration_s: float) -> Trend | None:
    """The mean rate in each step of time, and the range of single beats."""
    usable = beats.intervals_s > 0
    if usable.sum() < 2:
        return None
    count = int(min(WIDTH // 2, max(duration_s / 3, 1)))
    intervals_s = beats.intervals_s[usable]
    steps = np.clip(beats.times_s[1:][usable] / duration_s * count, 0, count - 1).astype(int)
    filled, starts = np.unique(steps, return_index=True)
    mean_bpm = np.full(count, np.nan)
    mean_bpm[filled] = 60 * np.diff(starts, append=len(steps)) / np.add.reduceat(intervals_s, starts)
    slowest, fastest = (
        60 / np.maximum.reduceat(intervals_s, starts),
        60 / np.minimum.reduceat(intervals_s, starts),
    )
    low = min(40, 20 * math.floor(np.nanmin(mean_bpm) / 20))
    high = max(120, 20 * math.ceil(np.nanmax(mean_bpm) / 20 + 0.5))

    def y(rate_bpm: Floats) -> Floats:
        return np.interp(rate_bpm, [low, high], [TREND_HEIGHT, 0])

    x = (np.arange(count) + 0.5) / count * WIDTH
    bars = zip(x[filled] * 10, y(fastest) * 10, y(slowest) * 10, strict=True)
    rates = np.arange(low, high + 1.0, 20 * math.ceil((high - low) / 160))
    ticks = [(round(tick_y, 1), f"{rate:.0f}") for tick_y, rate in zip(y(rates).tolist(), rates, strict=True)]
    return Trend(_path(x, y(mean_bpm)), "".join(f"M{a:.0f} {b:.0f}V{c:.0f}" for a, b, c in bars), ticks)


def poincare(beats: Beats) -> Poincare | None:
    """Each interval against the one before, with one dot for all that fall on the same spot."""
    pairs_s = np.column_stack([beats.intervals_s[:-1], beats.intervals_s[1:]])
    usable = np.isfinite(pairs_s).all(axis=1)
    if usable.sum() < 2:
        return None
    top_s = float(np.clip(math.ceil(np.percentile(pairs_s[usable], 99.9) * 2 + 0.2) / 2, 1, 3))
    odd = np.isin(beats.labels, ["S", "V"])
    ectopic = odd[:-2] | odd[1:-1] | odd[2:]
    dots = {}
    for name, chosen in (("normal", usable & ~ectopic), ("ectopic", usable & ectopic)):
        spots = np.unique(
            np.round(np.minimum(pairs_s[chosen] / top_s, 1) * POINCARE_SIZE).astype(int), axis=0
        )
        dots[name] = "".join(f"M{x} {POINCARE_SIZE - y}h0" for x, y in spots.tolist())
    ticks = [
        (tick_s / top_s * POINCARE_SIZE, f"{tick_s:g}") for tick_s in np.arange(0, top_s + 0.1, 0.5).tolist()
    ]
    return Poincare(dots, ticks)
