"""The alarms that the hub raises or clears itself: silence, lasting unknown, and stand-ins."""

from sqlalchemy import ColumnElement, Connection, and_, case, exists, func, or_, select

from pulsegate.hub.store.database import ALARM_REVISION, Database, count_up
from pulsegate.hub.store.schema import alarms, devices

SILENT = "silent"
UNKNOWN = "lasting_unknown"
ALARM_DUE_WITHIN_S = 5

_IS_WATCHED = (devices.c.source == "live") & ~devices.c.revoked


class Watch:
    def __init__(self, database: Database, silent_after_s: float, unknown_after_s: float) -> None:
        self._database = database
        self._unknown_after_s = unknown_after_s
        # After a stop of the hub itself, every device looks silent until its messages have been read.
        self._judge_from_s = database.clock() + min(silent_after_s, 60)

    def step(self) -> None:
        now_s = self._database.clock()
        with self._database.write() as connection:
            changed = _clear(connection, now_s) + _raise_untold_highs(connection, now_s)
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
    found = connection.execute(select(devices.c.id, onset_s).where(condition, _IS_WATCHED, ~_has_open(kind)))
    return _insert(connection, [(id, kind, since_s) for id, since_s in found], None, now_s)


def _raise_untold_highs(connection: Connection, now_s: float) -> int:
    """A high level must page even if its alarm message never comes."""
    is_told = exists().where(
        alarms.c.device_id == devices.c.id,
        alarms.c.level == 2,
        alarms.c.source == "live",
        func.coalesce(alarms.c.cleared_s, now_s) >= devices.c.measured_s - ALARM_DUE_WITHIN_S,
    )
    is_high = (devices.c.level == 2) & (devices.c.valid_until_s > now_s)
    is_overdue = devices.c.measured_s <= now_s - ALARM_DUE_WITHIN_S
    found = connection.execute(select(devices).where(is_high, is_overdue, _IS_WATCHED, ~is_told))
    return _insert(
        connection, [(row.id, [*row.reasons, "other"][0], row.measured_s) for row in found], 2, now_s
    )


def _insert(
    connection: Connection, found: list[tuple[int, str, float | None]], level: int | None, now_s: float
) -> int:
    """Each of `found` is a device's id, a kind, and the onset if it is known."""
    shared = {"origin": "hub", "source": "live", "level": level}
    shared_times = dict.fromkeys(("raised_s", "received_s", "page_at_s"), now_s)
    rows = [
        {"device_id": id, "kind": kind, "reason": kind, "onset_s": onset_s or now_s}
        for id, kind, onset_s in found
    ]
    if rows:
        connection.execute(alarms.insert().values(**shared, **shared_times), rows)
    return len(rows)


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
