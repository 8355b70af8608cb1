"""From held findings to alarms. Only this decides how long anything outlasts its evidence."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from pulsegate.gateway.monitor.episodes import Run
from pulsegate.gateway.monitor.feed import STEP_S
from pulsegate.gateway.protocol.messages import Alarm, AlarmState, Level
from pulsegate.gateway.protocol.reasons import TABLE, about
from pulsegate.gateway.risk.finding import Finding, Sight
from pulsegate.gateway.risk.thresholds import START_UP_S, UNSEEN_AVERAGE_S

Cause = Finding | Run
_ORDER = {reason: place for place, reason in enumerate(TABLE)}


@dataclass(slots=True)
class OpenAlarm:
    id: str
    kind: str
    level: Level | None
    onset_s: float
    acknowledged: bool = False
    absent_s: float = 0.0
    unseen_s: float = 0.0
    relearn_s: float | None = None
    """How much more its source must see, after starting afresh, before its silence is evidence."""

    def is_borne_out_by(self, cause: Cause) -> bool:
        return cause.level == self.level and self.relearn_s is None and self.unseen_s == 0

    def message(self, state: AlarmState, now_s: float) -> Alarm:
        offset_s = round(min(0.0, self.onset_s - now_s), 2)
        words = about(self.kind).words
        return Alarm(
            id=self.id, kind=self.kind, state=state, level=self.level, reason=words, onset_offset_s=offset_s
        )


class Alarms:
    """An alarm keeps its level. A higher finding replaces it at once, and a lower one once it has cleared."""

    def __init__(
        self, prefix: str, sight: Callable[[str, Level | None], Sight], is_pending: Callable[[str], bool]
    ) -> None:
        self._prefix, self._count = prefix, 0
        self._sight, self._is_pending = sight, is_pending
        self._open: dict[str, OpenAlarm] = {}
        self._at_rest_on: list[Cause] | None = []
        """Causes that change nothing while they last: each has its alarm, and each alarm its cause."""
        self._sort()

    def inherit(self, alarms: Iterable[Alarm], onsets_s: Mapping[str, float]) -> None:
        for alarm in alarms:
            onset_s, is_seen = onsets_s.get(alarm.id, 0.0), alarm.state == "acknowledged"
            self._open[alarm.kind] = OpenAlarm(alarm.id, alarm.kind, alarm.level, onset_s, is_seen)
        self.wait_for_sources()
        self._sort()

    def wait_for_sources(self) -> None:
        """The sources start afresh, so for a while it means nothing that they find nothing."""
        for alarm in self._open.values():
            alarm.unseen_s, alarm.relearn_s = -START_UP_S, about(alarm.kind).relearn_s
        self._at_rest_on = None

    def step(self, findings: list[Cause], now_s: float) -> list[Alarm]:
        if findings == self._at_rest_on:
            return []
        causes: dict[str, Cause] = {}
        for finding in findings:
            if finding.level != Level.LOW and _outranks(finding, causes.get(finding.reason)):
                causes[finding.reason] = finding
        hidden = self._hidden(causes) if len({*causes, *self._open}) > 1 else ()
        messages = []
        for kind, alarm in list(self._open.items()):
            if self._is_over(alarm, causes.get(kind), kind in hidden):
                messages.append(self._open.pop(kind).message("cleared", now_s))
        if messages:
            hidden = self._hidden(causes)
        for kind, cause in causes.items():
            if kind not in self._open and kind not in hidden:
                self._count += 1
                self._open[kind] = OpenAlarm(f"{self._prefix}{self._count}", kind, cause.level, cause.start_s)
                messages.append(self._open[kind].message("raised", now_s))
        if messages:
            self._sort()
        is_at_rest = not (messages or hidden) and all(
            kind in causes and alarm.is_borne_out_by(causes[kind]) for kind, alarm in self._open.items()
        )
        self._at_rest_on = findings if is_at_rest else None
        return messages

    def acknowledge(self, alarm_id: str, now_s: float) -> Alarm | None:
        """None if no open alarm has this id, or if it was acknowledged before."""
        for alarm in self._open.values():
            if alarm.id == alarm_id and not alarm.acknowledged:
                alarm.acknowledged, alarm.unseen_s = True, max(alarm.unseen_s, 0.0)
                return alarm.message("acknowledged", now_s)
        return None

    def _sort(self) -> None:
        self.by_urgency = sorted(
            self._open.values(), key=lambda alarm: (-(alarm.level or 0), _ORDER.get(alarm.kind, len(_ORDER)))
        )
        self.level = self.by_urgency[0].level if self.by_urgency else None
        self.levelled_kinds = tuple(alarm.kind for alarm in self.by_urgency if alarm.level)

    def _hidden(self, causes: Mapping[str, Cause]) -> set[str]:
        """One event makes one alarm: the causes that a worse one stands for, as long as that one stands."""
        standing = [(kind, cause.level or 0) for kind, cause in causes.items()]
        for kind, alarm in self._open.items():
            if self._sight(kind, alarm.level) < Sight.RULED_OUT:
                standing.append((kind, alarm.level or 0))
        return {
            kind
            for kind, cause in causes.items()
            for other, level in standing
            if (kind in about(other).hides and level >= (cause.level or 0))
            or (about(other).source == about(kind).source != "rule" and level > (cause.level or 0))
        }

    def _is_over(self, alarm: OpenAlarm, cause: Cause | None, is_hidden: bool) -> bool:
        if alarm.relearn_s is not None and not self._is_pending(alarm.kind):
            seen_s = STEP_S if self._sight(alarm.kind, alarm.level) == Sight.RULED_OUT else 0.0
            alarm.relearn_s = (
                alarm.relearn_s - seen_s if alarm.relearn_s >= seen_s and not is_hidden else None
            )
        if cause and not is_hidden and cause.level == alarm.level:
            alarm.absent_s, alarm.unseen_s = 0.0, min(alarm.unseen_s + STEP_S, 0.0)
            return False
        if cause and not is_hidden and _outranks(cause, alarm):
            return True
        sight = Sight.RULED_OUT if is_hidden else self._sight(alarm.kind, alarm.level)
        if sight == Sight.RULED_OUT or (sight == Sight.ABSENT and alarm.acknowledged):
            alarm.absent_s += STEP_S
            return alarm.absent_s >= about(alarm.kind).clear_s and alarm.relearn_s is None
        if alarm.level == Level.HIGH and sight != Sight.UNSURE:
            alarm.absent_s = max(0.0, alarm.absent_s - STEP_S)  # Stray good seconds must not add up.
        if sight == Sight.NONE:
            alarm.unseen_s += STEP_S
            lapse_s = UNSEEN_AVERAGE_S if about(alarm.kind).needs_heart_signal else 0.0
            has_lapsed = alarm.level == Level.AVERAGE and alarm.unseen_s >= lapse_s
            return has_lapsed or (alarm.acknowledged and alarm.unseen_s > 0)
        return False


def _outranks(finding: Cause, other: Cause | OpenAlarm | None) -> bool:
    return other is None or (finding.level or 0) > (other.level or 0)
