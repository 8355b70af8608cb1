"""Heart rate variability over a whole recording."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pulsegate.analysis.result import Hrv
from pulsegate.common.arrays import Floats
from pulsegate.sensors.chunks import Heartbeat

FEWEST_INTERVALS = 10
NEIGHBOURS = 5
NORMAL_WITHIN_SHARE = 0.25
"""Of the neighbours' median. Breathing stays within it; a premature or missed beat does not."""
LEAST_NORMAL_SHARE = 0.8
"""With fewer, the rhythm is not sinus, or the sensor had poor contact."""


def hrv_of(normal_s: Floats) -> Hrv | None:
    """From successive intervals, with NaN for each that is not between two normal beats."""
    steps_s = np.diff(normal_s)
    if np.isfinite(steps_s).sum() < FEWEST_INTERVALS:
        return None
    sdnn_s, rmssd_s = np.nanstd(normal_s), np.sqrt(np.nanmean(steps_s**2))
    return Hrv(round(1000 * float(sdnn_s), 1), round(1000 * float(rmssd_s), 1))


def hrv_of_unclassed(beats: Sequence[Heartbeat]) -> Hrv | None:
    """For beats of which only the time is known."""
    intervals_s = np.diff([beat.time_s for beat in beats])
    usual_s = np.median(
        sliding_window_view(np.pad(intervals_s, NEIGHBOURS, "reflect"), 2 * NEIGHBOURS + 1), axis=1
    )
    is_normal = np.abs(intervals_s / usual_s - 1) <= NORMAL_WITHIN_SHARE
    is_normal &= [not beat.follows_gap for beat in beats[1:]]
    return (
        hrv_of(np.where(is_normal, intervals_s, np.nan)) if is_normal.mean() >= LEAST_NORMAL_SHARE else None
    )
