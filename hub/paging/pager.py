"""Pages each alarm once, and escalates it once. What is owed stands in the alarm, so a restart loses none."""

import heapq
import logging
import threading

from pulsegate.hub.alarms.desk import Desk
from pulsegate.hub.alarms.known import KnownAlarm
from pulsegate.hub.config import NotifyConfig
from pulsegate.hub.paging.queue import Queue
from pulsegate.hub.paging.targets import Target, named_targets
from pulsegate.hub.paging.texts import Text
from pulsegate.hub.store.people import digest

log = logging.getLogger(__name__)


class Pager:
    def __init__(self, desk: Desk, config: NotifyConfig, page_url: str) -> None:
        self.targets = named_targets(config, "escalate_urls", "urls")
        self.has_sent = threading.Event()
        self._desk, self._config = desk, config
        self._queues = {target.digest: Queue(page_url, target.room) for target in self.targets}
        self._first = list(dict.fromkeys(map(digest, config.urls)))
        self._owed_first, self._owed_all = " ".join(self._first), " ".join(self._queues)
        self._timers: list[tuple[float, int]] = []
        self._timed_s: dict[int, float] = {}
        with desk.lock:
            self._changes = desk.register.follow(is_told_of_copies=True)
            self._changes.update(desk.register.by_id)

    def count_waiting(self) -> int:
        with self._desk.lock:
            return sum(map(len, self._queues.values()))

    def count_failing(self) -> int:
        with self._desk.lock:
            return sum(queue.count_failing() for queue in self._queues.values())

    def tell(self, text: Text, *, is_escalation: bool) -> None:
        """A notice about the hub itself."""
        with self._desk.lock:
            for target in self._queues if is_escalation else self._first:
                self._queues[target].notices.append(text)

    def plan(self) -> None:
        with self._desk.lock:
            changes = dict(self._changes)
            self._changes.clear()
            if not self._first:
                return  # The alarms keep waiting, for a target that is added later.
            now_s, steady_s, by_id = self._desk.now_s(), self._desk.steady_s(), self._desk.register.by_id
            while self._timers and self._timers[0][0] <= now_s:
                _, id = heapq.heappop(self._timers)
                self._timed_s.pop(id, None)
                changes[id] = None
            for id in changes:
                if alarm := by_id.get(id):
                    self._advance(alarm, now_s)
                    self._changes.pop(id, None)
                for target, queue in self._queues.items():
                    if alarm and alarm.owed and target in alarm.owed:
                        queue.put(alarm, steady_s)
                    else:
                        queue.remove(id)

    def deliver(self, target: Target) -> None:
        """Each target has a thread of its own, so that a dead one delays no other."""
        desk, queue = self._desk, self._queues[target.digest]
        while True:
            with desk.lock:
                self.plan()
                notification = queue.next(desk.now_s(), desk.steady_s())
            if notification is None:
                return
            is_sent = target.send(*notification.text, tier="high" if notification.is_urgent else "technical")
            with desk.lock:
                if not is_sent:
                    log.warning("a notification to %s failed, and will be tried again", target.name)
                    queue.note_failed(notification, desk.steady_s())
                    continue
                for alarm in filter(desk.register.holds, queue.note_sent(notification, desk.steady_s())):
                    alarm.owed = " ".join((alarm.owed or "").replace(target.digest, "").split()) or None
                    desk.register.note_change(alarm)
            self.has_sent.set()

    def _advance(self, alarm: KnownAlarm, now_s: float) -> None:
        before = alarm.page_at_s, alarm.owed
        if alarm.acknowledged_s is not None:
            alarm.page_at_s = alarm.owed = None
        elif alarm.page_at_s is not None and alarm.page_at_s <= now_s:
            is_over = alarm.level != 2 and alarm.cleared_s is not None
            alarm.page_at_s = None if is_over or alarm.pages else now_s + self._config.escalate_after_s
            if not is_over:
                alarm.owed = self._owed_all if alarm.pages else self._owed_first
                alarm.pages += 1
        elif alarm.owed and not self._queues.keys() >= set(owed := alarm.owed.split()):
            # A URL has left the config, a mistyped one perhaps.
            alarm.owed = " ".join({target if target in self._queues else self._first[0] for target in owed})
        if before != (alarm.page_at_s, alarm.owed):
            self._desk.register.note_change(alarm)
        if alarm.page_at_s is not None and self._timed_s.get(alarm.id) != alarm.page_at_s:
            self._timed_s[alarm.id] = alarm.page_at_s
            heapq.heappush(self._timers, (alarm.page_at_s, alarm.id))
