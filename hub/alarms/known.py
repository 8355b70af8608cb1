"""An alarm as the hub knows it, and the register of those that are in memory."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal

from msgspec import Struct

from pulsegate.gateway.protocol.messages import Origin
from pulsegate.hub.ingest.clock import Dating

SILENT = "silent"
LASTING_UNKNOWN = "lasting_unknown"
OLD_AFTER_S = 300
TIME_FIELDS = ("onset_s", "raised_s", "received_s", "cleared_s", "acknowledged_s")

Witness = Literal["hub", "lora", "mqtt"]
"""From the least exact to the most."""


class KnownAlarm(Struct, kw_only=True, eq=False, omit_defaults=True, gc=False, tag="alarm"):
    """One event, by whichever ways word of it has come. Its times are on the hub's clock."""

    id: int = 0
    device: str
    origin: Witness
    source: Origin
    kind: str
    level: int | None
    reason: str
    onset_s: float
    raised_s: float
    received_s: float
    cleared_s: float | None = None
    stream: str | None = None
    key: str | None = None
    """The device's own id for it, or a LoRa report's counter."""
    raised_seq: int | None = None
    stated_s: float | None = None
    """The device's own time in the `raised` message. With the stream and seq, it tells a repeat."""
    acknowledged_s: float | None = None
    acknowledged_by: str | None = None
    note: str | None = None
    page_at_s: float | None = None
    pages: int = 0
    """1 once it has been paged, and 2 once it has been escalated."""
    owed: str | None = None
    """The digests of the targets that have yet to get the latest page, between spaces."""
    revision: int = 0
    """Of two copies, the one with the higher is the newer."""

    # The database holds none of the rest.
    dating: Dating = "exact"
    slack_s: float = 0
    """By how much later than `raised_s` it may have been raised."""
    lora_counter: int | None = None
    cleared_at: tuple[str, int] | None = None
    """The stream and seq of the `cleared` message, which no setting of a clock can move."""

    @property
    def is_for_paging(self) -> bool:
        return self.source == "live" and self.level in (2, None)


@dataclass
class Shelf:
    """One device's alarms, by id and in the order of their arrival."""

    all: dict[int, KnownAlarm] = field(default_factory=dict)
    open: dict[int, KnownAlarm] = field(default_factory=dict)
    stand_ins: dict[int, KnownAlarm] = field(default_factory=dict)
    """Those whose journalled message has not come."""
    by_key: dict[str | None, list[KnownAlarm]] = field(default_factory=dict)


Changes = dict[int, KnownAlarm | None]
"""By id. None for an alarm that has turned out to be another."""


class Register:
    """Not thread-safe: hold the desk's lock."""

    def __init__(self) -> None:
        self.by_id: dict[int, KnownAlarm] = {}
        self.shelves: dict[str, Shelf] = defaultdict(Shelf)
        self.last_id = 0
        self._followers: list[Changes] = []
        self._followers_of_copies: list[Changes] = []

    def follow(self, *, is_told_of_copies: bool = False) -> Changes:
        """Every later change is noted in this, for the follower to take out."""
        changes: Changes = {}
        self._followers.append(changes)
        if is_told_of_copies:
            self._followers_of_copies.append(changes)
        return changes

    def announce(self, copy: KnownAlarm) -> None:
        """It has come out of the database unchanged."""
        for changes in self._followers_of_copies:
            changes[copy.id] = copy

    def add(self, alarm: KnownAlarm) -> None:
        alarm.id = self.last_id + 1
        self.shelve(alarm)
        self.note_change(alarm)

    def shelve(self, alarm: KnownAlarm) -> None:
        """Take in one that has an id, in place of any other copy."""
        if earlier := self.by_id.get(alarm.id):
            self.forget(earlier)
        shelf = self.shelves[alarm.device]
        self.last_id = max(self.last_id, alarm.id)
        self.by_id[alarm.id] = shelf.all[alarm.id] = alarm
        if alarm.cleared_s is None:
            shelf.open[alarm.id] = alarm
        if alarm.origin == "mqtt":
            shelf.by_key.setdefault(alarm.key, []).append(alarm)
        elif alarm.kind != SILENT:
            shelf.stand_ins[alarm.id] = alarm

    def note_change(self, alarm: KnownAlarm) -> None:
        alarm.revision += 1
        if alarm.cleared_s is not None:
            self.shelves[alarm.device].open.pop(alarm.id, None)
        for changes in self._followers:
            changes[alarm.id] = alarm

    def strike(self, alarm: KnownAlarm) -> None:
        """It goes from every copy too."""
        self.forget(alarm)
        for changes in self._followers:
            changes[alarm.id] = None

    def forget(self, alarm: KnownAlarm) -> None:
        shelf = self.shelves[alarm.device]
        for index in (self.by_id, shelf.all, shelf.open, shelf.stand_ins):
            index.pop(alarm.id, None)
        if others := [each for each in shelf.by_key.pop(alarm.key, ()) if each is not alarm]:
            shelf.by_key[alarm.key] = others

    def holds(self, alarm: KnownAlarm) -> bool:
        return self.by_id.get(alarm.id) is alarm
