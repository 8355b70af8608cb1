"""The ST level and slope of the median beat, with the AD8232's high-pass undone."""

from typing import NamedTuple

import numpy as np

from pulsegate.common.arrays import Floats

AD8232_HIGH_PASS = ((13.94, 6.6, 0.0), (13.94, 52.8, 100.0))
"""The SparkFun board's transfer function, as coefficients of s."""
AD8232_CLIPS_MV = 1.38
EDGE_S = 2.0
"""Beats this near an end of the stretch are left out: the correction needs signal on both sides."""
LEAST_BEATS = 8
MOST_UNCERTAINTY_MV = 0.025
WIDEST_QRS_S = 0.13

_BEAT_MS = np.arange(-160, 241, 2)
_R = 80
_STEP_S = 0.002


class StSegment(NamedTuple):
    level_mv: float
    """60 ms after the J point, against the PR segment."""
    slope_mv_per_s: float
    qrs_s: tuple[float, float]
    """The start and end of the QRS, from the beat's time."""


def undo_ad8232(ecg_mv: Floats, rate_hz: float) -> Floats:
    """Replace the high-pass, which bends the ST segment, with one that shifts no phase."""
    length = 2 * len(ecg_mv)
    frequency_hz = np.fft.rfftfreq(length, 1 / rate_hz)[1:]
    numerator, denominator = (np.polyval(part, 2j * np.pi * frequency_hz) for part in AD8232_HIGH_PASS)
    spectrum = np.fft.rfft(ecg_mv - ecg_mv.mean(), length)
    spectrum[1:] *= denominator / numerator * np.interp(frequency_hz, [0.3, 0.65], [0, 1])
    return np.fft.irfft(spectrum, length)[: len(ecg_mv)]


def measure_ad8232(
    ecg_mv: Floats, rate_hz: float, beat_times_s: Floats, qrs_s: tuple[float, float] | None = None
) -> StSegment | None:
    """`measure` for what an AD8232 delivered. None if it clipped: the correction would spread that."""
    if np.abs(ecg_mv - ecg_mv.mean()).max() > AD8232_CLIPS_MV:
        return None
    return measure(undo_ad8232(ecg_mv, rate_hz), rate_hz, beat_times_s, qrs_s)


def measure(
    ecg_mv: Floats, rate_hz: float, beat_times_s: Floats, qrs_s: tuple[float, float] | None = None
) -> StSegment | None:
    """From a stretch without gaps and the times of its normal beats. `qrs_s` reuses an earlier J point.

    None where the beats are too few or too noisy, or the QRS is wide or points down, because ST depression
    has no agreed meaning there.
    """
    times_s = np.arange(len(ecg_mv)) / rate_hz
    beat_times_s = beat_times_s[(beat_times_s > EDGE_S) & (beat_times_s < len(ecg_mv) / rate_hz - EDGE_S)]
    if len(beat_times_s) < LEAST_BEATS:
        return None
    beats = np.interp(beat_times_s[:, None] + _BEAT_MS / 1000, times_s, ecg_mv)
    qrs_s = qrs_s or _find_qrs(np.median(beats - beats.mean(axis=1, keepdims=True), axis=0))
    if qrs_s is None:
        return None
    onset, j_point = (_R + round(offset_s / _STEP_S) for offset_s in qrs_s)
    # Each mean spans 20 ms, one period of 50 Hz hum.
    beats -= beats[:, onset - 12 : onset - 2].mean(axis=1, keepdims=True)
    levels_mv = beats[:, j_point + 25 : j_point + 35].mean(axis=1)
    level_mv = float(np.median(levels_mv))
    standard_error_mv = 1.86 * np.median(np.abs(levels_mv - level_mv)) / np.sqrt(len(levels_mv))
    beat = np.median(beats, axis=0)
    if standard_error_mv > MOST_UNCERTAINTY_MV or beat[onset:j_point].max() < -beat[onset:j_point].min():
        return None
    slope = np.polyfit(np.arange(5, 41) * _STEP_S, beat[j_point + 5 : j_point + 41], 1)[0]
    return StSegment(level_mv, float(slope), qrs_s)


def _find_qrs(beat: Floats) -> tuple[float, float] | None:
    """The QRS ends, on either side, where the trace first stays level for 24 ms."""
    steepness = np.abs(np.convolve(np.gradient(beat), np.ones(5), "same"))
    is_steep = steepness > 0.08 * steepness[_R - 30 : _R + 30].max()
    level_from = np.flatnonzero(np.convolve(is_steep, np.ones(12), "valid") == 0)
    before, after = level_from[level_from <= _R - 12] + 12, level_from[level_from > _R]
    if not len(before) or not len(after) or (after[0] - before[-1]) * _STEP_S > WIDEST_QRS_S:
        return None
    return float(before[-1] - _R) * _STEP_S, float(after[0] - _R) * _STEP_S
