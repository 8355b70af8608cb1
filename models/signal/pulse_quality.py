"""Rates how surely each detected upstroke is a heartbeat.

Regularity is no evidence: flicker is regular and atrial fibrillation is not. Shape is. A pulse is smooth,
resembles the pulses before it, and is lopsided. Noise, hum, flicker and tremor look much the same
backwards or upside down, and fail the last test.
"""

import numpy as np

from pulsegate.common.arrays import Floats, Ints
from pulsegate.models.signal.buffer import History, sliding
from pulsegate.models.signal.pulse_shape import TINY, Cycles, Slopes, measure_cycles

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


class PulseJudge:
    def __init__(self, optical: bool) -> None:
        self._marks = [optical or "asymmetry" not in name for name in MARKS]
        self._shapes = History(PEERS, np.zeros((PEERS, SHAPE_LENGTH)))
        self._sizes = History.filled(PEERS)
        self._evidence = History(CONTEXT - 1, np.full((CONTEXT - 1, 5), np.nan))
        self._signs = History.filled(1)
        self._places = History.filled(1, -LONGEST_CYCLE, int)

    def rate(self, slopes: Slopes, first: int, upstrokes: Ints, signs: Floats) -> Floats:
        """The quality of each upstroke. `first` is the place of `slopes` in the whole signal."""
        starts = upstrokes - BEFORE
        smooth = sliding(slopes.smooth, SHAPE_LENGTH)[starts]
        rough = sliding(slopes.raw, SHAPE_LENGTH)[starts] - smooth
        shapes = smooth - smooth.mean(axis=1, keepdims=True)
        sizes = np.sqrt(_dot(shapes, shapes)) + TINY
        likeness = self._likeness(shapes * (signs / sizes)[:, None], sizes)
        roughness = np.sqrt(_dot(rough, rough)) / sizes
        places = upstrokes + first
        lengths = np.minimum(places - self._places.delay(places), LONGEST_CYCLE)
        cycles = measure_cycles(slopes, upstrokes - lengths, upstrokes, signs)
        asymmetry = self._asymmetry(cycles, roughness, signs)
        usual = self._usual(sizes, likeness, asymmetry, cycles.fall, cycles.length)

        measures = np.vstack([likeness, roughness, asymmetry, usual])
        lowest = ((measures - _ZERO) / (_FULL - _ZERO))[self._marks].min(axis=0)
        quality: Floats = np.fmax(lowest, 0).clip(0, 1)  # Without peers a mark is NaN, which counts as 0.
        quality[sliding(slopes.missing, SHAPE_LENGTH)[starts].sum(axis=1) > MOST_MISSING] = 0
        return quality

    def _likeness(self, shapes: Floats, sizes: Floats) -> Floats:
        """The correlation with the second most similar peer, less a little for a difference in size."""
        count = len(sizes)
        peer_shapes = self._shapes.extend(shapes)
        peer_sizes = sliding(self._sizes.extend(sizes), count)[:PEERS]
        correlations = np.array([_dot(shapes, peer_shapes[lag : lag + count]) for lag in range(PEERS)])
        mismatch = (sizes - peer_sizes) / (sizes + peer_sizes)
        likeness: Floats = np.sort(correlations - 0.4 * mismatch * mismatch, axis=0)[-2]
        likeness[peer_sizes[-2] < FAINT_SHARE * sizes] = np.nan
        return likeness

    def _asymmetry(self, cycles: Cycles, roughness: Floats, signs: Floats) -> Floats:
        """A steep rise and a slow fall, or else a narrow top over a wide trough, or a little of both."""
        # A fast pulse has little time to fall in, so less is asked of it.
        steep = cycles.slope_skew / np.interp(cycles.length, [14, 26], [0.35, 1.35])
        # Wide vessels, and boards that filter hard, give a spike that falls as fast as it rises. A blinking
        # lamp's spikes have sharp edges. Slow flicker looks spiky here, because the drift is taken out.
        spike = np.abs(cycles.wave_skew)
        lone_spike = spike - np.interp(cycles.length, [38, 95], [0.38, 0.9]) - 3 * (roughness - 0.7).clip(0)
        asymmetry: Floats = np.maximum(steep + (spike - 0.35).clip(0, 0.15), 2 * lone_spike)
        asymmetry[self._signs.delay(signs) == -signs] = -1  # Only a symmetric wave flips its polarity.
        return asymmetry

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
