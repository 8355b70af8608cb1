"""Picks the upstroke of each pulse from the peaks of the slope, and learns which way the pulses point.

A stroke is a peak of the slope, up or down. Lengths are in samples at 50 Hz.
"""

import math
from bisect import bisect, bisect_left
from collections import deque

import numpy as np

from pulsegate.models.signal.pulse_shape import Slopes, Upstroke

SPAN = 160
"""Just over the longest interval, at 20 a minute."""
REACH = 24
"""How far to each side a stroke is compared with others."""
# The share of each nearby stroke that an upstroke must reach. A dicrotic wave follows within 0.45 s.
_RIVALRY = np.interp(
    range(-REACH, REACH + 1), [-24, -19, -10, -9, 9, 10, 24], [0.15, 0.35, 0.9, 1, 1, 0.9, 0.05]
).tolist()
LEAST_SHARE, VOTING_SHARE = 0.18, 0.6
"""Of the scale: the steepest slope of the last few seconds."""
POLARITY_MEMORY = 0.95
"""From one pulse to the next."""

WEAK_SHARE, LATEST_WEAK_ECHO = 0.6, 50
TALL_SHARE, LATEST_TALL_ECHO = 1.05, 24
"""A reflected wave follows within 0.48 s. Later than that, a tall wave is an early beat."""
EARLY_SHARE = 0.85


class UpstrokeFinder:
    def __init__(self, optical: bool) -> None:
        self._optical = optical
        self._skew = 0.0 if optical else 1.0
        self._indices: list[int] = []
        self._slopes: list[float] = []
        self._strengths: list[float] = []
        self._decided = 0
        """How many of the strokes in these lists."""
        self._scale, self._scaled_at = 0.0, -SPAN
        self._echoes = _Echoes()
        self._has_begun = False

    def push(self, signal: Slopes, first: int, start: int) -> list[Upstroke]:
        """Search `signal`, whose place in the whole is `first`, from `start` to its last sample but one.

        The first call must bring a whole span and its reach.
        """
        size = np.abs(signal.band[start - 1 :])
        middle = size[1:-1]
        peaks = ((middle > size[:-2]) & (middle >= size[2:])).nonzero()[0]
        if len(peaks):
            self._indices += (peaks + (start + first)).tolist()
            self._slopes += (slopes := signal.band[start:][peaks].tolist())
            self._strengths += map(abs, slopes)
        if not self._has_begun:
            self._preview(signal, first)
        ripe = bisect_left(self._indices, first + len(signal.band) - 1 - REACH)
        found = self._decide(signal, first, range(self._decided, ripe))
        self._decided = ripe
        if (old := ripe - 4 * SPAN) > 0:
            del self._indices[:old], self._slopes[:old], self._strengths[:old]
            self._decided -= old
        return found

    def _preview(self, signal: Slopes, first: int) -> None:
        """Go over the first span in advance, so that polarity and echoes are known from its start."""
        self._has_begun = True
        for _ in ("polarity", "echoes"):
            self._echoes = _Echoes()
            self._decide(signal, first, range(bisect_left(self._indices, SPAN)))
            self._scaled_at = -SPAN
        self._echoes.rewind()

    def _decide(self, signal: Slopes, first: int, strokes: range) -> list[Upstroke]:
        indices, slopes, found = self._indices, self._slopes, []
        for stroke in strokes:
            index, slope, strength = indices[stroke], slopes[stroke], self._strengths[stroke]
            if index > self._scaled_at + 2 * REACH:
                self._rescale(index)
            points_up = slope * self._skew >= 0
            if strength <= (LEAST_SHARE if points_up else VOTING_SHARE) * self._scale:
                continue
            opposite = stroke
            for other in range(bisect_left(indices, index - REACH), bisect(indices, index + REACH)):
                share = slopes[other] / slope
                if share * _RIVALRY[indices[other] - index + REACH] > 1:
                    break
                if share < slopes[opposite] / slope:
                    opposite = other
            else:
                if self._optical and VOTING_SHARE * self._scale < strength >= self._strengths[opposite]:
                    self._vote(signal, index - first, indices[opposite] - first)
                # A lull in the fall stands out from the drift too, but does not rise.
                sign, at = math.copysign(1, slope), index - first
                rises = strength + sign * signal.smooth.item(at) > 2 * LEAST_SHARE * self._scale
                if rises and slope * self._skew > 0:
                    left, right = signal.band.item(at - 1), signal.band.item(at + 1)
                    place = index + (right - left) / (2 * (2 * slope - left - right))
                    if not self._echoes.holds(place, strength, sign * signal.wave.item(at)):
                        found.append(Upstroke(place, sign))
        return found

    def _rescale(self, index: int) -> None:
        """The calmer of two spans sets the scale, so that one jolt cannot hide the pulses after it."""
        indices, strengths, end = self._indices, self._strengths, max(index, SPAN - 1)
        middle = bisect_left(indices, end - SPAN)
        recent = max(strengths[middle : bisect(indices, end + REACH)])
        before = strengths[bisect(indices, end - 2 * SPAN - REACH) : middle] if end > 2 * SPAN - REACH else []
        self._scale, self._scaled_at = min(recent, max(before or [recent])), index

    def _vote(self, signal: Slopes, steepest: int, opposite: int) -> None:
        """Blood arrives faster than it drains. It also peaks briefly, so both strokes lie above the mean.

        A vote is the same for any size, and so a jolt counts no more than a pulse.
        """
        slope = signal.band.item(steepest)
        above = signal.wave.item(steepest) + signal.wave.item(opposite)
        vote = (slope + signal.band.item(opposite) + 0.15 * above) / abs(slope)
        # Hiss is large before smoothing, and so has next to no vote.
        raw = signal.raw.item
        hiss = (abs(raw(steepest) - raw(steepest - 1)) + abs(raw(steepest + 1) - raw(steepest))) / abs(slope)
        self._skew = POLARITY_MEMORY * self._skew + math.tanh(3 * vote) / (1 + hiss * hiss / 4)


class _Echoes:
    """Dicrotic waves and a filter's ringing, which would double the rate. Their delay hardly varies."""

    def __init__(self) -> None:
        self._earlier_delays: deque[list[float]] = deque(maxlen=3)
        """Of each of the last cycles. An echo may be too weak to show in every one."""
        self._delays: list[float] = []
        self._strength, self._level, self._lull = math.inf, 0.0, math.inf
        self.rewind()

    def rewind(self) -> None:
        """Keep the delays, to go over the same strokes again."""
        self._place = self._last_place = -math.inf

    def holds(self, place: float, strength: float, level: float) -> bool:
        delay, share, lull = place - self._place, strength / self._strength, place - self._last_place
        self._last_place = place
        if share < WEAK_SHARE and delay < LATEST_WEAK_ECHO:
            self._delays.append(delay)
            is_early = delay < min(self._lull / 2, REACH)
            return is_early or self._repeats(delay, 1) >= 1 or self._repeats(delay, 4) >= 2
        if share < TALL_SHARE and delay < LATEST_TALL_ECHO:
            rides_on_the_pulse = level - self._level > self._strength
            if rides_on_the_pulse or delay < EARLY_SHARE * self._lull:
                self._delays.append(delay)
                return self._repeats(delay, 1.5) >= 2  # Once may be chance, in fast atrial fibrillation.
        self._place, self._strength, self._level, self._lull = place, strength, level, lull
        self._earlier_delays.append(self._delays)
        self._delays = []
        return False

    def _repeats(self, delay: float, tolerance: float) -> int:
        return sum(abs(delay - other) <= tolerance for delays in self._earlier_delays for other in delays)
