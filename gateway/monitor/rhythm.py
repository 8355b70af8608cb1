"""The rhythm rules: which conditions the beats show, with a good pulse as a check against false ones."""

import math
from collections import deque
from collections.abc import Sequence
from itertools import islice
from statistics import fmean, median

from pulsegate.gateway.monitor.ecg_channel import STEP_S, EcgBeat
from pulsegate.gateway.monitor.pulse_channel import PULSE_LEAD_S, Pulse, PulseChannel
from pulsegate.gateway.monitor.signal_judge import SignalJudge
from pulsegate.gateway.risk import Limits
from pulsegate.models.ecg.frames import BeatClass

ASYSTOLE_S, PAUSE_S = 4.0, 3.0
VT_BEATS, VT_BPM = 5, 100
VT_EACH, VT_MEAN = 0.25, 0.8
"""In a run, each beat must be at least so likely ventricular, and all together so likely on average."""
SLOW_BEATS, FAST_BEATS = 5, 17
VF_STEPS, VF_STEPS_WITH_BEATS, VF_ON, VF_OFF = 5, 9, 0.6, 0.2
"""The network's VT and VF score must average `VF_ON` over so many steps, and ends under `VF_OFF`.
Where it finds clear beats too it must last longer, or a run of three or four would do."""
ECTOPY_SPAN_S, MIN_ECTOPIC_BEATS = 60.0, 6
AF_LAG_S = 4.0
"""The network needs about this long to notice that AF has begun or ended."""
RATE_SPAN_S = 5.0
RECENT_BEATS = 64

Span = tuple[float, float]


def rate_bpm(beats: Sequence[EcgBeat | Pulse], time_s: float) -> float | None:
    """The mean over the last 5 s, or over four intervals if that is longer. None if they are stale."""
    total_s, count = 0.0, 0
    for beat in reversed(beats):
        if time_s - beat.time_s > (12 if count else 6) or (count >= 4 and total_s >= RATE_SPAN_S):
            break
        if beat.interval_s < ASYSTOLE_S:
            total_s, count = total_s + beat.interval_s, count + 1
    return round(60 * count / total_s, 1) if count else None


def extreme_rates(beats: Sequence[EcgBeat | Pulse], limits: Limits) -> dict[str, Span]:
    """Bradycardia or tachycardia that ends with the newest beat."""
    end_s, slow_s, fast_s = beats[-1].time_s, 60 / limits.bradycardia_bpm, 60 / limits.tachycardia_bpm
    if len(beats) >= SLOW_BEATS and end_s - beats[-SLOW_BEATS].time_s > (SLOW_BEATS - 1) * slow_s:
        intervals_s = [beat.interval_s for beat in islice(reversed(beats), SLOW_BEATS - 1)]
        # One long pause among ordinary beats is a pause, and not a slow rate.
        if not math.isnan(sum(intervals_s)) and sorted(intervals_s)[-2] > 0.8 * slow_s:
            return {"bradycardia": (beats[-SLOW_BEATS].time_s, end_s)}
    is_fast = len(beats) >= FAST_BEATS and end_s - beats[-FAST_BEATS].time_s < (FAST_BEATS - 1) * fast_s
    if is_fast and sum(beat.trusted for beat in islice(reversed(beats), FAST_BEATS)) >= FAST_BEATS - 3:
        return {"tachycardia": (beats[-FAST_BEATS].time_s, end_s)}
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
        self._vf_scores = deque([0.0] * VF_STEPS_WITH_BEATS, maxlen=VF_STEPS_WITH_BEATS)
        self._vf_start_s: float | None = None

    def step(self, time_s: float, beats: list[EcgBeat], judge: SignalJudge, vt_vf: float) -> dict[str, Span]:
        """The span of each condition that holds at this time."""
        present: dict[str, Span] = {}
        for beat in beats:
            self.beats.append(beat)
            self._by_beats = self._after(beat)
            present |= self._by_beats
        if not beats and self._by_beats:
            if time_s - self.beats[-1].time_s > PAUSE_S:
                self._by_beats = {}
            present |= self._by_beats
        self.has_pulse_only = False
        if judge.pause_s >= PAUSE_S:
            end_s = beats[0].time_s
            if span := self._without_pulse(end_s - judge.pause_s, end_s):
                present["asystole" if span[1] - span[0] >= ASYSTOLE_S else "pause"] = span
        elif judge.silence_s >= PAUSE_S:
            span = self._without_pulse(time_s - judge.silence_s, time_s)
            self.has_pulse_only = span is None
            if span and span[1] - span[0] >= ASYSTOLE_S - 1e-6:
                present["asystole"] = span
        self._vf_scores.append(vt_vf)
        if (vt_vf > VF_OFF or self._vf_start_s is not None) and (span := self._fibrillation(time_s)):
            present["vt_vf"] = span
        return present

    def _after(self, beat: EcgBeat) -> dict[str, Span]:
        present = extreme_rates(self.beats, self.limits)
        self._ventricular_run = self._ventricular_run + 1 if beat.v_probability > VT_EACH else 0
        if self._ventricular_run >= VT_BEATS:
            run = list(islice(reversed(self.beats), VT_BEATS))
            is_fast = beat.time_s - run[-1].time_s < (VT_BEATS - 1) * 60 / VT_BPM
            is_sure = fmean(one.v_probability for one in run) > VT_MEAN
            if is_fast and is_sure and sum(one.trusted for one in run) >= VT_BEATS - 1:
                present["vt_vf"] = (run[-1].time_s, beat.time_s)
        if present and self._pulses:
            present = {kind: span for kind, span in present.items() if not self._pulse_denies(kind, span)}
        if beat.af_probability > 0.5 and (beat.trusted or "af" in self._by_beats):
            present["af"] = (beat.time_s - AF_LAG_S, beat.time_s - AF_LAG_S)
        if beat.trusted:
            self._count_ectopy(beat)
        is_frequent = self._ectopic >= max(
            MIN_ECTOPIC_BEATS, self.limits.ectopy_percent * len(self._classed) / 100
        )
        if is_frequent:
            start_s = self._by_beats.get("frequent_ectopy", (0, 0))[0]
            present["frequent_ectopy"] = (
                start_s or next(at_s for at_s, odd in self._classed if odd),
                beat.time_s,
            )
        return present

    def _count_ectopy(self, beat: EcgBeat) -> None:
        ectopic = beat.beat_class != BeatClass.N
        self._classed.append((beat.time_s, ectopic))
        self._ectopic += ectopic
        while self._classed[0][0] < beat.time_s - ECTOPY_SPAN_S:
            self._ectopic -= self._classed.popleft()[1]

    def _without_pulse(self, start_s: float, end_s: float) -> Span | None:
        """The part of a silence after its last steady pulse, if that is still as long as a pause."""
        recent = self._pulses.recent if self._pulses else ()
        pulses_s = [
            pulse.time_s for pulse in recent if pulse.steady and start_s + 0.8 < pulse.time_s <= end_s + 0.1
        ]
        start_s = pulses_s[-1] if pulses_s else start_s
        return (start_s, end_s) if end_s - start_s >= PAUSE_S else None

    def _fibrillation(self, time_s: float) -> Span | None:
        scores = self._vf_scores
        recent = [
            beat for beat in islice(reversed(self.beats), 8) if beat.time_s > time_s - VF_STEPS * STEP_S
        ]
        steps = VF_STEPS_WITH_BEATS if sum(beat.trusted for beat in recent) >= 3 else VF_STEPS
        if self._vf_start_s is None and fmean(islice(reversed(scores), steps)) >= VF_ON:
            span = (time_s - STEP_S * sum(score > 0.5 for score in scores), time_s)
            if not (self._pulses and self._pulse_denies("vt_vf", span)):
                self._vf_start_s = span[0]
        elif scores[-1] < VF_OFF:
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
        if kind == "bradycardia":
            return 60 / pulse_s > 1.25 * self.limits.bradycardia_bpm
        # A fast rhythm may well eject only some of its beats. So the pulse counts only if it goes on just
        # as the ECG did before, and is not locked to every second beat.
        normal = [beat for beat in self.beats if beat.beat_class == BeatClass.N and beat.interval_s > 0]
        before_s = [beat.interval_s for beat in normal if start_s - 20 < beat.time_s < start_s]
        now_s = [beat.interval_s for beat in self.beats if beat.time_s > start_s]
        is_locked = bool(now_s) and all(abs(2 * interval_s / pulse_s - 1) < 0.08 for interval_s in now_s[-4:])
        if len(before_s) < 4 or is_locked or 60 / pulse_s > self.limits.tachycardia_bpm - 10:
            return False
        usual_s = median(before_s)
        return all(abs(pulse.interval_s - usual_s) < 0.12 * usual_s for pulse in during)
