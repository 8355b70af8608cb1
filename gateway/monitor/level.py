"""From open alarms and the state of the signal to one level and its reasons."""

from collections.abc import Callable

from pulsegate.gateway.monitor.alarms import Alarms
from pulsegate.gateway.monitor.signal_judge import DISTURBANCES
from pulsegate.gateway.protocol.messages import Level
from pulsegate.gateway.protocol.reasons import WARMING_UP, Unreadable, about
from pulsegate.gateway.risk.thresholds import LONGEST_DOUBT_S

Verdict = tuple[Level | None, tuple[str, ...]]
_LOW: Verdict = Level.LOW, ()


class LevelJudge:
    """High comes before average, average before unknown, and unknown before low."""

    def __init__(self, suspicion: Callable[[bool], str | None]) -> None:
        """`suspicion` is told whether the level was lately unknown, and gives the reason against low."""
        self._suspicion = suspicion
        self._unknown_s: float | None = None

    def judge(self, now_s: float, alarms: Alarms, unreadable: Unreadable | None) -> Verdict:
        if unreadable:
            self._unknown_s = now_s
            return _unreadable_verdict(alarms, unreadable)
        if alarms.level:
            return alarms.level, alarms.levelled_kinds
        is_fresh = self._unknown_s is not None and now_s - self._unknown_s < LONGEST_DOUBT_S
        if suspect := self._suspicion(is_fresh):
            return None if suspect == WARMING_UP else Level.AVERAGE, (suspect,)
        self._unknown_s = None
        return _LOW


def _unreadable_verdict(alarms: Alarms, unreadable: Unreadable) -> Verdict:
    standing = alarms.by_urgency
    if unreadable not in DISTURBANCES:
        # With the sensor off, an average rhythm is a memory and no longer a finding. A high one stays.
        standing = [a for a in standing if a.level != Level.AVERAGE or not about(a.kind).needs_heart_signal]
    levelled, others = ([a.kind for a in standing if bool(a.level) == has] for has in (True, False))
    return standing[0].level if standing else None, (*levelled, unreadable, *others)
