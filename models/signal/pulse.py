"""Finds pulses in a photoplethysmogram (PPG) of any unit and either polarity.

A pulse is a steep upstroke: a peak of the band-passed slope that stands out from its neighbours. Every
decision rests on a fixed stretch of signal around it, so chunk size never changes a result.
"""

from itertools import accumulate
from typing import NamedTuple

import numpy as np

from pulsegate.common.arrays import Bools, Floats, Ints
from pulsegate.models.signal.averaging import RATE_HZ, AveragingResampler, smoothing_kernel
from pulsegate.models.signal.buffer import History
from pulsegate.models.signal.pulse_quality import GOOD_QUALITY, PulseJudge
from pulsegate.models.signal.pulse_shape import Slopes

__all__ = ["GOOD_QUALITY", "PulseDetector", "Pulses"]

# Lengths are in samples at 50 Hz, or in blocks.
BLOCK = 8
SPAN_BLOCKS = 20
"""Just over the longest interval, at 20 a minute."""
REACH = 3 * BLOCK
"""How far to each side an upstroke is compared with others."""
_SMOOTH = smoothing_kernel(7)
_FILTER_DELAY = 25
_BASELINE = np.convolve(_SMOOTH, np.full(45, 1 / 45))
_TO_WAVE = np.cumsum(np.pad(_SMOOTH, 22) - _BASELINE)[:-1]
"""From differences to the smoothed signal less its mean over 0.9 s."""
_PAST = 2 * SPAN_BLOCKS * BLOCK
_BATCH = 30_000
"""Long input is taken this much at a time, which stays in the processor's cache."""

# The share of each nearby slope that an upstroke must reach. A dicrotic wave follows within 0.45 s.
_LAGS = np.arange(-REACH, REACH + 1)
_RIVALRY = np.interp(_LAGS, [-24, -19, -10, -9, 9, 10, 24], [0.15, 0.35, 0.9, 1, 1, 0.9, 0.05])
LEAST_SHARE = 0.18
"""Of the steepest slope of the last few seconds."""
ECHO_SHARE, LATEST_ECHO = 0.6, 50
POLARITY_MEMORY = 0.99
"""Per block: about 16 s."""
WAVE_PER_SLOPE = 4.0
"""A pulse is about this many of its steepest steps high."""
LONGEST_RISE = 20


class Pulses(NamedTuple):
    time_s: Floats
    """Of each systolic peak, from the first sample."""
    quality: Floats
    """From 0 to 1. From `GOOD_QUALITY` up, it can be trusted to be a heartbeat."""


class PulseDetector:
    def __init__(self, rate_hz: float, *, optical: bool = True) -> None:
        """Where the signal is a pressure and not `optical`, pulses point up and no lamp can mimic them."""
        self._optical = optical
        self._resampler = AveragingResampler(rate_hz)
        self._levels: Floats = np.full(_FILTER_DELAY + _PAST + 1, np.nan)
        self._decided = 0
        self._skew = 0.0
        self._last_peak = -np.inf
        self._upstrokes = History(3, np.full((3, 2), np.nan))
        self._judge = PulseJudge(optical)

    @property
    def decided_s(self) -> float:
        """Every pulse before this time has been returned.

        It lags the input by at most 1.25 s, once the first 4.3 s have shown which way the pulses point.
        """
        return self._decided / RATE_HZ

    def push(self, samples: Floats) -> Pulses:
        """The newly decided pulses. A sample that is not finite is missing."""
        batches = [samples[start : start + _BATCH] for start in range(0, len(samples), _BATCH)]
        found = [self._advance(self._resampler.push(batch)) for batch in batches]
        if len(found) == 1:
            return found[0]
        return Pulses(*map(np.concatenate, zip(_no_pulses(), *found, strict=True)))

    def finish(self) -> Pulses:
        return self._advance(np.full(_FILTER_DELAY + REACH + BLOCK * self._least_blocks, np.nan))

    @property
    def _least_blocks(self) -> int:
        """The first span is judged as a whole, so that its polarity and scale are known from its start."""
        return 1 if self._decided else SPAN_BLOCKS

    def _advance(self, levels: Floats) -> Pulses:
        self._levels = levels = np.concatenate([self._levels, levels])
        blocks = (len(levels) - 1 - 2 * _FILTER_DELAY - _PAST - REACH) // BLOCK
        if blocks < self._least_blocks:
            return _no_pulses()
        slopes = _slopes(levels[: 1 + 2 * _FILTER_DELAY + _PAST + blocks * BLOCK + REACH])
        first = self._decided - _PAST
        self._levels = levels[blocks * BLOCK :]
        upstrokes, signs = self._find_upstrokes(slopes, blocks)
        self._decided += blocks * BLOCK

        is_pulse = ~self._are_echoes(upstrokes + first, np.abs(slopes.band[upstrokes]))
        upstrokes, signs = upstrokes[is_pulse], signs[is_pulse]
        if not len(upstrokes):
            return _no_pulses()
        peaks = _rise_lengths(slopes, upstrokes, signs) + (upstrokes + first)
        # A shoulder on the way up leads to the same peak as the upstroke before it.
        latest = np.maximum.accumulate(np.concatenate([[self._last_peak], peaks]))
        self._last_peak = latest[-1]
        is_new = peaks > latest[:-1] + BLOCK
        if not is_new.any():
            return _no_pulses()
        upstrokes, signs = upstrokes[is_new], signs[is_new]
        time_s = peaks[is_new] / RATE_HZ + self._resampler.offset_s
        quality = self._judge.rate(slopes, first, upstrokes, signs)
        # Where the signal breaks off on the way up, the peak is the gap's and not the pulse's.
        is_kept = ~slopes.missing[np.rint(peaks[is_new]).astype(int) - first + 1]
        return Pulses(time_s[is_kept], quality[is_kept])

    def _find_upstrokes(self, slopes: Slopes, blocks: int) -> tuple[Ints, Floats]:
        """Where the new blocks hold an upstroke, and whether the signal goes up (1) or down (-1) in it."""
        by_block = np.ascontiguousarray(slopes.band.reshape(-1, BLOCK).T)
        steepest = np.abs(by_block).max(axis=0)
        new = slice(2 * SPAN_BLOCKS, 2 * SPAN_BLOCKS + blocks)
        known = np.where(slopes.missing[::BLOCK], np.inf, steepest)

        # The lower of two spans, so that one jolt cannot hide the pulses that follow it.
        span = SPAN_BLOCKS + REACH // BLOCK
        recent = _running_max(steepest[-(blocks + span - 1) :], span)
        usual = np.minimum(recent, _running_max(known[: blocks + span - 1], span))
        if not self._decided:
            usual[:SPAN_BLOCKS] = recent[:SPAN_BLOCKS] = recent[SPAN_BLOCKS - 1]

        signs = self._polarity(slopes, by_block[:, new], recent) if self._optical else np.ones(blocks)
        rising = by_block[:, new] * signs
        strength = rising.max(axis=0)
        chosen = np.flatnonzero(strength > LEAST_SHARE * usual)
        upstrokes, signs = _PAST + chosen * BLOCK + rising[:, chosen].argmax(axis=0), signs[chosen]
        rivals = slopes.band[upstrokes + _LAGS[:, None]] * signs * _RIVALRY[:, None]
        wins = rivals.max(axis=0, initial=0) <= strength[chosen]
        # A lull in the fall stands out from the drift too, but does not rise.
        wins &= slopes.smooth[upstrokes] * signs + strength[chosen] > 2 * LEAST_SHARE * usual[chosen]
        return upstrokes[wins], signs[wins]

    def _polarity(self, slopes: Slopes, slope: Floats, recent: Floats) -> Floats:
        """Blood arrives faster than it drains, and peaks briefly: slope and wave are both skewed its way."""
        new = slice(_PAST, -REACH)
        # Hiss is large before smoothing, and so has next to no vote.
        hiss = _running_max(np.abs(slopes.raw[new]), BLOCK)[::BLOCK] / 2
        scale = np.maximum(np.maximum(recent, hiss), np.finfo(float).tiny)
        slope = slope / scale
        wave = (slopes.wave[new].reshape(-1, BLOCK).T / (WAVE_PER_SLOPE * scale)).clip(-1, 1)
        votes = sum(slope * slope * slope + 0.4 * wave * wave * wave, np.zeros(len(recent))).tolist()
        if not self._decided:
            self._skew = 2 * sum(votes[:SPAN_BLOCKS])
        skews = list(accumulate(votes, lambda skew, vote: POLARITY_MEMORY * skew + vote, initial=self._skew))
        self._skew = skews[-1]
        signs: Floats = np.sign(skews[1:])
        return signs

    def _are_echoes(self, places: Ints, strengths: Floats) -> Bools:
        """Late dicrotic waves, which would double a slow rate: weak, and early or always at one delay."""
        place, strength = self._upstrokes.extend(np.column_stack([places, strengths])).T
        delay = place[1:] - place[:-1]
        is_weak = (strength[1:] < ECHO_SHARE * strength[:-1]) & (delay < LATEST_ECHO)
        repeats = is_weak[:-2] & (np.abs(delay[2:] - delay[:-2]) <= 4)
        latest = np.where(repeats, delay[1:-1], np.fmin(delay[1:-1] / 2, REACH))
        echoes: Bools = is_weak[2:] & (delay[2:] < latest)
        return echoes


def _no_pulses() -> Pulses:
    return Pulses(np.empty(0), np.empty(0))


def _slopes(levels: Floats) -> Slopes:
    """Working on differences bridges a gap without a step, and drops any offset."""
    raw = levels[1:] - levels[:-1]
    missing = np.isnan(raw)
    raw[missing] = 0
    edge = _FILTER_DELAY - len(_SMOOTH) // 2
    smooth, wave = np.convolve(raw[edge:-edge], _SMOOTH, "valid"), np.convolve(raw, _TO_WAVE, "valid")
    middle = slice(_FILTER_DELAY, -_FILTER_DELAY)
    return Slopes(raw[middle], smooth, wave[1:] - wave[:-1], wave[1:], missing[middle])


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
