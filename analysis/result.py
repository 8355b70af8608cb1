"""What an analysis found. `msgspec.json.encode` of these is a line of `analyze --json`."""

from datetime import datetime

from msgspec import Struct

from pulsegate.gateway.protocol.messages import Level
from pulsegate.recordings.recording import RecordingKind


class Beats(Struct):
    time_s: list[float]
    label: list[str]


class EpisodeSpan(Struct, frozen=True):
    kind: str
    start_s: float
    end_s: float | None
    """None for an episode that is still open at the end."""
    raised_s: float


class RiskChange(Struct):
    time_s: float
    level: Level | None
    reasons: list[str]
    """Every reason given until the next change, the earliest first."""


class BloodPressure(Struct, frozen=True):
    systolic_mmhg: float
    diastolic_mmhg: float
    mean_mmhg: float | None


class JudgedPressure(Struct, frozen=True):
    time_s: float
    systolic_mmhg: float
    diastolic_mmhg: float
    pulse_bpm: float | None
    level: Level | None
    reasons: list[str]


class Hrv(Struct, frozen=True):
    sdnn_ms: float
    rmssd_ms: float


class Analysis(Struct, kw_only=True):
    """Times are seconds from the first sample."""

    file: str
    recording: int | None = None
    """Counted from 1, where the file holds several."""
    start: datetime | None = None
    kind: RecordingKind
    rate_hz: float | None
    duration_s: float
    heart_rate_bpm: float | None
    rhythm: str
    hrv: Hrv | None = None
    beats: Beats
    episodes: list[EpisodeSpan]
    risk: list[RiskChange]
    blood_pressure: BloodPressure | None
    blood_pressure_reason: str | None
    """Why a cuff recording gave no reading."""
    pressures: list[JudgedPressure] = []
    """Each reading of a cuff's history."""
    notes: list[str]
    models: dict[str, str]

    def risk_spans(self) -> list[tuple[RiskChange, float]]:
        """Each change, with the time at which the next one comes."""
        ends_s = [change.time_s for change in self.risk[1:]] + [self.duration_s]
        return list(zip(self.risk, ends_s, strict=False))

    def seconds_by_level(self) -> dict[Level | None, float]:
        seconds = dict.fromkeys((*reversed(Level), None), 0.0)
        for change, end_s in self.risk_spans():
            seconds[change.level] += end_s - change.time_s
        return seconds

    def length_s(self, episode: EpisodeSpan) -> float:
        return (self.duration_s if episode.end_s is None else episode.end_s) - episode.start_s


class Failure(Struct, frozen=True, omit_defaults=True):
    file: str
    error: str
    recording: int | None = None
