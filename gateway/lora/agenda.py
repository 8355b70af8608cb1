"""What the device has to say by LoRa: its present state, and the alarms that nobody has accepted yet."""

import logging
import math
import threading
from collections import Counter
from collections.abc import Iterable

from msgspec.structs import replace

from pulsegate.gateway.lora.state import PendingAlarm, StateFile
from pulsegate.gateway.protocol.lora_frame import StatusFrame, encode_receipt
from pulsegate.gateway.protocol.messages import RISK_VALID_S, Alarm, Origin, Risk, Vitals

log = logging.getLogger(__name__)

HIGH = 2
MAX_ALARMS = 32
ALARM_LIFETIME_S = 86400
SAME_MOMENT_S = 2
"""An alarm carries only vitals this close to it: "asystole, rate 72" would mislead."""


class Agenda:
    """The daemon's thread writes to it, and the link's thread reads."""

    def __init__(self, file: StateFile, source: Origin, counts: Counter[str]) -> None:
        self._file = file
        self._source = source
        self._counts = counts
        self._lock = threading.Lock()
        self._risk: Risk | None = None
        self._risk_s = file.now_s()
        self._vitals = Vitals()
        self._vitals_s = -math.inf

    def observe(self, bodies: Iterable[object], lag_s: float = 0) -> None:
        """They tell of `lag_s` ago. A raised alarm is on disk when this returns."""
        with self._lock:
            now_s = self._file.now_s() - lag_s
            raised = []
            for body in bodies:
                if isinstance(body, Risk):
                    self._risk, self._risk_s = body, now_s
                elif isinstance(body, Vitals):
                    self._vitals, self._vitals_s = body, now_s
                elif isinstance(body, Alarm) and body.state == "raised":
                    frame = StatusFrame(level=body.level, reason=body.kind, alarm=True, source=self._source)
                    unix_s = self._file.unix_s()
                    raised.append(PendingAlarm(now_s, frame, raised_unix_s=unix_s and unix_s - lag_s))
            for alarm in (*self._file.state.alarms, *raised):
                if abs(alarm.raised_s - self._vitals_s) <= SAME_MOMENT_S:
                    alarm.frame = self._with_vitals(alarm.frame, alarm.raised_s)
            if raised:
                with self._file.changing() as state:
                    state.alarms = sorted([*state.alarms, *raised], key=_urgency)
                    self._give_up(state.alarms[MAX_ALARMS:])

    def present(self) -> StatusFrame | None:
        """None while the first level is still awaited. A Monitor that falls silent never leaves a "low"."""
        with self._lock:
            now_s = self._file.now_s()
            risk = self._risk
            if now_s - self._risk_s > RISK_VALID_S and not (risk and risk.level == HIGH):
                return StatusFrame(level=None, reason="no_data", source=self._source)
            if risk is None:
                return None
            frame = StatusFrame(level=risk.level, reason=next(iter(risk.reasons), None), source=self._source)
            return self._with_vitals(frame, now_s) if now_s - self._vitals_s <= RISK_VALID_S else frame

    def alarms(self) -> list[PendingAlarm]:
        """The most urgent first."""
        with self._lock:
            oldest_s = self._file.now_s() - ALARM_LIFETIME_S
            self._give_up([alarm for alarm in self._file.state.alarms if alarm.raised_s < oldest_s])
            return sorted(self._file.state.alarms, key=_urgency)

    def age_s(self, alarm: PendingAlarm) -> float:
        """Only the date can tell how long the gateway was off."""
        running_s, unix_s = self._file.now_s() - alarm.raised_s, self._file.unix_s()
        if unix_s is None or alarm.raised_unix_s is None:
            return running_s
        dated_s = unix_s - alarm.raised_unix_s
        return dated_s if dated_s > running_s + SAME_MOMENT_S else running_s

    def settle(self, alarms: list[PendingAlarm]) -> None:
        """Somebody has accepted these."""
        with self._lock:
            self._remove(alarms)

    def take_receipt(self, receipt: bytes) -> bool:
        """Returns whether it was for an alarm that is waiting."""
        with self._lock:
            aired = [alarm for alarm in self._file.state.alarms if alarm.counter is not None]
            settled = [
                each for each in aired if encode_receipt(replace(each.frame, counter=each.counter)) == receipt
            ]
            if settled:
                self._remove(settled)
            return bool(settled)

    def _give_up(self, alarms: list[PendingAlarm]) -> None:
        if alarms:
            log.error("LoRa gave up on %d unacknowledged reports; the journal keeps them", len(alarms))
            self._counts["abandoned"] += len(alarms)
            self._remove(alarms)

    def _remove(self, alarms: list[PendingAlarm]) -> None:
        with self._file.changing() as state:
            state.alarms = [alarm for alarm in state.alarms if alarm not in alarms]

    def _with_vitals(self, frame: StatusFrame, at_s: float) -> StatusFrame:
        vitals = self._vitals
        pressure_age_s = vitals.pressure_age_s
        return replace(
            frame,
            heart_rate_bpm=vitals.pulse_rate_bpm if vitals.heart_rate_bpm is None else vitals.heart_rate_bpm,
            systolic_mmhg=vitals.systolic_mmhg,
            diastolic_mmhg=vitals.diastolic_mmhg,
            spo2_percent=vitals.spo2_percent,
            pressure_age_s=None if pressure_age_s is None else pressure_age_s + at_s - self._vitals_s,
        )


def _urgency(alarm: PendingAlarm) -> tuple[bool, bool, float]:
    return alarm.frame.level != HIGH, alarm.counter is not None, -alarm.raised_s
