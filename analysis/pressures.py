"""A cuff's history. Its readings lie hours or months apart, so each goes through a Monitor of its own."""

from collections.abc import Sequence
from statistics import fmean

from pulsegate.analysis.collector import rounded, tenths
from pulsegate.analysis.result import Analysis, Beats, JudgedPressure, RiskChange
from pulsegate.analysis.series import Series
from pulsegate.gateway.monitor import Models, Monitor, MonitorSettings
from pulsegate.gateway.protocol.messages import Level, Risk
from pulsegate.gateway.protocol.reasons import NO_READING
from pulsegate.recordings.recording import moved
from pulsegate.sensors.chunks import Pressure, Tick


def analyze_history(series: Series, models: Models, name: str, settings: MonitorSettings) -> Analysis:
    recording, offset_s, _ = series.parts[0]
    readings = [_judge(moved(reading, offset_s), models, settings) for reading in recording.pressures]
    pulses_bpm = [reading.pulse_bpm for reading in readings if reading.pulse_bpm]
    expiry_s = settings.limits.pressure_expiry_s
    return Analysis(
        file=name,
        start=series.started,
        start_time_of_day=series.started.time() if series.started else None,
        kind=recording.kind,
        rate_hz=None,
        start_s=readings[0].time_s,
        duration_s=readings[-1].time_s - readings[0].time_s + expiry_s,
        heart_rate_bpm=tenths(fmean(pulses_bpm)) if pulses_bpm else None,
        rhythm="unusable",
        beats=Beats([], []),
        episodes=[],
        risk=_risk_between(readings, expiry_s),
        blood_pressure=rounded(recording.pressures[-1]),
        blood_pressure_reason=None,
        pressures=readings,
        notes=series.notes,
        models={},
    )


def _judge(reading: Pressure, models: Models, settings: MonitorSettings) -> JudgedPressure:
    monitor = Monitor(frozenset(), models, settings)
    events = monitor.push(Pressure(0, reading.systolic_mmhg, reading.diastolic_mmhg)) + monitor.push(Tick(1))
    risk = [event.body for event in events if isinstance(event.body, Risk)][-1]
    values = (reading.systolic_mmhg, reading.diastolic_mmhg, reading.pulse_bpm)
    return JudgedPressure(reading.time_s, *values, risk.level, list(risk.reasons))


def _risk_between(readings: Sequence[JudgedPressure], expiry_s: float) -> list[RiskChange]:
    """As in the daemon, a reading counts until it expires, and a severe one until the next."""
    changes = []
    for reading, later in zip(readings, [*readings[1:], None], strict=True):
        changes.append(RiskChange(reading.time_s, reading.level, reading.reasons))
        if later and later.time_s > reading.time_s + expiry_s and reading.level != Level.HIGH:
            changes.append(RiskChange(reading.time_s + expiry_s, None, [NO_READING]))
    return changes
