"""Moves samples from a sensor's own clock to ours.

An Arduino's resonator is off by up to 0.5% and a MAX30102 by 2%, and many sketches keep no set pace at
all. Taken on trust, such a rate would bend the heart rate and let the ECG drift away from the pulse.
"""

import math
from collections import deque
from collections.abc import Sequence

from pulsegate.sensors.chunks import Fault
from pulsegate.sensors.drivers.reports import BlockWriter, Report

Sample = tuple[float, Fault]

_FIRST_ESTIMATE_S = 0.6
_HISTORY_S = 10.0
_LOST_S = 0.15
"""Arrivals this far from where the rate puts them mean lost samples or a new pace."""
_PULL = 0.03


class Interpolator:
    """Moves samples whose times are known on to the slots of a `BlockWriter`."""

    def __init__(self, writer: BlockWriter, rate_hz: int) -> None:
        self._writer, self._rate_hz = writer, rate_hz
        self._slot = 0

    def add(self, reports: list[Report], known: Sequence[Sample], start_s: float, end_s: float) -> None:
        """`known` are evenly spaced, the first at `start_s` and the last at `end_s`."""
        samples_per_s = (len(known) - 1) / (end_s - start_s)
        self._slot = max(self._slot, math.ceil(start_s * self._rate_hz))
        while (time_s := self._slot / self._rate_hz) < end_s:
            position = max(0.0, time_s - start_s) * samples_per_s
            index = min(int(position), len(known) - 2)
            (before, fault_before), (after, fault_after) = known[index], known[index + 1]
            value = before + (after - before) * (position - index)
            self._writer.add(reports, self._slot, value, max(fault_before, fault_after))
            self._slot += 1


class Retimer:
    """Gives samples their times, by the rate at which they arrive."""

    def __init__(self, writer: BlockWriter, rate_hz: int) -> None:
        self.measured_hz: float | None = None
        self._interpolator = Interpolator(writer, rate_hz)
        self._arrivals: deque[tuple[float, int]] = deque()
        self._count = 0
        self._last: Sample = (math.nan, Fault.GAP)
        self._last_s = 0.0

    def restart(self) -> None:
        """Leave a gap, and measure the rate afresh."""
        self._arrivals.clear()
        self.measured_hz = None

    def add(self, reports: list[Report], now_s: float, samples: Sequence[Sample]) -> None:
        """Take the samples that have arrived by `now_s`."""
        if not samples:
            return
        end_s = now_s
        if self.measured_hz:
            span_s = len(samples) / self.measured_hz
            late_s = now_s - self._last_s - span_s
            if abs(late_s) > _LOST_S:
                self.restart()
            else:
                end_s = self._last_s + span_s + max(_PULL * late_s, -span_s / 2)
                self._interpolator.add(reports, [self._last, *samples], self._last_s, end_s)
        elif self._arrivals and now_s - self._last_s > 2 * _LOST_S:
            self.restart()
        self._last, self._last_s = samples[-1], end_s
        self._measure(now_s, len(samples))

    def _measure(self, now_s: float, arrived: int) -> None:
        self._count += arrived
        self._arrivals.append((now_s, self._count))
        while len(self._arrivals) > 2 and now_s - self._arrivals[1][0] > _HISTORY_S:
            self._arrivals.popleft()
        first_s, first_count = self._arrivals[0]
        if now_s - first_s >= _FIRST_ESTIMATE_S:
            self.measured_hz = (self._count - first_count) / (now_s - first_s)
