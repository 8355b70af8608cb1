"""What holds for a device now. Messages come late, twice and out of order; none may fake a fresh level."""

from dataclasses import dataclass
from typing import NamedTuple

from pulsegate.gateway.protocol.lora_frame import SILENT_AFTER_INTERVALS, LoraReport, level_holds_s
from pulsegate.gateway.protocol.messages import RISK_VALID_S, Alarm, Envelope, Level, Vitals
from pulsegate.gateway.protocol.status import Status
from pulsegate.hub.ingest.clock import TOLERANCE_S, Dating, DeviceClock

MAX_VALID_S = 300.0
MAX_REASONS = 8
YEAR_S = 365 * 86_400
TIME_FIELDS = ("measured_s", "valid_until_s", "silent_at_s", "unknown_since_s", "vitals_until_s")

StreamKey = int | str
"""A stream's id in the database, or its name at the alarm desk."""


class Stamp(NamedTuple):
    """A journalled message's place in its stream and in the hub's time."""

    stream_id: StreamKey
    seq: int
    source: str
    time_s: float
    """Where it belongs in the history."""
    fresh_s: float | None
    """From when its age counts; None if that cannot be known."""
    valid_for_s: float
    time_synced: bool
    dating: Dating
    is_current: bool
    """Whether it is dated at just about the time of its arrival."""


def stamp_of(
    envelope: Envelope, stream_id: StreamKey, clock: DeviceClock, received_s: float, *, retained: bool
) -> Stamp:
    time_s, dating = clock.date(envelope)
    valid_for_s = (
        (envelope.valid_until - envelope.time).total_seconds() if envelope.valid_until else RISK_VALID_S
    )
    is_live = envelope.source == "live"
    fresh_s: float | None = max(0, min(time_s, received_s))
    is_of_other_stream = is_live and clock.stream not in (None, envelope.stream)
    if (retained or is_of_other_stream) and time_s > received_s + TOLERANCE_S:
        fresh_s = None  # The broker or the journal may have held it for days.
    elif not is_live and not retained:
        fresh_s = received_s  # A recording has its own dates, and may run at any speed.
    return Stamp(
        stream_id,
        envelope.seq,
        envelope.source,
        max(0, min(time_s, received_s + (TOLERANCE_S if is_live else YEAR_S))),
        fresh_s,
        min(valid_for_s, MAX_VALID_S),
        envelope.time_synced,
        dating,
        abs(time_s - received_s) <= 2 * TOLERANCE_S,
    )


@dataclass(slots=True)
class Present:
    """The columns of `devices` that messages change."""

    id: int
    source: str | None = None
    link: str | None = None
    online: bool | None = None
    stream_id: StreamKey | None = None
    level_seq: int | None = None
    level: int | None = None
    reasons: list[str] | None = None
    measured_s: float | None = None
    valid_until_s: float | None = None
    silent_at_s: float | None = None
    unknown_since_s: float | None = None
    vitals_seq: int | None = None
    vitals_until_s: float | None = None
    heart_rate_bpm: float | None = None
    spo2_percent: float | None = None
    quality: float | None = None
    systolic_mmhg: float | None = None
    diastolic_mmhg: float | None = None
    time_synced: bool | None = None

    def take_level(
        self, stamp: Stamp, level: Level | None, reasons: list[str], silent_after_s: float
    ) -> None:
        if stamp.fresh_s is None or not self._admits(stamp.source):
            return
        is_same_stream = stamp.stream_id == self.stream_id
        is_behind = is_same_stream and stamp.seq <= (self.level_seq or 0)
        # A card that was put back to an earlier copy counts from where that copy stood.
        if is_behind and not (stamp.is_current and stamp.fresh_s > (self.measured_s or 0) + TOLERANCE_S):
            return
        if (not is_same_stream or self.link == "lora") and not self._is_later(stamp.fresh_s, stamp.source):
            return
        if is_behind or not is_same_stream:
            self.vitals_seq = None
        # A device whose clock has just been set back is not silent for that.
        not_silent_before_s = (self.silent_at_s or 0) if is_same_stream and self.link == "mqtt" else 0
        self.stream_id, self.level_seq, self.time_synced = stamp.stream_id, stamp.seq, stamp.time_synced
        self._set_level("mqtt", stamp.source, stamp.fresh_s, level, reasons)
        self.valid_until_s = stamp.fresh_s + stamp.valid_for_s
        self.silent_at_s = max(stamp.fresh_s + silent_after_s, not_silent_before_s)

    def take_alarm(self, stamp: Stamp, alarm: Alarm, silent_after_s: float) -> None:
        if alarm.state == "raised" and alarm.level == 2 != self.level:  # Its `risk` may be held up.
            self.take_level(stamp, alarm.level, [alarm.kind], silent_after_s)

    def take_vitals(self, stamp: Stamp, vitals: Vitals) -> None:
        is_present = self.link is None or (self.link == "mqtt" and stamp.stream_id == self.stream_id)
        if stamp.fresh_s is not None and is_present and stamp.seq > (self.vitals_seq or 0):
            self.vitals_seq, self.vitals_until_s = stamp.seq, stamp.fresh_s + RISK_VALID_S
            self.heart_rate_bpm, self.quality = heart_rate_of(vitals), quality_of(vitals)
            self._set_pressure_and_spo2(vitals)

    def take_report(self, report: LoraReport, time_s: float) -> None:
        if not (self._admits(report.source) and self._is_later(time_s, report.source)):
            return
        self._set_level("lora", report.source, time_s, report.level, [report.reason] if report.reason else [])
        due_within_s = SILENT_AFTER_INTERVALS * report.interval_s
        self.silent_at_s = time_s + due_within_s + report.age_s
        self.vitals_until_s = time_s + min(due_within_s, MAX_VALID_S)
        self.valid_until_s = time_s + level_holds_s(report)
        self.heart_rate_bpm, self.quality = report.heart_rate_bpm, None
        self._set_pressure_and_spo2(report)

    def take_status(
        self, status: Status, stream_id: StreamKey, received_s: float, silent_after_s: float
    ) -> bool:
        """Returns whether the status speaks for the device as it is shown."""
        if not self._admits(status.source):
            return False
        if status.state == "offline":
            if self.stream_id not in (None, stream_id):
                return False
            if self.link == "mqtt" and self.valid_until_s:
                self.valid_until_s = self.vitals_until_s = min(self.valid_until_s, received_s)
        self.online = status.state == "online"
        if self.silent_at_s is None:
            self.source, self.silent_at_s = status.source, received_s + silent_after_s
        return True

    def _admits(self, source: str) -> bool:
        """A recording or a simulation under a person's name never stands in for the person."""
        return source == "live" or self.source != "live"

    def _is_later(self, time_s: float, source: str) -> bool:
        return self.measured_s is None or time_s >= self.measured_s or source == "live" != self.source

    def _set_level(
        self, link: str, source: str, time_s: float, level: Level | None, reasons: list[str]
    ) -> None:
        if level is not None:
            self.unknown_since_s = None
        elif self.unknown_since_s is None or time_s > (self.silent_at_s or 0):
            self.unknown_since_s = time_s
        self.link, self.source, self.measured_s, self.level = link, source, time_s, level
        self.reasons = [reason[:64] for reason in reasons[:MAX_REASONS]]

    def _set_pressure_and_spo2(self, body: Vitals | LoraReport) -> None:
        self.systolic_mmhg, self.diastolic_mmhg = body.systolic_mmhg, body.diastolic_mmhg
        self.spo2_percent = body.spo2_percent


def report_time_s(report: LoraReport, received_s: float) -> float:
    return max(0, min(report.time.timestamp(), received_s - report.age_s))


def heart_rate_of(vitals: Vitals) -> float | None:
    return vitals.pulse_rate_bpm if vitals.heart_rate_bpm is None else vitals.heart_rate_bpm


def quality_of(vitals: Vitals) -> float | None:
    return vitals.pulse_quality if vitals.ecg_quality is None else vitals.ecg_quality
