"""Raises an alarm for each finding, and clears it only on evidence or when a person has seen it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from pulsegate.gateway.protocol import reasons
from pulsegate.gateway.protocol.messages import Alarm, AlarmState, Level

CLEAR_AFTER_S = {
    **dict.fromkeys(("asystole", "vt_vf", "bradycardia", "tachycardia", "no_signal"), 8.0),
    **dict.fromkeys(("af", "frequent_ectopy", "irregular_pulse"), 4.0),
    "pause": 20.0,
}
"""Usable signal without the condition that it takes to clear. Other findings keep their own hold times."""
UNSEEN_AVERAGE_S = 10.0
_ORDER = {reason: place for place, reason in enumerate(reasons.MEANINGS)}


class Cause(NamedTuple):
    level: Level | None
    onset_s: float | None = None


@dataclass(slots=True)
class OpenAlarm:
    id: str
    kind: str
    level: Level | None
    onset_s: float
    acknowledged: bool = False
    absent_s: float = 0.0
    unseen_s: float = 0.0

    def message(self, state: AlarmState, now_s: float) -> Alarm:
        return Alarm(
            id=self.id,
            kind=self.kind,
            state=state,
            level=self.level,
            reason=reasons.describe(self.kind),
            onset_offset_s=round(min(0.0, self.onset_s - now_s), 2),
        )


class Alarms:
    def __init__(self, prefix: str, restored: Iterable[Alarm]) -> None:
        self._prefix, self._count = prefix, 0
        self.open = {
            alarm.kind: OpenAlarm(alarm.id, alarm.kind, alarm.level, 0.0, alarm.state == "acknowledged")
            for alarm in restored
        }

    def step(
        self, causes: Mapping[str, Cause], can_tell: Callable[[str], bool], step_s: float, now_s: float
    ) -> list[Alarm]:
        messages = []
        for kind, alarm in list(self.open.items()):
            if self._is_over(alarm, causes.get(kind), can_tell(kind), step_s):
                messages.append(self.open.pop(kind).message("cleared", now_s))
        for kind, cause in causes.items():
            if kind not in self.open:
                self._count += 1
                onset_s = now_s if cause.onset_s is None else cause.onset_s
                self.open[kind] = OpenAlarm(f"{self._prefix}{self._count}", kind, cause.level, onset_s)
                messages.append(self.open[kind].message("raised", now_s))
        return messages

    def acknowledge(self, alarm_id: str, now_s: float) -> Alarm | None:
        """None if no open alarm has this id, or if it was acknowledged before."""
        for alarm in self.open.values():
            if alarm.id == alarm_id and not alarm.acknowledged:
                alarm.acknowledged = True
                return alarm.message("acknowledged", now_s)
        return None

    def by_urgency(self) -> list[OpenAlarm]:
        return sorted(self.open.values(), key=lambda alarm: (-(alarm.level or 0), _ORDER.get(alarm.kind, 99)))

    @staticmethod
    def _is_over(alarm: OpenAlarm, cause: Cause | None, can_tell: bool, step_s: float) -> bool:
        if cause is not None and cause.level == alarm.level:
            alarm.absent_s = alarm.unseen_s = 0.0
            return False
        if cause is not None:
            return True  # The same condition at another level is a new alarm.
        if can_tell:
            alarm.absent_s += step_s
            return alarm.absent_s >= CLEAR_AFTER_S.get(alarm.kind, 0.0)
        alarm.unseen_s += step_s
        return alarm.acknowledged or (alarm.level == 1 and alarm.unseen_s >= UNSEEN_AVERAGE_S)
