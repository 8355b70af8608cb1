"""Hears every alarm and level, and decides what is to be paged. It touches neither a disk nor the network."""

import threading
from collections.abc import Callable, Iterable
from typing import Literal

from pulsegate.gateway.protocol.lora_frame import LoraReport
from pulsegate.gateway.protocol.messages import Alarm, Risk
from pulsegate.gateway.protocol.status import Status
from pulsegate.gateway.protocol.wire import Message
from pulsegate.hub.alarms.known import TIME_FIELDS, KnownAlarm, Register
from pulsegate.hub.alarms.merging import take_copy
from pulsegate.hub.alarms.person import Person
from pulsegate.hub.config import HubConfig
from pulsegate.hub.ingest.arrivals import Delivery, Refusal, read_delivery
from pulsegate.hub.ingest.lorawan import Uplink
from pulsegate.hub.ingest.present import report_time_s, stamp_of
from pulsegate.hub.ingest.senders import MAX_DEVICES
from pulsegate.hub.store.access import Access
from pulsegate.hub.store.database import Clock
from pulsegate.hub.store.people import digest

CLOCK_STEP_S = 2.0
GATHER_SILENCE_S = 15.0
"""Devices that fail together were last heard up to 10 s apart, and belong in one message."""
REMEMBER_PAGED_S = 40 * 86_400
"""Longer than a journal keeps its messages by default, so that no resend pages again."""
REMEMBER_OTHERS_S = 2 * 86_400
"""Longer than a radio repeats an alarm."""
MAX_REMEMBERED = 50_000
"""Of one device."""
PURGE_EVERY_S = 3600
"""A large fleet always has an alarm that has just grown too old, and the whole logbook is written anew."""

Route = Literal["mqtt", "lorawan"]
"""By which a person's reports reach the hub."""


class Desk:
    """Thread-safe. Whoever reads its people or its register holds `lock`."""

    def __init__(self, config: HubConfig, clock: Clock) -> None:
        self.lock = threading.RLock()
        self.register = Register()
        self.people: dict[str, Person] = {}
        self.changed_clocks: set[str] = set()
        self.changed_links: set[str] = set()
        self.is_set_back = False
        """Whether the hub's clock has been, since the recorder last looked."""
        self.late: set[str] = set()
        """The people who have alarms that are held or unchecked."""
        self.forgettings = 0
        """Rises when alarms have left memory, which should then leave the logbook too."""
        self._config, self._clock = config, clock
        self._access = Access()
        self._names_by_eui: dict[str, str] = {}
        self._now_s = clock()
        self._set_back_s = 0.0
        self._has_forgotten, self._purge_at_s = False, 0.0

    def now_s(self) -> float:
        """When the clock has been set back, all that is being waited for moves with it."""
        with self.lock:
            before_s, self._now_s = self._now_s, self._clock()
            if (step_s := before_s - self._now_s) > CLOCK_STEP_S:
                self._set_back_s += step_s
                self.is_set_back = True
                for person in self.people.values():
                    person.shift_times(step_s)
                for alarm in self.register.by_id.values():
                    self._shift(alarm, step_s)
            return self._now_s

    def steady_s(self) -> float:
        """A clock for durations, which never goes back."""
        with self.lock:
            return self.now_s() + self._set_back_s

    def hear(self, delivery: Delivery, *, is_prompt: bool = False) -> None:
        """`is_prompt` says that no queue has held it back, so that a device's clock can be read from it."""
        arrival = read_delivery(delivery)
        if arrival is None or isinstance(arrival.content, Refusal):
            return
        name, content = arrival.device, arrival.content
        with self.lock:
            now_s = self.now_s()
            if isinstance(content, Uplink):
                name = self._names_by_eui.get(content.dev_eui)
                content = content.report_of(name or "")
            if not name or not (person := self.find(name)):
                return
            person.is_heard, watched_by = True, (person.present.source, person.present.link)
            if isinstance(content, Status):
                clock = person.clock
                person.hear_status(content, now_s, is_prompt=is_prompt and not delivery.retained)
                if person.clock != clock:
                    self.changed_clocks.add(name)
            elif isinstance(content, Message | LoraReport):
                self._hear_news(person, content, now_s, retained=delivery.retained)
                if person.held or person.unchecked:
                    self.late.add(name)
            if watched_by != (person.present.source, person.present.link):
                self.changed_links.add(name)

    def decide(self) -> None:
        with self.lock:
            now_s = self.now_s()
            self.late = {name for name in self.late if name in self.people}
            for person in [self.people[name] for name in self.late]:
                person.decide(now_s)
                if not (person.held or person.unchecked):
                    self.late.remove(person.name)

    def watch(self, can_hear: Callable[[Route], bool] = lambda _: True) -> None:
        """Nobody is called silent while the hub itself could not have heard them."""
        gather_s = min(GATHER_SILENCE_S, self._config.silent_after_s / 4)
        with self.lock:
            now_s, silent = self.now_s(), {}
            for person in self.people.values():
                person.watch(now_s)
                if (person.present.silent_at_s or 0) < now_s + gather_s:
                    from_s = person.silent_from_s()
                    if from_s is not None and from_s < now_s + gather_s and can_hear(self._route_of(person)):
                        silent[person] = from_s
            if silent and (max(silent.values()) < now_s or min(silent.values()) < now_s - gather_s):
                for person in [each for each, from_s in silent.items() if from_s < now_s]:
                    person.raise_silent(now_s)

    def find(self, name: str) -> Person | None:
        """None for one who is revoked or deleted."""
        if name not in self.people and not self._is_barred(name) and len(self.people) < MAX_DEVICES:
            self.people[name] = Person(name, self.register, self._config)
        return self.people.get(name)

    def is_enrolled(self, dev_eui: str) -> bool:
        return dev_eui in self._names_by_eui

    def follow_access(self, access: Access) -> None:
        with self.lock:
            before, self._access = self._access, access
            self._names_by_eui = {each.dev_eui: name for name, each in access.devices.items() if each.dev_eui}
            for name in list(self.register.shelves):
                erasure, was = (getattr(each.devices.get(name), "erasure", None) for each in (access, before))
                if (erasure != was or self._is_barred(name)) and (person := self.people.pop(name, None)):
                    person.end_open_alarms(self.now_s())
                if erasure != was or digest(name) in access.deleted:
                    for alarm in list(self.register.shelves[name].all.values()):
                        if self._is_erased(alarm):
                            self.register.strike(alarm)
                    self.forgettings += 1
                    if not self.register.shelves[name].all:
                        del self.register.shelves[name]

    def take_copies(self, alarms: Iterable[KnownAlarm]) -> None:
        """From the logbook or the database."""
        with self.lock:
            now_s = self.now_s()
            for alarm in alarms:
                if self._is_erased(alarm):
                    self.forgettings += 1
                    continue
                take_copy(self.register, alarm)
                if self.register.holds(alarm):
                    if alarm.received_s > now_s + CLOCK_STEP_S:  # Set back while the hub was off.
                        self._shift(alarm, alarm.received_s - now_s)
                    self.register.announce(alarm)

    def forget_old(self) -> None:
        retention_s = (self._config.retention_days or 36_500) * 86_400
        with self.lock:
            now_s, shelves = self.now_s(), list(self.register.shelves.values())
        for shelf in shelves:
            with self.lock:
                for surplus, alarm in zip(
                    range(len(shelf.all), 0, -1), list(shelf.all.values()), strict=True
                ):
                    keep_s = min(REMEMBER_PAGED_S if alarm.is_for_paging else REMEMBER_OTHERS_S, retention_s)
                    is_settled = alarm.cleared_s is not None and alarm.page_at_s is None and not alarm.owed
                    if surplus > MAX_REMEMBERED or (is_settled and alarm.received_s < now_s - keep_s):
                        self.register.forget(alarm)
                        self._has_forgotten = True
        with self.lock:
            if self._has_forgotten and self.steady_s() >= self._purge_at_s:
                self.forgettings += 1
                self._has_forgotten, self._purge_at_s = False, self.steady_s() + PURGE_EVERY_S

    def _hear_news(
        self, person: Person, content: Message | LoraReport, now_s: float, *, retained: bool
    ) -> None:
        standing = self._access.devices.get(person.name)
        erasure = standing.erasure if standing else None
        if isinstance(content, LoraReport):
            time_s = report_time_s(content, now_s)
            if not (erasure and erasure.covers(content, time_s, now_s)):
                person.hear_report(content, time_s, now_s)
            return
        envelope, body = content
        stamp = stamp_of(envelope, envelope.stream, person.clock, now_s, retained=retained)
        if erasure and erasure.covers(content, stamp.time_s, now_s):
            return
        if isinstance(body, Alarm):
            person.hear_alarm(envelope, stamp, body, now_s)
        elif isinstance(body, Risk):
            person.hear_risk(envelope, stamp, body, now_s)

    def _shift(self, alarm: KnownAlarm, step_s: float) -> None:
        """Times that are past by either clock stay, because nothing says which clock was right."""
        future = [name for name in TIME_FIELDS if (getattr(alarm, name) or 0) > self._now_s]
        names = [*future, *(["page_at_s"] if alarm.page_at_s else [])]
        for name in names:
            setattr(alarm, name, getattr(alarm, name) - step_s)
        if names:
            alarm.onset_s = min(alarm.onset_s, alarm.raised_s)
            self.register.note_change(alarm)

    def _route_of(self, person: Person) -> Route:
        standing = self._access.devices.get(person.name)
        return "lorawan" if person.present.link == "lora" and standing and standing.dev_eui else "mqtt"

    def _is_barred(self, name: str) -> bool:
        standing = self._access.devices.get(name)
        return standing.revoked if standing else digest(name) in self._access.deleted

    def _is_erased(self, alarm: KnownAlarm) -> bool:
        if standing := self._access.devices.get(alarm.device):
            return standing.erasure is not None and standing.erasure.is_after(alarm.received_s, self.now_s())
        return digest(alarm.device) in self._access.deleted
