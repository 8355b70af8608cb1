"""Finds pulses in a photoplethysmogram (PPG) of any unit and either polarity.

A pulse is a steep upstroke: a peak of the band-passed slope that stands out from its neighbours. Every
decision rests on a fixed stretch of signal around it, so chunk size never changes a result.
"""

from bisect import bisect_left
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from pulsegate.common.arrays import Floats, Ints
from pulsegate.models.signal.averaging import RATE_HZ, AveragingResampler, smoothing_kernel
from pulsegate.models.signal.pulse_quality import GOOD_QUALITY, PulseJudge, Slopes

__all__ = ["GOOD_QUALITY", "PulseDetector", "Pulses"]

# Lengths are in samples at 50 Hz, or in blocks.
BLOCK = 8
SPAN_BLOCKS = 20
"""Just over the longest interval, at 20 a minute."""
REACH = 3 * BLOCK
"""How far to each side an upstroke is compared with others."""
_SMOOTH = smoothing_kernel(7)
_DRIFT = np.full(45, 1 / 45)
_FILTER_DELAY = len(_SMOOTH) // 2 + len(_DRIFT) // 2
_PAST = 2 * SPAN_BLOCKS * BLOCK
_BATCH = 30_000
"""Long input is taken this much at a time, which stays in the processor's cache."""

# The share of each nearby slope that an upstroke must reach. A dicrotic wave follows within 0.45 s.
_LAGS = np.arange(-REACH, REACH + 1)
_RIVALRY = np.interp(_LAGS, [-24, -19, -10, -9, 9, 10, 24], [0.35, 0.55, 0.6, 1, 1, 0.5, 0.25])
LEAST_SHARE = 0.22
"""Of the steepest slope of the last few seconds."""
POLARITY_MEMORY = 0.99
LONGEST_RISE = 20
FLAT_SHARE = 0.2
HISTORY_S = 120.0


class Pulses(NamedTuple):
    time_s: Floats
    """Of each systolic peak, from the first sample."""
    quality: Floats
    """From 0 to 1. From `GOOD_QUALITY` up, it can be trusted to be a heartbeat."""


class PulseDetector:
    def __init__(self, rate_hz: float) -> None:
        self._resampler = AveragingResampler(rate_hz)
        self._levels: Floats = np.full(_PAST + _FILTER_DELAY + 1, np.nan)
        self._decided = 0
        self._skew = 0.0
        self._last_peak = -np.inf
        self._judge = PulseJudge()
        self._block_slopes: Floats = np.empty(0)
        self._good_times_s: list[float] = []
        self._good_slopes: list[float] = []

    @property
    def decided_s(self) -> float:
        """Every pulse before this time has been returned. It lags the input by at most 1.25 s."""
        return self._decided / RATE_HZ

    def push(self, samples: Floats) -> Pulses:
        """The newly decided pulses. A sample that is not finite is missing."""
        self._forget()
        batches = [samples[start : start + _BATCH] for start in range(0, len(samples), _BATCH)]
        found = [self._advance(self._resampler.push(batch)) for batch in batches]
        if len(found) == 1:
            return found[0]
        return Pulses(*map(np.concatenate, zip(_no_pulses(), *found, strict=True)))

    def finish(self) -> Pulses:
        return self._advance(np.full(_FILTER_DELAY + REACH + BLOCK, np.nan))

    def is_flat(self, start_s: float, end_s: float) -> bool:
        """Whether the signal was there throughout, and far weaker than the last good pulses before it.

        Noise is not flat, and neither is a sensor that has seen no pulse yet. It knows what the latest
        push decided, and the two minutes before.
        """
        first_kept = self._decided // BLOCK - len(self._block_slopes)
        first, last = (round(time_s * RATE_HZ / BLOCK) - first_kept for time_s in (start_s, end_s))
        before = bisect_left(self._good_times_s, start_s)
        slopes = self._block_slopes[first:last]
        if first < 0 or not before or not len(slopes):
            return False
        return bool(slopes.max() < FLAT_SHARE * np.median(self._good_slopes[max(0, before - 5) : before]))

    def _forget(self) -> None:
        self._block_slopes = self._block_slopes[-round(HISTORY_S * RATE_HZ / BLOCK) :]
        old = max(0, bisect_left(self._good_times_s, self.decided_s - HISTORY_S) - 5)
        del self._good_times_s[:old], self._good_slopes[:old]

    def _advance(self, levels: Floats) -> Pulses:
        self._levels = levels = np.concatenate([self._levels, levels])
        blocks = (len(levels) - 1 - 2 * _FILTER_DELAY - _PAST - REACH) // BLOCK
        if blocks <= 0:
            return _no_pulses()
        slopes = _slopes(levels[: 1 + 2 * _FILTER_DELAY + _PAST + blocks * BLOCK + REACH])
        first = self._decided - _PAST
        self._levels = levels[blocks * BLOCK :]
        self._decided += blocks * BLOCK

        upstrokes, signs = self._find_upstrokes(slopes, blocks)
        if not len(upstrokes):
            return _no_pulses()
        peaks = _rise_lengths(slopes, upstrokes, signs) + (upstrokes + first)
        # A shoulder on the way up leads to the same peak as the upstroke before it.
        latest = np.maximum.accumulate(np.concatenate([[self._last_peak], peaks]))
        self._last_peak = latest[-1]
        is_new = peaks > latest[:-1] + BLOCK
        upstrokes, signs = upstrokes[is_new], signs[is_new]
        time_s = peaks[is_new] / RATE_HZ + self._resampler.offset_s
        quality = self._judge.rate(slopes, upstrokes, signs, time_s)

        is_good = quality >= GOOD_QUALITY
        self._good_times_s += time_s[is_good].tolist()
        self._good_slopes += np.abs(slopes.band[upstrokes[is_good]]).tolist()
        return Pulses(time_s, quality)

    def _find_upstrokes(self, slopes: Slopes, blocks: int) -> tuple[Ints, Floats]:
        """Where the new blocks hold an upstroke, and whether the signal goes up (1) or down (-1) in it."""
        by_block = np.ascontiguousarray(slopes.band.reshape(-1, BLOCK).T)
        steepest = np.abs(by_block).max(axis=0)
        new = slice(2 * SPAN_BLOCKS, 2 * SPAN_BLOCKS + blocks)
        has_gap = slopes.missing.reshape(-1, BLOCK)[new].any(axis=1)
        self._block_slopes = np.concatenate([self._block_slopes, np.where(has_gap, np.inf, steepest[new])])

        # The lower of two spans, so that one jolt cannot hide the pulses that follow it.
        spans = _running_max(steepest, SPAN_BLOCKS + REACH // BLOCK)
        recent, earlier = spans[-blocks:], spans[:blocks]
        usual = np.where(earlier > 0, np.minimum(recent, earlier), recent)

        # Blood arrives faster than it drains, so the slope is skewed towards the upstroke.
        scaled = by_block[:, new] / np.maximum(np.maximum(usual, steepest[new]), np.finfo(float).tiny)
        votes = sum(scaled * scaled * scaled, np.zeros(blocks)).tolist()
        skews = list(accumulate(votes, lambda skew, vote: POLARITY_MEMORY * skew + vote, initial=self._skew))
        self._skew = skews[-1]
        signs = np.sign(skews[1:])

        rising = by_block[:, new] * signs
        strength = rising.max(axis=0)
        chosen = np.flatnonzero(strength > LEAST_SHARE * usual)
        upstrokes, signs = _PAST + chosen * BLOCK + rising[:, chosen].argmax(axis=0), signs[chosen]
        rivals = slopes.band[upstrokes + _LAGS[:, None]] * signs * _RIVALRY[:, None]
        wins = rivals.max(axis=0, initial=0) <= strength[chosen]
        return upstrokes[wins], signs[wins]


def _no_pulses() -> Pulses:
    return Pulses(np.empty(0), np.empty(0))


def _slopes(levels: Floats) -> Slopes:
    """Working on differences bridges a gap without a step, and drops any offset."""
    raw = levels[1:] - levels[:-1]
    missing = np.isnan(raw)
    raw[missing] = 0
    smooth = np.convolve(raw, _SMOOTH, "valid")
    drift = np.convolve(smooth, _DRIFT, "valid")
    smooth = smooth[len(_DRIFT) // 2 : -(len(_DRIFT) // 2)]
    middle = slice(_FILTER_DELAY, -_FILTER_DELAY)
    return Slopes(raw[middle], smooth, smooth - drift, missing[middle])


def _running_max(values: Floats, length: int) -> Floats:
    covered = 1
    while covered < length:
        shift = min(covered, length - covered)
        values = np.maximum(values[shift:], values[:-shift])
        covered += shift
    return values


def _rise_lengths(slopes: Slopes, upstrokes: Ints, signs: Floats) -> Floats:
    """Samples from each upstroke to its peak, where the slope passes zero."""
    after = upstrokes[:, None] + np.arange(LONGEST_RISE)
    slope = slopes.smooth[after] * signs[:, None]
    on_drift = (slope.min(axis=1) > 0) | (slope[:, 0] <= 0)
    slope[on_drift] = slopes.band[after[on_drift]] * signs[on_drift, None]
    slope[:, -1] = np.minimum(slope[:, -1], 0)
    rows, fallen = np.arange(len(slope)), (slope <= 0).argmax(axis=1)
    above, below = slope[rows, fallen - 1], slope[rows, fallen]
    lengths: Floats = fallen - 1.5 + above / (above - below)  # A difference lies half a sample back.
    return lengths
