"""One recording through the Monitor."""

from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import fmean

from pulsegate.analysis.hrv import hrv_of_unclassed
from pulsegate.analysis.pressures import judge_pressure, risk_between
from pulsegate.analysis.result import Analysis, Beats, BloodPressure, EpisodeSpan, RiskChange
from pulsegate.common.errors import InputError
from pulsegate.gateway.monitor import Beat, Episode, Event, Models, Monitor, MonitorSettings
from pulsegate.gateway.protocol.messages import Risk
from pulsegate.models.signal.oscillometry import INFLATED_MMHG
from pulsegate.recordings import AskedKind, Recording, recordings_in
from pulsegate.sensors.chunks import Pressure, Waveform

SHORTEST_S = 5.0
_NEVER_INFLATED = f"The cuff was never above {INFLATED_MMHG:g} mmHg. The file must hold the pressure in mmHg"


def analyze_file(
    path: Path | str,
    models: Models,
    *,
    kind: AskedKind | None = None,
    channel: str | int | None = None,
    rate_hz: float | None = None,
    settings: MonitorSettings | None = None,
) -> Analysis:
    """Of a file's first recording. Raises InputError for a file that can't be read."""
    with recordings_in(path, kind=kind, channel=channel, rate_hz=rate_hz)[0]() as recording:
        analysis = analyze_recording(recording, models, name=str(path), settings=settings)
    refuse_if_too_short(analysis)
    return analysis


def refuse_if_too_short(analysis: Analysis) -> None:
    """A few seconds that show nothing must not read as "no heartbeat"."""
    shows_nothing = analysis.heart_rate_bpm is None and all(change.level is None for change in analysis.risk)
    if shows_nothing and analysis.duration_s < SHORTEST_S:
        raise InputError(
            f"{analysis.file}: it lasts {analysis.duration_s:.1f} s, too short to show a heart rate. "
            "Record 10 s or more, or check `rate_hz=`."
        )


def analyze_recording(
    recording: Recording,
    models: Models,
    *,
    name: str = "",
    settings: MonitorSettings | None = None,
    on_progress: Callable[[float], None] = lambda share: None,
) -> Analysis:
    settings = settings or MonitorSettings()
    if recording.pressures:
        return _analyze_history(recording, models, name, settings)
    monitor = Monitor(recording.signals, models, settings)
    duration_s = recording.duration_s
    beats, episodes, risk = Beats([], []), [], [RiskChange(0.0, None, [])]
    for event in _events(monitor, recording, on_progress):
        body = event.body
        if isinstance(body, Beat):
            beats.time_s.append(round(float(event.time_s), 3))
            beats.label.append(body.label)
        elif isinstance(body, Risk):
            _add_risk(risk, _within(event.time_s, duration_s), body)
        elif isinstance(body, Episode):
            start_s, raised_s = _within(body.start_s, duration_s), _within(body.raised_s, duration_s)
            end_s = None if body.end_s is None else _within(body.end_s, duration_s)
            episodes.append(EpisodeSpan(body.kind, start_s, end_s, raised_s))
    risk[0].reasons = risk[0].reasons or ["warming_up"] * (risk[0].level is None)

    summary = monitor.summary()
    pressure = summary.blood_pressure
    lacks_pressure = "cuff" in recording.signals and not pressure
    return Analysis(
        file=name,
        start=recording.started,
        kind=recording.kind,
        rate_hz=recording.rate_hz and round(recording.rate_hz, 4),
        duration_s=round(duration_s, 3),
        heart_rate_bpm=_tenths(summary.heart_rate_bpm),
        rhythm=summary.rhythm,
        hrv=hrv_of_unclassed(recording.beats) if recording.beats else None,
        beats=beats,
        episodes=sorted(episodes, key=lambda episode: episode.start_s),
        risk=risk,
        blood_pressure=_rounded(pressure) if pressure else None,
        blood_pressure_reason=(summary.cuff_refusal or _NEVER_INFLATED) if lacks_pressure else None,
        notes=recording.notes,
        models=models.versions,
    )


def _analyze_history(recording: Recording, models: Models, name: str, settings: MonitorSettings) -> Analysis:
    readings = [judge_pressure(reading, models, settings) for reading in recording.pressures]
    pulses_bpm = [reading.pulse_bpm for reading in readings if reading.pulse_bpm]
    expiry_s = settings.limits.pressure_expiry_s
    return Analysis(
        file=name,
        start=recording.started,
        kind=recording.kind,
        rate_hz=None,
        duration_s=recording.duration_s + expiry_s,
        heart_rate_bpm=_tenths(fmean(pulses_bpm)) if pulses_bpm else None,
        rhythm="unusable",
        beats=Beats([], []),
        episodes=[],
        risk=risk_between(readings, expiry_s),
        blood_pressure=_rounded(recording.pressures[-1]),
        blood_pressure_reason=None,
        pressures=readings,
        notes=recording.notes,
        models={},
    )


def _events(monitor: Monitor, recording: Recording, on_progress: Callable[[float], None]) -> Iterator[Event]:
    for chunk in recording:
        yield from monitor.push(chunk)
        if isinstance(chunk, Waveform):
            on_progress(chunk.end_s / recording.duration_s)
    yield from monitor.finish()


def _add_risk(changes: list[RiskChange], time_s: float, risk: Risk) -> None:
    last = changes[-1]
    if risk.level == last.level:
        last.reasons += [reason for reason in risk.reasons if reason not in last.reasons]
    else:
        changes.append(RiskChange(time_s, risk.level, list(risk.reasons)))


def _rounded(pressure: Pressure) -> BloodPressure:
    systolic, diastolic = round(float(pressure.systolic_mmhg), 1), round(float(pressure.diastolic_mmhg), 1)
    return BloodPressure(systolic, diastolic, _tenths(pressure.mean_mmhg))


def _within(time_s: float, duration_s: float) -> float:
    return round(min(max(float(time_s), 0.0), duration_s), 3)


def _tenths(value: float | None) -> float | None:
    return None if value is None else round(float(value), 1)
