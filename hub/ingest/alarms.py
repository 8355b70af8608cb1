"""One row for each alarm, in whatever order its states arrive, and by whichever links."""

from typing import Any

from sqlalchemy import Connection, func, or_, select

from pulsegate.gateway.protocol.lora_frame import LoraReport
from pulsegate.gateway.protocol.messages import Alarm
from pulsegate.hub.commands import pass_on_acknowledgement
from pulsegate.hub.ingest.present import Stamp
from pulsegate.hub.store.schema import alarms

SAME_ALARM_S = 15.0
AGE_ROUNDING = 1 / 6
"""A LoRa frame rounds its age up by at most this share."""


def record_alarm(connection: Connection, device_id: int, stamp: Stamp, alarm: Alarm, now_s: float) -> None:
    onset_s = max(0, stamp.time_s + min(0, alarm.onset_offset_s))
    raised_s = stamp.time_s if alarm.state == "raised" else onset_s
    tolerance_s = SAME_ALARM_S + AGE_ROUNDING * (alarms.c.received_s - alarms.c.raised_s)
    stand_in = select(alarms).where(
        alarms.c.device_id == device_id,
        alarms.c.origin != "mqtt",
        alarms.c.source == stamp.source,
        alarms.c.kind.in_((alarm.kind, "other")),
        func.coalesce(alarms.c.level, 0) >= (alarm.level or 0),
        alarms.c.onset_s.between(onset_s - tolerance_s, stamp.time_s + SAME_ALARM_S),
    )
    by_key = select(alarms).where(alarms.c.stream_id == stamp.stream_id, alarms.c.key == alarm.id)
    known = connection.execute(by_key).first() or connection.execute(stand_in).first()

    values: dict[str, Any] = {}
    if known is None or known.origin != "mqtt":
        values |= {"origin": "mqtt", "stream_id": stamp.stream_id, "key": alarm.id, "kind": alarm.kind}
        values |= {"level": alarm.level, "reason": alarm.reason[:200], "onset_s": onset_s}
        values |= {"raised_s": raised_s, "cleared_s": None}
    if alarm.state == "raised":
        values |= {"onset_s": onset_s, "raised_s": raised_s}
    elif alarm.state == "cleared":
        values["cleared_s"] = stamp.time_s
    elif known is None or known.acknowledged_s is None:
        values["acknowledged_s"] = stamp.time_s
    if known is None:
        _insert(connection, device_id, stamp.source, now_s, values)
    elif values:
        change = alarms.update().where(alarms.c.id == known.id).values(values)
        changed = connection.execute(change.returning(alarms)).one()
        if known.origin != "mqtt":  # Only now does the hub know the device's id for it.
            pass_on_acknowledgement(connection, changed, now_s)


def record_lora_alarm(
    connection: Connection, device_id: int, report: LoraReport, time_s: float, now_s: float
) -> None:
    """It stands until the journal's own copy arrives and takes its row."""
    kind, key = (report.reason or "other")[:64], str(report.counter)
    level = None if kind == "no_signal" else report.level
    tolerance_s = SAME_ALARM_S + AGE_ROUNDING * report.age_s
    known = select(alarms.c.id).where(
        alarms.c.device_id == device_id,
        alarms.c.source == report.source,
        alarms.c.raised_s.between(time_s - tolerance_s, time_s + tolerance_s),
        func.coalesce(alarms.c.level, 0) >= (level or 0),
        or_(alarms.c.origin == "mqtt", alarms.c.key == key),
    )
    if not connection.scalar(known if kind == "other" else known.where(alarms.c.kind == kind)):
        values = {"origin": "lora", "key": key, "kind": kind, "level": level, "reason": kind}
        _insert(connection, device_id, report.source, now_s, values | {"onset_s": time_s, "raised_s": time_s})


def _insert(
    connection: Connection, device_id: int, source: str, now_s: float, values: dict[str, Any]
) -> None:
    page_at_s = now_s if source == "live" and values["level"] in (2, None) else None
    row = {"device_id": device_id, "source": source, "received_s": now_s, "page_at_s": page_at_s}
    connection.execute(alarms.insert(), row | values)
