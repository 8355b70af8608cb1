"""Copies the desk's alarms into the database, and brings acknowledgements back. It alone adds alarm rows."""

import logging
import secrets
from collections.abc import Collection, Iterable, Sequence
from functools import cache
from itertools import islice
from typing import Any

import msgspec
from sqlalchemy import ColumnElement, Connection, delete, func, or_, select

from pulsegate.hub.alarms.desk import CLOCK_STEP_S, REMEMBER_OTHERS_S, Desk
from pulsegate.hub.alarms.known import Changes, KnownAlarm
from pulsegate.hub.commands import pass_on_acknowledgement
from pulsegate.hub.ingest.clock import DeviceClock
from pulsegate.hub.ingest.redating import set_back_future_levels, set_back_times, set_device_clocks
from pulsegate.hub.ingest.senders import SENDERS, Sender, load_streams, lock_senders, sender_of
from pulsegate.hub.state import HubState
from pulsegate.hub.store.database import (
    ACKNOWLEDGEMENTS,
    ALARM_REVISION,
    ALARM_WRITES,
    Upsert,
    count_up,
    describe_failure,
    read_counters,
    set_counter,
    upsert,
)
from pulsegate.hub.store.schema import alarms, devices, streams

log = logging.getLogger(__name__)

LAST_ALARM_ID = "last_alarm_id"
"""A link in a notification must never come to show another alarm, so no id is used twice."""
CLOCK_SEEN = "clock_seen_s"
CHECK_CLOCK_EVERY_S = 10
CLOCKS_PER_WRITE = 200
"""After a power cut a whole fleet starts anew, and no message is stored for a device that is locked."""
QUERY_ROWS = 5000

_FIELDS = [name for name in KnownAlarm.__struct_fields__ if name in alarms.c]
_STORED = select(
    *(alarms.c[name] for name in _FIELDS), devices.c.name.label("device"), streams.c.name.label("stream")
).select_from(alarms.join(devices).outerjoin(streams, streams.c.id == alarms.c.stream_id))


class Recorder:
    """For one thread. Whatever fails is tried again by the next `step`."""

    def __init__(self, state: HubState, desk: Desk) -> None:
        self._state, self._database, self._desk = state, state.database, desk
        with desk.lock:
            self._changes = desk.register.follow()
        self._last_write: int | None = None
        self._acknowledgements = 0
        self._check_by_s = 0.0

    def start(self) -> None:
        """Before the desk hears anything, so that it knows which ids are taken."""
        try:
            self._catch_up()
        except Exception as error:
            log.error("Starting without the database: %s", describe_failure(error))
            with self._desk.lock:  # The clock, in milliseconds, lies above any id that the database holds.
                register = self._desk.register
                register.last_id = max(register.last_id, int(self._desk.now_s() * 1000))

    def step(self) -> None:
        if not self._database.is_open:
            self._state.open_database()
        with self._database.read() as connection:
            counters = read_counters(connection)
        if counters.get(ALARM_WRITES, 0) != self._last_write:
            self._catch_up()
        elif (newest := counters.get(ACKNOWLEDGEMENTS, 0)) != self._acknowledgements:
            self._load(alarms.c.acknowledgement > self._acknowledgements)
            self._acknowledgements = newest
        self._look_for_late_alarms()
        self._write()

    def _catch_up(self) -> None:
        """At the start, and whenever the database has been replaced."""
        desk, database = self._desk, self._database
        if self._last_write is not None:
            self._state.open_database()
        database.is_damaged = False
        with database.read() as connection:
            counters, now_s = read_counters(connection), desk.now_s()
            last_id = max(
                counters.get(LAST_ALARM_ID, 0), connection.scalar(select(func.max(alarms.c.id))) or 0
            )
            senders = [sender_of(row) for row in connection.execute(SENDERS).all()]
            shown = (
                select(streams.c.id, streams.c.name).join(devices).where(devices.c.stream_id == streams.c.id)
            )
            stream_names = dict(connection.execute(shown).all())
        with desk.lock:
            desk.register.last_id = max(desk.register.last_id, last_id)
            self._take_people(senders, stream_names, max(0, counters.get(CLOCK_SEEN, 0) - now_s))
            remembered = set(desk.register.by_id)
        revisions: dict[int, int] = {}
        for condition in (
            alarms.c.raised_s > now_s - REMEMBER_OTHERS_S,
            alarms.c.cleared_s.is_(None),
            or_(alarms.c.page_at_s.is_not(None), alarms.c.owed.is_not(None)),
        ):
            revisions |= self._load(condition)
        for ids in _in_parts(remembered - revisions.keys()):
            revisions |= self._load(alarms.c.id.in_(ids))
        with desk.lock:
            for id, alarm in desk.register.by_id.items():
                if alarm.revision != revisions.get(id):
                    self._changes[id] = alarm
        self._last_write, self._check_by_s = counters.get(ALARM_WRITES, 0), 0
        self._acknowledgements = counters.get(ACKNOWLEDGEMENTS, 0)

    def _take_people(self, senders: list[Sender], stream_names: dict[Any, str], set_back_s: float) -> None:
        now_s = self._desk.now_s()
        for sender in senders:
            if not (person := self._desk.find(sender.name)):
                continue
            if not person.is_heard:
                person.present, person.clock = sender.present, sender.clock
                person.present.stream_id = stream_names.get(sender.present.stream_id)
                person.shift_times(max(set_back_s, (person.present.measured_s or 0) - now_s))
                self._desk.changed_links.add(sender.name)
            if person.clock.stream and person.clock != sender.clock:
                self._desk.changed_clocks.add(sender.name)

    def _load(self, *conditions: ColumnElement[bool]) -> dict[int, int]:
        """Returns the revision of each alarm that it found."""
        with self._database.read() as connection:
            rows = connection.execute(_STORED.where(*conditions)).all()
        copies = [KnownAlarm(**row._asdict()) for row in rows]
        for copy in copies:
            copy.lora_counter = int(copy.key) if copy.origin == "lora" and copy.key else None
        self._desk.take_copies(copies)
        return {row.id: row.revision for row in rows}

    def _look_for_late_alarms(self) -> None:
        desk = self._desk
        with desk.lock:
            late = {
                desk.people[name]: dict(desk.people[name].unchecked)
                for name in desk.late & desk.people.keys()
            }
        for person, unchecked in late.items():
            for keys in _in_parts({alarm.key for alarm in unchecked.values()}):
                self._load(devices.c.name == person.name, alarms.c.key.in_(keys))
            with desk.lock:
                person.unchecked = {id: each for id, each in person.unchecked.items() if id not in unchecked}

    def _write(self) -> None:
        desk = self._desk
        with desk.lock:
            is_due = desk.is_set_back or desk.steady_s() >= self._check_by_s
            if not (self._changes or desk.changed_clocks or is_due):
                return
            desk.is_set_back = False
            changes, names = dict(self._changes), set(islice(desk.changed_clocks, CLOCKS_PER_WRITE))
            self._changes.clear()
            desk.changed_clocks -= names
            copies = [msgspec.structs.replace(alarm) for alarm in changes.values() if alarm]
            clocks = {name: desk.people[name].clock for name in names if name in desk.people}
            last_id = desk.register.last_id
        try:
            self._commit(changes, copies, clocks, last_id, checks_levels=is_due)
        except BaseException:
            with desk.lock:
                self._changes.update(changes | self._changes)
                desk.changed_clocks |= names
                self._check_by_s = 0
            raise

    def _commit(
        self,
        changes: Changes,
        copies: list[KnownAlarm],
        clocks: dict[str, DeviceClock],
        last_id: int,
        *,
        checks_levels: bool,
    ) -> None:
        this_write = secrets.randbits(62)
        with self._database.write() as connection:
            counters, now_s = read_counters(connection), self._desk.now_s()
            if counters.get(ALARM_WRITES, 0) != self._last_write:
                self._last_write = -2  # It was replaced just now. Catching up will find all that is missing.
                return
            if (step_s := counters.get(CLOCK_SEEN, 0) - now_s) > CLOCK_STEP_S:
                set_back_times(connection, step_s)
            if checks_levels:  # It reads every device.
                set_back_future_levels(connection, now_s)
            senders = lock_senders(connection, {*clocks, *(alarm.device for alarm in copies)})
            set_device_clocks(
                connection, [(senders[name], clocks[name]) for name in clocks.keys() & senders], now_s
            )
            for ids in _in_parts([id for id, alarm in changes.items() if alarm is None]):
                connection.execute(delete(alarms).where(alarms.c.id.in_(ids)))
            _put_alarms(connection, copies, senders, now_s)
            count_up(connection, {ALARM_REVISION: len(changes)})
            for name, value in {
                ALARM_WRITES: this_write,
                CLOCK_SEEN: int(now_s),
                LAST_ALARM_ID: last_id,
            }.items():
                set_counter(connection, name, value)
        self._last_write = this_write
        if checks_levels:
            self._check_by_s = self._desk.steady_s() + CHECK_CLOCK_EVERY_S


def _put_alarms(
    connection: Connection, copies: list[KnownAlarm], senders: dict[str, Sender], now_s: float
) -> None:
    copies = [alarm for alarm in copies if alarm.device in senders and not _is_erased(alarm, senders, now_s)]
    if not copies:
        return
    stream_rows = load_streams(
        connection, senders, {(each.device, each.stream) for each in copies if each.stream}
    )
    rows = [
        msgspec.structs.asdict(alarm)
        | {
            "device_id": senders[alarm.device].present.id,
            "stream_id": stream_rows[alarm.device, alarm.stream].id if alarm.stream else None,
        }
        for alarm in copies
    ]
    connection.execute(_merging(upsert(connection, alarms)), rows)
    # Of a stand-in that was acknowledged, the hub learns only later what the device calls it.
    for ids in _in_parts([alarm.id for alarm in copies if alarm.acknowledged_by and alarm.cleared_s is None]):
        for row in connection.execute(select(alarms).where(alarms.c.id.in_(ids))).all():
            pass_on_acknowledgement(connection, row, now_s)


def _is_erased(alarm: KnownAlarm, senders: dict[str, Sender], now_s: float) -> bool:
    erasure = senders[alarm.device].erasure
    return erasure is not None and erasure.is_after(alarm.received_s, now_s)


@cache
def _merging(insert: Upsert) -> Upsert:
    """Someone may have acknowledged the row since the desk last looked."""
    values: dict[str, Any] = {name: insert.excluded[name] for name in (*_FIELDS, "stream_id") if name != "id"}
    for name in ("acknowledged_s", "acknowledged_by", "note"):
        values[name] = func.coalesce(alarms.c[name], insert.excluded[name])
    return insert.on_conflict_do_update(index_elements=["id"], set_=values)


def _in_parts(values: Collection[Any]) -> Iterable[Sequence[Any]]:
    listed = list(values)
    return (listed[start : start + QUERY_ROWS] for start in range(0, len(listed), QUERY_ROWS))
