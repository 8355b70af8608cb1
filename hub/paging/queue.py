"""What one target has yet to get, and which message it gets next."""

from collections import defaultdict, deque
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from pulsegate.hub.alarms.known import KnownAlarm
from pulsegate.hub.paging import texts
from pulsegate.hub.paging.texts import Text

FIRST_RETRY_S = 2
LONGEST_RETRY_S = 120
SINGLY_UP_TO = 5
"""More alarms than this at once become one message for each person, and more people one for all."""


class Pace:
    """A burst of messages, and then one in each interval. What must wait goes with the next."""

    def __init__(self, burst: int, interval_s: float) -> None:
        self._burst, self._interval_s = burst, interval_s
        self._rested_at_s: dict[Hashable, float] = {}

    def allows(self, key: Hashable, now_s: float) -> bool:
        return self._rested_at_s.get(key, now_s) - now_s <= (self._burst - 1) * self._interval_s

    def spend(self, keys: set[Hashable], now_s: float) -> None:
        self._rested_at_s = {key: at_s for key, at_s in self._rested_at_s.items() if at_s > now_s}
        for key in keys:
            self._rested_at_s[key] = self._rested_at_s.get(key, now_s) + self._interval_s


@dataclass
class Retry:
    failures: int = 0
    due_s: float = 0

    def fail(self, now_s: float) -> None:
        self.due_s = now_s + min(FIRST_RETRY_S * 2 ** min(self.failures, 10), LONGEST_RETRY_S)
        self.failures += 1


class _RunKey(NamedTuple):
    device: str
    kind: str
    is_high: bool
    is_escalation: bool


@dataclass
class _Run(Retry):
    alarms: dict[int, KnownAlarm] = field(default_factory=dict)


class Notification(NamedTuple):
    text: Text
    is_urgent: bool
    alarms: dict[_RunKey, list[KnownAlarm]]
    """Empty for a notice about the hub itself."""


class Queue:
    """Times are steady ones. Not thread-safe: hold the desk's lock."""

    def __init__(self, page_url: str, room: int) -> None:
        self.notices: deque[Text] = deque(maxlen=20)
        self._notice_retry = Retry()
        self._page_url, self._room = page_url, room
        self._runs: dict[_RunKey, _Run] = {}
        self._places: dict[int, _RunKey] = {}
        # One faulty device must not use up what a service allows, or bury other people's pages.
        self._pace_of_kind, self._pace_of_person = Pace(5, 30), Pace(20, 2)

    def __len__(self) -> int:
        return len(self._places) + len(self.notices)

    def count_failing(self) -> int:
        failing_notices = len(self.notices) if self._notice_retry.failures else 0
        return failing_notices + sum(len(run.alarms) for run in self._runs.values() if run.failures)

    def put(self, alarm: KnownAlarm, steady_s: float) -> None:
        key = _RunKey(alarm.device, alarm.kind, alarm.level == 2, alarm.pages > 1)
        if self._places.get(alarm.id) != key:
            self.remove(alarm.id)
            run = self._runs.get(key) or self._runs.setdefault(key, _Run())
            run.due_s = min(run.due_s, steady_s + FIRST_RETRY_S)
            self._places[alarm.id] = key
        self._runs[key].alarms[alarm.id] = alarm

    def remove(self, alarm_id: int) -> None:
        if key := self._places.pop(alarm_id, None):
            del self._runs[key].alarms[alarm_id]
            if not self._runs[key].alarms:
                del self._runs[key]

    def next(self, now_s: float, steady_s: float) -> Notification | None:
        """High alarms, then the hub's own troubles, then technical alarms."""
        due = {
            key: list(run.alarms.values())
            for key, run in self._runs.items()
            if run.due_s <= steady_s
            and self._pace_of_kind.allows(key, steady_s)
            and self._pace_of_person.allows(key.device, steady_s)
        }
        if high := {key: alarms for key, alarms in due.items() if key.is_high}:
            return self._compose(high, now_s)
        if self.notices and self._notice_retry.due_s <= steady_s:
            return Notification(self.notices[0], True, {})
        return self._compose(due, now_s) if due else None

    def note_sent(self, sent: Notification, steady_s: float) -> list[KnownAlarm]:
        """Returns the alarms that this settles. One may have been escalated in the meantime."""
        if not sent.alarms:
            self.notices.popleft()
            self._notice_retry = Retry()
        self._pace_of_kind.spend(set(sent.alarms), steady_s)
        self._pace_of_person.spend({key.device for key in sent.alarms}, steady_s)
        settled = [
            each for key, alarms in sent.alarms.items() for each in alarms if self._places.get(each.id) == key
        ]
        for alarm in settled:
            self.remove(alarm.id)
        return settled

    def note_failed(self, failed: Notification, steady_s: float) -> None:
        runs: list[Retry] = [self._runs[key] for key in failed.alarms if key in self._runs]
        for retry in runs if failed.alarms else [self._notice_retry]:
            retry.fail(steady_s)

    def _compose(self, due: dict[_RunKey, list[KnownAlarm]], now_s: float) -> Notification:
        is_high = next(iter(due)).is_high
        if sum(map(len, due.values())) <= SINGLY_UP_TO:
            key, alarm = max(
                ((key, each) for key in due for each in due[key]), key=lambda pair: pair[1].raised_s
            )
            return Notification(texts.of_one(alarm, now_s, self._page_url), is_high, {key: [alarm]})
        by_person: dict[str, list[_RunKey]] = defaultdict(list)
        for key in due:
            by_person[key.device].append(key)
        people = sorted(by_person.values(), key=lambda keys: sum(len(due[key]) for key in keys))
        if len(people) <= SINGLY_UP_TO and len(quietest := {key: due[key] for key in people[0]}) < len(due):
            return self._compose(quietest, now_s)
        runs = [[due[key] for key in keys] for keys in people]
        text, named = texts.of_many(runs, now_s, self._page_url, self._room)
        return Notification(text, is_high, {key: due[key] for keys in people[:named] for key in keys})
