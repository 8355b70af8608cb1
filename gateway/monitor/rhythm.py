"""The rhythm rules: which conditions the ECG shows, and when it shows that a dangerous one is over."""

from collections import deque
from collections.abc import Sequence
from itertools import islice

from pulsegate.gateway.monitor import pulse_veto
from pulsegate.gateway.monitor.atrial_runs import AtrialRuns
from pulsegate.gateway.monitor.ecg_channel import EcgBlock
from pulsegate.gateway.monitor.feed import STEP_S
from pulsegate.gateway.monitor.naming import Naming
from pulsegate.gateway.monitor.pulse_channel import Pulse
from pulsegate.gateway.monitor.rates import RateRules, rate_bpm
from pulsegate.gateway.monitor.signal_judge import SignalJudge
from pulsegate.gateway.protocol import reasons
from pulsegate.gateway.risk import Finding, Limits, thresholds
from pulsegate.models.ecg.beat import EcgBeat
from pulsegate.models.ecg.frames import BeatClass
from pulsegate.models.ecg.runs import Run
from pulsegate.models.ecg.window import RECENT_S

RECENT_BEATS = 64


class RhythmRules:
    def __init__(self, limits: Limits, pulses: Sequence[Pulse], naming: Naming) -> None:
        self._pulses, self._naming = pulses, naming
        self.beats: deque[EcgBeat] = deque(maxlen=RECENT_BEATS)
        self.has_pulse_only = False
        """The ECG is silent, but the pulse goes on."""
        self.suspect: str | None = None
        """What is going on now, and will be a finding once it is known how it ends."""
        self.unbroken_beats = 0
        """How many have come in a row with none in doubt, no ventricular couplet, and no sign of VT or VF."""
        self._atrial, self._trusts_pulse = AtrialRuns(), True
        self._by_beats: list[Finding] = []
        self._classed: deque[tuple[float, bool]] = deque()
        self._ectopic = self._blocked_steps = 0
        self._ectopy_start_s: float | None = None
        self._run: Run | None = None
        self._is_vt = self._is_af = False
        self._long_runs_s: deque[float] = deque(maxlen=thresholds.RECURRENT_RUNS - 1)
        self._time_s = self._disorganised_s = 0.0
        self.reconfigure(limits)

    def reconfigure(self, limits: Limits) -> None:
        self._rates, self._ectopy_percent = RateRules(limits), limits.ectopy_percent

    def add(self, beat: EcgBeat) -> EcgBeat:
        """Take one beat of the coming step, and return it with the class that its run gives it."""
        beat = self._atrial.follow(beat)
        is_couplet = (
            beat.beat_class == BeatClass.V and self.beats and self.beats[-1].beat_class == BeatClass.V
        )
        self.unbroken_beats = self.unbroken_beats + 1 if beat.interval_s > 0 and not is_couplet else 0
        self.beats.append(beat)
        run = self._atrial.finding
        found = self._rates.findings(self.beats, self._naming.is_sinus and not run, self._naming.is_blocked)
        if found and self._pulses:
            found = [finding for finding in found if not self._pulse_denies(finding)]
        if run:
            found.append(run)
        elif self._naming.is_svt and beat.interval_s < 60 / thresholds.UNSEEN_SVT_BPM:
            found.append(
                Finding(reasons.SVT, reasons.TABLE[reasons.SVT].level, beat.time_s - RECENT_S, beat.time_s)
            )
        goes_on = self._is_af and beat.af_probability > thresholds.AF_GOES_ON
        self._is_af = goes_on or (beat.trusted and beat.af_probability > thresholds.AF_BEGINS)
        if self._is_af:
            seen_s = beat.time_s - thresholds.AF_LAG_S
            found.append(Finding.of(reasons.AF, seen_s, seen_s))
        self._by_beats = found + self._frequent_ectopy(beat)
        return beat

    def step(
        self, time_s: float, block: EcgBlock, run: Run | None, judge: SignalJudge, is_last: bool
    ) -> list[Finding]:
        """What holds at this time, once the step's beats have been added."""
        self._time_s, self.suspect = time_s, None
        if self._by_beats and time_s - self.beats[-1].time_s > thresholds.PAUSE_S:
            self._by_beats, self._is_af = [], False
        if block.vt_vf > thresholds.POSSIBLE:
            self._disorganised_s = time_s
            if block.vt_vf >= thresholds.LIKELY:
                self.unbroken_beats = 0
        self.has_pulse_only = False
        if self._pulses and thresholds.OVERDUE_S < judge.silence_s <= thresholds.OVERDUE_S + STEP_S:
            # Judged as a silence begins, while the pulses from before it are still at hand.
            self._trusts_pulse = not pulse_veto.outruns(self._pulses, self.beats)
        found = self._by_beats.copy()
        if judge.pause_s >= thresholds.PAUSE_S or judge.silence_s >= thresholds.PAUSE_S:
            found += self._silence(time_s, judge)
        if block.blocked_p > thresholds.BLOCKED_P_FROM or self._blocked_steps:
            found += self._block(time_s, block, judge)
        if run or self._run:
            ventricular = self._ventricular(run, is_last)
            # VF hides every beat, which leaves the rest of the ECG unreadable.
            return (
                [one for one in ventricular if one.reason == reasons.VT_VF]
                if judge.lost
                else found + ventricular
            )
        return [] if judge.lost else found

    def rules_out(self, reason: str) -> bool:
        """Whether a readable signal without this condition is positive evidence of a better rhythm.

        After an arrest that takes clear beats at a rate that carries life, at least half of them conducted.
        Chest compressions and agonal complexes are neither.
        """
        if reason not in (reasons.ASYSTOLE, reasons.VT_VF, reasons.BRADYCARDIA):
            return True
        may_be_agonal = reason != reasons.BRADYCARDIA and not self._naming.is_sinus
        slowest_bpm = thresholds.AGONAL_BPM if may_be_agonal else 0
        recent = list(islice(reversed(self.beats), thresholds.SLOW_BEATS))
        return (
            len(recent) == thresholds.SLOW_BEATS
            and self._is_organised
            and self._time_s - recent[0].time_s < thresholds.PAUSE_S
            and all(beat.trusted for beat in recent)
            and sum(beat.beat_class != BeatClass.V for beat in recent) >= 2
            and (rate_bpm(self.beats, self._time_s) or 0) >= slowest_bpm
        )

    @property
    def has_clear_beats(self) -> bool:
        """The least that a first low needs."""
        return self._is_organised and self.unbroken_beats >= thresholds.FIRST_LOW_BEATS

    @property
    def _is_organised(self) -> bool:
        return self._disorganised_s < self._time_s - thresholds.ORGANISED_FOR_S

    def _silence(self, time_s: float, judge: SignalJudge) -> list[Finding]:
        has_ended = judge.pause_s >= thresholds.PAUSE_S
        end_s = judge.pause_end_s if has_ended else time_s
        start_s = end_s - (judge.pause_s if has_ended else judge.silence_s)
        if self._trusts_pulse:
            start_s = pulse_veto.silent_since_s(self._pulses, start_s, end_s)
        if end_s - start_s >= thresholds.ASYSTOLE_S - 1e-6:
            return [Finding.of(reasons.ASYSTOLE, start_s, end_s)]
        if end_s - start_s < thresholds.PAUSE_S:
            self.has_pulse_only = not has_ended
        elif has_ended:
            return [Finding.of(reasons.PAUSE, start_s, end_s)]
        else:
            self.suspect = reasons.PAUSE
        return []

    def _block(self, time_s: float, block: EcgBlock, judge: SignalJudge) -> list[Finding]:
        """P waves that are not conducted, between beats that go on. Without those it is asystole."""
        is_blocked = block.blocked_p > thresholds.BLOCKED_P_FROM and judge.is_step_clean and bool(self.beats)
        self._blocked_steps = self._blocked_steps + 1 if is_blocked else 0
        if self._blocked_steps < thresholds.BLOCKED_STEPS or time_s - self.beats[-1].time_s > STEP_S:
            return []
        if not thresholds.BLOCKED_INTERVAL_S < self.beats[-1].interval_s < thresholds.ASYSTOLE_S:
            return []
        return [Finding.of(reasons.AV_BLOCK, self.beats[-2].time_s, self.beats[-1].time_s)]

    def _ventricular(self, run: Run | None, is_last: bool) -> list[Finding]:
        """A run is given once it has ended, unless it becomes VT first."""
        found, before = [], self._run
        if before and not (run and run.start_s <= before.end_s):
            found += self._end_run(before)
        self._run = run
        if run is None:
            return found
        earlier_s = self._long_runs_s
        is_recurrent = run.beats >= thresholds.RECURRENT_BEATS and (
            len(earlier_s) == earlier_s.maxlen and run.end_s - earlier_s[0] < thresholds.RECURRENT_SPAN_S
        )
        self._disorganised_s, finding = self._time_s, Finding.of(reasons.VT_VF, run.start_s, run.end_s)
        if not self._is_vt and (run.is_urgent or is_recurrent):
            self._is_vt = not self._pulse_denies(finding)
        if self._is_vt:
            return [*found, finding]
        if is_last:
            return found + self._end_run(run)
        self.suspect = None if self._pulse_denies(finding) else reasons.VENTRICULAR_RUN
        return found

    def _end_run(self, run: Run) -> list[Finding]:
        was_vt, self._is_vt = self._is_vt, False
        finding = Finding.of(reasons.VENTRICULAR_RUN, run.start_s, run.end_s)
        if not was_vt and self._pulse_denies(finding):
            return []
        if was_vt or run.beats >= thresholds.RECURRENT_BEATS:
            self._long_runs_s.append(run.start_s)
        return [] if was_vt else [finding]

    def _frequent_ectopy(self, beat: EcgBeat) -> list[Finding]:
        classed = self._classed
        if beat.trusted:
            classed.append((beat.time_s, beat.beat_class != BeatClass.N))
            self._ectopic += classed[-1][1]
            while classed[0][0] < beat.time_s - thresholds.ECTOPY_SPAN_S:
                self._ectopic -= classed.popleft()[1]
        if (
            self._ectopic < thresholds.MIN_ECTOPIC_BEATS
            or self._ectopic < self._ectopy_percent * len(classed) / 100
        ):
            self._ectopy_start_s = None
            return []
        self._ectopy_start_s = self._ectopy_start_s or next(
            at_s for at_s, is_ectopic in classed if is_ectopic
        )
        return [Finding.of(reasons.FREQUENT_ECTOPY, self._ectopy_start_s, beat.time_s)]

    def _pulse_denies(self, finding: Finding) -> bool:
        span_s = finding.start_s, finding.seen_s
        if finding.reason == reasons.BRADYCARDIA:
            return pulse_veto.denies_slow(self._pulses, *span_s, self._rates.slow_bpm)
        return pulse_veto.denies_fast(self._pulses, self.beats, *span_s, self._rates.fast_bpm)
