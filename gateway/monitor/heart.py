"""What ECG and pulse together say about the heart, step by step."""

import math
from typing import Any

from pulsegate.gateway.monitor.ecg_channel import EcgBlock, EcgChannel, Window
from pulsegate.gateway.monitor.episodes import Episodes
from pulsegate.gateway.monitor.events import Beat, Episode, Event
from pulsegate.gateway.monitor.feed import STEP_S
from pulsegate.gateway.monitor.naming import Naming
from pulsegate.gateway.monitor.pulse_channel import PulseChannel
from pulsegate.gateway.monitor.pulse_rules import PulseRules
from pulsegate.gateway.monitor.rates import RateRules, rate_bpm
from pulsegate.gateway.monitor.rhythm import RhythmRules
from pulsegate.gateway.monitor.signal_judge import SignalJudge
from pulsegate.gateway.monitor.tally import Tally
from pulsegate.gateway.protocol import reasons
from pulsegate.gateway.protocol.messages import Level
from pulsegate.gateway.protocol.reasons import NO_PULSE, NOISE, WARMING_UP, Unreadable
from pulsegate.gateway.risk import Finding, Limits, Sight
from pulsegate.gateway.risk.thresholds import (
    AF_SUSPECT_S,
    ASYSTOLE_S,
    LONGEST_DOUBT_S,
    LONGEST_WARM_UP_S,
    RATE_DISAGREEMENT,
    SETTLED_BEATS,
    SETTLED_WITHIN_S,
    WARM_UP_S,
)
from pulsegate.models.ecg.analyzer import LOOK_AHEAD_S
from pulsegate.models.ecg.frames import BeatClass
from pulsegate.models.ecg.window import RECENT_S
from pulsegate.models.ecg.window_model import Rhythm

_BEATS = [Beat(kind.name) for kind in BeatClass]
_UNSURE, _NOTHING = Beat("Q"), EcgBlock()


class Heart:
    """It only reads `episodes`, to learn what has become of its findings."""

    def __init__(
        self, ecg: EcgChannel | None, pulse: PulseChannel | None, limits: Limits, episodes: Episodes
    ) -> None:
        self._ecg, self._pulse = ecg, PulseRules(pulse, limits) if pulse else None
        self._limits, self._episodes = limits, episodes
        self.naming = Naming()
        self._judge, self._rules = (
            SignalJudge(),
            RhythmRules(limits, pulse.recent if pulse else (), self.naming),
        )
        self._tally = Tally(has_ecg=ecg is not None)
        self._time_s = self._readable_s = 0.0
        self._sight = Sight.NONE
        self.unreadable: Unreadable | None = WARMING_UP
        """Why the level cannot be low."""
        self._has_settled = ecg is None
        self.unsettled_s = 0.0
        """For how long the ECG has shown only noise and glimpses of beats, if it has shown nothing else."""

    def step(self, now_s: float, time_s: float, end_s: float, events: list[Event]) -> list[Finding]:
        """Judge the step that brings the analysis to `time_s`. Past `end_s` only the look-ahead is left."""
        self._time_s = time_s
        if self._pulse:
            self._step_pulse(self._pulse, now_s, events)
        if self._ecg:
            present = self._step_ecg(self._ecg, now_s, end_s, events)
            lost = reasons.FLAT_ECG if self._rules.has_pulse_only else self._judge.lost
        else:
            present, lost = [], None if self.pulse_usable else NO_PULSE if self._readable_s else WARMING_UP
        if lost == WARMING_UP and now_s > LONGEST_WARM_UP_S:
            lost = NOISE if self._ecg else NO_PULSE
        is_warming_up = now_s < WARM_UP_S or end_s < WARM_UP_S
        self.unreadable = self._judge.sensor_fault or (WARMING_UP if is_warming_up else lost)
        if not self._has_settled:
            self._settle()
        if self._pulse and (lost or not self._ecg):
            present += self._pulse.findings
        if lost or not self._judge.is_step_clean:
            self._sight = Sight.NONE if lost else Sight.UNSURE
        else:
            self._sight, self._readable_s = Sight.ABSENT if self.unreadable else Sight.RULED_OUT, time_s
        if lost and lost != WARMING_UP and now_s >= WARM_UP_S:
            present.append(Finding.of(reasons.UNUSABLE, self._readable_s, time_s))
        return present

    def sight(self, reason: str) -> Sight:
        """A pulse cannot stand in for a lost ECG."""
        if self._sight == Sight.RULED_OUT and not self._rules.rules_out(reason):
            return Sight.ABSENT
        return self._sight

    def reconfigure(self, limits: Limits) -> None:
        self._limits = limits
        self._rules.reconfigure(limits)
        if self._pulse:
            self._pulse.rates = RateRules(limits)

    def count_episode(self, episode: Episode) -> None:
        self._tally.add_episode(episode)

    def count_window(self, window: Window, is_last: bool) -> None:
        self._tally.add_window(window, is_last)
        self.naming.add(None if self.unreadable else window.names, window.values["span_s"] < 1.1 * RECENT_S)

    def overall(self, duration_s: float) -> tuple[float | None, Rhythm]:
        """The mean rate and the rhythm of all that has been seen."""
        return self._tally.heart_rate_bpm(duration_s), self._tally.rhythm(duration_s)

    @property
    def pulse_usable(self) -> bool:
        return self._pulse is not None and self._pulse.usable

    def suspicion(self, was_lately_unknown: bool) -> str | None:
        """What shows, and only its hold time keeps from being an alarm. Low must wait for that."""
        if suspect := self._rules.suspect or self.naming.suspect:
            return suspect
        if self._episodes.pending_s(reasons.AF) >= (0 if was_lately_unknown else AF_SUSPECT_S):
            return reasons.AF
        if not was_lately_unknown:
            return None
        is_starting = self._time_s < LONGEST_DOUBT_S
        ecg_bpm, pulse_bpm = self.rates(fewest=3 if is_starting else 2)
        if not (heart_bpm := ecg_bpm or pulse_bpm) or not self._knows_rhythm(is_starting):
            return WARMING_UP
        if heart_bpm < self._limits.heart_rate_low_bpm:
            return reasons.HEART_RATE_LOW
        return reasons.HEART_RATE_HIGH if heart_bpm > self._limits.heart_rate_high_bpm else None

    def rates(self, fewest: int = 1) -> tuple[float | None, float | None]:
        """Of the ECG and of the pulse."""
        has_beats = self._ecg and not self.unreadable and not self._episodes.holds(reasons.ASYSTOLE)
        pulses = self._pulse.channel.recent if self._pulse and self._pulse.usable else ()
        beats = self._rules.beats if has_beats else ()
        return rate_bpm(beats, self._time_s, fewest), rate_bpm(pulses, self._time_s, fewest)

    def pulse_disagrees(self) -> bool:
        ecg_bpm, pulse_bpm = self.rates()
        return bool(ecg_bpm and pulse_bpm and abs(math.log(pulse_bpm / ecg_bpm)) > RATE_DISAGREEMENT)

    def pulse_vitals(self) -> dict[str, Any]:
        if not self._pulse:
            return {}
        channel = self._pulse.channel
        fields: dict[str, Any] = {"pulse_quality": channel.quality(self._time_s - 10)}
        if self._ecg and self._pulse.usable and not self.unreadable:
            beats_s = [beat.time_s for beat in self._rules.beats if beat.time_s > self._time_s - 30]
            fields["pulse_arrival_ms"], fields["ecg_pulse_correlation"] = channel.against_ecg(beats_s)
        return fields

    def _knows_rhythm(self, is_starting: bool) -> bool:
        """Whether enough has been seen to rule out an arrest, and AF."""
        awaits_name = self._ecg and self._ecg.models.names_rhythms and not self.naming.has_named
        has_beats = self._has_settled or self._rules.has_clear_beats
        return has_beats and not (self.naming.may_be_af or (is_starting and awaits_name))

    def _settle(self) -> None:
        """A start may fall inside an arrest, where a few agonal complexes can pass for beats."""
        is_high = any(
            one.level == Level.HIGH and reasons.about(one.reason).needs_heart_signal
            for one in self._episodes.held
        )
        if is_high or self._rules.unbroken_beats >= SETTLED_BEATS:
            self._has_settled, self.unsettled_s = True, 0.0
        elif self.unreadable in (None, NOISE, WARMING_UP):
            self.unsettled_s += STEP_S
            if self.unsettled_s > SETTLED_WITHIN_S and not self._rules.has_clear_beats:
                self.unreadable = NOISE

    def _step_ecg(self, ecg: EcgChannel, now_s: float, end_s: float, events: list[Event]) -> list[Finding]:
        judge, time_s, beats = self._judge, self._time_s, []
        block, found = ecg.next(now_s - LOOK_AHEAD_S + 1e-6)
        for beat in found:
            if beat.time_s > end_s:
                break
            if counts := judge.counts(beat, block):
                beats.append(beat := self._rules.add(beat))
                if not judge.lost and beat.interval_s < ASYSTOLE_S:
                    self._tally.add_ecg_interval(beat.interval_s)
            events.append(Event(beat.time_s, _BEATS[beat.beat_class] if beat.trusted and counts else _UNSURE))
        judge.step(block, time_s, beats, ecg.mv_per_unit, now_s > end_s + 1e-6)
        seen = _NOTHING if judge.is_step_missing else block
        run = ecg.runs.step(time_s, seen.vt_vf, seen.noise, seen.fibrillation, beats)
        return self._rules.step(time_s, block, run, judge, time_s >= end_s - 1e-6)

    def _step_pulse(self, rules: PulseRules, now_s: float, events: list[Event]) -> None:
        for pulse in rules.step(now_s - LOOK_AHEAD_S):
            if pulse.steady and pulse.interval_s < ASYSTOLE_S:
                self._tally.add_pulse_interval(pulse.interval_s, is_jump=rules.jumps[-1])
            if not self._ecg:
                events.append(Event(pulse.time_s, _UNSURE))  # A pulse does not show where its beat arose.
