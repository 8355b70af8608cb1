"""Decides what goes on the air next, and which pot of the budget pays for it."""

import math
import random
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from msgspec.structs import replace

from pulsegate.gateway.lora.agenda import HIGH, Agenda
from pulsegate.gateway.lora.budget import Budget
from pulsegate.gateway.lora.config import LoraConfig
from pulsegate.gateway.lora.state import PendingAlarm, Pot, StateFile
from pulsegate.gateway.protocol.lora_frame import COUNTER_MODULUS, StatusFrame
from pulsegate.gateway.protocol.messages import Level

BROKER_GRACE_S = 2
"""How long a broker that seems to be up may take to accept an alarm."""
FAILOVER_S = 10
"""How long MQTT must be down before routine reports start."""
SETTLE_S = 10
"""How long a fall in level, or a lost signal, must last to be worth a packet."""
FIRST_RETRY_S = 5
RETRY_GROWTH = 3
FIRST_REPEAT_S = 15
"""Time for the hub to store an alarm and queue its receipt, which the repeat then fetches."""
ECHO_AFTER_S = 30
"""News that nobody acknowledges is said twice, this far apart, so that one disturbance cannot take both."""
ORDER_MARGIN_S = 15
"""A receiver may misorder two reports this close, because it dates them by their arrival."""

Lane = Literal["high", "lesser", "status", "receipt", "join"]


class Mqtt(NamedTuple):
    """What LoRa needs to know about the other link. The default is that there is none."""

    is_up: Callable[[], bool] = lambda: False
    has_delivered_alarms: Callable[[], bool] = lambda: False


@dataclass(frozen=True)
class Job:
    lane: Lane
    pot: Pot
    frame: StatusFrame | None = None
    """None where the job is only to join the network."""
    confirmed: bool = False
    alarm: PendingAlarm | None = None


@dataclass
class _Backoff:
    failures: int = 0
    until_s: float = -math.inf


class Planner:
    def __init__(
        self, config: LoraConfig, agenda: Agenda, budget: Budget, file: StateFile, mqtt: Mqtt
    ) -> None:
        self._agenda = agenda
        self._budget = budget
        self._file = file
        self._mqtt = mqtt
        self._airtime_s = config.report_airtime_s
        self.interval_s = max(config.heartbeat_s, budget.steady_interval_s(self._airtime_s))
        # Fair use allows ten downlinks a day, which are kept for high alarms.
        self._confirms_all_news = not config.keeps_fair_use
        self._needs_receipts = config.is_lorawan
        self._backoffs: defaultdict[Lane, _Backoff] = defaultdict(_Backoff)
        self._mqtt_up_s = file.now_s()
        self._newest_high_s = -math.inf
        self._told_level: Level | Literal["nothing"] | None = "nothing"
        self._told_s = self._aired_s = -math.inf
        self._agreed_s = file.now_s()
        self._echo_at_s = math.inf
        self._alarm_took_last_heartbeat = False

    def next_job(self, joined: bool) -> Job | None:
        """The most urgent job that is due and affordable. Until `joined`, a job pays for a join instead."""
        now_s = self._file.now_s()
        jobs = (job for job in self._candidates(joined) if job and now_s >= self._backoffs[job.lane].until_s)
        return next(jobs, None)

    def frame_for(self, job: Job) -> StatusFrame:
        assert job.frame is not None
        counter, age_s = self._file.state.report_counter, 0.0
        if alarm := job.alarm:
            counter = counter if alarm.counter is None else alarm.counter
            age_s = self._agenda.age_s(alarm)
        return replace(job.frame, counter=counter, age_s=age_s, interval_s=self.interval_s)

    def aired(self, job: Job, *, arrived: bool) -> None:
        """The job's frame was transmitted. `arrived` is false if an acknowledgement failed to come."""
        assert job.frame is not None
        now_s, alarm = self._file.now_s(), job.alarm
        if job.pot == "heartbeat":
            self._alarm_took_last_heartbeat = alarm is not None
        needs_echo = not job.confirmed and (
            alarm.counter is None if alarm else self._is_average_news(job.frame)
        )
        if alarm is None:
            self._echo_at_s = now_s + ECHO_AFTER_S if needs_echo else math.inf
            # Unanswered, it may or may not have been heard.
            self._told_level = job.frame.level if arrived else "nothing"
            self._told_s = self._aired_s = self._agreed_s = now_s
            self._take_counter()
        elif alarm.counter is None:
            held_s = now_s - self._agenda.age_s(alarm)
            is_present = held_s > max(self._told_s + ORDER_MARGIN_S, now_s - self.interval_s)
            self._told_level = job.frame.level if is_present else "nothing"
            self._told_s, self._aired_s, self._agreed_s = max(self._told_s, alarm.raised_s), now_s, now_s
            with self._file.changing():
                alarm.counter = self._take_counter()
        if not arrived:
            self.failed(job)
            return
        if job.confirmed:
            self.link_works()
        if alarm and self._needs_receipts and alarm.frame.level == HIGH:
            self._await_receipt(alarm)
        elif alarm and needs_echo:
            with self._file.changing():
                alarm.repeat_at_s = now_s + ECHO_AFTER_S
        elif alarm:
            self._agenda.settle([alarm])

    def link_works(self) -> None:
        """A receiver has answered, so nothing needs to wait any longer."""
        self._backoffs.clear()

    def failed(self, job: Job) -> None:
        backoff = self._backoffs[job.lane]
        wait_s = min(FIRST_RETRY_S * RETRY_GROWTH ** min(backoff.failures, 10), self.interval_s)
        backoff.failures += 1
        # Jitter parts two devices whose packets collided.
        backoff.until_s = self._file.now_s() + wait_s * random.uniform(0.8, 1)

    def _is_average_news(self, frame: StatusFrame) -> bool:
        return frame.level == Level.AVERAGE and self._told_level != Level.AVERAGE

    def _await_receipt(self, alarm: PendingAlarm) -> None:
        """A network server keeps nothing for a hub that is away, so the alarm goes again, ever less often."""
        steady_s = self._budget.steady_interval_s(self._airtime_s, "repeat")
        is_running_out = not self._budget.has_room("repeat", 2 * self._airtime_s)
        wait_s = steady_s if is_running_out else min(FIRST_REPEAT_S * 2 ** min(alarm.repeats, 20), steady_s)
        with self._file.changing():
            alarm.repeat_at_s, alarm.repeats = self._file.now_s() + wait_s, alarm.repeats + 1

    def _take_counter(self) -> int:
        """It reaches the disk with the next spend, which spares the card a write for each heartbeat."""
        state = self._file.state
        counter, state.report_counter = state.report_counter, (state.report_counter + 1) % COUNTER_MODULUS
        return counter

    def _candidates(self, joined: bool) -> Iterator[Job | None]:
        now_s, mqtt_is_up = self._file.now_s(), self._mqtt.is_up()
        alarms, present = self._agenda.alarms(), self._agenda.present()
        if mqtt_is_up:
            self._mqtt_up_s, self._told_level = now_s, "nothing"
            if alarms and self._mqtt.has_delivered_alarms():
                self._agenda.settle(alarms)
                alarms = []
            alarms = [alarm for alarm in alarms if now_s - alarm.raised_s >= BROKER_GRACE_S]
        due = [alarm for alarm in alarms if alarm.repeat_at_s is not None and alarm.repeat_at_s <= now_s]
        repeats = [alarm for alarm in due if alarm.frame.level == HIGH]
        echoes = [alarm for alarm in due if alarm.frame.level != HIGH]
        is_high = present is not None and present.level == HIGH
        alarms = [alarm for alarm in alarms if alarm.repeat_at_s is None]
        if alarms and alarms[0].frame.level == HIGH:
            yield self._high_alarm(alarms[0], joined)
        # Sent now, a lesser alarm would be the newest report, and would hide the high level.
        elif alarms and not is_high:
            pot = self._change_with_room_for(2) or self._heartbeat_for_alarm()
            yield pot and Job("lesser", pot, alarms[0].frame, self._confirms_all_news, alarms[0])
        if present and now_s - self._mqtt_up_s >= FAILOVER_S:
            yield self._status(present)
        if repeats and (pot := self._affordable("repeat")):  # Unconfirmed, since each answer is a downlink.
            alarm = min(repeats, key=lambda each: each.repeats)
            yield Job("receipt", pot, alarm.frame, False, alarm)
        if echoes and not is_high:
            if pot := self._spare_change():
                yield Job("lesser", pot, echoes[0].frame, False, echoes[0])
            else:
                self._agenda.settle(echoes)
        # Joining ahead of need saves an alarm some seconds, and shows a wrong key at once.
        if not joined and (pot := self._spare_change()):
            yield Job("join", pot)

    def _high_alarm(self, alarm: PendingAlarm, joined: bool) -> Job | None:
        if alarm.raised_s > self._newest_high_s:
            self._newest_high_s = alarm.raised_s
            self._backoffs.pop("high", None)
        # The reserve pays for an alarm's first packet, but not for joins that keep failing.
        if alarm.counter is None and (joined or not self._backoffs["high"].failures):
            pot = self._affordable("alarm", "repeat", "change", "heartbeat")
        else:
            pot = self._affordable("repeat", "change") or self._heartbeat_for_alarm()
        return pot and Job("high", pot, alarm.frame, True, alarm)

    def _status(self, frame: StatusFrame) -> Job | None:
        now_s = self._file.now_s()
        # "Low" is said only while there is airtime left to take it back.
        if frame.level == 0 and not self._change_with_room_for(1):
            frame = replace(frame, level=None, reason="no_airtime")
        if frame.level == self._told_level:
            self._agreed_s = now_s
            if frame.level == Level.AVERAGE and now_s >= self._echo_at_s and (pot := self._spare_change()):
                return Job("status", pot, frame)
            pot = self._heartbeat() if now_s - self._aired_s >= self.interval_s else None
            return pot and Job("status", pot, frame)
        is_rise = self._told_level != "nothing" and (frame.level or 0) > (self._told_level or 0)
        if not is_rise and self._told_level != "nothing" and now_s - self._agreed_s < SETTLE_S:
            return None
        if frame.level == HIGH:
            pot = self._affordable("change", "repeat")
        else:
            pot = self._change_with_room_for(3 if frame.level == 0 else 1)
        pot = pot or self._heartbeat()
        return pot and Job("status", pot, frame, self._confirms_all_news or frame.level == HIGH)

    def _affordable(self, *pots: Pot) -> Pot | None:
        return self._budget.first_with_room(pots, self._airtime_s)

    def _change_with_room_for(self, packets: int) -> Pot | None:
        return "change" if self._budget.has_room("change", packets * self._airtime_s) else None

    def _spare_change(self) -> Pot | None:
        """What leaves enough to tell of one more alarm, and to take a low back."""
        return self._change_with_room_for(3)

    def _heartbeat(self) -> Pot | None:
        is_due = self._budget.unused_for_s("heartbeat") >= self.interval_s
        return self._affordable("heartbeat") if is_due else None

    def _heartbeat_for_alarm(self) -> Pot | None:
        """Out of other airtime, an alarm takes turns with the status."""
        return None if self._alarm_took_last_heartbeat and not self._mqtt.is_up() else self._heartbeat()
