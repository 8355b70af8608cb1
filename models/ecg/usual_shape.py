"""Remembers a person's own QRS for hours. The networks remember it for under a minute."""

import numpy as np

from pulsegate.common.arrays import Bools, Floats
from pulsegate.models.signal.buffer import History

KEPT_BEATS, FEWEST_BEATS = 64, 12


class UsualShape:
    """The mean of the latest beats that were plainly normal, however long ago they came."""

    def __init__(self, samples_per_shape: int) -> None:
        self._shapes = History(KEPT_BEATS, np.zeros((KEPT_BEATS, samples_per_shape)))
        self._count = 0

    def distances(self, shapes: Floats, is_plain: Bools) -> Floats:
        """How far each beat is from the shape before it, as a share of that. Infinite until there is one."""
        joined = self._shapes.extend(shapes[is_plain])
        sums = np.vstack([np.zeros(shapes.shape[1]), joined.cumsum(axis=0)])
        earlier = is_plain.cumsum() - is_plain
        counts = np.minimum(self._count + earlier, KEPT_BEATS)
        self._count += int(is_plain.sum())
        usual = (sums[earlier + KEPT_BEATS] - sums[earlier]) / np.maximum(counts, 1)[:, None]
        shares = np.linalg.norm(shapes - usual, axis=1) / (np.linalg.norm(usual, axis=1) + 1e-30)
        return np.where(counts >= FEWEST_BEATS, shares, np.inf)
