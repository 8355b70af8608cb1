"""Blood pressure from the pressure in a hand-pumped cuff, by the fixed-ratio oscillometric method."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pulsegate.common.arrays import Floats, Ints
from pulsegate.models.signal.averaging import RATE_HZ, AveragingResampler, smoothing_kernel
from pulsegate.models.signal.pulse import GOOD_QUALITY, PulseDetector

INFLATED_MMHG = 50.0
EMPTY_MMHG = 25.0
SLACK_S = 20
"""A cuff that has been under `INFLATED_MMHG` for this long is done with, though not quite empty."""
LONGEST_CYCLE_S = 240
LONGEST_GAP_S = 0.5
PUMPING_MMHG_PER_S = 5.0
VENTING_MMHG_PER_S = 15.0
LEAST_DROP_MMHG = 40.0
LEAST_DEFLATION_S = 8.0
LEAST_HEIGHT_MMHG = 0.25
SMOOTHING_MMHG = 3.5
LEAST_QUALITY = 0.15
LEAST_PULSES = 6
"""Between the systolic and the diastolic pressure, the two that bracket them included."""

REFUSALS = {
    "no_deflation": "The cuff was not let down slowly. Pump it up, then release 2 to 3 mmHg a second",
    "too_fast": "The cuff was let down too fast. Release 2 to 3 mmHg a second",
    "too_long": "The cuff stayed inflated for over 4 minutes. Let it down",
    "gap": "Samples were lost while the cuff was let down. Measure again",
    "no_pulses": "The cuff shows no steady pulse. Fit it snugly, keep the arm still and measure again",
    "started_too_low": "The cuff was not pumped above the systolic pressure. Pump 30 mmHg higher",
    "stopped_too_high": "The cuff was emptied before the diastolic pressure. Release slowly down to 40 mmHg",
    "implausible": "The oscillations fit no possible blood pressure. Keep the arm still and measure again",
}


class Ratios(NamedTuple):
    """The height of the oscillations at each pressure, as a share of the largest."""

    systolic: float = 0.5
    diastolic: float = 0.75


@dataclass(frozen=True, slots=True)
class CuffReading:
    time_s: float
    """When the cuff was empty, from the first sample."""
    systolic_mmhg: float
    diastolic_mmhg: float
    mean_mmhg: float
    pulse_bpm: float


@dataclass(frozen=True, slots=True)
class CuffRefusal:
    time_s: float
    reason: str
    """A key of `REFUSALS`."""

    @property
    def message(self) -> str:
        return REFUSALS[self.reason]


class _Unreadable(Exception):
    pass


class CuffReader:
    """Gives one reading or refusal each time that the cuff is inflated and emptied."""

    def __init__(self, rate_hz: float, ratios: Ratios = Ratios()) -> None:  # noqa: B008
        self._resampler = AveragingResampler(rate_hz)
        self._ratios = ratios
        self._seen = self._last_inflated = 0
        self._cycle: list[float] | None = None
        self._is_overdue = False

    def push(self, samples_mmhg: Floats) -> list[CuffReading | CuffRefusal]:
        """A sample that is not finite is missing."""
        pressure = self._resampler.push(samples_mmhg)
        if self._cycle is None and not (pressure > INFLATED_MMHG).any():
            self._seen += len(pressure)
            return []
        results: list[CuffReading | CuffRefusal] = []
        for mmhg in pressure.tolist():
            self._seen += 1
            if mmhg > INFLATED_MMHG:
                self._last_inflated = self._seen
            if self._cycle is None:
                self._cycle = [] if mmhg > INFLATED_MMHG else None
            elif mmhg < EMPTY_MMHG or self._seen - self._last_inflated > SLACK_S * RATE_HZ:
                results += self.finish()
            elif len(self._cycle) < LONGEST_CYCLE_S * RATE_HZ:
                self._cycle.append(mmhg)
            elif not self._is_overdue:
                results.append(self._read(self._cycle, overdue=True))
                self._is_overdue = True
        return results

    def finish(self) -> list[CuffReading | CuffRefusal]:
        cycle, was_overdue = self._cycle, self._is_overdue
        self._cycle, self._is_overdue = None, False
        # Less than a second is a knock on the tube, or the first strokes of the pump.
        return [self._read(cycle)] if cycle and len(cycle) > RATE_HZ and not was_overdue else []

    def _read(self, cycle: list[float], overdue: bool = False) -> CuffReading | CuffRefusal:
        time_s = self._seen / RATE_HZ
        try:
            return CuffReading(time_s, *_estimate(np.array(cycle), self._ratios))
        except _Unreadable as error:
            return CuffRefusal(time_s, "too_long" if overdue else str(error))


def _deflation(cycle: Floats) -> Floats:
    """The stretch between the last pump stroke and the final venting that covers the most pressure."""
    second, index = round(RATE_HZ), np.arange(len(cycle))
    missing = np.isnan(cycle)
    if (~missing).sum() < LEAST_DEFLATION_S * RATE_HZ:
        raise _Unreadable("gap" if missing.mean() > 0.5 else "no_deflation")
    cycle = np.interp(index, index[~missing], cycle[~missing])
    trend = _trend(cycle, 2 * second + 1)
    mmhg_per_s = np.gradient(trend) * RATE_HZ
    is_slow = (mmhg_per_s < PUMPING_MMHG_PER_S) & (mmhg_per_s > -VENTING_MMHG_PER_S)
    runs = np.flatnonzero(np.diff(is_slow, prepend=False, append=False)).reshape(-1, 2)
    start, end = max(runs, key=lambda run: trend[run[0]] - trend[run[1] - 1], default=(0, 1))
    if trend[start] - trend[end - 1] < LEAST_DROP_MMHG or end - start < LEAST_DEFLATION_S * RATE_HZ:
        raise _Unreadable("too_fast" if trend.max() - trend[-1] > LEAST_DROP_MMHG else "no_deflation")
    if sliding_window_view(missing[start:end], round(LONGEST_GAP_S * RATE_HZ)).all(axis=1).any():
        raise _Unreadable("gap")
    return cycle[start:end]


def _trend(values: Floats, length: int) -> Floats:
    padded = np.pad(values, length // 2, "reflect", reflect_type="odd")
    return np.convolve(padded, smoothing_kernel(length), "valid")


def _pulse_heights(pressure: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """The time, quality, cuff pressure and height of each pulse."""
    pressure = _trend(pressure, 7)
    ripple = pressure - _trend(pressure, 151)
    detector = PulseDetector(RATE_HZ, optical=False)
    time_s, quality = map(np.concatenate, zip(detector.push(ripple), detector.finish(), strict=True))
    peaks: Ints = np.minimum(np.round(time_s * RATE_HZ).astype(int), len(ripple) - 1)
    feet = [start + int(ripple[start : end + 1].argmin()) for start, end in pairwise(peaks)]
    if len(feet) <= LEAST_PULSES:
        raise _Unreadable("no_pulses")
    # Measured from the line that joins the feet, a height does not depend on how fast the cuff empties.
    above_feet = pressure - np.interp(np.arange(len(pressure)), feet, pressure[feet])
    heights = np.maximum.reduceat(above_feet, feet)[:-1]
    return time_s[1:-1], quality[1:-1], (pressure[feet[:-1]] + pressure[feet[1:]] + heights) / 2, heights


def _envelope(cuff_mmhg: Floats, heights: Floats, quality: Floats) -> Floats:
    """Heights without jolts, smoothed over pressure so that the speed of deflation does not matter."""
    usual = np.median(sliding_window_view(np.pad(heights, 3, "reflect"), 7), axis=1)
    is_jolt = np.abs(heights - usual) > np.where(quality < GOOD_QUALITY, 0.35, 0.7) * usual
    weights = np.exp(-0.5 * ((cuff_mmhg[:, None] - cuff_mmhg) / SMOOTHING_MMHG) ** 2)
    envelope: Floats = weights @ np.where(is_jolt, usual, heights) / weights.sum(axis=1)
    return envelope


def _estimate(cycle: Floats, ratios: Ratios) -> tuple[float, float, float, float]:
    """Systolic, diastolic and mean pressure, and the pulse rate."""
    time_s, quality, cuff_mmhg, heights = _pulse_heights(_deflation(cycle))
    envelope = _envelope(cuff_mmhg, heights, quality)
    top = int(envelope.argmax())
    if envelope[top] < LEAST_HEIGHT_MMHG:
        raise _Unreadable("no_pulses")
    envelope /= envelope[top]
    first, systolic = _crossing(cuff_mmhg[top::-1], envelope[top::-1], ratios.systolic)
    last, diastolic = _crossing(cuff_mmhg[top:], envelope[top:], ratios.diastolic)
    used = slice(top - first, top + last + 1)
    if quality[used].mean() < LEAST_QUALITY:
        raise _Unreadable("no_pulses")
    if systolic is None:
        skipped_mmhg = np.nanmax(cycle) - cuff_mmhg[0]
        raise _Unreadable("too_fast" if skipped_mmhg > LEAST_DROP_MMHG else "started_too_low")
    if diastolic is None:
        raise _Unreadable("stopped_too_high")
    if first + last + 1 < LEAST_PULSES:
        raise _Unreadable("too_fast")
    if not (10 <= systolic - diastolic <= 150 and diastolic >= 20):
        raise _Unreadable("implausible")
    mean = np.average(cuff_mmhg[used], weights=(envelope[used] - 0.85).clip(0))
    pulse_bpm = 60 / np.median(np.diff(time_s[used]))
    return round(systolic, 1), round(diastolic, 1), round(float(mean), 1), round(float(pulse_bpm), 1)


def _crossing(cuff_mmhg: Floats, envelope: Floats, ratio: float) -> tuple[int, float | None]:
    """Going outward from the top: the pulse at which the envelope falls under `ratio`, and the pressure."""
    is_under = envelope < ratio
    stays_under = np.flatnonzero(is_under[:-1] & is_under[1:])
    if not len(stays_under):
        return len(envelope) - 1, None
    under = int(stays_under[0])
    pair = [under, under - 1]
    return under, float(np.interp(ratio, envelope[pair], cuff_mmhg[pair]))
