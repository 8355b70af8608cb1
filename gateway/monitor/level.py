"""From open alarms and the state of the signal to one level and its reasons."""

from collections.abc import Callable, Sequence

from pulsegate.gateway.monitor.alarms import OpenAlarm
from pulsegate.gateway.monitor.signal_judge import DISTURBANCES
from pulsegate.gateway.protocol.messages import Level
from pulsegate.gateway.protocol.reasons import WARMING_UP, Unreadable, about
from pulsegate.gateway.risk.thresholds import LONGEST_DOUBT_S

Verdict = tuple[Level | None, tuple[str, ...]]


class LevelJudge:
    """High comes before average, average before unknown, and unknown before low."""

    def __init__(self, suspicion: Callable[[bool], str | None]) -> None:
        """`suspicion` is told whether the level was lately unknown, and gives the reason against low."""
        self._suspicion = suspicion
        self._unknown_s: float | None = None

    def judge(self, now_s: float, alarms: Sequence[OpenAlarm], unreadable: Unreadable | None) -> Verdict:
        if unreadable and unreadable not in DISTURBANCES:
            # With the sensor off, an average rhythm is a memory and no longer a finding. A high one stays.
            alarms = [a for a in alarms if a.level != Level.AVERAGE or not about(a.kind).needs_heart_signal]
        reasons = [alarm.kind for alarm in alarms if alarm.level]
        level = alarms[0].level if alarms else None
        if unreadable:
            self._unknown_s = now_s
            reasons += [unreadable, *(alarm.kind for alarm in alarms if not alarm.level)]
        elif not level:
            is_fresh = self._unknown_s is not None and now_s - self._unknown_s < LONGEST_DOUBT_S
            if suspect := self._suspicion(is_fresh):
                level, reasons = None if suspect == WARMING_UP else Level.AVERAGE, [suspect]
            else:
                level, self._unknown_s = Level.LOW, None
        return level, tuple(reasons)
