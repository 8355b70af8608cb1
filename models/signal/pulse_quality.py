"""Rates how surely each detected upstroke is a heartbeat.

Regularity is no evidence: flicker is regular and atrial fibrillation is not. Shape is. A pulse is smooth,
resembles the pulses before it, and rises faster than it falls. Noise, hum, flicker and tremor look the
same when played backwards, and fail the last test.
"""

from typing import NamedTuple

import numpy as np

from pulsegate.common.arrays import Bools, Floats, Ints
from pulsegate.models.signal.buffer import History, sliding

GOOD_QUALITY = 0.5
PEERS = 4
"""Enough earlier pulses to hold two of each kind in bigeminy."""
CONTEXT = 9
"""How many pulses, this one included, vouch for the signal."""
FAINT_SHARE = 0.15
"""What was this much weaker came before the finger did, and says nothing about the pulse."""

# In samples at 50 Hz.
BEFORE, SHAPE_LENGTH = 7, 21
LONGEST_CYCLE = 165
MOST_MISSING = 3

# The values that earn a quality of 0 and of 1. The lowest mark counts.
MARKS = {
    "likeness": (0.75, 0.95),
    "roughness": (2.0, 0.8),
    "asymmetry": (-0.1, 0.3),
    "usual_likeness": (0.82, 0.98),
    "usual_asymmetry": (0.08, 0.34),
    "usual_fall": (0.0, 0.3),
    "usual_length": (10, 13),
}
_ZERO, _FULL = np.array(list(MARKS.values())).T[:, :, None]
_CHANCE = np.array([[0.07], [0.3]])
"""How much likeness and asymmetry a single pulse may owe to chance."""
_TINY = np.finfo(float).tiny


class Slopes(NamedTuple):
    """The change from sample to sample, at 50 Hz."""

    raw: Floats
    smooth: Floats
    band: Floats
    """Smoothed, and without the baseline's drift."""
    wave: Floats
    """The signal whose slope is `band`."""
    missing: Bools


class PulseJudge:
    def __init__(self, needs_asymmetry: bool) -> None:
        self._marks = [needs_asymmetry or "asymmetry" not in name for name in MARKS]
        self._shapes = History(PEERS, np.zeros((PEERS, SHAPE_LENGTH)))
        self._sizes = History.filled(PEERS)
        self._evidence = History(CONTEXT - 1, np.full((CONTEXT - 1, 5), np.nan))
        self._signs = History.filled(1)
        self._last_upstroke = -LONGEST_CYCLE

    def rate(self, slopes: Slopes, first: int, upstrokes: Ints, signs: Floats) -> Floats:
        """The quality of each upstroke. `first` is the place of `slopes` in the whole signal."""
        starts = upstrokes - BEFORE
        smooth = sliding(slopes.smooth, SHAPE_LENGTH)[starts]
        rough = sliding(slopes.raw, SHAPE_LENGTH)[starts] - smooth
        shapes = smooth - smooth.mean(axis=1, keepdims=True)
        sizes = np.sqrt(_dot(shapes, shapes)) + _TINY
        likeness = self._likeness(shapes * (signs / sizes)[:, None], sizes)
        roughness = np.sqrt(_dot(rough, rough)) / sizes
        asymmetry, fall, lengths = self._cycles(slopes, first, upstrokes, signs)
        usual = self._usual(sizes, likeness, asymmetry, fall, lengths)

        measures = np.vstack([likeness, roughness, asymmetry, usual])
        quality: Floats = np.fmin(
            np.fmax(((measures - _ZERO) / (_FULL - _ZERO))[self._marks].min(axis=0), 0), 1
        )
        quality[sliding(slopes.missing, SHAPE_LENGTH)[starts].sum(axis=1) > MOST_MISSING] = 0
        return quality

    def _likeness(self, shapes: Floats, sizes: Floats) -> Floats:
        """The correlation with the second most similar peer, less a little for a difference in size."""
        count = len(sizes)
        peer_shapes, peer_sizes = (
            self._shapes.extend(shapes),
            sliding(self._sizes.extend(sizes), count)[:PEERS],
        )
        correlations = np.array([_dot(shapes, peer_shapes[lag : lag + count]) for lag in range(PEERS)])
        mismatch = (sizes - peer_sizes) / (sizes + peer_sizes)
        likeness: Floats = np.sort(correlations - 0.4 * mismatch * mismatch, axis=0)[-2]
        likeness[peer_sizes[-2] < FAINT_SHARE * sizes] = np.nan
        return likeness

    def _cycles(self, slopes: Slopes, first: int, upstrokes: Ints, signs: Floats) -> tuple[Floats, ...]:
        """From the upstroke before to this one: the slope's skew, the fall over the rise, and the length."""
        before = np.concatenate([[self._last_upstroke - first], upstrokes[:-1]])
        self._last_upstroke = int(upstrokes[-1]) + first
        lengths = np.minimum(upstrokes - before, LONGEST_CYCLE)
        bounds = np.column_stack([upstrokes - lengths, upstrokes]).ravel()

        # A cycle ends between samples. Rounding that would swamp the slight skew of a fast pulse.
        left, top, right = slopes.band[bounds + np.array([[-1], [0], [1]])]
        curve = 2 * top - left - right
        shares = 0.5 + np.divide(right - left, 2 * curve, np.zeros_like(top), where=curve != 0).clip(
            -0.5, 0.5
        )

        def total(values: Floats) -> Floats:
            ends = values[bounds] * shares
            sums: Floats = np.add.reduceat(values, bounds)[::2] + ends[1::2] - ends[::2]
            return sums

        def skew(values: Floats) -> Floats:
            cubes = values * values * values
            return signs * total(cubes) / (total(np.abs(cubes)) + _TINY)

        # Less is asked of a fast pulse, which has little time to fall in, and of the lone, nearly even
        # spike that wide vessels give. Some is always asked, because a blinking lamp gives spikes too.
        asymmetry = skew(slopes.band) / np.interp(lengths, [14, 26], [0.35, 1.35])
        asymmetry += (skew(slopes.wave) - 0.35).clip(0, 0.15)
        asymmetry[self._signs.delay(signs) == -signs] = -1  # Only a symmetric signal flips its polarity.
        net, travel = signs * total(slopes.smooth), total(np.abs(slopes.smooth))
        return asymmetry, (travel - net) / (travel + np.abs(net) + _TINY), lengths.astype(float)

    def _usual(self, sizes: Floats, *measures: Floats) -> Floats:
        """For each measure, the value that two thirds of the last few pulses reach."""
        known = self._evidence.extend(np.column_stack([sizes, *measures]))
        windows = known.T[:, np.arange(len(sizes))[:, None] + np.arange(CONTEXT)]
        is_void = (windows[0] < FAINT_SHARE * sizes[:, None]) | np.isnan(windows[1])
        windows = np.sort(np.where(is_void, np.nan, windows[1:]))
        counts = np.isfinite(windows).sum(axis=2, keepdims=True)
        usual: Floats = np.take_along_axis(windows, (counts - 1) // 3, axis=2)[:, :, 0]
        usual[:2] -= _CHANCE / counts[0, :, 0].clip(1) ** 2
        return usual


def _dot(left: Floats, right: Floats) -> Floats:
    products: Floats = np.einsum("ij,ij->i", left, right)
    return products
