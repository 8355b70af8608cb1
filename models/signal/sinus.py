"""Which intervals between beats are the sinus node's own. The numbers were chosen on MIT-BIH's DS1."""

import numpy as np

from pulsegate.common.arrays import Floats
from pulsegate.models.signal.buffer import sliding
from pulsegate.models.signal.rows import at_ranks, known, or_else

LONGEST_S = 2.5
"""A longer interval is a pause."""
USUAL_NEIGHBOURS, STEP_NEIGHBOURS = 5, 20
SHORTEST_SHARE, LONGEST_SHARE = 0.65, 1.7
"""Of the neighbours' median. Past them, a beat was invented or missed."""
SUDDEN_STEPS, SUDDEN_SHARES = 6, (0.1, 0.25)
"""An interval is sudden when it differs from both neighbours by so many usual steps, within these shares."""
IRREGULAR_STEP_SHARE = 0.15
"""Breathing does not make the usual step from one interval to the next this large. AF does."""
STEP_STRIDE = 10
JUDGED_AT_ONCE, MARGIN = 5000 * STEP_STRIDE, 4 * STEP_STRIDE
"""A month's beats at once would take half a gigabyte. No verdict depends on a beat beyond the margin."""


def sinus_only(intervals_s: Floats) -> Floats:
    """Successive intervals along the last axis, with NaN for those that are unknown or no sinus intervals.

    It finds what the classes of beats miss: a beat that came a little early with a normal shape, a dropped or
    misplaced beat, and a short burst of AF.
    """
    sinus_s = np.empty_like(intervals_s)
    for first in range(0, intervals_s.shape[-1], JUDGED_AT_ONCE):
        start, stop = max(first - MARGIN, 0), first + JUDGED_AT_ONCE
        judged_s = _judged(intervals_s[..., start : stop + MARGIN])
        sinus_s[..., first:stop] = judged_s[..., first - start : stop - start]
    return sinus_s


def _judged(intervals_s: Floats) -> Floats:
    intervals_s = np.where((intervals_s > 0) & (intervals_s <= LONGEST_S), intervals_s, np.nan)
    usual_s = _running_median(intervals_s, USUAL_NEIGHBOURS)
    padded_s = _padded(intervals_s, 1)
    before_s, after_s = padded_s[..., :-2], padded_s[..., 2:]
    step = _running_median(np.abs(intervals_s - before_s) / usual_s, STEP_NEIGHBOURS, STEP_STRIDE)
    sudden = np.minimum(np.fmax(SUDDEN_STEPS * step, SUDDEN_SHARES[0]), SUDDEN_SHARES[1])
    neighbours_s = or_else(before_s, usual_s), or_else(after_s, usual_s)
    is_early = intervals_s < (1 - sudden) * np.minimum(*neighbours_s)
    is_late = intervals_s > (1 + 2 * sudden) * np.maximum(*neighbours_s)
    is_far = (intervals_s < SHORTEST_SHARE * usual_s) | (intervals_s > LONGEST_SHARE * usual_s)
    is_false = is_early | is_late | is_far | (step > IRREGULAR_STEP_SHARE)
    is_false[..., 1:] |= is_early[..., :-1]
    return np.where(is_false, np.nan, intervals_s)


def _padded(values: Floats, reach: int) -> Floats:
    padded = np.full((*values.shape[:-1], values.shape[-1] + 2 * reach), np.nan)
    padded[..., reach:-reach] = values
    return padded


def _running_median(values: Floats, reach: int, stride: int = 1) -> Floats:
    """Without the NaNs, and worked out at every `stride`th place."""
    ordered = sliding(_padded(values, reach), 2 * reach + 1, stride).copy()
    ordered.sort()
    medians = at_ranks(ordered, known(ordered) // 2)
    return medians.repeat(stride, axis=-1)[..., : values.shape[-1]]
