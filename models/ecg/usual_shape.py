"""Remembers a person's own QRS for hours. The networks remember it for under a minute."""

from collections.abc import Sequence

import numpy as np

from pulsegate.common.arrays import Bools, Floats
from pulsegate.models.ecg.beat_features import edges, level
from pulsegate.models.ecg.frames import BLOCK_DELAY
from pulsegate.models.signal.buffer import History, sliding
from pulsegate.models.signal.conditioning import DELAY_S
from pulsegate.models.signal.resample import BLOCK_S

KEPT_BEATS, FEWEST_BEATS = 64, 12
OVERDUE_S = 1.6
"""The search for overlooked beats begins so long after a beat."""
EDGE_SAMPLES = 3
"""The end of a block is left out, since the networks may yet date the same wave into the next."""
SAME_WITHIN, USUAL_WITHIN = 0.18, 0.35
"""So near it, a beat is no V beat, and no part of VT. Of the training sets' V beats, 0.2% and 1.5% are."""


class UsualShape:
    """The mean of the latest beats that were plainly normal, however long ago they came."""

    def __init__(self, rate_hz: float, known: Sequence[float] = ()) -> None:
        """`known` is the `shape` of an earlier one."""
        self._rate_hz, self._block = rate_hz, round(BLOCK_S * rate_hz)
        self._first, last = edges("wide", rate_hz)
        self._shapes = History(KEPT_BEATS, np.zeros((KEPT_BEATS, last - self._first)))
        self._signal = History.filled((BLOCK_DELAY + 1) * self._block)
        self._count, self._last_s = 0, 0.0
        self._usual = np.zeros((1, last - self._first))
        """Before each of the latest beats, and after the last. Zero until there are enough."""
        if len(known) == last - self._first:  # A model for another rate has another length.
            self._usual[:] = self._shapes.tail[-FEWEST_BEATS:] = known
            self._count = FEWEST_BEATS

    @property
    def shape(self) -> list[float]:
        """Empty until it is known."""
        return self._usual[-1].tolist() if self._usual[-1].any() else []

    def distances(self, shapes: Floats, is_plain: Bools) -> Floats:
        """How far each new beat is from the shape before it, as a share of that."""
        joined = self._shapes.extend(shapes[is_plain])
        sums = np.vstack([np.zeros(shapes.shape[1]), joined.cumsum(axis=0)])
        earlier = np.append(0, is_plain.cumsum())
        counts = np.minimum(self._count + earlier, KEPT_BEATS)
        self._count += int(earlier[-1])
        shares = (counts >= FEWEST_BEATS) / np.maximum(counts, 1)
        self._usual = (sums[earlier + KEPT_BEATS] - sums[earlier]) * shares[:, None]
        return _distances(shapes, self._usual[:-1])

    def overlooked(self, signal: Floats, first_block: int, beats_s: Floats) -> list[tuple[float, float]]:
        """The time and height of each wave that has the usual shape, in a gap between the new beats.

        Seen alone, a QRS with no T wave can pass for a P wave or a pacing spike, and so for asystole.
        """
        blocks = np.arange(len(signal) // self._block)
        signal, usual, self._usual = self._signal.extend(signal), self._usual, self._usual[-1:]
        known_s = np.append(self._last_s, beats_s)
        self._last_s, starts_s = known_s[-1], (first_block - BLOCK_DELAY + blocks) * BLOCK_S
        before = np.searchsorted(beats_s, starts_s + BLOCK_S)
        found = []
        for block in blocks[starts_s + BLOCK_S - known_s[before] > OVERDUE_S].tolist():
            at = (block + 1) * self._block + round(DELAY_S * self._rate_hz) + self._first
            waves = sliding(signal, usual.shape[1])[at : at + self._block - EDGE_SAMPLES + 1]
            halfway = (waves[:-1] + waves[1:]) / 2  # A narrow QRS changes much within one sample.
            waves = level(np.hstack([waves[:-1], halfway]).reshape(-1, usual.shape[1]))
            distances = _distances(waves, usual[before[block]])
            if distances[best := distances.argmin()] < USUAL_WITHIN and 0 < best < len(waves) - 1:
                found.append((starts_s[block] + best / 2 / self._rate_hz, float(np.ptp(waves[best]))))
        return found


def _distances(shapes: Floats, usual: Floats) -> Floats:
    shares: Floats = np.linalg.norm(shapes - usual, axis=-1) / (np.linalg.norm(usual, axis=-1) + 1e-200)
    return np.where(usual.any(axis=-1), shares, np.inf)
