"""Mends stored times when a clock turns out to have been wrong."""

from collections.abc import Collection, Sequence

import msgspec
from sqlalchemy import ColumnElement, Connection, func, select, true

from pulsegate.gateway.protocol.messages import Envelope, Strip, Vitals
from pulsegate.hub.ingest.clock import DATED_AGAIN_WITHIN_S, TOLERANCE_S, DeviceClock
from pulsegate.hub.ingest.present import TIME_FIELDS
from pulsegate.hub.ingest.senders import Sender
from pulsegate.hub.ingest.strips import keep_strip
from pulsegate.hub.store.bulk import update_rows
from pulsegate.hub.store.payloads import unpack
from pulsegate.hub.store.people import AnyRow
from pulsegate.hub.store.schema import devices, messages, streams
from pulsegate.hub.store.unsummed import CONTEXT_S, TOLD_WITHIN_S, Heart, Unsummed

DATED_AGAIN_AT_MOST = 1000


def set_back_times(connection: Connection, step_s: float) -> None:
    """The hub's clock has been set back. Without this, a dead device's last level would turn fresh again."""
    _shift_devices(connection, true(), step_s)


def set_back_future_levels(connection: Connection, now_s: float) -> None:
    """For a message that arrived before the clock was set back, and was stored after it."""
    _shift_devices(connection, devices.c.measured_s > now_s + TOLERANCE_S, devices.c.measured_s - now_s)


def _shift_devices(
    connection: Connection, which: ColumnElement[bool], step_s: float | ColumnElement[float]
) -> None:
    in_order = select(devices.c.id).where(which).order_by(devices.c.id)
    if connection.execute(in_order.with_for_update(key_share=True)).all():
        shifted = {name: devices.c[name] - step_s for name in (*TIME_FIELDS, "clock_began_s")}
        connection.execute(devices.update().where(which).values(shifted))


def set_device_clocks(
    connection: Connection, clocks: Sequence[tuple[Sender, DeviceClock]], now_s: float
) -> None:
    """Ingest dates by these from now on. What came just before each is dated again."""
    if not clocks:
        return
    rows = [
        {"row_id": sender.present.id} | {f"clock_{name}": value for name, value in clock._asdict().items()}
        for sender, clock in clocks
    ]
    update_rows(connection, devices, rows)
    telling = {
        sender.present.id: clock
        for sender, clock in clocks
        if clock.offset_s or clock.began_s or sender.clock.offset_s
    }
    unsummed = Unsummed()
    for row in _read_latest(connection, telling, now_s - DATED_AGAIN_WITHIN_S):
        envelope = msgspec.json.decode(payload := unpack(row.payload), type=Envelope)
        time_s, _ = telling[row.device_id].date_again(envelope, row.time_s, row.received_s)
        if abs(time_s - row.time_s) > TOLERANCE_S:
            connection.execute(messages.update().filter_by(id=row.id).values(time_s=time_s))
            heart, place = Heart(row.device_id, envelope.source), (row.stream_id, row.seq)
            if row.topic == Strip.topic:
                strip = msgspec.json.decode(payload, type=Strip)
                keep_strip(connection, heart, place, time_s, row.received_s, strip, payload)
            elif row.topic == Vitals.topic:
                for at_s in (row.time_s, time_s):
                    unsummed.add(heart, at_s - TOLD_WITHIN_S, at_s + CONTEXT_S, now_s)
    unsummed.store(connection)


def _read_latest(connection: Connection, device_ids: Collection[int], since_s: float) -> Sequence[AnyRow]:
    """Of the stream that each device's clock is about."""
    same = messages.alias()
    newest_seq = select(func.max(same.c.seq)).where(same.c.stream_id == streams.c.id).scalar_subquery()
    query = (
        select(messages)
        .select_from(streams.join(devices).join(messages, messages.c.stream_id == streams.c.id))
        .where(devices.c.id.in_(device_ids), streams.c.name == devices.c.clock_stream)
        .where(messages.c.seq > newest_seq - DATED_AGAIN_AT_MOST, messages.c.received_s >= since_s)
    )
    return connection.execute(query).all()
