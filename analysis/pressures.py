"""A cuff's history. Its readings lie hours or months apart, so each goes through a Monitor of its own."""

from collections.abc import Sequence

from pulsegate.analysis.result import JudgedPressure, RiskChange
from pulsegate.gateway.monitor import Models, Monitor, MonitorSettings
from pulsegate.gateway.protocol.messages import Level, Risk
from pulsegate.gateway.protocol.reasons import NO_READING
from pulsegate.sensors.chunks import Pressure, Tick


def judge_pressure(reading: Pressure, models: Models, settings: MonitorSettings) -> JudgedPressure:
    monitor = Monitor(frozenset(), models, settings)
    events = monitor.push(Pressure(0, reading.systolic_mmhg, reading.diastolic_mmhg)) + monitor.push(Tick(1))
    risk = [event.body for event in events if isinstance(event.body, Risk)][-1]
    values = (reading.systolic_mmhg, reading.diastolic_mmhg, reading.pulse_bpm)
    return JudgedPressure(reading.time_s, *values, risk.level, list(risk.reasons))


def risk_between(readings: Sequence[JudgedPressure], expiry_s: float) -> list[RiskChange]:
    """As in the daemon, a reading counts until it expires, and a severe one until the next."""
    changes = []
    for reading, later in zip(readings, [*readings[1:], None], strict=True):
        changes.append(RiskChange(reading.time_s, reading.level, reading.reasons))
        if later and later.time_s > reading.time_s + expiry_s and reading.level != Level.HIGH:
            changes.append(RiskChange(reading.time_s + expiry_s, None, [NO_READING]))
    return changes
