"""The latest blood pressure, SpO2 and distance, and the findings that they give."""

import math
from collections import deque
from statistics import median
from typing import Any

from pulsegate.gateway.risk.bands import news2_at_least, pressure_category
from pulsegate.gateway.risk.finding import Finding
from pulsegate.gateway.risk.limits import Limits
from pulsegate.gateway.risk.presence import Presence
from pulsegate.sensors.chunks import Distance, Oxygen, Pressure

PRESSURE_SEVERE = "pressure_severe"
SPO2_SEVERE = "spo2_severe"
MIN_SPO2_READINGS = 3
USUAL_PRESSURE_READINGS = 7


class Readings:
    """Readings expire, but a severe finding ends only with a better reading or with `dismiss`."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self.pressure: Pressure | None = None
        """The latest reading, however old."""
        self._systolics_mmhg: deque[float] = deque(maxlen=USUAL_PRESSURE_READINGS)
        self._oxygen: deque[Oxygen] = deque()
        self._spo2_level = 0
        self._unseen: set[str] = set()
        """Severe findings that nobody has dismissed."""
        self._earlier_pressure: list[Finding] = []
        self._presence = Presence()

    @property
    def usual_systolic_mmhg(self) -> float | None:
        """The median of the last few readings, for background risk. It does not expire."""
        return median(self._systolics_mmhg) if self._systolics_mmhg else None

    def add(self, reading: Pressure | Oxygen | Distance) -> None:
        if isinstance(reading, Distance):
            self._presence.add(reading, self._limits.presence_range_m)
        elif isinstance(reading, Oxygen):
            self._add_oxygen(reading)
        elif math.isfinite(reading.systolic_mmhg + reading.diastolic_mmhg):
            self.pressure = reading
            self._systolics_mmhg.append(reading.systolic_mmhg)
            self._mark(PRESSURE_SEVERE, self._is_severe(reading))

    def reconfigure(self, limits: Limits) -> None:
        """Judge the latest pressure by new limits. SpO2 follows with its next reading."""
        was_severe = self.pressure is not None and self._is_severe(self.pressure)
        self._limits = limits
        if self.pressure is not None and self._is_severe(self.pressure) != was_severe:
            self._mark(PRESSURE_SEVERE, not was_severe)

    def dismiss(self, reason: str) -> None:
        """A person has seen it. A severe pressure becomes average; SpO2 stays severe while measured so."""
        self._unseen.discard(reason)

    def restore(self, reason: str) -> None:
        """Take over a finding that was open before a restart, whose reading is gone."""
        if reason in (PRESSURE_SEVERE, SPO2_SEVERE):
            self._unseen.add(reason)
        elif reason in ("pressure_low", "pressure_high"):
            self._earlier_pressure = [Finding(reason, 1)]

    def findings(self, time_s: float) -> list[Finding]:
        """The most severe first."""
        if not (self._oxygen or self.pressure or self._unseen or self._earlier_pressure):
            return []
        spo2_level = self._spo2_level if self._has_oxygen(time_s) else 0
        severe = self._unseen | {SPO2_SEVERE} if spo2_level == 2 else self._unseen
        found = [Finding(reason, 2) for reason in sorted(severe)]
        if PRESSURE_SEVERE not in severe and (pressure := self._fresh_pressure(time_s)):
            found += self._outside_limits(pressure)
        elif self.pressure is None and time_s <= self._limits.pressure_expiry_s:
            found += self._earlier_pressure
        if spo2_level == 1:
            found.append(Finding("spo2_low", 1))
        return found

    def notes(self, time_s: float) -> list[str]:
        """What may explain a bad signal. It never changes the level."""
        if self._presence.present(time_s) is False:
            return ["absent"]
        is_moving = (self._presence.movement_m_per_s(time_s) or 0) > self._limits.moving_m_per_s
        return ["movement"] if is_moving else []

    def vitals(
        self, time_s: float, heart_rate_bpm: float | None, breathing_rate_per_min: float | None
    ) -> dict[str, Any]:
        """The fields of the `Vitals` message that come from readings."""
        pressure = self._fresh_pressure(time_s)
        spo2_percent = round(self._median_spo2(), 1) if self._has_oxygen(time_s) else None
        fields: dict[str, Any] = {
            "spo2_percent": spo2_percent,
            "present": self._presence.present(time_s),
            "movement_m_per_s": self._presence.movement_m_per_s(time_s),
            "news2_at_least": news2_at_least(
                heart_rate_bpm=heart_rate_bpm,
                breathing_rate_per_min=breathing_rate_per_min,
                spo2_percent=spo2_percent,
                systolic_mmhg=pressure.systolic_mmhg if pressure else None,
            ),
        }
        if pressure:
            fields |= {
                "systolic_mmhg": pressure.systolic_mmhg,
                "diastolic_mmhg": pressure.diastolic_mmhg,
                "mean_mmhg": pressure.mean_mmhg,
                "pressure_age_s": round(max(0.0, time_s - pressure.time_s), 1),
                "pressure_category": pressure_category(pressure.systolic_mmhg, pressure.diastolic_mmhg),
            }
        return fields

    def _mark(self, reason: str, is_severe: bool) -> None:
        (self._unseen.add if is_severe else self._unseen.discard)(reason)

    def _fresh_pressure(self, time_s: float) -> Pressure | None:
        is_fresh = self.pressure and time_s - self.pressure.time_s <= self._limits.pressure_expiry_s
        return self.pressure if is_fresh else None

    def _is_severe(self, pressure: Pressure) -> bool:
        limits, systolic = self._limits, round(pressure.systolic_mmhg)
        return (
            not limits.systolic_severe_low_mmhg < systolic <= limits.systolic_severe_high_mmhg
            or round(pressure.diastolic_mmhg) > limits.diastolic_severe_high_mmhg
        )

    def _outside_limits(self, pressure: Pressure) -> list[Finding]:
        limits, systolic = self._limits, round(pressure.systolic_mmhg)
        if systolic < limits.systolic_low_mmhg or systolic <= limits.systolic_severe_low_mmhg:
            return [Finding("pressure_low", 1)]
        if (
            systolic >= limits.systolic_high_mmhg
            or round(pressure.diastolic_mmhg) >= limits.diastolic_high_mmhg
        ):
            return [Finding("pressure_high", 1)]
        return []

    def _has_oxygen(self, time_s: float) -> bool:
        return bool(self._oxygen) and time_s - self._oxygen[-1].time_s <= self._limits.spo2_expiry_s

    def _median_spo2(self) -> float:
        return median(reading.spo2_percent for reading in self._oxygen)

    def _add_oxygen(self, reading: Oxygen) -> None:
        """Judge the median of twice the hold time, so that a dip must last the hold time to count."""
        if not 0 < reading.spo2_percent <= 100:
            return
        limits, oxygen = self._limits, self._oxygen
        if not self._has_oxygen(reading.time_s):
            oxygen.clear()
            self._spo2_level = 0
        oxygen.append(reading)
        while len(oxygen) > MIN_SPO2_READINGS and reading.time_s - oxygen[0].time_s > 2 * limits.spo2_hold_s:
            oxygen.popleft()
        if len(oxygen) < MIN_SPO2_READINGS or reading.time_s - oxygen[0].time_s < limits.spo2_hold_s:
            return
        spo2_percent, level = round(self._median_spo2()), 0
        for band, limit in enumerate((limits.spo2_low_percent, limits.spo2_severe_percent), start=1):
            # Leaving a band takes one point more than entering it, or a value at the limit would flap.
            if spo2_percent < limit + (self._spo2_level >= band or SPO2_SEVERE in self._unseen):
                level = band
        if level < 2 or self._spo2_level < 2:
            self._mark(SPO2_SEVERE, level == 2)
        self._spo2_level = level
