"""Signals on ECG paper."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pulsegate.analysis.drawing import WIDTH_MM, Ticks, path
from pulsegate.analysis.result import Analysis, Beats
from pulsegate.analysis.series import Series
from pulsegate.common.arrays import Floats
from pulsegate.models.signal.wavelets import denoise
from pulsegate.recordings import Track

MM_PER_S, MM_PER_MV = 25, 10
ROW_S = WIDTH_MM / MM_PER_S
LOWEST_MM, HIGHEST_MM = 20, 50
USUAL_MM = 15
"""The height given to a signal of unknown scale."""
LONGEST_CUFF_S = 600
_POINTS_PER_MM = 6


class Shown(NamedTuple):
    """A time that is worth a look."""

    heading: str
    caption: str
    starts_s: Sequence[float]
    """Of its rows."""
    marks_s: Sequence[float] = ()
    kind: str = ""


@dataclass(frozen=True)
class Row:
    kind: str
    height_mm: int
    raw: str
    denoised: str
    beats: Ticks
    start_s: float
    length_s: float
    scale: str
    millivolt_mm: float | None
    marks_mm: list[float]


class _Cut(NamedTuple):
    track: Track
    start_s: float
    length_s: float
    x_mm: Floats
    samples: Floats
    low: float
    high: float


def draw(shown: Sequence[Shown], analysis: Analysis, series: Series) -> list[list[Row]]:
    """All ECG strips of one scale share their gain, so that a flat one looks flat."""
    cuts = [
        [_cut(track, start_s) for start_s in one.starts_s for track in _tracks(series, start_s)]
        for one in shown
    ]
    ranges: dict[float | None, list[float]] = {}
    for cut in (cut for row in cuts for cut in row if cut.track.kind == "ecg"):
        ranges.setdefault(cut.track.mv_per_unit, []).append(cut.high - cut.low)
    gains = {scale: _ecg_mm_per_unit(scale, found) for scale, found in ranges.items()}
    return [
        [_row(cut, gains, one.marks_s, analysis.beats) for cut in row]
        for one, row in zip(shown, cuts, strict=True)
    ]


def _tracks(series: Series, start_s: float) -> list[Track]:
    main, *others = series.tracks_at(start_s + ROW_S / 2)
    return [main, *(track for track in others if track.kind != "cuff")]


def _cut(track: Track, start_s: float) -> _Cut:
    length_s = min(track.end_s - start_s, LONGEST_CUFF_S) if track.kind == "cuff" else ROW_S
    waveform = track.between(start_s, start_s + length_s)
    samples = waveform.samples.astype(np.float64)
    present = (
        np.isfinite(samples) if waveform.faults is None else np.isfinite(samples) & (waveform.faults == 0)
    )
    x_mm = (waveform.start_s - start_s + np.arange(len(samples)) / track.rate_hz) / length_s * WIDTH_MM
    low, high = np.percentile(samples[present], [0.1, 99.9]) if present.any() else (0, 0)
    return _Cut(track, start_s, length_s, x_mm, np.where(present, samples, np.nan), float(low), float(high))


def _ecg_mm_per_unit(mv_per_unit: float | None, ranges: list[float]) -> float:
    if mv_per_unit is None:
        return USUAL_MM / (float(np.percentile(ranges, 75)) or max(ranges) or 1)
    is_too_tall = np.median(ranges) * mv_per_unit * MM_PER_MV > HIGHEST_MM
    return mv_per_unit * (MM_PER_MV / 2 if is_too_tall else MM_PER_MV)


def _row(cut: _Cut, gains: dict[float | None, float], marks_s: Sequence[float], beats: Beats) -> Row:
    track, present = cut.track, ~np.isnan(cut.samples)
    millivolt_mm, labels = None, []
    if track.kind == "ecg":
        mm_per_unit = gains[track.mv_per_unit]
        millivolt_mm = track.mv_per_unit and round(mm_per_unit / track.mv_per_unit)
        scale = f"{MM_PER_S} mm/s, " + (f"{millivolt_mm} mm/mV" if millivolt_mm else "height not calibrated")
    elif track.kind == "ppg":
        mm_per_unit, scale = USUAL_MM / (cut.high - cut.low or 1), f"Pulse, {MM_PER_S} mm/s"
    else:
        mm_per_unit, scale = (
            (HIGHEST_MM - 2) / (cut.high - cut.low or 1),
            f"{cut.low:.0f} to {cut.high:.0f} mmHg",
        )
    height_mm = min(max(5 * math.ceil(((cut.high - cut.low) * mm_per_unit + 2) / 5), LOWEST_MM), HIGHEST_MM)

    def placed(at_s: float) -> float:
        return round((at_s - cut.start_s) / cut.length_s * WIDTH_MM, 1)

    def trace(samples: Floats) -> str:
        y_mm = height_mm / 2 - (samples - (cut.low + cut.high) / 2) * mm_per_unit
        return _thinned(cut.x_mm, np.where(present, y_mm.clip(0, height_mm), np.nan))

    denoised = ""
    if track.kind != "cuff" and present.any():
        filled = np.interp(cut.x_mm, cut.x_mm[present], cut.samples[present])
        denoised = trace(denoise(filled, levels=max(round(math.log2(track.rate_hz / 44)), 1)))
    if track.kind == "ecg":
        own = slice(*(bisect_left(beats.time_s, cut.start_s + after_s) for after_s in (0, cut.length_s)))
        labels = list(zip(map(placed, beats.time_s[own]), beats.label[own], strict=True))
    marks_mm = [x_mm for x_mm in map(placed, marks_s) if 0 <= x_mm <= WIDTH_MM]
    raw = trace(cut.samples)
    return Row(
        track.kind, height_mm, raw, denoised, labels, cut.start_s, cut.length_s, scale, millivolt_mm, marks_mm
    )


def _thinned(x_mm: Floats, y_mm: Floats) -> str:
    """A path through each group's extremes, in their order, so that no spike is lost."""
    size = len(x_mm) // (WIDTH_MM * _POINTS_PER_MM // 2)
    if size > 2:
        groups = np.nan_to_num(y_mm[: len(y_mm) // size * size], nan=0).reshape(-1, size)
        extremes = (
            np.sort([groups.argmin(axis=1), groups.argmax(axis=1)], axis=0) + np.arange(len(groups)) * size
        )
        x_mm, y_mm = x_mm[extremes.T.ravel()], y_mm[extremes.T.ravel()]
    return path(x_mm, y_mm)
