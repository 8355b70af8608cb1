"""The journalled messages. On the wire, an `Envelope` and one body share a flat JSON object.

Bodies hold no absolute time, only offsets from the envelope's `time`, so the Monitor needs no clock.
"""

from datetime import datetime
from enum import IntEnum
from typing import Annotated, ClassVar, Literal

from msgspec import Meta, Struct

Label = Literal["low", "average", "high", "unknown"]
Origin = Literal["live", "replay", "simulated"]
AlarmState = Literal["raised", "cleared", "acknowledged"]
DeviceId = Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$")]


class Level(IntEnum):
    """How urgent something is. Unknown is null."""

    LOW = 0
    AVERAGE = 1
    HIGH = 2


LABELS: dict[Level | None, Label] = {
    Level.LOW: "low",
    Level.AVERAGE: "average",
    Level.HIGH: "high",
    None: "unknown",
}
RISK_INTERVAL_S = 10
RISK_VALID_S = 30
SYMPTOM_BEFORE_S, SYMPTOM_AFTER_S = 60, 30
"""People press the button some time after it began."""
MAX_SYMPTOM_NOTE = 500


class Envelope(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Who said it and when. `(device, stream, seq)` identifies a message."""

    device: DeviceId
    stream: Annotated[str, Meta(min_length=1, max_length=64)]
    seq: Annotated[int, Meta(ge=1, le=2**53)]
    time: Annotated[datetime, Meta(tz=True)]
    time_synced: bool
    source: Origin
    valid_until: Annotated[datetime, Meta(tz=True)] | None = None
    """On `risk` only: after this time, read the level as unknown."""
    elapsed_s: float | None = None
    """Live data only: `time` as seconds since the gateway started, on a clock that nobody sets."""


class ModelOutput(Struct, frozen=True):
    name: str
    version: str
    output: dict[str, float] | None
    """Probabilities by name; null while the model has no usable input."""


Severity = Literal["minimal", "mild", "moderate", "severe"]


class Disease(Struct, frozen=True, kw_only=True):
    """What one table model and the rule base say."""

    name: str
    version: str
    probability: float | None
    severity: Severity | None
    """Null where too little is known."""
    reasons: list[str]
    """The rules that give the severity, or what keeps it or the probability null."""


class Background(Struct, frozen=True, kw_only=True):
    """Long-term risk from the profile. It never raises an alarm."""

    disease_probability: float | None
    model: str | None
    framingham_10y_percent: float | None
    missing: list[str]
    diseases: list[Disease] = []
    """`heart` is the one that `disease_probability` and `model` speak of."""


class Risk(Struct, frozen=True, kw_only=True):
    topic: ClassVar[str] = "risk"

    level: Level | None
    label: Label
    reasons: list[str]
    """The most serious first."""
    models: list[ModelOutput] = []
    background: Background | None = None


Offset = Annotated[float, Meta(ge=-1e9, le=60)]


class LoggedEpisode(Struct, frozen=True):
    """One that overlaps an earlier one of its kind is the same episode, with a later end."""

    kind: Annotated[str, Meta(min_length=1, max_length=64)]
    start_offset_s: Offset
    end_offset_s: Offset


class HeartLog(Struct, frozen=True, kw_only=True):
    """What the heart did since the last log."""

    signal: Literal["ecg", "ppg"]
    start_offset_s: Offset
    end_offset_s: Offset
    beat_offsets_s: list[Offset]
    beat_labels: Annotated[str, Meta(pattern=r"^[NSVQ]*$")]
    """A letter for each beat."""
    episodes: list[LoggedEpisode]
    """Those that have ended, and those that go on."""

    def __post_init__(self) -> None:
        if len(self.beat_labels) != len(self.beat_offsets_s):
            raise ValueError("it needs one label for each beat")


class EarlierPressure(Struct, frozen=True):
    offset_s: Offset
    systolic_mmhg: float
    diastolic_mmhg: float


class Vitals(Struct, frozen=True, kw_only=True):
    """The latest window. A value that could not be measured is null, and `reasons` says why."""

    topic: ClassVar[str] = "vitals"

    heart_rate_bpm: float | None = None
    sdnn_ms: float | None = None
    rmssd_ms: float | None = None
    pnn50_percent: float | None = None
    ectopic_percent: float | None = None
    breathing_rate_per_min: float | None = None
    ecg_quality: float | None = None
    """From 0, unusable, to 1."""
    pulse_rate_bpm: float | None = None
    pulse_quality: float | None = None
    pulse_arrival_ms: float | None = None
    ecg_pulse_correlation: float | None = None
    spo2_percent: float | None = None
    """Uncalibrated."""
    systolic_mmhg: float | None = None
    diastolic_mmhg: float | None = None
    mean_mmhg: float | None = None
    pressure_age_s: float | None = None
    pressure_category: str | None = None
    earlier_pressures: list[EarlierPressure] = []
    """Readings that came too late to be the latest, as from a cuff's memory. Each is said once."""
    news2_at_least: int | None = None
    present: bool | None = None
    movement_m_per_s: float | None = None
    reasons: list[str] = []
    log: HeartLog | None = None
    """Null with no ECG or pulse, and in the extra vitals before an alarm."""


class Alarm(Struct, frozen=True, kw_only=True):
    """A change in an alarm's life. Every state of one alarm has the same `id`."""

    topic: ClassVar[str] = "alarm"

    id: Annotated[str, Meta(min_length=1, max_length=64)]
    kind: Annotated[str, Meta(min_length=1, max_length=64)]
    state: AlarmState
    level: Level | None
    """2 or 1; null for the technical alarm `no_signal`."""
    reason: str
    onset_offset_s: float
    """When the condition began, relative to `time`: zero or negative."""


class Symptom(Struct, frozen=True, kw_only=True):
    """The person has marked that they feel something."""

    offset_s: Offset
    by: Annotated[str, Meta(max_length=64)]
    """`button` or `command`."""
    note: Annotated[str, Meta(max_length=MAX_SYMPTOM_NOTE)] = ""


class Strip(Struct, frozen=True, kw_only=True):
    """The ECG around an alarm or a symptom, or of a minute that the hub has asked for."""

    topic: ClassVar[str] = "strip"

    alarm_id: str
    """Or the symptom's id, or the `strip_id` of the command."""
    start_offset_s: float
    """The first sample, relative to `time`."""
    rate_hz: Annotated[float, Meta(gt=0)]
    samples: list[int | None]
    """Null where the signal was missing."""
    mv_per_unit: float | None
    """Null where the source's scale is unknown."""
    beat_times_s: list[float]
    """From the first sample."""
    beat_labels: list[str]
    symptom: Symptom | None = None


Body = Risk | Vitals | Alarm | Strip
BODY_BY_TOPIC: dict[str, type[Body]] = {body.topic: body for body in (Risk, Vitals, Alarm, Strip)}
