"""Alarms, and the ECG behind each."""

from datetime import datetime

import msgspec
from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, Connection, func, select

from pulsegate.gateway.protocol.messages import Origin, Strip
from pulsegate.hub.store.payloads import unpack
from pulsegate.hub.store.people import NotFoundError
from pulsegate.hub.store.schema import alarms, devices, strips
from pulsegate.hub.wording import describe, utc

MAX_STRIPS = 5


class Episode(BaseModel):
    id: int
    name: str
    kind: str
    text: str
    level: int | None = Field(description="2 or 1; null for a technical alarm.")
    origin: str = Field(description="mqtt, lora, or hub for what the hub itself noticed.")
    source: Origin
    onset: datetime
    raised: datetime
    received: datetime
    cleared: datetime | None
    acknowledged: datetime | None
    acknowledged_by: str | None
    note: str | None


class Trace(BaseModel):
    start: datetime
    rate_hz: float
    samples: list[int | None]
    mv_per_unit: float | None
    beat_times_s: list[float]
    beat_labels: list[str]


class AlarmDetail(Episode):
    strips: list[Trace]
    earlier_unacknowledged: int = Field(description="Of the same person.")


def read_episodes(
    connection: Connection, *filters: ColumnElement[bool], offset: int = 0, limit: int
) -> list[Episode]:
    """The newest first."""
    query = select(alarms, devices.c.name).join(devices).where(*filters)
    rows = connection.execute(
        query.order_by(alarms.c.raised_s.desc(), alarms.c.id.desc()).offset(offset).limit(limit)
    )
    times = ("onset", "raised", "received", "cleared", "acknowledged")
    return [
        Episode.model_validate(
            {**row, "text": describe(row["kind"])}
            | {name: None if row[f"{name}_s"] is None else utc(row[f"{name}_s"]) for name in times}
        )
        for row in rows.mappings().all()
    ]


def is_earlier_unacknowledged(alarm_id: int) -> ColumnElement[bool]:
    """By id, so that it never takes in an alarm which arrived while someone was writing a note."""
    this = alarms.alias()
    owner = select(this.c.device_id).where(this.c.id == alarm_id).scalar_subquery()
    return (alarms.c.device_id == owner) & (alarms.c.id < alarm_id) & alarms.c.acknowledged_s.is_(None)


def read_alarm(connection: Connection, alarm_id: int) -> AlarmDetail:
    episodes = read_episodes(connection, alarms.c.id == alarm_id, limit=1)
    if not episodes:
        raise NotFoundError(f"there is no alarm {alarm_id}")
    its_strips = select(strips).where(
        alarms.c.id == alarm_id,
        strips.c.device_id == alarms.c.device_id,
        strips.c.stream_id == alarms.c.stream_id,
        strips.c.alarm_key == alarms.c.key,
    )
    traces = []
    for row in connection.execute(its_strips.order_by(strips.c.seq).limit(MAX_STRIPS)):
        strip = msgspec.json.decode(unpack(row.payload), type=Strip)
        start = utc(max(0, row.time_s + min(0, strip.start_offset_s)))
        traces.append(Trace.model_validate(msgspec.structs.asdict(strip) | {"start": start}))
    earlier = connection.execute(select(func.count()).where(is_earlier_unacknowledged(alarm_id))).scalar_one()
    return AlarmDetail(**dict(episodes[0]), strips=traces, earlier_unacknowledged=earlier)
