"""What an analysis found. `msgspec.json.encode` of these is a line of `analyze --json`."""

from datetime import datetime, time

from msgspec import Struct

from pulsegate.gateway.protocol.messages import Label, Level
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
    beats: int = 0
    min_rate_bpm: float | None = None
    mean_rate_bpm: float | None = None
    max_rate_bpm: float | None = None
    """The rates are None for a pause, and where too few beats could be timed."""


class Stretch(Struct, frozen=True):
    """A time through which the heart was recorded."""

    start_s: float
    end_s: float
    kind: RecordingKind
    """The signal that gave the beats."""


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
    pnn50_percent: float
    mean_nn_ms: float
    intervals: int
    sdann_ms: float | None
    lf_ms2: float | None
    hf_ms2: float | None
    lf_hf: float | None


class Summary(Struct, frozen=True, kw_only=True):
    """What a Holter report counts. All that needs an ECG is None where none could be read."""

    recorded_s: float
    analysable_s: float
    min_rate_bpm: float | None
    mean_rate_bpm: float | None
    max_rate_bpm: float | None
    beats: int
    pauses: int | None
    longest_pause_s: float | None
    """The longest time from one beat to the next, also where it is too short to count as a pause."""
    af_s: float | None = None
    af_percent: float | None = None
    af_episodes: int | None = None
    longest_af_s: float | None = None
    s_beats: int | None = None
    s_percent: float | None = None
    s_couplets: int | None = None
    s_bigeminy_s: float | None = None
    svt_runs: int | None = None
    v_beats: int | None = None
    v_percent: float | None = None
    v_couplets: int | None = None
    v_bigeminy_s: float | None = None
    v_trigeminy_s: float | None = None
    ventricular_runs: int | None = None
    vt_vf_episodes: int | None = None


class Period(Struct, frozen=True):
    """An hour or a day: by the clock where the start is known, and otherwise from the first sample."""

    start_s: float
    end_s: float
    summary: Summary
    hrv: Hrv | None


class Analysis(Struct, kw_only=True):
    """Times are seconds from the first sample of the file, or of the first of several."""

    file: str
    files: list[str] = []
    """Where several were analysed as one, in order of time."""
    recording: int | None = None
    """Counted from 1, where the file holds several."""
    start: datetime | None = None
    start_time_of_day: time | None = None
    """Some files give this, and no date."""
    kind: RecordingKind
    rate_hz: float | None
    start_s: float = 0.0
    """Above zero for a time window."""
    duration_s: float
    recorded: list[Stretch] = []
    heart_rate_bpm: float | None
    rhythm: str
    summary: Summary | None = None
    hrv: Hrv | None = None
    days: list[Period] = []
    hours: list[Period] = []
    beats: Beats
    episodes: list[EpisodeSpan]
    risk: list[RiskChange]
    reasons_s: dict[Label, dict[str, float]] = {}
    """At each level, for how long each reason was given."""
    blood_pressure: BloodPressure | None
    blood_pressure_reason: str | None
    """Why a cuff recording gave no reading."""
    pressures: list[JudgedPressure] = []
    """Each reading of a cuff's history."""
    notes: list[str]
    models: dict[str, str]

    @property
    def end_s(self) -> float:
        return self.start_s + self.duration_s

    def risk_spans(self) -> list[tuple[RiskChange, float]]:
        """Each change, with the time at which the next one comes."""
        ends_s = [change.time_s for change in self.risk[1:]] + [self.end_s]
        return list(zip(self.risk, ends_s, strict=False))

    def seconds_by_level(self) -> dict[Level | None, float]:
        seconds = dict.fromkeys((*reversed(Level), None), 0.0)
        for change, end_s in self.risk_spans():
            seconds[change.level] += end_s - change.time_s
        return seconds

    def length_s(self, episode: EpisodeSpan) -> float:
        return (self.end_s if episode.end_s is None else episode.end_s) - episode.start_s


class Failure(Struct, frozen=True, omit_defaults=True):
    file: str
    error: str
    recording: int | None = None
