"""What ECG and pulse together say about the heart, step by step."""

import math
from typing import Any

from pulsegate.gateway.monitor.alarms import Cause
from pulsegate.gateway.monitor.ecg_channel import STEP_S, EcgBeat, EcgChannel
from pulsegate.gateway.monitor.episodes import Episodes
from pulsegate.gateway.monitor.events import Beat, Episode, Event
from pulsegate.gateway.monitor.pulse_channel import PulseChannel
from pulsegate.gateway.monitor.pulse_rules import PulseRules
from pulsegate.gateway.monitor.rhythm import ASYSTOLE_S, RhythmRules, Span, rate_bpm
from pulsegate.gateway.monitor.signal_judge import DISTURBANCES, SignalJudge
from pulsegate.gateway.monitor.tally import Tally
from pulsegate.gateway.protocol import reasons
from pulsegate.gateway.risk import Limits
from pulsegate.models.ecg.analyzer import LOOK_AHEAD_S
from pulsegate.models.ecg.frames import BeatClass

WARM_UP_S, LONGEST_WARM_UP_S = 5.9, 10.0
DISAGREEMENT = 0.2
NOT_EPISODES = ("pause", "irregular_pulse")
_BEATS = [Beat(kind.name) for kind in BeatClass]
_UNSURE = Beat("Q")


class Heart:
    def __init__(self, ecg: EcgChannel | None, pulse: PulseChannel | None, limits: Limits) -> None:
        self._ecg, self._pulse = ecg, PulseRules(pulse) if pulse else None
        self._judge, self._episodes = SignalJudge(), Episodes()
        self.rules = RhythmRules(limits, pulse)
        self.tally = Tally(has_ecg=ecg is not None)
        self._time_s = self._readable_s = 0.0
        self.unknown = "warming_up"
        """Why the level cannot be low; empty if the signal is usable."""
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
            unusable = "warming_up" if unusable and not self._readable_s else unusable
        if unusable == "warming_up" and now_s > LONGEST_WARM_UP_S:
            unusable = "noise" if self._ecg else "no_pulse"
        self.unknown = self._judge.fault or ("warming_up" if min(now_s, end_s) < WARM_UP_S else unusable)
        if self._pulse and (unusable or not self._ecg):
            present |= self._pulse.present
        if not unusable and not self._judge.problem:
            self._readable_s = time_s
        elif unusable not in ("", "warming_up") and now_s >= WARM_UP_S:
            present["unusable"] = (self._readable_s, time_s)
        if present or self._episodes.runs:
            watched_s = STEP_S if self._readable_s == time_s else 0.0
            for episode in self._episodes.step(present, watched_s, time_s, min(now_s, end_s)):
                self._report(episode, min(now_s, end_s), events)
            self.causes = self._causes(present if unusable else self._episodes.open)

    def finish(self, end_s: float, events: list[Event]) -> None:
        for episode in self._episodes.finish():
            self._report(episode, end_s, events)

    @property
    def pulse_usable(self) -> bool:
        return self._pulse is not None and self._pulse.usable

    @property
    def is_readable(self) -> bool:
        """Whether the absence of a condition is really seen. A pulse cannot stand in for a lost ECG."""
        return not self.unknown and not self._judge.problem

    def is_suspect(self) -> bool:
        """Whether something shows that only its hold time keeps from being a finding."""
        limits, (ecg_bpm, pulse_bpm) = self.rules.limits, self.rates()
        in_limits = limits.heart_rate_low_bpm <= (ecg_bpm or pulse_bpm or 0) <= limits.heart_rate_high_bpm
        return not in_limits or "af" in self._episodes.runs

    def rates(self) -> tuple[float | None, float | None]:
        """Of the ECG and of the pulse."""
        has_beats = self._ecg and not self.unknown and "asystole" not in self.causes
        return (
            rate_bpm(self.rules.beats, self._time_s) if has_beats else None,
            rate_bpm(self._pulse.channel.recent, self._time_s)
            if self._pulse and self._pulse.usable
            else None,
        )

    def pulse_disagrees(self) -> bool:
        ecg_bpm, pulse_bpm = self.rates()
        return bool(ecg_bpm and pulse_bpm and abs(math.log(pulse_bpm / ecg_bpm)) > DISAGREEMENT)

    def pulse_vitals(self) -> dict[str, Any]:
        if not self._pulse:
            return {}
        channel = self._pulse.channel
        fields: dict[str, Any] = {"pulse_quality": channel.quality(self._time_s - 10)}
        if self._ecg and self._pulse.usable and not self.unknown:
            beats_s = [beat.time_s for beat in self.rules.beats if beat.time_s > self._time_s - 30]
            fields["pulse_arrival_ms"], fields["ecg_pulse_correlation"] = channel.against_ecg(beats_s)
        return fields

    def _causes(self, seen: dict[str, Any]) -> dict[str, Cause]:
        """One event makes one alarm: VT hides its own rate, and any high rhythm hides the average ones."""
        onsets_s = {
            kind: at_s for kind, at_s in self._episodes.open.items() if kind in seen and kind != "unusable"
        }
        if "vt_vf" in onsets_s:
            onsets_s.pop("tachycardia", None)
        high = {kind: Cause(2, onset_s) for kind, onset_s in onsets_s.items() if kind in reasons.HIGH}
        return high or {kind: Cause(1, onset_s) for kind, onset_s in onsets_s.items()}

    def _step_ecg(
        self, ecg: EcgChannel, now_s: float, end_s: float, events: list[Event]
    ) -> tuple[dict[str, Span], str]:
        judge, step, time_s = self._judge, ecg.steps.popleft(), self._time_s
        beats: list[EcgBeat] = []
        while ecg.beats and ecg.beats[0].time_s < now_s - LOOK_AHEAD_S + 1e-6:
            beat = ecg.beats.popleft()
            if beat.time_s <= end_s:
                counts = judge.counts(beat)
                events.append(
                    Event(beat.time_s, _BEATS[beat.beat_class] if beat.trusted and counts else _UNSURE)
                )
                if counts:
                    beats.append(beat)
                    if not judge.unusable and beat.interval_s < ASYSTOLE_S:
                        self.tally.add_ecg_interval(beat.interval_s)
        judge.step(step, time_s, beats, ecg.mv_per_unit, now_s > end_s + 1e-6)
        vt_vf = 0.0 if judge.problem and judge.problem not in DISTURBANCES else step.vt_vf
        present = self.rules.step(time_s, beats, judge, vt_vf)
        if judge.unusable:
            present = {kind: span for kind, span in present.items() if kind == "vt_vf" and vt_vf >= 0.5}
        return present, "flat_ecg" if self.rules.has_pulse_only else judge.unusable

    def _step_pulse(self, rules: PulseRules, now_s: float, events: list[Event]) -> None:
        for pulse in rules.step(now_s - LOOK_AHEAD_S, self.rules.limits):
            if pulse.steady and pulse.interval_s < ASYSTOLE_S:
                self.tally.add_pulse_interval(pulse.interval_s, is_jump=rules.jumps[-1])
            if not self._ecg:
                events.append(Event(pulse.time_s, _UNSURE))  # A pulse does not show where its beat arose.

    def _report(self, episode: Episode, now_s: float, events: list[Event]) -> None:
        self.tally.add_episode(episode, self._time_s)
        if episode.kind not in NOT_EPISODES:
            events.append(Event(now_s, episode))
