"""The Monitor. It has no clock, thread, file or socket, and the size of its chunks changes no result."""

import math
from collections.abc import Callable

from msgspec.structs import asdict, replace

from pulsegate.gateway.monitor.alarms import Alarms
from pulsegate.gateway.monitor.ecg_channel import FIRST_WINDOW_STEP, STEPS_PER_WINDOW, EcgChannel, Window
from pulsegate.gateway.monitor.episodes import Episodes
from pulsegate.gateway.monitor.events import Episode, Event, Summary
from pulsegate.gateway.monitor.feed import PIECE_S, RECORDING_BATCH_STEPS, STEP_S, Feed
from pulsegate.gateway.monitor.heart import Heart
from pulsegate.gateway.monitor.level import LevelJudge, Verdict
from pulsegate.gateway.monitor.logbook import Logbook
from pulsegate.gateway.monitor.memory import Memory, Past
from pulsegate.gateway.monitor.message_fields import model_outputs, window_vitals
from pulsegate.gateway.monitor.pulse_channel import CuffChannel, PulseChannel
from pulsegate.gateway.monitor.readings import Readings
from pulsegate.gateway.monitor.setup import Models, MonitorSettings
from pulsegate.gateway.monitor.signal_watch import SignalWatch
from pulsegate.gateway.monitor.strips import Strips
from pulsegate.gateway.protocol import reasons
from pulsegate.gateway.protocol.messages import LABELS, Level, Risk, Vitals
from pulsegate.gateway.risk import (
    BackgroundRisk,
    ExerciseResult,
    Measured,
    OxygenReadings,
    PressureReadings,
    Profile,
    RestingRate,
    Sight,
    TemporalAgent,
)
from pulsegate.gateway.risk.thresholds import STALE_S
from pulsegate.models.ecg.analyzer import LOOK_AHEAD_S
from pulsegate.models.ecg.frames import BLOCK_DELAY
from pulsegate.sensors.chunks import Chunk, Heartbeat, SensorHealth, SignalKind, Tick, Waveform

STEPS_PER_S = 1 / STEP_S
_NO_PROFILE = Profile()


class Monitor:
    """Waits until each of `signals` has delivered a step, or until a `Tick` declares it missing.

    Unless it `is_live`, it answers minutes of signal later, and leaves out what only a receiver needs:
    vitals, strips, and the models' outputs. That is quicker, and changes no beat, episode, alarm or level.
    """

    def __init__(
        self,
        signals: frozenset[SignalKind],
        models: Models,
        settings: MonitorSettings | None = None,
        *,
        alarm_prefix: str = "",
        past: Past | None = None,
        is_live: bool = True,
    ) -> None:
        self._settings, self._models, self._is_live = settings or MonitorSettings(), models, is_live
        batch_steps = 1 if is_live else RECORDING_BATCH_STEPS
        self._ecg = EcgChannel(models, batch_steps) if "ecg" in signals else None
        self._pulse = PulseChannel(batch_steps) if "ppg" in signals else None
        self._cuff = CuffChannel(batch_steps) if "cuff" in signals else None
        channels = (("ecg", self._ecg), ("ppg", self._pulse), ("cuff", self._cuff))
        self._feeds: dict[str, Feed] = {kind: feed for kind, feed in channels if feed}
        self._has_heart_signal = bool(self._ecg or self._pulse)

        self._episodes = Episodes(lambda reason: self._sights[reasons.TABLE[reason].source](reason))
        self._heart = Heart(self._ecg, self._pulse, self._settings.limits, self._episodes)
        self._pressure, oxygen = PressureReadings(), OxygenReadings()
        self._readings = Readings(self._cuff, self._pressure, oxygen)
        self._watch = SignalWatch()
        self._agent = TemporalAgent(self._settings.rules, self._settings.limits)
        self._sights: dict[reasons.Source, Callable[[str], Sight]] = {
            "rhythm": self._heart.sight,
            "signal": self._heart.sight,
            "watch": lambda reason: self._watch.sight(self._heart.sight(reason)),
            "pressure": lambda reason: self._pressure.sight(reason, self._now_s, self._settings.limits),
            "oxygen": oxygen.sight,
        }
        self._alarms = Alarms(alarm_prefix, self._alarm_sight, self._episodes.is_pending)
        self._level = LevelJudge(self._heart.suspicion if self._has_heart_signal else lambda _: None)
        self._strips = Strips(self._ecg) if self._ecg and is_live else None
        self._logbook = Logbook("ecg" if self._ecg else "ppg") if self._has_heart_signal and is_live else None

        self._background = BackgroundRisk(models.diseases, self._settings.profile, self._agent)
        self._resting_rate = RestingRate()
        self._exercise = ExerciseResult()
        self._window: Window | None = None
        self._steps_done, self._now_s, self._ticked_s, self._end_s = 0, 0.0, 0.0, math.inf
        self._has_had_samples = False
        self._said: Verdict | None = None
        if past:
            self._recall(past)

    def push(self, chunk: Chunk) -> list[Event]:
        events: list[Event] = []
        if isinstance(chunk, Waveform):
            if feed := self._feeds.get(chunk.kind):
                if not (self._is_live or feed.has_form_of(chunk)):
                    self._catch_up(events)  # What is held must be judged by its own rate and unit.
                self._has_had_samples = True
                feed.add(chunk)
        elif isinstance(chunk, Heartbeat):
            if self._pulse:
                self._has_had_samples = True
                self._pulse.add_beat(chunk)
        elif isinstance(chunk, Tick):
            while self._ticked_s < chunk.time_s:
                self._ticked_s = min(chunk.time_s, max(self._ticked_s, self._now_s) + PIECE_S)
                for feed in self._feeds.values():
                    feed.skip_to(self._ticked_s)
                self._advance(events)
        elif not isinstance(chunk, SensorHealth):
            self._readings.add(chunk)
        self._advance(events)
        return events

    def finish(self) -> list[Event]:
        """The signal has ended: decide what the look-ahead still held."""
        end_s = max([self._ticked_s, *(feed.end_s for feed in self._feeds.values())])
        events = self.push(Tick(end_s))
        self._end_s = end_s
        last_step = math.ceil(end_s / STEP_S - 1e-6) + BLOCK_DELAY - 1
        for feed in self._feeds.values():
            feed.finish(last_step)
        while self._steps_done <= last_step:
            self._step(events, is_last=self._steps_done == last_step)
        if self._logbook:
            events.append(Event(end_s, self._with_log(self._vitals(), end_s)))
        self._report(self._episodes.finish(), end_s, events)
        return events + (self._strips.due(end_s, ended=True) if self._strips else [])

    def acknowledge(self, alarm_id: str) -> list[Event]:
        """A person has seen this alarm. It clears once its condition is no longer measured."""
        message = self._alarms.acknowledge(alarm_id, self._now_s)
        return [Event(self._now_s, message)] if message else []

    def reconfigure(self, settings: MonitorSettings) -> None:
        self._settings = settings
        self._heart.reconfigure(settings.limits)
        self._agent.reconfigure(settings.rules, settings.limits, self._now_s)
        self._background = BackgroundRisk(self._models.diseases, settings.profile, self._agent)

    def use_models(self, models: Models) -> None:
        """New ECG models start afresh, which takes a few seconds. Open alarms stay."""
        self._models = models
        self._background = BackgroundRisk(models.diseases, self._settings.profile, self._agent)
        if self._ecg:
            self._ecg.use_models(models)
            self._alarms.wait_for_sources()

    def use_exercise(self, result: ExerciseResult) -> None:
        self._exercise = result

    def summary(self) -> Summary:
        refusal = self._readings.refusal
        return Summary(
            *self._heart.overall(self._now_s), self._pressure.latest, refusal.message if refusal else None
        )

    def remember(self) -> Memory:
        runs, episodes = self._episodes.remember()
        return Memory(
            stopped_s=self._now_s,
            onsets_s={alarm.id: alarm.onset_s for alarm in self._alarms.by_urgency},
            runs=runs,
            episodes=episodes,
            windows=self._agent.remember(),
            names=self._heart.naming.remember(),
            pressure=self._pressure.remember(),
            signal_debt_s=self._watch.debt_s,
            usual_qrs=self._ecg.usual_qrs if self._ecg else [],
        )

    def _recall(self, past: Past) -> None:
        # A memory that does not know the open alarms is older than they are, and could wrongly clear them.
        is_current = past.memory.onsets_s.keys() == {alarm.id for alarm in past.open_alarms}
        memory = past.memory if is_current else Memory()
        ago_s = memory.stopped_s + past.away_s
        self._alarms.inherit(past.open_alarms, {id: at_s - ago_s for id, at_s in memory.onsets_s.items()})
        self._agent.recall(memory.windows, past.away_s)
        if self._ecg:
            self._ecg.recall(past.memory.usual_qrs)
        if past.away_s < STALE_S:
            self._episodes.recall(memory.runs, memory.episodes, memory.stopped_s, past.away_s)
            self._heart.naming.recall(memory.names)
            self._watch.debt_s = memory.signal_debt_s
        if memory.pressure:
            # A reading of unknown age may keep an alarm open, but must not make the level low.
            sources = {reasons.about(alarm.kind).source for alarm in past.open_alarms}
            self._readings.recall(
                memory.pressure, ago_s, past.is_away_known or bool(sources & {"pressure", "rule"})
            )

    def _catch_up(self, events: list[Event]) -> None:
        for feed in self._feeds.values():
            feed.release()
        self._advance(events)

    def _advance(self, events: list[Event]) -> None:
        if self._said is None:
            self._say_risk(self._level.judge(self._now_s, self._alarms, self._unreadable()), events)
        taken = [feed.steps_taken for feed in self._feeds.values()]
        steps = min(taken) if taken else int(self._ticked_s / STEP_S + 1e-6)
        for _ in range(self._steps_done, min(steps, self._ecg.steps_made) if self._ecg else steps):
            self._step(events)

    def _step(self, events: list[Event], is_last: bool = False) -> None:
        """The one path: findings, episodes, alarms, level."""
        number, first_event, heart = self._steps_done, len(events), self._heart
        self._steps_done += 1
        step_end_s = self._steps_done / STEPS_PER_S
        now_s, reached_s = step_end_s, step_end_s - LOOK_AHEAD_S
        if now_s > self._end_s:
            now_s, reached_s = self._end_s, min(reached_s, self._end_s)
        self._now_s, findings = now_s, []
        if self._readings.has_sources:
            is_pulse_steady = not self._pulse or heart.pulse_usable  # With no waveform, SpO2 is believed.
            findings = self._readings.step(step_end_s, now_s, self._settings.limits, is_pulse_steady)
        if self._has_heart_signal:
            findings += heart.step(step_end_s, reached_s, self._end_s, events)
            if heart.unreadable or self._watch.debt_s:
                findings += self._watch.step(
                    heart.unreadable, now_s, self._has_had_samples, heart.unsettled_s
                )
        if ended := self._episodes.step(findings, reached_s, now_s):
            self._report(ended, now_s, events)
        if self._logbook:
            self._logbook.add(events[first_event:])
        ends_window = number % STEPS_PER_WINDOW == FIRST_WINDOW_STEP
        if ends_window or is_last:
            self._end_window(number, is_last, reached_s, events)
        # Rules count whole windows, which is their hold time.
        if messages := self._alarms.step([*self._episodes.held, *self._agent.findings], now_s):
            if self._is_live and not ends_window and any(message.state == "raised" for message in messages):
                events.append(Event(now_s, self._vitals()))
            events += [Event(now_s, message) for message in messages]
        if self._strips:
            events += self._strips.step(events[first_event:], now_s)
        unreadable = heart.unreadable if self._has_heart_signal else self._unreadable()
        verdict = self._level.judge(now_s, self._alarms, unreadable)
        if ends_window or verdict != self._said:
            self._say_risk(verdict, events)

    def _report(self, episodes: list[Episode], now_s: float, events: list[Event]) -> None:
        for episode in episodes:
            if reasons.about(episode.kind).is_listed:
                self._heart.count_episode(episode)
                events.append(Event(now_s, episode))

    def _end_window(self, number: int, is_last: bool, reached_s: float, events: list[Event]) -> None:
        self._window = self._ecg.window(number) if self._ecg else None
        if self._window:
            self._heart.count_window(self._window, is_last)
        if is_last:
            return
        vitals = self._vitals()
        rate = {"heart_rate_bpm": vitals.heart_rate_bpm or vitals.pulse_rate_bpm}
        self._agent.step(asdict(vitals) | rate, self._now_s)
        self._resting_rate.add(rate["heart_rate_bpm"])
        if self._is_live:
            events.append(Event(self._now_s, self._with_log(vitals, reached_s)))

    def _with_log(self, vitals: Vitals, reached_s: float) -> Vitals:
        if self._logbook is None:
            return vitals
        return replace(vitals, log=self._logbook.take(self._now_s, reached_s, self._episodes.finish()))

    def _alarm_sight(self, reason: str, level: Level | None) -> Sight:
        """The poorest among all that could give this alarm. That of a rule which is gone is ruled out."""
        sights, row = self._agent.sights(reason, level), reasons.about(reason)
        if row.source in self._sights and (level or 0) <= (row.level or 0):
            sights.append(self._sights[row.source](reason))
        return min(sights, default=Sight.RULED_OUT)

    def _unreadable(self) -> reasons.Unreadable | None:
        if self._has_heart_signal:
            return self._heart.unreadable
        return None if self._pressure.fresh else reasons.NO_READING

    def _say_risk(self, verdict: Verdict, events: list[Event]) -> None:
        level, why = self._said = verdict
        risk = Risk(level=level, label=LABELS[level], reasons=[*why, *self._notes()])
        if self._is_live:
            measured = Measured(*self._pressure.usual_mmhg, self._resting_rate.bpm, self._exercise)
            risk = replace(
                risk,
                models=model_outputs(self._models, self._window, usable=not self._heart.unreadable),
                background=None
                if self._settings.profile == _NO_PROFILE
                else self._background.assess(measured),
            )
        events.append(Event(self._now_s, risk))

    def _notes(self) -> list[str]:
        notes = self._readings.notes(self._now_s, self._settings.limits) if self._unreadable() else []
        return [*notes, reasons.PULSE_DISAGREES] if self._pulse and self._heart.pulse_disagrees() else notes

    def _vitals(self) -> Vitals:
        ecg_bpm, pulse_bpm = self._heart.rates()
        is_unusable = self._heart.unreadable not in (None, reasons.WARMING_UP)
        from_window = window_vitals(self._window, ecg_bpm is not None, is_unusable)
        no_rate = self._unreadable() or (reasons.ASYSTOLE if self._episodes.holds(reasons.ASYSTOLE) else None)
        why = [no_rate] if no_rate else []
        if self._ecg and self._pulse and not self._heart.pulse_usable:
            why.append(reasons.NO_PULSE)
        breaths_per_min = from_window.get("breathing_rate_per_min")
        return Vitals(
            heart_rate_bpm=ecg_bpm if self._ecg else pulse_bpm,
            pulse_rate_bpm=pulse_bpm,
            reasons=why + self._readings.cuff_reasons(self._now_s) + self._notes(),
            **from_window,
            **self._heart.pulse_vitals(),
            **self._readings.vitals(self._now_s, ecg_bpm or pulse_bpm, breaths_per_min),
        )
