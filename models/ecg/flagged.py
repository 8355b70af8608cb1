"""Runs among beats that are all known already, as in a reference."""

import numpy as np

from pulsegate.common.arrays import Bools, Floats
from pulsegate.models.ecg.runs import RUN_INTERVAL_S


def runs(flags: Bools, shortest: int) -> list[tuple[int, int]]:
    """The first and the last row of each run of at least so many true flags."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2).tolist()
    return [(first, end - 1) for first, end in edges if end - first >= shortest]


def fast_runs(times_s: Floats, flags: Bools, shortest: int) -> list[tuple[float, float]]:
    """The start and the end of each run of flagged beats at over 100 a minute."""
    return [
        (float(times_s[first]), float(times_s[last]))
        for first, last in runs(flags, shortest)
        if times_s[last] - times_s[first] < RUN_INTERVAL_S * (last - first)
    ]
