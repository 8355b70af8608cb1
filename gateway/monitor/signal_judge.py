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
ASSUMED_QRS_MV = 0.5
"""Stands in for the height of the QRS until one is seen, where the scale is known."""
QUIET_SHARE = 0.2
"""Of the QRS. A trace that moves less hides no beat, whatever the network makes of it after its gain."""
TINY_SHARE, TINY_FOR_S = 0.15, 300.0
"""In a long silence the gain blows P waves up into beats. For this long, what is this small is no beat."""
LOST_AFTER_S = 5.0
"""With neither a trusted beat nor a visible silence for this long, the signal is not usable."""
FAULT_STEPS, NOISE_STEPS, CLEAN_STEPS, LOCK_BEATS = 3, 5, 3, 2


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
        self.last_beat_s = 0.0
        self._last_trusted_s = 0.0
        self._pending = deque([("", Step(0, 0, 0, math.inf, 0, 0, 0))] * BLOCK_DELAY)
        self._fault_score = self._problem_score = self._clean_steps = self._clean_beats = 0
        self._qrs_height = self._baseline = self._usual_hum = 0.0

    def is_tiny(self, beat: EcgBeat) -> bool:
        return beat.height < TINY_SHARE * self._qrs_height and 2 < beat.time_s - self.last_beat_s < TINY_FOR_S

    def step(
        self, step: Step, time_s: float, beats: list[EcgBeat], mv_per_unit: float | None, ended: bool
    ) -> None:
        """The analysis has reached `time_s`. Once the signal has `ended`, new samples are padding."""
        fault = "" if ended else FAULT_REASONS[step.fault] or self._pinned(step)
        if fault or self._fault_score:
            self._fault_score = max(0, min(self._fault_score + (1 if fault else -1), FAULT_STEPS))
            if self._fault_score == FAULT_STEPS:
                self.fault = fault
            elif not self._fault_score:
                self.fault = ""
        self._pending.append((fault, step))
        problem, then = self._pending.popleft()
        if time_s <= 0:
            return
        for beat in beats:
            self._see(beat, then)
        if not problem and (step.noise > 0.5 or time_s - self._last_trusted_s > 1.5) and step.vt_vf < 0.5:
            problem = self._disturbance(then, step.noise, mv_per_unit)
        self.problem = problem
        if problem or step.vt_vf >= 0.5:
            self.silence_s = max(0.0, self.silence_s - 2 * STEP_S)
        else:
            self.silence_s = min(self.silence_s + STEP_S, time_s - self.last_beat_s)
        if problem or self._problem_score or self.unusable or time_s - self._last_trusted_s > LOST_AFTER_S:
            self._judge_use(time_s, sum(beat.trusted for beat in beats), step.vt_vf >= 0.5)

    def _see(self, beat: EcgBeat, then: Step) -> None:
        self.last_beat_s = beat.time_s
        if beat.trusted:
            self._last_trusted_s = beat.time_s
            # The first beat sets the level; after that an artefact can only nudge it.
            usual = self._qrs_height or beat.height
            self._qrs_height = usual + 0.1 * (min(beat.height, 2 * usual) - usual)
            self._usual_hum += 0.3 * (then.hum - self._usual_hum)
            self._baseline = then.level

    def _pinned(self, step: Step) -> str:
        """A source need not flag its rails: they are a still level, far from where the beats were."""
        if step.swing > 0.04 * self._qrs_height:
            return ""
        return (
            "saturated"
            if not self._qrs_height or abs(step.level - self._baseline) > 0.9 * self._qrs_height
            else ""
        )

    def _disturbance(self, then: Step, noise: float, mv_per_unit: float | None) -> str:
        """What, if anything, could hide a beat in this step."""
        qrs_height = self._qrs_height or (ASSUMED_QRS_MV / mv_per_unit if mv_per_unit else 0.0)
        new_hum = then.hum > max(QUIET_SHARE * qrs_height, 2.5 * self._usual_hum)
        if new_hum and then.hum > then.band_swing:
            return "mains_hum"
        if then.band_swing < QUIET_SHARE * qrs_height or (noise <= 0.5 and self._qrs_height):
            return ""
        return "mains_hum" if then.hum > then.band_swing else "noise" if noise > 0.5 else ""

    def _judge_use(self, time_s: float, trusted_beats: int, vt_vf: bool) -> None:
        if self.problem:
            self._problem_score = min(self._problem_score + 1, NOISE_STEPS)
            self._clean_steps = self._clean_beats = 0
            if self._problem_score >= (
                NOISE_STEPS if self.problem in ("noise", "mains_hum") else FAULT_STEPS
            ):
                self.unusable = self.problem
            return
        self._problem_score = max(0, self._problem_score - 1)
        self._clean_steps += 1
        self._clean_beats += trusted_beats
        if vt_vf or (self.silence_s >= 3 and self._qrs_height):
            self._last_trusted_s = time_s
            self._clean_beats = LOCK_BEATS
        if time_s - self._last_trusted_s > LOST_AFTER_S:
            self.unusable, self._clean_beats = "noise", 0
        elif self._clean_steps >= CLEAN_STEPS and self._clean_beats >= LOCK_BEATS:
            self.unusable = ""
