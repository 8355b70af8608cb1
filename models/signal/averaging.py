"""Brings a slow signal, pulse or cuff pressure, to 50 Hz."""

import math

import numpy as np

from pulsegate.common.arrays import Floats

RATE_HZ = 50.0


class AveragingResampler:
    """Averages groups of samples, which cancels 50 and 100 Hz hum, and interpolates between the averages.

    Unlike a long filter, it keeps a missing sample (NaN) local and a constant signal exactly constant.
    """

    def __init__(self, rate_hz: float) -> None:
        self._group = max(1, round(rate_hz / RATE_HZ))
        self._step = rate_hz / self._group / RATE_HZ
        self.offset_s = (self._group - 1) / 2 / rate_hz
        """The time of the first output sample."""
        self._rest: Floats = np.empty(0)
        self._groups_dropped = self._outputs = 0

    def push(self, samples: Floats) -> Floats:
        samples = np.concatenate([self._rest, samples], dtype=np.float64)
        samples[np.isinf(samples)] = np.nan
        count = len(samples) // self._group
        means: Floats = np.einsum("ij->i", samples[: count * self._group].reshape(count, self._group))
        means /= self._group
        used = count
        if self._step != 1:
            last = self._groups_dropped + count - 1
            positions = np.arange(self._outputs, math.ceil(last / self._step) + 1) * self._step
            positions = positions[positions < last] - self._groups_dropped
            before = positions.astype(np.intp)
            means = means[before] + (positions - before) * (means[before + 1] - means[before])
            self._outputs += len(positions)
            used = max(0, count - 1)
            self._groups_dropped += used
        self._rest = samples[used * self._group :].copy()
        return means


def smoothing_kernel(length: int) -> Floats:
    """A Hann window without its zero ends, summing to 1."""
    window = np.hanning(length + 2)[1:-1]
    kernel: Floats = window / window.sum()
    return kernel
