"""The Monitor. It has no clock, thread, file or socket, and the size of its chunks changes no result."""

import heapq
import math
from collections.abc import Iterable
from itertools import count

from msgspec.structs import asdict, replace

from pulsegate.gateway.monitor.alarms import Alarms, Cause
from pulsegate.gateway.monitor.ecg_channel import (
    FIRST_WINDOW_STEP,
    STEP_S,
    STEPS_PER_WINDOW,
    EcgChannel,
    Window,
)
from pulsegate.gateway.monitor.events import Event, Summary
from pulsegate.gateway.monitor.feed import PIECE_S, Feed
from pulsegate.gateway.monitor.heart import Heart
from pulsegate.gateway.monitor.level import HEART_KINDS, LevelJudge, Verdict
from pulsegate.gateway.monitor.pulse_channel import CuffChannel, PulseChannel
from pulsegate.gateway.monitor.reports import model_outputs, window_vitals
from pulsegate.gateway.monitor.setup import Models, MonitorSettings
from pulsegate.gateway.monitor.strips import Strips
from pulsegate.gateway.monitor.window_vote import WindowVote
from pulsegate.gateway.protocol.messages import LABELS, Alarm, Level, Risk, Vitals
from pulsegate.gateway.risk import (
    BackgroundRisk,
    ExerciseResult,
    Finding,
    Measured,
    Profile,
    Readings,
    TemporalAgent,
)
from pulsegate.models.ecg.frames import BLOCK_DELAY
from pulsegate.models.signal.oscillometry import CuffRefusal
from pulsegate.sensors.chunks import (
    Chunk,
    Distance,
    Oxygen,
    Pressure,
    SensorHealth,
    SignalKind,
    Tick,
    Waveform,
)

STEPS_PER_S = 1 / STEP_S
NO_SIGNAL_AFTER_S = 300.0
NEVER_A_SAMPLE_S = 15.0
"""A watchdog restarts a daemon that gets no samples long before five minutes have passed."""
REFUSAL_SHOWN_S = 60.0
_NO_PROFILE = Profile()


class Monitor:
    """Waits until each of `signals` has delivered a step, or until a `Tick` declares it missing.

    `open_alarms` are those from before a restart: they stay open until there is evidence against them.
    """

    def __init__(
        self,
        signals: frozenset[SignalKind],
        models: Models,
        settings: MonitorSettings | None = None,
        *,
        alarm_prefix: str = "",
        open_alarms: Iterable[Alarm] = (),
    ) -> None:
        self._settings, self._models = settings or MonitorSettings(), models
        self._ecg = EcgChannel(models) if "ecg" in signals else None
        self._pulse = PulseChannel() if "ppg" in signals else None
        self._cuff = CuffChannel() if "cuff" in signals else None
        channels = (("ecg", self._ecg), ("ppg", self._pulse), ("cuff", self._cuff))
        self._feeds: dict[str, Feed] = {kind: feed for kind, feed in channels if feed}
        self._heart = Heart(self._ecg, self._pulse, self._settings.limits)
        self._strips = Strips(self._ecg) if self._ecg else None
        self._readings = Readings(self._settings.limits)
        self._coming: list[tuple[float, int, Pressure | Oxygen | Distance]] = []
        self._order = count()
        self._alarms = Alarms(alarm_prefix, open_alarms)
        self._has_heart_signal = bool(self._ecg or self._pulse)
        self._level = LevelJudge(self._alarms, self._heart if self._has_heart_signal else None)
        self._vote, self._exercise = WindowVote(), ExerciseResult()
        self._window: Window | None = None
        self._refusal: tuple[float, CuffRefusal] | None = None
        self._steps_done, self._now_s, self._ticked_s, self._usable_s = 0, 0.0, 0.0, 0.0
        self._end_s = math.inf
        self._has_had_samples = False
        self._said: Verdict | None = None
        self._start_rules()
        self._restore(self._readings)

    def push(self, chunk: Chunk) -> list[Event]:
        events: list[Event] = []
        if isinstance(chunk, Waveform):
            if chunk.kind in self._feeds:
                self._has_had_samples = True
                self._feeds[chunk.kind].add(chunk)
        elif isinstance(chunk, Tick):
            while self._ticked_s < chunk.time_s:
                self._ticked_s = min(chunk.time_s, max(self._ticked_s, self._now_s) + PIECE_S)
                for feed in self._feeds.values():
                    feed.skip_to(self._ticked_s)
                self._advance(events)
        elif not isinstance(chunk, SensorHealth):
            heapq.heappush(self._coming, (chunk.time_s, next(self._order), chunk))
        self._advance(events)
        return events

    def finish(self) -> list[Event]:
        """The signal has ended: decide what the look-ahead still held."""
        end_s = max([self._ticked_s, *(feed.end_s for feed in self._feeds.values())])
        events = self.push(Tick(end_s))
        self._end_s = end_s
        last_step = math.ceil(end_s / STEP_S - 1e-6) + BLOCK_DELAY - 1
        if self._ecg:
            self._ecg.finish(last_step)
        for channel in (self._pulse, self._cuff):
            if channel:
                channel.finish()
        while self._steps_done <= last_step:
            self._step(events, is_last=self._steps_done == last_step)
        self._heart.finish(end_s, events)
        return events + (self._strips.due(end_s, ended=True) if self._strips else [])

    def acknowledge(self, alarm_id: str) -> list[Event]:
        """A person has seen this alarm. It clears once its condition is no longer measured."""
        message = self._alarms.acknowledge(alarm_id, self._now_s)
        if message is None:
            return []
        self._readings.dismiss(message.kind)
        self._agent.dismiss(message.kind)
        return [Event(self._now_s, message)]

    def reconfigure(self, settings: MonitorSettings) -> None:
        if settings != self._settings:
            self._settings = settings
            self._heart.rules.limits = settings.limits
            self._readings.reconfigure(settings.limits)
            self._start_rules()

    def use_models(self, models: Models) -> None:
        """New ECG models start afresh, which takes a few seconds. Open alarms stay."""
        self._models = models
        self._background = BackgroundRisk(models.background, self._settings.profile)
        if self._ecg:
            self._ecg.use_models(models)

    def use_exercise(self, result: ExerciseResult) -> None:
        self._exercise = result

    def summary(self) -> Summary:
        tally = self._heart.tally
        return Summary(
            tally.heart_rate_bpm(self._now_s),
            tally.rhythm(self._now_s),
            self._readings.pressure,
            self._refusal[1].message if self._refusal else None,
        )

    def _start_rules(self) -> None:
        self._background = BackgroundRisk(self._models.background, self._settings.profile)
        self._agent = TemporalAgent(self._settings.rules)
        self._limit_values = asdict(self._settings.limits)
        known = {rule.condition for rule in self._settings.rules.rules}
        alarms = [alarm for alarm in self._alarms.open.values() if alarm.kind in known and alarm.level]
        self._by_rules = [Finding(alarm.kind, 2 if alarm.level == 2 else 1) for alarm in alarms]
        self._restore(self._agent)

    def _restore(self, keeper: Readings | TemporalAgent) -> None:
        for alarm in self._alarms.open.values():
            keeper.restore(alarm.kind)
            if alarm.acknowledged:
                keeper.dismiss(alarm.kind)

    def _advance(self, events: list[Event]) -> None:
        if self._said is None:
            self._say_risk(events, anyway=True)
        reached_s = min((feed.end_s for feed in self._feeds.values()), default=self._ticked_s)
        steps = int(reached_s / STEP_S + 1e-6)
        for _ in range(self._steps_done, min(steps, self._ecg.steps_made) if self._ecg else steps):
            self._step(events)

    def _step(self, events: list[Event], is_last: bool = False) -> None:
        number, first_event = self._steps_done, len(events)
        self._steps_done += 1
        step_end_s = self._steps_done / STEPS_PER_S
        self._now_s = now_s = min(step_end_s, self._end_s)
        if self._coming or self._cuff:
            self._take_readings(step_end_s)
        if self._has_heart_signal:
            self._heart.step(step_end_s, self._end_s, events)
        if self._strips and len(events) > first_event:
            self._strips.recent.extend(events[first_event:])
        ends_window = number % STEPS_PER_WINDOW == FIRST_WINDOW_STEP
        if ends_window or is_last:
            self._end_window(number, is_last, events)
        self._judge_alarms(events, has_vitals=ends_window)
        if self._strips and self._strips.waiting:
            events += self._strips.due(now_s, ended=False)
        self._say_risk(events, anyway=ends_window)

    def _take_readings(self, time_s: float) -> None:
        while self._coming and self._coming[0][0] <= time_s:
            self._readings.add(heapq.heappop(self._coming)[2])
        while self._cuff and self._cuff.results and self._cuff.results[0][0] <= time_s:
            at_s, result = self._cuff.results.popleft()
            if isinstance(result, CuffRefusal):
                self._refusal = (at_s, result)
            else:
                self._refusal = None
                values = (result.systolic_mmhg, result.diastolic_mmhg, result.mean_mmhg, result.pulse_bpm)
                self._readings.add(Pressure(at_s, *values, origin="oscillometry"))

    def _end_window(self, number: int, is_last: bool, events: list[Event]) -> None:
        self._window = self._ecg.windows.pop(number, None) if self._ecg else None
        if self._window:
            self._heart.tally.add_window(self._window, is_last)
        if not is_last:
            rule_is_high = any(
                alarm.level == 2 and kind != "window_model" for kind, alarm in self._alarms.open.items()
            )
            self._vote.add(None if self._heart.unknown else self._window, self._settings.limits, rule_is_high)
            vitals = self._vitals()
            fused = replace(vitals, heart_rate_bpm=vitals.heart_rate_bpm or vitals.pulse_rate_bpm)
            self._by_rules = self._agent.step(asdict(fused) | self._limit_values)
            events.append(Event(self._now_s, vitals))

    def _judge_alarms(self, events: list[Event], has_vitals: bool) -> None:
        causes = self._heart.causes
        if findings := self._readings.findings(self._now_s) + self._by_rules:
            causes = {finding.reason: Cause(finding.level) for finding in reversed(findings)} | causes
        if self._vote.level == 2:
            causes = causes | {"window_model": Cause(2)}
        if not self._heart.unknown or not self._has_heart_signal:
            self._usable_s = self._now_s
        elif self._now_s - self._usable_s >= (
            NO_SIGNAL_AFTER_S if self._has_had_samples else NEVER_A_SAMPLE_S
        ):
            causes = causes | {"no_signal": Cause(None, self._usable_s)}
        if not causes and not self._alarms.open:
            return
        for message in self._alarms.step(causes, self._can_tell, STEP_S, self._now_s):
            if message.state == "raised" and not has_vitals:
                has_vitals = True
                events.append(Event(self._now_s, self._vitals()))
            events.append(Event(self._now_s, message))
            if message.state == "raised" and message.level and self._strips:
                self._strips.waiting.append((message.id, self._now_s))

    def _can_tell(self, kind: str) -> bool:
        return self._heart.is_readable if kind in HEART_KINDS or kind == "no_signal" else True

    def _unknown(self) -> str:
        if self._has_heart_signal:
            return self._heart.unknown
        age_s = self._now_s - self._readings.pressure.time_s if self._readings.pressure else math.inf
        return "" if age_s < self._settings.limits.pressure_expiry_s else "no_reading"

    def _say_risk(self, events: list[Event], anyway: bool) -> None:
        verdict = self._level.judge(self._now_s, self._unknown(), self._vote.level == 1)
        if anyway or verdict != self._said:
            level, reasons = self._said = verdict
            events.append(Event(self._now_s, self._risk(level, [*reasons, *self._notes()])))

    def _notes(self) -> list[str]:
        notes = self._readings.notes(self._now_s) if self._unknown() else []
        return [*notes, "pulse_disagrees"] if self._pulse and self._heart.pulse_disagrees() else notes

    def _risk(self, level: Level | None, reasons: list[str]) -> Risk:
        measured = Measured(self._readings.usual_systolic_mmhg, self._exercise)
        return Risk(
            level=level,
            label=LABELS[level],
            reasons=reasons,
            models=model_outputs(self._models, self._window, usable=not self._heart.unknown),
            background=None if self._settings.profile == _NO_PROFILE else self._background.assess(measured),
        )

    def _vitals(self) -> Vitals:
        heart, (ecg_bpm, pulse_bpm) = self._heart, self._heart.rates()
        from_window = window_vitals(self._window, has_beats=ecg_bpm is not None)
        reasons = [self._unknown()] if self._unknown() else ["asystole"] * ("asystole" in heart.causes)
        if self._ecg and self._pulse and not heart.pulse_usable:
            reasons.append("no_pulse")
        if self._refusal and self._now_s - self._refusal[0] < REFUSAL_SHOWN_S:
            reasons.append(f"cuff_{self._refusal[1].reason}")
        return Vitals(
            heart_rate_bpm=ecg_bpm if self._ecg else pulse_bpm,
            pulse_rate_bpm=pulse_bpm,
            reasons=reasons + self._notes(),
            **from_window,
            **heart.pulse_vitals(),
            **self._readings.vitals(
                self._now_s, ecg_bpm or pulse_bpm, from_window.get("breathing_rate_per_min")
            ),
        )
