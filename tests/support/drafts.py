"""Messages of a realistic size, for filling journals."""

from datetime import UTC, datetime, timedelta

from pulsegate.gateway.journal import Draft
from pulsegate.gateway.protocol.messages import (
    LABELS,
    Alarm,
    AlarmState,
    Background,
    Body,
    Level,
    ModelOutput,
    Risk,
    Strip,
    Vitals,
)

START = datetime(2026, 3, 1, 8, tzinfo=UTC)


def risk(level: Level | None = 0) -> Risk:
    models = [
        ModelOutput("mfo-tcnn", "1.0.0", {"af": 0.012, "vt_vf": 0.001, "ectopic": 0.02, "noise": 0.004}),
        ModelOutput("eho-rbm", "1.0.0", {"low": 0.971, "average": 0.026, "high": 0.003}),
    ]
    background = Background(
        disease_probability=0.31, model="1.0.0", framingham_10y_percent=None, missing=["cholesterol", "hdl"]
    )
    return Risk(level=level, label=LABELS[level], reasons=[], models=models, background=background)


def vitals() -> Vitals:
    return Vitals(heart_rate_bpm=72.4, sdnn_ms=41.2, rmssd_ms=28.9, ecg_quality=0.98, spo2_percent=97.0)


def alarm(id: str = "a1", state: AlarmState = "raised") -> Alarm:
    return Alarm(id=id, kind="asystole", state=state, level=2, reason="asystole", onset_offset_s=-4.0)


def strip(alarm_id: str = "a1") -> Strip:
    return Strip(
        alarm_id=alarm_id,
        start_offset_s=-10.0,
        rate_hz=120.0,
        samples=[number % 200 for number in range(1800)],
        mv_per_unit=0.005,
        beat_times_s=[0.5, 1.3],
        beat_labels=["N", "N"],
    )


def drafts(*bodies: Body, first_s: float = 0) -> list[Draft]:
    """One second apart."""
    return [Draft(body, START + timedelta(seconds=first_s + step), True) for step, body in enumerate(bodies)]


def routine(count: int) -> list[Draft]:
    """Risk and vitals in turn."""
    pair: list[Body] = [risk(), vitals()]
    return drafts(*(pair[number % 2] for number in range(count)))
