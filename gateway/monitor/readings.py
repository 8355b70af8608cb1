"""Blood pressure, SpO2, distance and movement: takes each reading at its own time, whenever it arrived."""

import heapq
from itertools import count
from typing import Any

from pulsegate.gateway.monitor.pulse_channel import CuffChannel
from pulsegate.gateway.protocol.reasons import ABSENT, MOVEMENT
from pulsegate.gateway.risk import Finding, Limits, OxygenReadings, PressureReadings
from pulsegate.gateway.risk.bands import news2_at_least
from pulsegate.gateway.risk.presence import Presence
from pulsegate.gateway.risk.pressure import PressureMemory
from pulsegate.models.signal.oscillometry import CuffRefusal
from pulsegate.sensors.chunks import Distance, Movement, Oxygen, Pressure

REFUSAL_SHOWN_S = 60.0


class Readings:
    def __init__(self, cuff: CuffChannel | None, pressure: PressureReadings, oxygen: OxygenReadings) -> None:
        self._cuff, self._pressure, self._oxygen, self._presence = cuff, pressure, oxygen, Presence()
        self._coming: list[tuple[float, int, Pressure | Oxygen | Distance | Movement]] = []
        self._order = count()
        self._refused_s = 0.0
        self.has_sources = cuff is not None
        """Until it has, there is nothing for `step` to do."""
        self.refusal: CuffRefusal | None = None
        """Why the last inflation of the cuff gave no reading."""

    def add(self, reading: Pressure | Oxygen | Distance | Movement) -> None:
        self.has_sources = True
        heapq.heappush(self._coming, (reading.time_s, next(self._order), reading))

    def recall(self, pressure: PressureMemory, ago_s: float, with_latest: bool) -> None:
        self.has_sources = True
        self._pressure.recall(pressure, ago_s, with_latest)

    def step(self, until_s: float, now_s: float, limits: Limits, is_pulse_steady: bool) -> list[Finding]:
        while self._coming and self._coming[0][0] <= until_s:
            reading = heapq.heappop(self._coming)[2]
            if isinstance(reading, Distance):
                self._presence.add(reading, limits.presence_range_m)
            elif isinstance(reading, Movement):
                self._presence.add_movement(reading)
            elif isinstance(reading, Oxygen):
                self._oxygen.add(reading, limits)
            else:
                self._pressure.add(reading)
        for at_s, result in self._cuff.results_until(until_s) if self._cuff else ():
            if isinstance(result, CuffRefusal):
                self._refused_s, self.refusal = at_s, result
            else:
                self.refusal = None
                values = (result.systolic_mmhg, result.diastolic_mmhg, result.mean_mmhg, result.pulse_bpm)
                self._pressure.add(Pressure(at_s, *values, origin="oscillometry"))
        return self._pressure.step(now_s, limits) + self._oxygen.step(now_s, limits, is_pulse_steady)

    def notes(self, now_s: float, limits: Limits) -> list[str]:
        """What may explain a bad signal. It never changes the level."""
        if self._presence.present(now_s) is False:
            return [ABSENT]
        return [MOVEMENT] if (self._presence.movement_m_per_s(now_s) or 0) > limits.moving_m_per_s else []

    def cuff_reasons(self, now_s: float) -> list[str]:
        is_recent = now_s - self._refused_s < REFUSAL_SHOWN_S
        return [f"cuff_{self.refusal.reason}"] if self.refusal and is_recent else []

    def vitals(self, now_s: float, rate_bpm: float | None, breaths_per_min: float | None) -> dict[str, Any]:
        """The fields of the `Vitals` message that come from readings."""
        fields, spo2_percent = self._pressure.vitals(now_s), self._oxygen.percent
        return fields | {
            "spo2_percent": spo2_percent,
            "present": self._presence.present(now_s),
            "movement_m_per_s": self._presence.movement_m_per_s(now_s),
            "news2_at_least": news2_at_least(
                heart_rate_bpm=rate_bpm,
                breathing_rate_per_min=breaths_per_min,
                spo2_percent=spo2_percent,
                systolic_mmhg=fields.get("systolic_mmhg"),
            ),
        }
