"""The pulse and cuff waveforms, and what their results say at a given time."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from statistics import StatisticsError, correlation, fmean, median
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pulsegate.common.arrays import Floats
from pulsegate.gateway.monitor.feed import Feed
from pulsegate.gateway.risk.thresholds import STEADY_PULSES
from pulsegate.models.signal.oscillometry import CuffReader, CuffReading, CuffRefusal
from pulsegate.models.signal.pulse import GOOD_QUALITY, PulseDetector, Pulses
from pulsegate.sensors.chunks import Heartbeat

PULSE_LEAD_S = 0.7
"""Pulses are known this far past the time that the ECG analysis has reached."""
ARRIVAL_S = (0.1, 0.75)
RECENT_PULSES = 64


class Pulse(NamedTuple):
    time_s: float
    trusted: bool
    interval_s: float
    """NaN unless this pulse and the one before are both trusted."""
    quality: float
    steady: bool
    """It ends a run of `STEADY_PULSES` trusted pulses."""


class PulseChannel(Feed):
    def __init__(self, batch_steps: int) -> None:
        super().__init__(batch_steps)
        self.recent: deque[Pulse] = deque(maxlen=RECENT_PULSES)
        self._coming: deque[Pulse] = deque()
        self.restart()

    def finish(self, last_step: int) -> None:
        self.release()
        self._queue(self._detector.finish())

    def add_beat(self, beat: Heartbeat) -> None:
        if beat.follows_gap:
            self._last_trusted_s, self._run = math.nan, 0
        self._queue_pulse(beat.time_s, quality=1.0)

    def next(self, until_s: float) -> Pulse | None:
        """Move the next pulse into `recent`, if it is no later than this time."""
        if not self._coming or self._coming[0].time_s > until_s:
            return None
        self.recent.append(self._coming.popleft())
        return self.recent[-1]

    def quality(self, start_s: float) -> float | None:
        qualities = [pulse.quality for pulse in self.recent if pulse.time_s > start_s]
        return round(fmean(qualities), 2) if qualities else None

    def against_ecg(self, beat_times_s: Sequence[float]) -> tuple[float | None, float | None]:
        """The median time from a beat to its pulse's peak in ms, and the correlation of their intervals."""
        pulses_s = np.array([pulse.time_s for pulse in self.recent if pulse.trusted] + [math.inf])
        beats_s = np.array(beat_times_s)
        delays_s = pulses_s[np.searchsorted(pulses_s, beats_s + ARRIVAL_S[0])] - beats_s
        delays_s[delays_s > ARRIVAL_S[1]] = np.nan
        pairs = np.array([np.diff(beats_s), np.diff(beats_s + delays_s)])
        pairs = pairs[:, ~np.isnan(pairs[1])]
        if pairs.shape[1] < 5:
            return None, None
        try:
            together = round(correlation(*pairs.tolist()), 2)
        except StatisticsError:  # One of them is constant.
            together = 0.0
        return round(1000 * median(delays_s[~np.isnan(delays_s)].tolist())), together

    def _start_again(self) -> None:
        self._detector = PulseDetector(self.rate_hz)
        self._last_trusted_s, self._run = math.nan, 0

    def _take(self, samples: Floats, faults: NDArray[np.uint8]) -> None:
        self._queue(self._detector.push(np.where(faults, np.nan, samples)))

    def _queue(self, pulses: Pulses) -> None:
        for time_s, quality in zip(
            (pulses.time_s + self.origin_s).tolist(), pulses.quality.tolist(), strict=True
        ):
            self._queue_pulse(time_s, quality)

    def _queue_pulse(self, time_s: float, quality: float) -> None:
        trusted_s = time_s if quality >= GOOD_QUALITY else math.nan
        self._run = self._run + 1 if quality >= GOOD_QUALITY else 0
        interval_s = trusted_s - self._last_trusted_s
        self._coming.append(Pulse(time_s, self._run > 0, interval_s, quality, self._run >= STEADY_PULSES))
        self._last_trusted_s = trusted_s


class CuffChannel(Feed):
    def __init__(self, batch_steps: int) -> None:
        super().__init__(batch_steps)
        self._results: deque[tuple[float, CuffReading | CuffRefusal]] = deque()
        self.restart()

    def finish(self, last_step: int) -> None:
        self.release()
        self._queue(self._reader.finish())

    def results_until(self, time_s: float) -> Iterator[tuple[float, CuffReading | CuffRefusal]]:
        while self._results and self._results[0][0] <= time_s:
            yield self._results.popleft()

    def _start_again(self) -> None:
        self._reader = CuffReader(self.rate_hz)

    def _take(self, samples: Floats, faults: NDArray[np.uint8]) -> None:
        self._queue(self._reader.push(np.where(faults, np.nan, samples)))

    def _queue(self, results: list[CuffReading | CuffRefusal]) -> None:
        self._results.extend((self.origin_s + result.time_s, result) for result in results)
