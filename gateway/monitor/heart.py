"""What ECG and pulse together say about the heart, step by step."""

import math
from typing import Any

from pulsegate.gateway.monitor.alarms import Cause
from pulsegate.gateway.monitor.ecg_channel import STEP_S, EcgBeat, EcgChannel
from pulsegate.gateway.monitor.episodes import Episodes
from pulsegate.gateway.monitor.events import Beat, Episode, Event
from pulsegate.gateway.monitor.pulse_channel import PULSE_LEAD_S, PulseChannel
from pulsegate.gateway.monitor.rhythm import ASYSTOLE_S, RhythmRules, Span, extreme_rates, rate_bpm
from pulsegate.gateway.monitor.signal_judge import SignalJudge
from pulsegate.gateway.monitor.tally import Tally
from pulsegate.gateway.protocol import reasons
from pulsegate.gateway.risk import Limits
from pulsegate.models.ecg.analyzer import LOOK_AHEAD_S
from pulsegate.models.ecg.frames import BeatClass

WARM_UP_S = 5.9
PULSE_RUN = 4
"""This many good pulses in a row make the pulse usable; a trembling hand can fake fewer."""
PULSE_WARM_UP_S = 4.7
"""The pulse detector decides nothing before it has learnt the polarity."""
DISAGREEMENT = 0.2
_BEATS = [Beat(kind.name) for kind in BeatClass]
_UNSURE = Beat("Q")


class Heart:
    def __init__(self, ecg: EcgChannel | None, pulse: PulseChannel | None, limits: Limits) -> None:
        self._ecg, self._pulse = ecg, pulse
        self._judge = SignalJudge()
        self.rules = RhythmRules(limits, pulse)
        self.tally = Tally()
        self._episodes = Episodes()
        self._time_s = self._pulse_good_s = self._readable_s = 0.0
        self._pulse_run = 0
        self._by_pulse: dict[str, Span] = {}
        self.unknown = "warming_up"
        """Why the level cannot be low; empty if the signal is usable."""
        self.pulse_usable = False
        self.causes: dict[str, Cause] = {}

    def step(self, now_s: float, end_s: float, events: list[Event]) -> None:
        """Judge one step. Past `end_s` the signal has ended, and only the look-ahead is left."""
        self._time_s = time_s = min(now_s - LOOK_AHEAD_S, end_s)
        if self._pulse:
            self._step_pulse(self._pulse, now_s, events)
        if self._ecg:
            present, unusable = self._step_ecg(self._ecg, now_s, end_s, events)
        else:
            present, unusable = {}, "" if self.pulse_usable else "no_pulse"
        self.unknown = (
            "warming_up" if now_s < WARM_UP_S and not self._judge.fault else self._judge.fault or unusable
        )
        if (unusable and self.pulse_usable) or not self._ecg:
            present |= self._by_pulse
        if not unusable and not self._judge.problem:
            self._readable_s = time_s
        elif unusable and now_s >= WARM_UP_S:
            present["unusable"] = (self._readable_s, time_s)
        if present or self._episodes:
            watched_s = STEP_S if self._readable_s == time_s else 0.0
            for episode in self._episodes.step(present, watched_s, time_s, min(now_s, end_s)):
                self._report(episode, min(now_s, end_s), events)
            self.causes = {
                kind: Cause(2 if kind in reasons.HIGH else 1, onset_s)
                for kind, onset_s in self._episodes.open.items()
                if kind != "unusable" and (kind in present or not unusable)
            }

    def finish(self, end_s: float, events: list[Event]) -> None:
        for episode in self._episodes.finish():
            self._report(episode, end_s, events)

    @property
    def is_readable(self) -> bool:
        """Whether the absence of a condition is really seen. A pulse cannot stand in for a lost ECG."""
        return not self.unknown and not self._judge.problem

    def rates(self) -> tuple[float | None, float | None]:
        """Of the ECG and of the pulse."""
        has_beats = self._ecg and not self.unknown and "asystole" not in self.causes
        return (
            rate_bpm(self.rules.beats, self._time_s) if has_beats else None,
            rate_bpm(self._pulse.recent, self._time_s) if self._pulse and self.pulse_usable else None,
        )

    def pulse_disagrees(self) -> bool:
        ecg_bpm, pulse_bpm = self.rates()
        return bool(ecg_bpm and pulse_bpm and abs(math.log(pulse_bpm / ecg_bpm)) > DISAGREEMENT)

    def pulse_vitals(self) -> dict[str, Any]:
        if not self._pulse:
            return {}
        fields: dict[str, Any] = {"pulse_quality": self._pulse.quality(self._time_s - 10)}
        if self._ecg and self.pulse_usable and not self.unknown:
            beats_s = [beat.time_s for beat in self.rules.beats if beat.time_s > self._time_s - 30]
            fields["pulse_arrival_ms"], fields["ecg_pulse_correlation"] = self._pulse.against_ecg(beats_s)
        return fields

    def _step_ecg(
        self, ecg: EcgChannel, now_s: float, end_s: float, events: list[Event]
    ) -> tuple[dict[str, Span], str]:
        judge, step, time_s = self._judge, ecg.steps.popleft(), self._time_s
        beats: list[EcgBeat] = []
        while ecg.beats and ecg.beats[0].time_s < now_s - LOOK_AHEAD_S + 1e-6:
            beat = ecg.beats.popleft()
            if beat.time_s <= end_s and not judge.is_tiny(beat):
                beats.append(beat)
        judge.step(step, time_s, beats, ecg.mv_per_unit, ended=now_s > end_s + 1e-6)
        for beat in beats:
            is_sure = beat.trusted and not judge.problem
            events.append(Event(beat.time_s, _BEATS[beat.beat_class] if is_sure else _UNSURE))
            if not judge.unusable and beat.interval_s < ASYSTOLE_S:
                self.tally.add_interval(beat.interval_s, from_ecg=True)
        has_fault = judge.problem not in ("", "noise", "mains_hum")
        present = self.rules.step(time_s, beats, judge.silence_s, 0.0 if has_fault else step.vt_vf)
        if judge.unusable:
            present = {kind: span for kind, span in present.items() if kind == "vt_vf" and step.vt_vf >= 0.5}
        unusable = "flat_ecg" if self.rules.has_pulse_only else judge.unusable
        return present, "noise" if unusable == "warming_up" and time_s > 8 else unusable

    def _step_pulse(self, channel: PulseChannel, now_s: float, events: list[Event]) -> None:
        if now_s < channel.origin_s + PULSE_WARM_UP_S:
            return
        for pulse in channel.advance(now_s - LOOK_AHEAD_S + PULSE_LEAD_S):
            self._pulse_run = self._pulse_run + 1 if pulse.trusted else 0
            if self._pulse_run >= PULSE_RUN:
                self._pulse_good_s = pulse.time_s
                self._by_pulse = extreme_rates(channel.recent, self.rules.limits)
                if pulse.interval_s < ASYSTOLE_S:
                    self.tally.add_interval(pulse.interval_s, from_ecg=False)
            if not self._ecg:
                events.append(Event(pulse.time_s, _UNSURE))  # A pulse does not show where its beat arose.
        self.pulse_usable = self._pulse_good_s > 0 and self._time_s - self._pulse_good_s < ASYSTOLE_S
        if not self.pulse_usable:
            self._by_pulse = {}

    def _report(self, episode: Episode, now_s: float, events: list[Event]) -> None:
        if episode.kind != "pause":
            self.tally.add_episode(episode, self._time_s)
            events.append(Event(now_s, episode))
