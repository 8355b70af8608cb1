"""Tells apart a usable ECG, a silent heart, a loose lead, a saturated amplifier, mains hum and noise."""

import math
from collections import deque

from pulsegate.gateway.monitor.ecg_channel import NO_MODEL, EcgBlock
from pulsegate.gateway.monitor.feed import STEP_S
from pulsegate.gateway.protocol import reasons
from pulsegate.gateway.protocol.reasons import Unreadable
from pulsegate.gateway.risk import thresholds
from pulsegate.models.ecg.beat import EcgBeat
from pulsegate.models.ecg.frames import BLOCK_DELAY
from pulsegate.sensors.chunks import Fault

FAULT_REASONS = {
    Fault.NONE.value: None,
    Fault.GAP.value: reasons.NO_DATA,
    Fault.LEADS_OFF.value: reasons.LEADS_OFF,
    Fault.SATURATED.value: reasons.SATURATED,
    NO_MODEL: reasons.MODEL_FAILED,
}
DISTURBANCES = (reasons.NOISE, reasons.MAINS_HUM, reasons.DROPOUT)


class SignalJudge:
    """Judges sensor faults on the newest samples, and the rest at the time that the analysis has reached."""

    def __init__(self) -> None:
        self.sensor_fault: Unreadable | None = None
        """What is wrong with the sensor now, if it has lasted."""
        self.lost: Unreadable | None = reasons.WARMING_UP
        """Why the ECG cannot be relied on, at the time that the analysis has reached."""
        self._problem: Unreadable | None = None
        self.is_step_clean = True
        self.is_step_missing = False
        """Whether a fault of the sensor took the latest analysed step."""
        self.silence_s = 0.0
        """How long the heart has been seen not to beat."""
        self.pause_s = self.pause_end_s = 0.0
        """The silence that a beat in the latest step has ended."""
        self._has_dropped_out = False
        self._last_beat_s = self._evidence_s = self._problem_s = 0.0
        self._pending: deque[tuple[Unreadable | None, EcgBlock]] = deque(
            [(None, EcgBlock(band_swing=math.inf))] * BLOCK_DELAY
        )
        self._still_swings: list[float] = []
        """Of the first steps of the present silence in which nothing could have hidden a beat."""
        self._fault_score = self._problem_score = 0
        self._qrs_height = self._baseline = self._usual_hum = self._widest_swing = 0.0

    def counts(self, beat: EcgBeat, block: EcgBlock) -> bool:
        """False for what is more likely a P wave in a silence than a beat."""
        share = beat.height / self._qrs_height if self._qrs_height else 1.0
        if len(self._still_swings) == thresholds.STILL_STEPS and share < thresholds.LOUD_SHARE:
            # In time the network forgets the QRS. What went on all through a standstill cannot be its end.
            return beat.height > thresholds.ABOVE_STILL * sorted(self._still_swings)[-3]
        if share >= thresholds.SMALL_SHARE or beat.time_s - self._last_beat_s > thresholds.TINY_FOR_S:
            return True
        has_shrunk = block.standstill < thresholds.SHRUNKEN_UNDER and share > thresholds.FAINT_SHARE
        is_soon = beat.time_s - self._last_beat_s <= 0.6 and share > thresholds.FAINT_SHARE
        return is_soon or (beat.trusted and (has_shrunk or share >= thresholds.TINY_SHARE))

    def step(
        self, block: EcgBlock, time_s: float, beats: list[EcgBeat], mv_per_unit: float | None, ended: bool
    ) -> None:
        """The analysis has reached `time_s`. Once the signal has `ended`, new samples are padding."""
        fault = None
        is_still = block.swing <= thresholds.STILL_SHARE * self._qrs_height
        if (block.fault or block.false_trace or is_still) and not ended:
            fault = FAULT_REASONS[block.fault] or block.false_trace or self._pinned(block)
        if fault or self._fault_score:
            self._count_fault(fault)
        self._pending.append((fault, block))
        problem, then = self._pending.popleft()
        if time_s <= 0:
            return
        if not (self._qrs_height or problem):
            self._widest_swing = max(self._widest_swing, then.band_swing)
        self.pause_s = 0.0
        for beat in beats:
            self._see(beat, then)
        if block.vt_vf >= 0.5 and not problem:
            self._evidence_s, self.silence_s = time_s, 0.0
        else:
            since_beat_s = time_s - self._last_beat_s
            overdue = since_beat_s > thresholds.OVERDUE_S
            if not problem and (block.noise > 0.5 or overdue):
                problem = self._dropout(block) or self._disturbance(then, block, overdue, mv_per_unit)
            silence_s = self.silence_s + (-2 * STEP_S if problem else STEP_S)
            silence_s = (
                silence_s if silence_s < since_beat_s else since_beat_s
            )  # `min` is slow for each step.
            self.silence_s = silence_s if silence_s > 0 else 0.0
            if self.silence_s >= 3 and not problem:
                self._evidence_s = time_s
        if problem is not self._problem:
            self._problem, self.is_step_clean = problem, problem is None
            self.is_step_missing = problem is not None and problem not in DISTURBANCES
        if problem == reasons.LEADS_OFF:
            self._still_swings = []  # The electrodes may come back in another place.
        elif self.silence_s > thresholds.OVERDUE_S and len(self._still_swings) < thresholds.STILL_STEPS:
            self._still_swings += [] if problem else [then.band_swing]
        if problem or self._problem_score or self.lost or time_s - self._evidence_s > thresholds.LOST_AFTER_S:
            self._judge_use(time_s)

    def _count_fault(self, fault: Unreadable | None) -> None:
        self._fault_score = min(self._fault_score + (1 if fault else -1), thresholds.FAULT_STEPS)
        if self._fault_score == thresholds.FAULT_STEPS:
            self.sensor_fault = fault
        elif not self._fault_score:
            self.sensor_fault = None

    def _see(self, beat: EcgBeat, then: EcgBlock) -> None:
        if beat.interval_s > 0:
            self._evidence_s = beat.time_s
            if self.silence_s + 2 * STEP_S > beat.interval_s:
                self.pause_s, self.pause_end_s = beat.interval_s, beat.time_s
            self._has_dropped_out, self._still_swings = False, []
            # The first beats set the level; after that an artefact can only nudge it.
            usual = self._qrs_height or beat.height
            self._qrs_height = usual + 0.1 * (min(beat.height, 2 * usual) - usual)
            self._usual_hum += 0.3 * (then.hum - self._usual_hum)
            self._baseline = then.level
        self._last_beat_s = beat.time_s

    def _pinned(self, block: EcgBlock) -> Unreadable | None:
        return (
            reasons.SATURATED
            if abs(block.level - self._baseline) >= thresholds.RAIL_SHARE * self._qrs_height
            else None
        )

    def _dropout(self, block: EcgBlock) -> Unreadable | None:
        """Only its beginning tells a lost contact from a stopped heart, so the verdict lasts."""
        if block.dropout > thresholds.SURE and self.silence_s < thresholds.ASYSTOLE_S:
            self._has_dropped_out = True
        elif block.standstill > thresholds.SURE and block.blocked_p > thresholds.SURE:
            self._has_dropped_out = False
        return reasons.DROPOUT if self._has_dropped_out else None

    def _disturbance(
        self, then: EcgBlock, block: EcgBlock, overdue: bool, mv_per_unit: float | None
    ) -> Unreadable | None:
        """What, if anything, could hide a beat in this step."""
        assumed = thresholds.ASSUMED_QRS_MV / mv_per_unit if mv_per_unit else 0.0
        qrs_height = self._qrs_height or assumed * (self._widest_swing < thresholds.QUIET_SHARE * assumed)
        hums = then.hum > then.band_swing
        # Hum that comes as the beats go is a loose lead. Hum that was there all along hides nothing.
        if hums and then.hum > max(thresholds.QUIET_SHARE * qrs_height, 2.5 * self._usual_hum):
            return reasons.MAINS_HUM
        if self._is_seen_still(block) or then.band_swing < thresholds.QUIET_SHARE * qrs_height:
            return None
        is_loud = overdue and then.band_swing > thresholds.LOUD_SHARE * qrs_height
        if self._qrs_height and block.noise <= (0.1 if is_loud else 0.5):
            return None
        if block.noise <= 0.5 and not self._qrs_height:
            self.silence_s = 0.0  # Nothing says yet how large a beat would be.
            return None
        return reasons.MAINS_HUM if hums else reasons.NOISE

    def _is_seen_still(self, block: EcgBlock) -> bool:
        if self._qrs_height:
            return block.standstill > thresholds.LIKELY
        swing = max(coming.band_swing for _, coming in self._pending)
        is_lull_in_noise = swing < thresholds.QUIET_SHARE * self._widest_swing
        return block.standstill > thresholds.SURE and not is_lull_in_noise

    def _judge_use(self, time_s: float) -> None:
        if self._problem:
            self._problem_score, self._problem_s = (
                min(self._problem_score + 1, thresholds.NOISE_STEPS),
                time_s,
            )
            if self._problem_score >= (
                thresholds.NOISE_STEPS if self._problem in DISTURBANCES else thresholds.FAULT_STEPS
            ):
                self.lost = self._problem
            return
        self._problem_score = max(0, self._problem_score - 1)
        if time_s - self._evidence_s > thresholds.LOST_AFTER_S:
            self.lost = (
                self.lost
                if time_s - self._problem_s < thresholds.LOST_AFTER_S and self.lost
                else reasons.NOISE
            )
        elif (
            self._evidence_s > self._problem_s
            and time_s - self._problem_s > (thresholds.CLEAN_STEPS - 0.5) * STEP_S
        ):
            self.lost = None
