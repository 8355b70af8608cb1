"""Finds pulses in a photoplethysmogram (PPG) of any unit and either polarity.

A pulse is a steep upstroke: a peak of the band-passed slope that stands out from its neighbours. Every
decision rests on a fixed stretch of signal around it, so chunk size never changes a result.

Work on samples is done in numpy, and work on pulses in plain Python. A live push holds one pulse at most,
and for that a numpy call costs more than the arithmetic.
"""

from typing import NamedTuple

import numpy as np

from pulsegate.common.arrays import Floats
from pulsegate.models.signal.averaging import RATE_HZ, AveragingResampler
from pulsegate.models.signal.pulse_quality import GOOD_QUALITY, PulseJudge
from pulsegate.models.signal.pulse_shape import FILTER_DELAY, LONGEST_CYCLE, Slopes, measure_pulses
from pulsegate.models.signal.upstrokes import REACH, SPAN, UpstrokeFinder

__all__ = ["GOOD_QUALITY", "PulseDetector", "Pulses"]

# Lengths are in samples at 50 Hz.
_PAST = LONGEST_CYCLE + REACH + 2
"""What is kept of the signal that has been searched."""
_CLOSEST_PEAKS = 8
_SETTLING_SHARE = 6.0
"""A step at the start that is this much steeper than all that follows is the sensor's, not the blood's."""
_BATCH = 30_000
"""Long input is taken this much at a time, which stays in the processor's cache."""


class Pulses(NamedTuple):
    time_s: Floats
    """Of each systolic peak, from the first sample."""
    quality: Floats
    """From 0 to 1. From `GOOD_QUALITY` up, it can be trusted to be a heartbeat."""


class PulseDetector:
    def __init__(self, rate_hz: float, *, optical: bool = True) -> None:
        """Where the signal is a pressure and not `optical`, pulses point up and no lamp can mimic them."""
        self._resampler = AveragingResampler(rate_hz)
        self._levels: Floats = np.full(FILTER_DELAY + _PAST + 1, np.nan)
        self._searched = 0
        self._last_upstroke = self._last_peak = -np.inf
        self._finder, self._judge = UpstrokeFinder(optical), PulseJudge(optical)

    @property
    def decided_s(self) -> float:
        """Every pulse before this time has been returned.

        It lags the input by at most 1.1 s, once the first 4.3 s have shown which way the pulses point.
        """
        return max(0, self._searched - REACH - 1) / RATE_HZ

    def push(self, samples: Floats) -> Pulses:
        """The newly decided pulses. A sample that is not finite is missing."""
        found: list[tuple[float, float]] = []
        for start in range(0, len(samples), _BATCH):
            found += self._advance(self._resampler.push(samples[start : start + _BATCH]))
        return _as_pulses(found)

    def finish(self) -> Pulses:
        return _as_pulses(self._advance(np.full(FILTER_DELAY + REACH + SPAN + 2, np.nan)))

    def _advance(self, levels: Floats) -> list[tuple[float, float]]:
        self._levels = levels = np.concatenate([self._levels, levels])
        count = len(levels) - 2 * FILTER_DELAY - _PAST - 2
        if count < (1 if self._searched else SPAN + REACH):
            return []
        if not self._searched:
            _blank_settling(levels[FILTER_DELAY + _PAST + 1 :][: SPAN + REACH])
        slopes, first = Slopes.of(levels), self._searched - _PAST
        self._levels = levels[count:]
        self._searched += count
        upstrokes = self._finder.push(slopes, first, _PAST)
        if not upstrokes:
            return []
        shapes = measure_pulses(slopes, first, self._last_upstroke, upstrokes)
        self._last_upstroke = upstrokes[-1].place
        found = []
        for shape in shapes:
            # A shoulder on the way up leads to the same peak as the upstroke before it.
            if shape.peak > self._last_peak + _CLOSEST_PEAKS:
                self._last_peak = shape.peak
                found.append((shape.peak / RATE_HZ + self._resampler.offset_s, self._judge.rate(shape)))
        return found


def _as_pulses(found: list[tuple[float, float]]) -> Pulses:
    table = np.array(found).reshape(-1, 2)
    return Pulses(table[:, 0], table[:, 1])


def _blank_settling(levels: Floats) -> None:
    """A MAX30102 starts from zero, with a step as high as hundreds of pulses."""
    steps = np.abs(np.nan_to_num(np.diff(levels)))
    usual = steps[len(steps) // 3 :].max()
    if steps.max() > _SETTLING_SHARE * usual > 0:
        levels[: np.flatnonzero(steps > 1.5 * usual)[-1] + 1] = np.nan
