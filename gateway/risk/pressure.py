"""The latest blood pressure, and the findings that it gives."""

import dataclasses
import math
from collections import deque
from collections.abc import Sequence
from statistics import median
from typing import Any, NamedTuple

from pulsegate.gateway.protocol.messages import EarlierPressure
from pulsegate.gateway.protocol.reasons import PRESSURE_HIGH, PRESSURE_LOW, PRESSURE_SEVERE
from pulsegate.gateway.risk.bands import pressure_category
from pulsegate.gateway.risk.finding import Finding, Sight
from pulsegate.gateway.risk.limits import Limits
from pulsegate.sensors.chunks import Pressure

USUAL_READINGS = 7
EARLIER_A_MESSAGE, OLDEST_S = 100, 1e9


class PressureMemory(NamedTuple):
    latest: Pressure | None
    was_severe: bool
    systolics_mmhg: list[float]
    diastolics_mmhg: Sequence[float] = ()


class PressureReadings:
    """A severe reading is found once. Until the next, nothing can be seen, so a person can end its alarm."""

    def __init__(self) -> None:
        self.latest: Pressure | None = None
        self._was_severe = self._is_fresh = False
        self._unsaid: list[Pressure] = []
        self._systolics_mmhg: deque[float] = deque(maxlen=USUAL_READINGS)
        self._diastolics_mmhg: deque[float] = deque(maxlen=USUAL_READINGS)

    @property
    def fresh(self) -> Pressure | None:
        return self.latest if self._is_fresh else None

    @property
    def usual_mmhg(self) -> tuple[float | None, float | None]:
        """The systolic and diastolic medians of the last few readings, however old."""
        systolic, diastolic = (
            median(one) if one else None for one in (self._systolics_mmhg, self._diastolics_mmhg)
        )
        return systolic, diastolic

    def add(self, reading: Pressure) -> None:
        if math.isfinite(reading.systolic_mmhg + reading.diastolic_mmhg):
            # One from a cuff's memory may be older than what is known.
            if not self.latest or reading.time_s >= self.latest.time_s:
                self.latest, self._was_severe = reading, False
            self._unsaid.append(reading)
            self._systolics_mmhg.append(reading.systolic_mmhg)
            self._diastolics_mmhg.append(reading.diastolic_mmhg)

    def step(self, now_s: float, limits: Limits) -> list[Finding]:
        latest = self.latest
        if latest is None:
            return []
        self._is_fresh = now_s - latest.time_s <= limits.pressure_expiry_s
        systolic, diastolic = round(latest.systolic_mmhg), round(latest.diastolic_mmhg)
        is_very_low = systolic <= limits.systolic_severe_low_mmhg
        is_very_high = (
            systolic > limits.systolic_severe_high_mmhg or diastolic > limits.diastolic_severe_high_mmhg
        )
        found = [PRESSURE_SEVERE] if (is_very_low or is_very_high) and not self._was_severe else []
        self._was_severe = is_very_low or is_very_high
        if self._is_fresh and (is_very_low or systolic < limits.systolic_low_mmhg):
            found.append(PRESSURE_LOW)
        elif self._is_fresh and (
            systolic >= limits.systolic_high_mmhg or diastolic >= limits.diastolic_high_mmhg
        ):
            found.append(PRESSURE_HIGH)
        return [Finding.of(reason, latest.time_s, now_s) for reason in found]

    def sight(self, reason: str, now_s: float, limits: Limits) -> Sight:
        if reason == PRESSURE_SEVERE:
            return Sight.RULED_OUT if self.latest and not self._was_severe else Sight.NONE
        # An alarm can outlive its reading over a restart, and then waits as long as that could count.
        is_awaited = self.latest is None and now_s <= limits.pressure_expiry_s
        return Sight.RULED_OUT if self._is_fresh else Sight.UNSURE if is_awaited else Sight.NONE

    def vitals(self, now_s: float) -> dict[str, Any]:
        """Each reading is in one message at least: as the latest, or among the earlier ones."""
        fresh, unsaid = self.fresh, self._unsaid
        due, self._unsaid = unsaid[-EARLIER_A_MESSAGE:], unsaid[:-EARLIER_A_MESSAGE]
        fields: dict[str, Any] = {
            "earlier_pressures": [
                EarlierPressure(
                    round(max(one.time_s - now_s, -OLDEST_S), 1), one.systolic_mmhg, one.diastolic_mmhg
                )
                for one in due
                if one is not fresh
            ]
        }
        if not fresh:
            return fields
        return fields | {
            "systolic_mmhg": fresh.systolic_mmhg,
            "diastolic_mmhg": fresh.diastolic_mmhg,
            "mean_mmhg": fresh.mean_mmhg,
            "pressure_age_s": round(max(0.0, now_s - fresh.time_s), 1),
            "pressure_category": pressure_category(fresh.systolic_mmhg, fresh.diastolic_mmhg),
        }

    def remember(self) -> PressureMemory:
        return PressureMemory(
            self.latest, self._was_severe, list(self._systolics_mmhg), list(self._diastolics_mmhg)
        )

    def recall(self, memory: PressureMemory, ago_s: float, with_latest: bool) -> None:
        self._systolics_mmhg.extend(memory.systolics_mmhg)
        self._diastolics_mmhg.extend(memory.diastolics_mmhg)
        if memory.latest and with_latest:
            self.latest = dataclasses.replace(memory.latest, time_s=memory.latest.time_s - ago_s)
            self._was_severe = memory.was_severe
