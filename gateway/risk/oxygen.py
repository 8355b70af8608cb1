"""SpO2, and the findings that it gives."""

from collections import deque
from statistics import median

from pulsegate.gateway.protocol.messages import Level
from pulsegate.gateway.protocol.reasons import SPO2_LOW, SPO2_SEVERE
from pulsegate.gateway.risk.finding import Finding, Sight
from pulsegate.gateway.risk.limits import WHILE_UNSET, Limits
from pulsegate.gateway.risk.thresholds import MIN_SPO2_READINGS, SPO2_MARGIN_PERCENT, SPO2_SEVERE_HOLD_S
from pulsegate.sensors.chunks import Oxygen


class OxygenReadings:
    """Judges the median of twice the hold time, so that a dip must last the hold time to count."""

    def __init__(self) -> None:
        self._recent: deque[Oxygen] = deque()
        self._over_limit_percent: dict[str, float] = {}

    @property
    def percent(self) -> float | None:
        return round(median(one.spo2_percent for one in self._recent), 1) if self._recent else None

    def add(self, reading: Oxygen, limits: Limits) -> None:
        recent = self._recent
        if 0 < reading.spo2_percent <= 100:
            recent.append(reading)
        while len(recent) > MIN_SPO2_READINGS and reading.time_s - recent[0].time_s > 2 * limits.spo2_hold_s:
            recent.popleft()

    def step(self, now_s: float, limits: Limits, is_pulse_steady: bool) -> list[Finding]:
        if not (recent := self._recent):
            return []
        self._over_limit_percent = {}
        if now_s - recent[-1].time_s > limits.spo2_expiry_s:
            recent.clear()
        if len(recent) < MIN_SPO2_READINGS or recent[-1].time_s - recent[0].time_s < limits.spo2_hold_s:
            return []
        percent = round(median(one.spo2_percent for one in recent))
        self._over_limit_percent = over = {
            SPO2_SEVERE: percent - (limits.spo2_severe_percent or WHILE_UNSET["spo2_severe_percent"]),
            SPO2_LOW: percent - limits.spo2_low_percent,
        }
        found = [Finding.of(SPO2_LOW, now_s, now_s)] if over[SPO2_LOW] < 0 else []
        if over[SPO2_SEVERE] < 0 and (limits.spo2_severe_percent or is_pulse_steady):
            hold_s = 0.0 if limits.spo2_severe_percent else SPO2_SEVERE_HOLD_S
            found.append(Finding(SPO2_SEVERE, Level.HIGH, now_s, now_s, hold_s))
        return found

    def sight(self, reason: str) -> Sight:
        if self._over_limit_percent.get(reason, 0) >= SPO2_MARGIN_PERCENT:
            return Sight.RULED_OUT
        return Sight.UNSURE if self._recent else Sight.NONE
