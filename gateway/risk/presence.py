"""Presence and movement from ultrasonic pings, and movement from a strap."""

from collections import deque
from statistics import median

from pulsegate.sensors.chunks import Distance, Movement

ABSENT_AFTER_S = 10.0
MOVEMENT_WINDOW_S = 3.0
STRIDE_S = 0.5
"""Speed is taken over this long, because from one ping to the next it is mostly jitter."""


class Presence:
    def __init__(self) -> None:
        self._pinging_since_s = self._last_ping_s = self._last_seen_s = -float("inf")
        self._echoes_m: deque[float] = deque(maxlen=3)
        self._anchor: tuple[float, float] | None = None
        self._speeds: deque[tuple[float, float]] = deque(maxlen=round(MOVEMENT_WINDOW_S / STRIDE_S))

    def add(self, ping: Distance, range_m: float) -> None:
        if ping.time_s - self._last_ping_s > ABSENT_AFTER_S:
            self._pinging_since_s = ping.time_s
        self._last_ping_s = ping.time_s
        self._echoes_m.append(float("inf") if ping.distance_m is None else ping.distance_m)
        if len(self._echoes_m) < 3:
            return
        distance_m = median(self._echoes_m)  # One stray or lost echo changes nothing.
        if distance_m > range_m:
            self._anchor = None
            return
        self._last_seen_s = ping.time_s
        if self._anchor is not None:
            elapsed_s = ping.time_s - self._anchor[0]
            if elapsed_s < STRIDE_S:
                return
            self._speeds.append((ping.time_s, abs(distance_m - self._anchor[1]) / elapsed_s))
        self._anchor = (ping.time_s, distance_m)

    def add_movement(self, movement: Movement) -> None:
        self._speeds.append((movement.time_s, movement.speed_m_per_s))

    def present(self, time_s: float) -> bool | None:
        """None until the sensor has looked for long enough, and once it has stopped."""
        if time_s - self._last_seen_s <= ABSENT_AFTER_S:
            return True
        is_watching = time_s - self._last_ping_s <= MOVEMENT_WINDOW_S
        return False if is_watching and time_s - self._pinging_since_s > ABSENT_AFTER_S else None

    def movement_m_per_s(self, time_s: float) -> float | None:
        recent = [speed for at_s, speed in self._speeds if time_s - at_s <= MOVEMENT_WINDOW_S]
        return round(sum(recent) / len(recent), 3) if recent else None
