"""The HC-SR04 ultrasonic sensor. ECHO is a 5 V signal: divide it before it reaches the Pi."""

from pulsegate.sensors.buses import EdgePin, OutputPin, SensorError
from pulsegate.sensors.chunks import Distance
from pulsegate.sensors.clock import Clock
from pulsegate.sensors.drivers.reports import Report

_PING_S = 0.2
_LISTEN_S = 0.075
_TRIGGER_S = 12e-6
_RANGE_M = (0.02, 4.0)
_SILENT_PINGS = 3
_STUCK_S = 2.0


class HcSr04:
    """Triggers in one poll and collects the edges' own times in the next, so it never waits for an echo."""

    def __init__(self, trigger: OutputPin, echo: EdgePin, air_celsius: float, clock: Clock) -> None:
        self.due_s = self._low_s = max(0.0, clock.now_s())
        self._trigger, self._echo, self._clock = trigger, echo, clock
        self._sound_m_per_s = 331.5 + 0.6 * air_celsius
        self._pinged_s: float | None = None
        self._silent_pings = 0

    def poll(self, now_s: float) -> list[Report]:
        if self._pinged_s is None:
            return self._ping(now_s)
        pinged_s, self._pinged_s = self._pinged_s, None
        self.due_s = pinged_s + _PING_S
        edges = self._echo.edges()
        if not edges:
            self._silent_pings += 1
            if self._silent_pings >= _SILENT_PINGS:
                raise SensorError("The HC-SR04 does not answer. Check its 5 V supply, TRIG and ECHO.")
            return []
        self._silent_pings = 0
        if [edge.rising for edge in edges] != [True, False]:
            return [Distance(pinged_s, None)]
        distance_m = (edges[1].time_ns - edges[0].time_ns) * 1e-9 * self._sound_m_per_s / 2
        return [Distance(pinged_s, distance_m if _RANGE_M[0] <= distance_m <= _RANGE_M[1] else None)]

    def _ping(self, now_s: float) -> list[Report]:
        if self._echo.read():  # With nothing in range, some clones hold ECHO for a good part of a second.
            if now_s - self._low_s > _STUCK_S:
                raise SensorError(
                    "The HC-SR04's ECHO stays high. Check that wire, and power the sensor off and on."
                )
            self.due_s = now_s + _PING_S
            return []
        self._echo.edges()
        self._trigger.write(True)
        self._clock.sleep(_TRIGGER_S)
        self._trigger.write(False)
        self._pinged_s = self._low_s = now_s
        self.due_s = now_s + _LISTEN_S
        return []
