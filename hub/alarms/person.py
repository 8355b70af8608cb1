"""One person at the desk: their alarms as they come, and those that the hub raises or clears itself."""

from collections import deque
from typing import NamedTuple

from pulsegate.gateway.protocol.lora_frame import LoraReport
from pulsegate.gateway.protocol.messages import Alarm, Envelope, Risk
from pulsegate.gateway.protocol.status import Status
from pulsegate.hub.alarms import merging
from pulsegate.hub.alarms.known import LASTING_UNKNOWN, OLD_AFTER_S, SILENT, KnownAlarm, Register
from pulsegate.hub.alarms.matching import SAME_ALARM_S, is_same_kind, may_stand_for
from pulsegate.hub.config import HubConfig
from pulsegate.hub.ingest.clock import DATED_AGAIN_WITHIN_S, TOLERANCE_S, ClockReader, DeviceClock
from pulsegate.hub.ingest.present import TIME_FIELDS, Present, Stamp

ALARM_DUE_WITHIN_S = 5
STATUS_DUE_WITHIN_S = 45
HOLD_S = 1.5
"""For a late alarm: time for the messages that follow it, which say when it was and whether it has ended."""
HOLD_FOR_DATABASE_S = 5
"""For an old one: only the database remembers whether it was paged months ago."""


class _UntoldHigh(NamedTuple):
    kind: str
    stream: str | None
    seq: int | None
    """None for a level that came by LoRa."""
    measured_s: float
    due_s: float


class Person:
    """Not thread-safe: hold the desk's lock."""

    def __init__(self, name: str, register: Register, config: HubConfig) -> None:
        self.name = name
        self.present = Present(0)
        self.clock = DeviceClock()
        self.is_heard = False
        """Since the hub started."""
        self.held: dict[int, tuple[KnownAlarm, float]] = {}
        """Alarms that may yet turn out to be known ones, each with the time until which it waits."""
        self.unchecked: dict[int, KnownAlarm] = {}
        """Late alarms that have yet to be looked for in the database."""
        self._register, self._config = register, config
        self._shelf = register.shelves[name]
        self._clock_reader = ClockReader()
        self._status: Status | None = None
        self._doubtfully_dated: deque[tuple[KnownAlarm, Envelope, Stamp, Alarm, float]] | None = None
        self._untold: _UntoldHigh | None = None
        self._stream: str | None = None
        self._stream_since_s = self._last_stream_until_s = 0.0

    def hear_alarm(self, envelope: Envelope, stamp: Stamp, message: Alarm, now_s: float) -> None:
        alarm, is_new = merging.take_message(self._register, envelope, stamp, message, now_s)
        if is_new:
            self._admit(alarm, now_s)
        if not stamp.is_current:
            self._doubtfully_dated = self._doubtfully_dated or deque(maxlen=1000)
            self._doubtfully_dated.append((alarm, envelope, stamp, message, now_s))

    def hear_risk(self, envelope: Envelope, stamp: Stamp, risk: Risk, now_s: float) -> None:
        present, measured_before_s = self.present, self.present.measured_s
        present.take_level(stamp, risk.level, risk.reasons, self._config.silent_after_s)
        if (present.stream_id, present.level_seq) != (envelope.stream, envelope.seq):
            return
        if envelope.stream != self._stream:
            self._stream, self._stream_since_s = envelope.stream, now_s
            self._last_stream_until_s = measured_before_s or 0
        self._end_what_is_over(now_s)
        if present.level == 2 and (present.valid_until_s or 0) > now_s:
            self._expect_alarm(now_s + ALARM_DUE_WITHIN_S)

    def hear_report(self, report: LoraReport, time_s: float, now_s: float) -> None:
        self.present.take_report(report, time_s)
        if report.alarm and (alarm := merging.take_frame(self._register, report, time_s, now_s)):
            self._admit(alarm, now_s)
        if (self.present.link, self.present.measured_s) == ("lora", time_s):
            self._end_what_is_over(now_s)
            if report.level == 2 and not report.alarm:  # The alarm's own frame may be lost.
                self._expect_alarm(now_s)
                self._raise_untold_high(now_s)

    def hear_status(self, status: Status, now_s: float, *, is_prompt: bool) -> None:
        if not self.present.take_status(status, status.stream, now_s, self._config.silent_after_s):
            return
        if status.state == "online":
            self._status = Status(
                device="",
                state="online",
                stream=status.stream,
                source=status.source,
                open_alarms=status.open_alarms,
                earlier_streams=status.earlier_streams,
            )
        if is_prompt and status.state == "online" and status.source == "live":
            clock, self.clock = self.clock, self._clock_reader.read(self.clock, status, now_s)
            if clock != self.clock:
                self._date_again(now_s)

    def decide(self, now_s: float) -> None:
        """Let the alarms that have waited long enough take over their stand-ins, or be paged."""
        ready = [
            alarm
            for alarm, until_s in self.held.values()
            if now_s >= until_s + (HOLD_FOR_DATABASE_S if self._awaits_database(alarm) else 0)
        ]
        for alarm in ready:
            del self.held[alarm.id]
        for alarm in self._without_stand_ins([each for each in ready if self._register.holds(each)]):
            if alarm.is_for_paging and not alarm.pages:
                alarm.page_at_s = now_s
                self._register.note_change(alarm)

    def watch(self, now_s: float) -> None:
        present = self.present
        if self._untold and now_s >= self._untold.due_s:
            self._raise_untold_high(now_s)
        if present.unknown_since_s is None or present.source != "live" or (present.silent_at_s or 0) < now_s:
            return
        is_lasting = (present.measured_s or 0) - present.unknown_since_s >= self._config.unknown_after_s
        if is_lasting and not self._has_open(LASTING_UNKNOWN, "no_signal"):
            self._raise(LASTING_UNKNOWN, None, present.unknown_since_s, present.measured_s or now_s, now_s)

    def silent_from_s(self) -> float | None:
        """When this person is to be paged as silent. None if they are not watched, or have been."""
        present = self.present
        if present.source != "live" or present.silent_at_s is None or self._has_open(SILENT):
            return None
        if self._stream and self._stream != self.clock.stream:  # Until it is read, a slow clock looks silent.
            wait_s = min(self._config.silent_after_s, STATUS_DUE_WITHIN_S)
            return max(present.silent_at_s, self._stream_since_s + wait_s)
        return present.silent_at_s

    def raise_silent(self, now_s: float) -> None:
        self._raise(SILENT, None, self.present.measured_s or now_s, now_s, now_s)

    def end_open_alarms(self, now_s: float) -> None:
        for alarm in list(self._shelf.open.values()):
            self._end(alarm, now_s)

    def shift_times(self, step_s: float) -> None:
        """The hub's clock has been set back by this."""
        for name in TIME_FIELDS:
            if (time_s := getattr(self.present, name)) is not None:
                setattr(self.present, name, time_s - step_s)
        if self.clock.began_s:
            self.clock = self.clock._replace(began_s=self.clock.began_s - step_s)
        self.held = {id: (alarm, until_s - step_s) for id, (alarm, until_s) in self.held.items()}
        self._stream_since_s -= step_s
        if untold := self._untold:
            self._untold = untold._replace(measured_s=untold.measured_s - step_s, due_s=untold.due_s - step_s)

    def _admit(self, alarm: KnownAlarm, now_s: float) -> None:
        age_s = now_s - alarm.raised_s
        is_late = alarm.origin == "mqtt" and (age_s > SAME_ALARM_S or alarm.raised_seq is None)
        has_candidate = any(may_stand_for(stand_in, alarm) for stand_in in self._shelf.stand_ins.values())
        is_misdated = age_s <= -TOLERANCE_S / 2  # Until the next status, nothing says how late it is.
        must_wait = (has_candidate and (is_late or is_misdated)) or (is_late and age_s > OLD_AFTER_S)
        if has_candidate and not must_wait and not self._without_stand_ins([alarm]):
            return
        if alarm.is_for_paging:  # Should the hub stop while the alarm is held, this still has it paged.
            alarm.page_at_s = now_s + (2 * HOLD_FOR_DATABASE_S if must_wait else 0)
        self._register.add(alarm)
        if must_wait:
            self.held[alarm.id] = alarm, now_s + HOLD_S
        if is_late:
            self.unchecked[alarm.id] = alarm

    def _awaits_database(self, alarm: KnownAlarm) -> bool:
        is_old = alarm.received_s - alarm.raised_s > OLD_AFTER_S and alarm.dating != "unknown"
        return is_old and alarm.id in self.unchecked

    def _without_stand_ins(self, alarms: list[KnownAlarm]) -> list[KnownAlarm]:
        def is_past(alarm: KnownAlarm) -> bool:
            return self._status is not None and alarm.stream in self._status.earlier_streams

        def is_late(alarm: KnownAlarm) -> bool:
            return alarm.received_s - alarm.raised_s > SAME_ALARM_S

        # While its clock is unread, a fresh alarm can look like an old one. It must not pass for that.
        doubtful = {
            each for each in alarms if each.dating == "unknown" and is_late(each) and not is_past(each)
        }
        unmatched = merging.replace_stand_ins(
            self._register,
            [alarm for alarm in alarms if alarm not in doubtful],
            lambda alarm: alarm.dating != "exact" and (is_past(alarm) or is_late(alarm)),
        )
        return [*doubtful, *unmatched]

    def _date_again(self, now_s: float) -> None:
        messages, self._doubtfully_dated = self._doubtfully_dated or (), None
        for alarm, envelope, stamp, message, received_s in messages:
            is_recent = now_s - received_s <= DATED_AGAIN_WITHIN_S
            if not (is_recent and envelope.stream == self.clock.stream and self._register.holds(alarm)):
                continue
            time_s, dating = self.clock.date_again(envelope, stamp.time_s, received_s)
            if message.state == "cleared":
                alarm.cleared_s = time_s
            if (alarm.stated_s, alarm.received_s) == (envelope.time.timestamp(), received_s):
                alarm.onset_s += time_s - stamp.time_s
                alarm.raised_s += time_s - stamp.time_s
                alarm.dating = dating
            self._register.note_change(alarm)

    def _expect_alarm(self, due_s: float) -> None:
        """A high level must page even if its alarm message never comes."""
        present = self.present
        if self._untold and self._untold.stream != self._stream and self._is_told(self._untold):
            self._untold = None  # The last stream's must not stand in the way of the new one's.
        if present.source == "live" and self._untold is None and present.measured_s is not None:
            kind = [*(present.reasons or ()), "other"][0]
            seq = present.level_seq if present.link == "mqtt" else None
            self._untold = _UntoldHigh(kind, self._stream, seq, present.measured_s, due_s)

    def _raise_untold_high(self, now_s: float) -> None:
        untold, self._untold = self._untold, None
        if untold and not self._is_told(untold):
            self._raise(untold.kind, 2, untold.measured_s, untold.measured_s, now_s)
            self._end_what_is_over(now_s)

    def _is_told(self, untold: _UntoldHigh) -> bool:
        return any(self._accounts_for(alarm, untold) for alarm in reversed(self._shelf.all.values()))

    def _accounts_for(self, alarm: KnownAlarm, untold: _UntoldHigh) -> bool:
        """A high level's first reason is the kind of an open alarm, so one of another kind hides nothing."""
        if alarm.level != 2 or alarm.source != "live" or not is_same_kind(alarm.kind, untold.kind):
            return False
        if alarm.cleared_s is None:
            return alarm.stream == untold.stream or self._is_still_held(alarm)
        if _has_ended_after(alarm, untold):
            return True
        return alarm.cleared_s >= untold.measured_s - (0 if alarm.origin == "hub" else TOLERANCE_S)

    def _is_still_held(self, alarm: KnownAlarm) -> bool:
        """A gateway carries its open alarms through a restart, but not onto a new card."""
        if alarm.origin != "mqtt" or self.present.link != "mqtt" or alarm.stream == self.present.stream_id:
            return True
        status = self._status
        return (
            status is not None and status.stream == self._stream and alarm.key in (status.open_alarms or ())
        )

    def _end_what_is_over(self, now_s: float) -> None:
        """For alarms that no `cleared` message may ever end. One that does come corrects the time."""
        present, measured_s = self.present, self.present.measured_s or 0
        knows_stream = now_s - self._stream_since_s >= ALARM_DUE_WITHIN_S
        for alarm in [each for each in self._shelf.open.values() if each.source == present.source]:
            is_later = measured_s > alarm.raised_s + alarm.slack_s + SAME_ALARM_S * (alarm.origin == "mqtt")
            if alarm.kind == SILENT and alarm.origin == "hub":
                if (present.silent_at_s or 0) > now_s:
                    self._end(alarm, now_s)
            elif knows_stream and measured_s > alarm.raised_s and not self._is_still_held(alarm):
                self._end(alarm, self._last_stream_until_s)
            elif is_later and _is_ruled_out(alarm, present.level):
                self._end(alarm, measured_s)

    def _end(self, alarm: KnownAlarm, time_s: float) -> None:
        alarm.cleared_s = max(time_s, alarm.raised_s)
        self._register.note_change(alarm)

    def _has_open(self, *kinds: str) -> bool:
        return any(alarm.kind in kinds for alarm in reversed(self._shelf.open.values()))

    def _raise(self, kind: str, level: int | None, onset_s: float, raised_s: float, now_s: float) -> None:
        self._register.add(
            KnownAlarm(
                device=self.name,
                origin="hub",
                source="live",
                kind=kind,
                level=level,
                reason=kind,
                onset_s=onset_s,
                raised_s=raised_s,
                received_s=now_s,
                page_at_s=now_s,
            )
        )


def _has_ended_after(alarm: KnownAlarm, untold: _UntoldHigh) -> bool:
    """By numbers, not times. An alarm that ends in a later stream has lasted to the end of its own."""
    if not (alarm.cleared_at and untold.seq):
        return False
    stream, seq = alarm.cleared_at
    return untold.seq < seq if untold.stream == stream else untold.stream == alarm.stream


def _is_ruled_out(alarm: KnownAlarm, level: int | None) -> bool:
    if alarm.level == 2:
        return level != 2
    return level is not None if alarm.kind == LASTING_UNKNOWN else level == 0
