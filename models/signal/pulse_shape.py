"""The filtered forms of a pulse signal, and the shape of each of its cycles."""

from typing import NamedTuple

import numpy as np

from pulsegate.common.arrays import Bools, Floats, Ints

TINY = float(np.finfo(float).tiny)


class Slopes(NamedTuple):
    """The change from sample to sample, at 50 Hz."""

    raw: Floats
    smooth: Floats
    band: Floats
    """Smoothed, and without the baseline's drift."""
    wave: Floats
    """The signal whose slope is `band`."""
    missing: Bools


class Cycles(NamedTuple):
    slope_skew: Floats
    """From -1 to 1; positive where the rise is steeper than the fall."""
    wave_skew: Floats
    """From -1 to 1; positive where the top is narrower than the trough."""
    fall: Floats
    """1 where the signal comes back down to where it began, and 0 where it only rises."""
    length: Floats
    """In samples."""


def measure_cycles(slopes: Slopes, starts: Ints, upstrokes: Ints, signs: Floats) -> Cycles:
    """Over the cycle that ends with each upstroke. `signs` make the pulses point up."""
    bounds = np.column_stack([starts, upstrokes]).ravel()
    # A cycle ends between samples. Rounding that would swamp the slight skew of a fast pulse.
    left, top, right = slopes.band[bounds + np.array([[-1], [0], [1]])]
    curve = 2 * top - left - right
    offsets = np.divide(right - left, 2 * curve, np.zeros_like(top), where=curve != 0)
    shares = 0.5 + offsets.clip(-0.5, 0.5)

    def balance(values: Floats) -> Floats:
        """The sum over the sum of magnitudes."""
        both = np.array([values, np.abs(values)])
        ends = both[:, bounds] * shares
        net, gross = np.add.reduceat(both, bounds, axis=1)[:, ::2] + ends[:, 1::2] - ends[:, ::2]
        ratios: Floats = signs * net / (gross + TINY)
        return ratios

    band, wave, climb = slopes.band, slopes.wave, balance(slopes.smooth)
    fall, length = (1 - climb) / (1 + np.abs(climb)), upstrokes - starts + shares[1::2] - shares[::2]
    return Cycles(balance(band * band * band), balance(wave * wave * wave), fall, length)
