"""The rows of the devices and streams that a transaction is about to write for."""

from collections.abc import Collection
from dataclasses import fields
from typing import NamedTuple

import msgspec
from sqlalchemy import Connection, func, select

from pulsegate.hub.ingest.clock import DeviceClock
from pulsegate.hub.ingest.gaps import Stream
from pulsegate.hub.ingest.present import Present
from pulsegate.hub.store.erasure import Erasure
from pulsegate.hub.store.people import AnyRow, add_people, digest
from pulsegate.hub.store.schema import deleted_names, devices, streams

MAX_DEVICES = 200_000

_CLOCK_COLUMNS = [devices.c[f"clock_{name}"] for name in DeviceClock._fields]
_PRESENT_COLUMNS = [devices.c[field.name] for field in fields(Present)]
_STREAM_COLUMNS = [streams.c[field.name] for field in fields(Stream)]
SENDERS = select(devices.c.name, devices.c.revoked, devices.c.erasure, *_CLOCK_COLUMNS, *_PRESENT_COLUMNS)


class Sender(NamedTuple):
    name: str
    revoked: bool
    erasure: Erasure | None
    clock: DeviceClock
    present: Present


def sender_of(row: AnyRow) -> Sender:
    """Of a row of `SENDERS`."""
    name, revoked, erasure, *rest = row
    clock, present = DeviceClock(*rest[: len(_CLOCK_COLUMNS)]), Present(*rest[len(_CLOCK_COLUMNS) :])
    return Sender(name, revoked, erasure and msgspec.convert(erasure, Erasure), clock, present)


def lock_senders(connection: Connection, names: Collection[str]) -> dict[str, Sender]:
    """Adds the names that are new, unless they were deleted or the hub is full."""
    query = SENDERS.where(devices.c.name.in_(names))
    # Names in one order, and new ones before any lock is held, so that two workers never deadlock.
    if new := set(names) - set(connection.scalars(query.with_only_columns(devices.c.name))):
        known = connection.execute(select(func.count()).select_from(devices)).scalar_one()
        if admitted := sorted(new - find_deleted(connection, new))[: max(0, MAX_DEVICES - known)]:
            add_people(connection, admitted)
    locked = connection.execute(query.order_by(devices.c.id).with_for_update(key_share=True))
    return {row.name: sender_of(row) for row in locked.all()}


def find_deleted(connection: Connection, names: Collection[str]) -> set[str]:
    """Those of these names and DevEUIs of which nothing may be kept."""
    digests = {digest(name): name for name in names}
    deleted = select(deleted_names.c.digest).where(deleted_names.c.digest.in_(digests))
    return {digests[each] for each in connection.scalars(deleted)} if names else set()


def load_streams(
    connection: Connection, senders: dict[str, Sender], keys: set[tuple[str, str]]
) -> dict[tuple[str, str], Stream]:
    """By the names of a locked device and of its stream. A new one starts after what was erased of it."""
    names = {senders[device].present.id: device for device, _ in keys}
    query = select(streams.c.device_id, streams.c.name, *_STREAM_COLUMNS).where(
        streams.c.device_id.in_(names), streams.c.name.in_({stream for _, stream in keys})
    )
    rows = list(connection.execute(query).all())
    new = []
    for device, stream in keys - {(names[row.device_id], row.name) for row in rows}:
        sender = senders[device]
        last_seq = sender.erasure.streams.get(stream, 0) if sender.erasure else 0
        new.append({"device_id": sender.present.id, "name": stream, "last_seq": last_seq})
    if new:
        rows += connection.execute(streams.insert().returning(*query.selected_columns), new)
    return {(names[id], name): Stream(*values) for id, name, *values in rows if (names[id], name) in keys}
