"""Rates how surely each detected upstroke is a heartbeat."""

from typing import NamedTuple

import numpy as np

from pulsegate.common.arrays import Bools, Floats, Ints

GOOD_QUALITY = 0.5
_SHAPE = np.arange(-7, 16)
PEERS = 4


class Slopes(NamedTuple):
    """The change from sample to sample, at 50 Hz."""

    raw: Floats
    smooth: Floats
    band: Floats
    """Smoothed, and without the baseline's drift."""
    missing: Bools


class PulseJudge:
    def __init__(self) -> None:
        self._shapes: Floats = np.zeros((PEERS, len(_SHAPE)))

    def rate(self, slopes: Slopes, upstrokes: Ints, signs: Floats, time_s: Floats) -> Floats:
        count = len(upstrokes)
        shapes = slopes.smooth[upstrokes[:, None] + _SHAPE] * signs[:, None]
        shapes -= shapes.mean(axis=1, keepdims=True)
        shapes /= np.sqrt(np.einsum("ij,ij->i", shapes, shapes))[:, None] + 1e-300
        known = np.concatenate([self._shapes, shapes])
        self._shapes = known[count:]
        likeness = np.sort(
            [np.einsum("ij,ij->i", shapes, known[k : k + count]) for k in range(PEERS)], axis=0
        )
        quality: Floats = np.clip((likeness[-2] - 0.9) * 10, 0, 1)
        return quality
