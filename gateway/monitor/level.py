"""From open alarms and the state of the signal to one level and its reasons."""

from collections.abc import Callable, Sequence

from pulsegate.gateway.monitor.alarms import OpenAlarm
from pulsegate.gateway.monitor.signal_judge import DISTURBANCES
from pulsegate.gateway.protocol.messages import Level
from pulsegate.gateway.protocol.reasons import WARMING_UP, WINDOW_MODEL, Unreadable, about
from pulsegate.gateway.risk.thresholds import LONGEST_DOUBT_S

Verdict = tuple[Level | None, tuple[str, ...]]
_LOW: Verdict = (Level.LOW, ())


class LevelJudge:
    """High comes before average, average before unknown, and unknown before low."""

    def __init__(self, is_suspect: Callable[[], bool]) -> None:
        self._is_suspect = is_suspect
        self._unknown_s: float | None = None

    def judge(
        self, now_s: float, alarms: Sequence[OpenAlarm], unreadable: Unreadable | None, vote: Level
    ) -> Verdict:
        if not (unreadable or alarms or vote or self._unknown_s is not None):
            return _LOW
        if unreadable and unreadable not in DISTURBANCES:
            # With the sensor off, an average rhythm is a memory and no longer a finding. A high one stays.
            alarms = [a for a in alarms if a.level != Level.AVERAGE or not about(a.kind).needs_heart_signal]
        reasons = [alarm.kind for alarm in alarms if alarm.level]
        level = alarms[0].level if alarms else None
        if unreadable:
            self._unknown_s = now_s
            reasons.append(unreadable)
        elif not level and vote == Level.AVERAGE:
            level, reasons = vote, [WINDOW_MODEL]
        elif not level and self._is_in_doubt(now_s):
            reasons = [WARMING_UP]
        elif not level:
            level, self._unknown_s = Level.LOW, None
        return level, (*reasons, *(alarm.kind for alarm in alarms if not alarm.level))

    def _is_in_doubt(self, now_s: float) -> bool:
        is_recent = self._unknown_s is not None and now_s - self._unknown_s < LONGEST_DOUBT_S
        return is_recent and self._is_suspect()
