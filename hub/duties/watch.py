"""The alarms that the hub raises or clears itself: silence, lasting unknown, and those from LoRa."""

from sqlalchemy import ColumnElement, Connection, and_, case, exists, or_, select

from pulsegate.hub.store.database import ALARM_REVISION, Database, count_up
from pulsegate.hub.store.schema import alarms, devices

SILENT = "silent"
UNKNOWN = "lasting_unknown"


class Watch:
    def __init__(self, database: Database, silent_after_s: float, unknown_after_s: float) -> None:
        self._database = database
        self._unknown_after_s = unknown_after_s
        # After a stop of the hub itself, every device looks silent until its messages have been read.
        self._judge_from_s = database.clock() + min(silent_after_s, 60)

    def step(self) -> None:
        now_s = self._database.clock()
        with self._database.write() as connection:
            changed = _clear(connection, now_s)
            if now_s >= self._judge_from_s:
                changed += _raise(
                    connection, SILENT, devices.c.silent_at_s < now_s, devices.c.measured_s, now_s
                )
                is_lasting = devices.c.measured_s - devices.c.unknown_since_s >= self._unknown_after_s
                is_untold = ~_has_open("no_signal") & (devices.c.silent_at_s >= now_s)
                changed += _raise(
                    connection, UNKNOWN, is_lasting & is_untold, devices.c.unknown_since_s, now_s
                )
            count_up(connection, {ALARM_REVISION: changed})


def _has_open(kind: str) -> ColumnElement[bool]:
    return exists().where(
        alarms.c.device_id == devices.c.id, alarms.c.cleared_s.is_(None), alarms.c.kind == kind
    )


def _raise(
    connection: Connection,
    kind: str,
    condition: ColumnElement[bool],
    onset_s: ColumnElement[float],
    now_s: float,
) -> int:
    is_watched = (devices.c.source == "live") & ~devices.c.revoked
    found = connection.execute(
        select(devices.c.id, onset_s).where(condition, is_watched, ~_has_open(kind))
    ).all()
    row = {"origin": "hub", "kind": kind, "reason": kind, "source": "live"}
    row_times = {"raised_s": now_s, "received_s": now_s, "page_at_s": now_s}
    if found:
        rows = [row | row_times | {"device_id": id, "onset_s": since_s or now_s} for id, since_s in found]
        connection.execute(alarms.insert(), rows)
    return len(found)


def _clear(connection: Connection, now_s: float) -> int:
    has_ended = case(
        (alarms.c.kind == SILENT, devices.c.silent_at_s > now_s),
        (alarms.c.level.is_(None), devices.c.level.is_not(None)),
        (alarms.c.level == 2, devices.c.level.is_distinct_from(2)),
        else_=devices.c.level == 0,
    )
    is_later = or_(alarms.c.origin == "hub", devices.c.measured_s > alarms.c.raised_s)
    ended = (
        select(alarms.c.id)
        .join(devices)
        .where(alarms.c.cleared_s.is_(None), alarms.c.origin != "mqtt")
        .where(or_(devices.c.revoked, and_(has_ended, is_later)))
    )
    return connection.execute(alarms.update().where(alarms.c.id.in_(ended)).values(cleared_s=now_s)).rowcount
