"""Tells apart a usable ECG, a silent heart, a loose lead, a saturated amplifier, mains hum and noise."""

import math
from collections import deque

from pulsegate.gateway.monitor.ecg_channel import NO_MODEL, STEP_S, EcgBeat, Step
from pulsegate.models.ecg.frames import BLOCK_DELAY
from pulsegate.sensors.chunks import Fault

FAULT_REASONS = {
    Fault.NONE.value: "",
    Fault.GAP.value: "no_data",
    Fault.LEADS_OFF.value: "leads_off",
    Fault.SATURATED.value: "saturated",
    NO_MODEL: "model_failed",
}
DISTURBANCES = ("noise", "mains_hum")
ASSUMED_QRS_MV = 0.5
"""Stands in for the height of the QRS where the scale is known, while the trace has been quiet throughout."""
QUIET_SHARE, LOUD_SHARE = 0.2, 0.6
"""Of the QRS. A quiet trace hides no beat, whatever the network makes of it after its gain control."""
TINY_SHARE, SMALL_SHARE, TINY_FOR_S = 0.17, 0.4, 300.0
"""In a silence the gain blows P waves up into beats. For so long, a tiny beat does not end the silence,
and neither does a small one that the network doubts."""
STILL_SHARE, RAIL_SHARE = 0.015, 0.5
"""A source need not flag its rails: they are a level this still, this far from where the beats were."""
OVERDUE_S = 1.5
LOST_AFTER_S = 5.0
"""With neither a trusted beat interval nor a visible silence for this long, the signal is not usable."""
FAULT_STEPS, NOISE_STEPS, CLEAN_STEPS = 3, 5, 3


class SignalJudge:
    """Judges sensor faults on the newest samples, and the rest at the time that the analysis has reached."""

    def __init__(self) -> None:
        self.fault = ""
        """What is wrong with the sensor now, if it has lasted."""
        self.problem = ""
        """Why the latest analysed step could not be read."""
        self.unusable = "warming_up"
        """Why the ECG cannot be relied on; empty if it can."""
        self.silence_s = 0.0
        """How long the heart has been seen not to beat."""
        self.pause_s = 0.0
        """The silence that a beat in the latest step has ended."""
        self._last_beat_s = self._evidence_s = self._problem_s = 0.0
        self._pending = deque([("", Step(0, 0, 0, math.inf, 0, 0, 0))] * BLOCK_DELAY)
        self._fault_score = self._problem_score = 0
        self._qrs_height = self._baseline = self._usual_hum = self._widest_swing = 0.0

    def counts(self, beat: EcgBeat) -> bool:
        """False for what is more likely a P wave in a silence than a beat."""
        if not 0.6 < beat.time_s - self._last_beat_s < TINY_FOR_S:
            return True
        return beat.height >= (TINY_SHARE if beat.trusted else SMALL_SHARE) * self._qrs_height

    def step(
        self, step: Step, time_s: float, beats: list[EcgBeat], mv_per_unit: float | None, ended: bool
    ) -> None:
        """The analysis has reached `time_s`. Once the signal has `ended`, new samples are padding."""
        fault = ""
        if (step.fault or step.swing <= STILL_SHARE * self._qrs_height) and not ended:
            fault = FAULT_REASONS[step.fault] or self._pinned(step)
        if fault or self._fault_score:
            self._count_fault(fault)
        self._pending.append((fault, step))
        problem, then = self._pending.popleft()
        if time_s <= 0:
            return
        if not (self._qrs_height or problem):
            self._widest_swing = max(self._widest_swing, then.band_swing)
        self.pause_s = 0.0
        for beat in beats:
            self._see(beat, then)
        if step.vt_vf >= 0.5 and not problem:
            self._evidence_s, self.silence_s = time_s, 0.0
        else:
            overdue = time_s - self._last_beat_s > OVERDUE_S
            if not problem and (step.noise > 0.5 or overdue):
                problem = self._disturbance(then, step.noise, overdue, mv_per_unit)
            change_s = -2 * STEP_S if problem else STEP_S
            self.silence_s = max(0.0, min(self.silence_s + change_s, time_s - self._last_beat_s))
            if self.silence_s >= 3 and not problem:
                self._evidence_s = time_s
        self.problem = problem
        if problem or self._problem_score or self.unusable or time_s - self._evidence_s > LOST_AFTER_S:
            self._judge_use(time_s)

    def _count_fault(self, fault: str) -> None:
        self._fault_score = min(self._fault_score + (1 if fault else -1), FAULT_STEPS)
        if self._fault_score == FAULT_STEPS:
            self.fault = fault
        elif not self._fault_score:
            self.fault = ""

    def _see(self, beat: EcgBeat, then: Step) -> None:
        if beat.interval_s > 0:
            self._evidence_s = beat.time_s
            if self.silence_s + 2 * STEP_S > beat.interval_s:
                self.pause_s = beat.interval_s
            # The first beats set the level; after that an artefact can only nudge it.
            usual = self._qrs_height or beat.height
            self._qrs_height = usual + 0.1 * (min(beat.height, 2 * usual) - usual)
            self._usual_hum += 0.3 * (then.hum - self._usual_hum)
            self._baseline = then.level
        self._last_beat_s = beat.time_s

    def _pinned(self, step: Step) -> str:
        return "saturated" if abs(step.level - self._baseline) >= RAIL_SHARE * self._qrs_height else ""

    def _disturbance(self, then: Step, noise: float, overdue: bool, mv_per_unit: float | None) -> str:
        """What, if anything, could hide a beat in this step."""
        assumed = ASSUMED_QRS_MV / mv_per_unit if mv_per_unit else 0.0
        qrs_height = self._qrs_height or assumed * (self._widest_swing < QUIET_SHARE * assumed)
        hums = then.hum > then.band_swing
        # Hum that comes as the beats go is a loose lead. Hum that was there all along hides nothing.
        if hums and then.hum > max(QUIET_SHARE * qrs_height, 2.5 * self._usual_hum):
            return "mains_hum"
        if then.band_swing < QUIET_SHARE * qrs_height:
            return ""
        is_loud = overdue and then.band_swing > LOUD_SHARE * qrs_height
        if self._qrs_height and noise <= (0.1 if is_loud else 0.5):
            return ""
        if noise <= 0.5 and not self._qrs_height:
            self.silence_s = 0.0  # Nothing says yet how large a beat would be.
            return ""
        return "mains_hum" if hums else "noise"

    def _judge_use(self, time_s: float) -> None:
        if self.problem:
            self._problem_score, self._problem_s = min(self._problem_score + 1, NOISE_STEPS), time_s
            if self._problem_score >= (NOISE_STEPS if self.problem in DISTURBANCES else FAULT_STEPS):
                self.unusable = self.problem
            return
        self._problem_score = max(0, self._problem_score - 1)
        if time_s - self._evidence_s > LOST_AFTER_S:
            self.unusable = (
                self.unusable if time_s - self._problem_s < LOST_AFTER_S and self.unusable else "noise"
            )
        elif self._evidence_s > self._problem_s and time_s - self._problem_s > (CLEAN_STEPS - 0.5) * STEP_S:
            self.unusable = ""
