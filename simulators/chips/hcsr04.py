"""The HC-SR04, as its TRIG and ECHO pins."""

import math
from collections import deque
from collections.abc import Callable
from typing import Literal

from pulsegate.sensors.buses import Edge
from pulsegate.sensors.clock import Clock

_SOUND_M_PER_S = 343.5
_BURST_S = 0.00046
_NO_TARGET_S = 0.038


class HcSr04Chip:
    """Ignores a trigger under 10 µs, and one within 60 ms of the last."""

    def __init__(self, distance_m: Callable[[float], float | None], clock: Clock) -> None:
        self.fault: Literal["never rises", "never falls"] | None = None
        self._distance_m, self._clock = distance_m, clock
        self._trigger_s: float | None = None
        self._rise_s = self._fall_s = -math.inf
        self._stuck = False
        self._edges: deque[Edge] = deque(maxlen=16)

    def write(self, high: bool) -> None:
        now_s, since_s = self._clock.now_s(), self._trigger_s
        self._trigger_s = now_s if high else None
        if high or since_s is None or now_s - since_s < 10e-6 or self.fault == "never rises":
            return
        if self.read() or now_s - self._rise_s < 0.06:
            return
        distance_m = self._distance_m(now_s)
        in_range = distance_m is not None and 0.02 <= distance_m <= 4
        self._rise_s = now_s + _BURST_S
        self._fall_s = self._rise_s + (
            2 * distance_m / _SOUND_M_PER_S if distance_m and in_range else _NO_TARGET_S
        )
        self._edges.append(Edge(round(self._rise_s * 1e9), rising=True))
        self._stuck = self.fault == "never falls"
        if not self._stuck:
            self._edges.append(Edge(round(self._fall_s * 1e9), rising=False))

    def read(self) -> bool:
        now_s = self._clock.now_s()
        stuck = self.fault == "never falls" and self._stuck
        return self._rise_s <= now_s and (now_s < self._fall_s or stuck)

    def edges(self) -> list[Edge]:
        now_ns = self._clock.now_s() * 1e9
        return [self._edges.popleft() for _ in range(sum(edge.time_ns <= now_ns for edge in self._edges))]

    def close(self) -> None:
        """The chip stays powered."""
