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
SORTED_AT_ONCE = 50_000
"""Or a month's beats would take half a gigabyte."""


def sinus_only(intervals_s: Floats) -> Floats:
    """Successive intervals along the last axis, with NaN for those that are unknown or no sinus intervals.

    It finds what the classes of beats miss: a beat that came a little early with a normal shape, a dropped or
    misplaced beat, and a short burst of AF.
    """
    intervals_s = np.where((intervals_s > 0) & (intervals_s <= LONGEST_S), intervals_s, np.nan)
    if not intervals_s.shape[-1]:
        return intervals_s
    usual_s = _running_median(intervals_s, USUAL_NEIGHBOURS)
    padded_s = _padded(intervals_s, 1)
    before_s, after_s = padded_s[..., :-2], padded_s[..., 2:]
    step = _running_median(np.abs(intervals_s - before_s) / usual_s, STEP_NEIGHBOURS, stride=10)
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
    around = sliding(_padded(values, reach), 2 * reach + 1, stride)
    medians = np.empty(around.shape[:-1])
    for first in range(0, around.shape[-2], SORTED_AT_ONCE):
        part = slice(first, first + SORTED_AT_ONCE)
        ordered = around[..., part, :].copy()
        ordered.sort()
        medians[..., part] = at_ranks(ordered, known(ordered) // 2)
    return medians.repeat(stride, axis=-1)[..., : values.shape[-1]]
