"""The breathing rate, from how breathing sways the beats. Tuned on half of BIDMC's people."""

import numpy as np

from pulsegate.common.arrays import Floats
from pulsegate.models.signal.rows import known, or_else, total

RATES_PER_MIN = np.arange(4, 42.1, 0.5, dtype=np.float32)
GIVEN_PER_MIN = (8, 40)
"""The rates beyond are tried as rivals only. Under 8, blood pressure's own waves sway the beats as much."""
FEWEST_BEATS = 18
LEAST_SHARE = 0.2
"""Of the sway, that the best rate must explain."""
RIVAL_FROM_PER_MIN, LEAD_OVER_RIVAL = 2.5, 2.5


def breaths_per_min(times_s: Floats, measures: Floats, heart_bpm: Floats) -> Floats:
    """For each window, NaN unless one rate stands out.

    `times_s` is by window and beat, and `measures` by window, measure and beat. NaN marks what is unknown.
    """
    counts = known(measures)[:, :, None]
    if not (counts >= FEWEST_BEATS).any():
        return np.full(len(measures), np.nan)
    sway = or_else(measures - total(measures)[:, :, None] / np.maximum(counts, 1), 0).astype(np.float32)
    angles = or_else(times_s, 0).astype(np.float32)[:, :, None] * (RATES_PER_MIN * np.float32(2 * np.pi / 60))
    power = (sway @ np.cos(angles)) ** 2 + (sway @ np.sin(angles)) ** 2
    explained = 2 * power / ((sway**2).sum(axis=2, keepdims=True) * counts + 1e-12) * (counts >= FEWEST_BEATS)
    # The beats are the samples, so they can't show more than half their own rate.
    shares = explained.mean(axis=1) * (heart_bpm[:, None] > 2 * RATES_PER_MIN)
    best, best_share = RATES_PER_MIN[shares.argmax(axis=1)], shares.max(axis=1)
    rival_share = (shares * (np.abs(RATES_PER_MIN - best[:, None]) > RIVAL_FROM_PER_MIN)).max(axis=1)
    is_clear = best_share > np.maximum(LEAST_SHARE, LEAD_OVER_RIVAL * rival_share)
    return np.where(is_clear & (best >= GIVEN_PER_MIN[0]) & (best <= GIVEN_PER_MIN[1]), best, np.nan)
