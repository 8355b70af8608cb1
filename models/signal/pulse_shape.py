"""The filtered forms of a pulse signal, and the shape of each of its pulses."""

import math
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from pulsegate.common.arrays import Bools, Floats
from pulsegate.models.signal.averaging import smoothing_kernel

TINY = float(np.finfo(float).tiny)

# Lengths are in samples at 50 Hz.
FILTER_DELAY = 25
LONGEST_CYCLE = 165
_BEFORE, _OUTLINE, _LONGEST_RISE = 7, 21, 20
_AROUND = np.arange(_OUTLINE) - _BEFORE
_SMOOTH = smoothing_kernel(7)
_BASELINE = np.convolve(_SMOOTH, np.full(45, 1 / 45))
_TO_WAVE = np.cumsum(np.pad(_SMOOTH, 22) - _BASELINE)[-2::-1].copy()
"""From differences to the smoothed signal less its mean over 0.9 s."""
_COSINES = np.cos(np.outer(np.arange(_OUTLINE) + 0.5, np.arange(1, 9)) * np.pi / _OUTLINE)
_TO_OUTLINE = _COSINES * math.sqrt(2 / _OUTLINE)
"""Eight cosines hold all that smoothing leaves of an outline, apart from its mean."""
_CYCLE = (np.arange(64) + 0.5) / 64
_SUM = np.ones(len(_CYCLE))


class Slopes(NamedTuple):
    """The change from sample to sample, at 50 Hz."""

    raw: Floats
    smooth: Floats
    band: Floats
    """Smoothed, and without the baseline's drift."""
    wave: Floats
    """The signal whose slope is `band`."""
    missing: Bools

    @classmethod
    def of(cls, levels: Floats) -> Self:
        """Working on differences bridges a gap without a step, and drops any offset."""
        raw = levels[1:] - levels[:-1]
        missing = np.isnan(raw)
        raw[missing] = 0
        edge = FILTER_DELAY - len(_SMOOTH) // 2
        smooth, wave = np.correlate(raw[edge:-edge], _SMOOTH), np.correlate(raw, _TO_WAVE)
        middle = slice(FILTER_DELAY, -FILTER_DELAY)
        return cls(raw[middle], smooth, wave[1:] - wave[:-1], wave[1:], missing[middle])


class Upstroke(NamedTuple):
    place: float
    """Of its steepest slope, in samples from the first."""
    sign: float
    """Whether the signal goes up (1) or down (-1) in it."""


class Shape(NamedTuple):
    """One pulse, turned so that it points up, and the cycle that ends with its upstroke."""

    peak: float
    sign: float
    outline: tuple[float, ...]
    """Of the slope around the upstroke, not turned. Its length is `size`."""
    size: float
    roughness: float
    missing: int
    """How many samples of the outline."""
    length: float
    slope_skew: float
    """From -1 to 1; positive where the rise is steeper than the fall."""
    wave_skew: float
    """From -1 to 1; positive where the top is narrower than the trough."""
    fall: float
    """1 where the signal comes back down to where it began, and 0 where it only rises."""


def measure_pulses(slopes: Slopes, first: int, before: float, upstrokes: list[Upstroke]) -> Iterator[Shape]:
    """`first` is the place of `slopes` in the whole signal, and `before` that of the last upstroke."""
    ends = [upstroke.place for upstroke in upstrokes]
    lengths = [min(end - start, LONGEST_CYCLE) for start, end in zip([before, *ends], ends, strict=False)]
    end, length = np.array([ends, lengths])[:, :, None]
    end += 0.5 - first
    around = end.astype(np.intp) + _AROUND
    smooth = slopes.smooth[around]
    rough = slopes.raw[around] - smooth
    # Each sample of a fast cycle is taken several times, so its ends count by their share. Rounding them
    # would swamp the slight skew of a fast pulse.
    cycles = np.array([slopes.band, slopes.wave, slopes.smooth])[:, (end - length * _CYCLE).astype(np.intp)]
    skewed = cycles[:2]
    skewed *= skewed * skewed
    balances = (cycles @ _SUM) / (np.abs(cycles) @ _SUM + TINY)
    missing = slopes.missing.tobytes()
    for (place, sign), cycle, outline, rough_2, slope_skew, wave_skew, climb in zip(
        upstrokes,
        lengths,
        (smooth @ _TO_OUTLINE).tolist(),
        ((rough * rough) @ _SUM[:_OUTLINE]).tolist(),
        *balances.tolist(),
        strict=True,
    ):
        index = int(place + 0.5) - first
        rise = (
            _rise_length(slopes.smooth, index, sign)
            or _rise_length(slopes.band, index, sign)
            or _LONGEST_RISE - 1
        )
        # Where the signal breaks off on the way up, the peak is the gap's and not the pulse's.
        if not missing[index + int(rise + 1.5)]:
            size = math.hypot(*outline) + TINY
            yield Shape(
                first + index + rise,
                sign,
                tuple(outline),
                size,
                math.sqrt(rough_2) / size,
                missing.count(1, index - _BEFORE, index - _BEFORE + _OUTLINE),
                cycle,
                sign * slope_skew,
                sign * wave_skew,
                (1 - sign * climb) / (1 + abs(climb)),
            )


def _rise_length(slope: Floats, upstroke: int, sign: float) -> float | None:
    """Samples from an upstroke to where the slope passes zero. On a steep drift it never does."""
    above = 0.0
    for length, below in enumerate(slope[upstroke : upstroke + _LONGEST_RISE].tolist()):
        if sign * below <= 0:
            # A difference lies half a sample back.
            return length - 1.5 + above / (above - below) if length else None
        above = below
    return None
