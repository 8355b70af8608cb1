"""The rhythm rules: which conditions the beats show, with a good pulse as a check against false ones."""

import math
from collections import deque
from collections.abc import Sequence
from itertools import islice
from statistics import fmean, median

from pulsegate.gateway.monitor.ecg_channel import EcgBeat
from pulsegate.gateway.monitor.feed import STEP_S
from pulsegate.gateway.monitor.pulse_channel import PULSE_LEAD_S, Pulse, PulseChannel
from pulsegate.gateway.monitor.signal_judge import SignalJudge
from pulsegate.gateway.protocol.reasons import (
    AF,
    ASYSTOLE,
    BRADYCARDIA,
    FREQUENT_ECTOPY,
    PAUSE,
    TACHYCARDIA,
    VT_VF,
)
from pulsegate.gateway.risk import Limits, thresholds
from pulsegate.models.ecg.frames import BeatClass

RECENT_BEATS = 64

Span = tuple[float, float]


def rate_bpm(beats: Sequence[EcgBeat | Pulse], time_s: float) -> float | None:
    """The mean over the last 5 s, or over four intervals if that is longer. None if they are stale."""
    total_s, count = 0.0, 0
    for beat in reversed(beats):
        if time_s - beat.time_s > (12 if count else 6) or (count >= 4 and total_s >= thresholds.RATE_SPAN_S):
            break
        if beat.interval_s < thresholds.ASYSTOLE_S:
            total_s, count = total_s + beat.interval_s, count + 1
    return round(60 * count / total_s, 1) if count else None


def _extreme_bpm(limits: Limits) -> tuple[float, float]:
    """The slow and the fast limit. An unset one is an intensive-care unit's."""
    return limits.bradycardia_bpm or 40, limits.tachycardia_bpm or 140


def extreme_rates(beats: Sequence[EcgBeat | Pulse], limits: Limits) -> dict[str, Span]:
    """Bradycardia or tachycardia that ends with the newest beat."""
    slow_bpm, fast_bpm = _extreme_bpm(limits)
    end_s, slow_s, fast_s = beats[-1].time_s, 60 / slow_bpm, 60 / fast_bpm
    if (
        len(beats) >= thresholds.SLOW_BEATS
        and end_s - beats[-thresholds.SLOW_BEATS].time_s > (thresholds.SLOW_BEATS - 1) * slow_s
    ):
        intervals_s = [beat.interval_s for beat in islice(reversed(beats), thresholds.SLOW_BEATS - 1)]
        # One long pause among ordinary beats is a pause, and not a slow rate.
        if not math.isnan(sum(intervals_s)) and sorted(intervals_s)[-2] > 0.8 * slow_s:
            return {BRADYCARDIA: (beats[-thresholds.SLOW_BEATS].time_s, end_s)}
    is_fast = (
        len(beats) >= thresholds.FAST_BEATS
        and end_s - beats[-thresholds.FAST_BEATS].time_s < (thresholds.FAST_BEATS - 1) * fast_s
    )
    if (
        is_fast
        and sum(beat.trusted for beat in islice(reversed(beats), thresholds.FAST_BEATS))
        >= thresholds.FAST_BEATS - 3
    ):
        return {TACHYCARDIA: (beats[-thresholds.FAST_BEATS].time_s, end_s)}
    return {}


class RhythmRules:
    def __init__(self, limits: Limits, pulses: PulseChannel | None) -> None:
        self.limits = limits
        self.beats: deque[EcgBeat] = deque(maxlen=RECENT_BEATS)
        self.has_pulse_only = False
        """The ECG is silent, but the pulse goes on."""
        self._pulses = pulses
        self._by_beats: dict[str, Span] = {}
        self._classed: deque[tuple[float, bool]] = deque()
        self._ectopic = self._ventricular_run = 0
        self._vf_scores = deque([0.0] * thresholds.VF_STEPS_WITH_BEATS, maxlen=thresholds.VF_STEPS_WITH_BEATS)
        self._vf_start_s: float | None = None

    def step(self, time_s: float, beats: list[EcgBeat], judge: SignalJudge, vt_vf: float) -> dict[str, Span]:
        """The span of each condition that holds at this time."""
        present: dict[str, Span] = {}
        for beat in beats:
            self.beats.append(beat)
            self._by_beats = self._after(beat)
            present |= self._by_beats
        if not beats and self._by_beats:
            if time_s - self.beats[-1].time_s > thresholds.PAUSE_S:
                self._by_beats = {}
            present |= self._by_beats
        self.has_pulse_only = False
        if judge.pause_s >= thresholds.PAUSE_S:
            end_s = beats[0].time_s
            if span := self._without_pulse(end_s - judge.pause_s, end_s):
                present[ASYSTOLE if span[1] - span[0] >= thresholds.ASYSTOLE_S else PAUSE] = span
        elif judge.silence_s >= thresholds.PAUSE_S:
            span = self._without_pulse(time_s - judge.silence_s, time_s)
            self.has_pulse_only = span is None
            if span and span[1] - span[0] >= thresholds.ASYSTOLE_S - 1e-6:
                present[ASYSTOLE] = span
        self._vf_scores.append(vt_vf)
        if (vt_vf > thresholds.VF_OFF or self._vf_start_s is not None) and (
            span := self._fibrillation(time_s)
        ):
            present[VT_VF] = span
        return present

    def rules_out(self, reason: str) -> bool:
        """Whether a readable signal without this condition is positive evidence of a better rhythm."""
        return reason != ASYSTOLE or bool(self.beats)

    def _after(self, beat: EcgBeat) -> dict[str, Span]:
        present = extreme_rates(self.beats, self.limits)
        self._ventricular_run = self._ventricular_run + 1 if beat.v_probability > thresholds.VT_EACH else 0
        if self._ventricular_run >= thresholds.VT_BEATS:
            run = list(islice(reversed(self.beats), thresholds.VT_BEATS))
            is_fast = beat.time_s - run[-1].time_s < (thresholds.VT_BEATS - 1) * 60 / thresholds.VT_BPM
            is_sure = fmean(one.v_probability for one in run) > thresholds.VT_MEAN
            if is_fast and is_sure and sum(one.trusted for one in run) >= thresholds.VT_BEATS - 1:
                present[VT_VF] = (run[-1].time_s, beat.time_s)
        if present and self._pulses:
            present = {kind: span for kind, span in present.items() if not self._pulse_denies(kind, span)}
        if beat.af_probability > 0.5 and (beat.trusted or AF in self._by_beats):
            present[AF] = (beat.time_s - thresholds.AF_LAG_S, beat.time_s - thresholds.AF_LAG_S)
        if beat.trusted:
            self._count_ectopy(beat)
        is_frequent = self._ectopic >= max(
            thresholds.MIN_ECTOPIC_BEATS, self.limits.ectopy_percent * len(self._classed) / 100
        )
        if is_frequent:
            start_s = self._by_beats.get(FREQUENT_ECTOPY, (0, 0))[0]
            present[FREQUENT_ECTOPY] = (
                start_s or next(at_s for at_s, odd in self._classed if odd),
                beat.time_s,
            )
        return present

    def _count_ectopy(self, beat: EcgBeat) -> None:
        ectopic = beat.beat_class != BeatClass.N
        self._classed.append((beat.time_s, ectopic))
        self._ectopic += ectopic
        while self._classed[0][0] < beat.time_s - thresholds.ECTOPY_SPAN_S:
            self._ectopic -= self._classed.popleft()[1]

    def _without_pulse(self, start_s: float, end_s: float) -> Span | None:
        """The part of a silence after its last steady pulse, if that is still as long as a pause."""
        recent = self._pulses.recent if self._pulses else ()
        pulses_s = [
            pulse.time_s for pulse in recent if pulse.steady and start_s + 0.8 < pulse.time_s <= end_s + 0.1
        ]
        start_s = pulses_s[-1] if pulses_s else start_s
        return (start_s, end_s) if end_s - start_s >= thresholds.PAUSE_S else None

    def _fibrillation(self, time_s: float) -> Span | None:
        scores = self._vf_scores
        recent = [
            beat
            for beat in islice(reversed(self.beats), 8)
            if beat.time_s > time_s - thresholds.VF_STEPS * STEP_S
        ]
        steps = (
            thresholds.VF_STEPS_WITH_BEATS
            if sum(beat.trusted for beat in recent) >= 3
            else thresholds.VF_STEPS
        )
        if self._vf_start_s is None and fmean(islice(reversed(scores), steps)) >= thresholds.VF_ON:
            span = (time_s - STEP_S * sum(score > 0.5 for score in scores), time_s)
            if not (self._pulses and self._pulse_denies(VT_VF, span)):
                self._vf_start_s = span[0]
        elif scores[-1] < thresholds.VF_OFF:
            self._vf_start_s = None
        return None if self._vf_start_s is None else (self._vf_start_s, time_s)

    def _pulse_denies(self, kind: str, span: Span) -> bool:
        """Whether unbroken good pulses over the same time show that the ECG misleads."""
        assert self._pulses is not None
        start_s, end_s = span
        during = [
            pulse for pulse in self._pulses.recent if start_s + 0.3 < pulse.time_s <= end_s + PULSE_LEAD_S
        ]
        if len(during) < 2 or not all(pulse.steady for pulse in during):
            return False
        pulse_s = fmean(pulse.interval_s for pulse in during)
        if end_s - during[-1].time_s > pulse_s:
            return False
        slow_bpm, fast_bpm = _extreme_bpm(self.limits)
        if kind == BRADYCARDIA:
            return 60 / pulse_s > 1.25 * slow_bpm
        # A fast rhythm may well eject only some of its beats. So the pulse counts only if it goes on just
        # as the ECG did before, and is not locked to every second beat.
        normal = [beat for beat in self.beats if beat.beat_class == BeatClass.N and beat.interval_s > 0]
        before_s = [beat.interval_s for beat in normal if start_s - 20 < beat.time_s < start_s]
        now_s = [beat.interval_s for beat in self.beats if beat.time_s > start_s]
        is_locked = bool(now_s) and all(abs(2 * interval_s / pulse_s - 1) < 0.08 for interval_s in now_s[-4:])
        if len(before_s) < 4 or is_locked or 60 / pulse_s > fast_bpm - 10:
            return False
        usual_s = median(before_s)
        return all(abs(pulse.interval_s - usual_s) < 0.12 * usual_s for pulse in during)
