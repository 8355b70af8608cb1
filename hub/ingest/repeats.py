"""Stores each message once. A repeat is the same bytes, not merely the same `(device, stream, seq)`.

A device of release 0.1.0 gives old numbers to new messages after its card is put back to an earlier copy.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import Any, Literal

from sqlalchemy import Connection, Insert, select

from pulsegate.hub.store.bulk import insert_rows
from pulsegate.hub.store.database import Upsert, upsert
from pulsegate.hub.store.payloads import pack, unpack
from pulsegate.hub.store.schema import messages

Verdict = Literal["new", "repeat", "differs"]
MessageRow = dict[str, Any]
"""A row of `messages` whose payload is not yet packed."""


def insert_messages(connection: Connection, rows: Sequence[MessageRow]) -> list[Verdict]:
    """The devices of the rows must be locked."""
    if not rows:
        return []
    packed = [row | {"payload": pack(row["payload"])} for row in rows]
    inserted = insert_rows(connection, _naming_the_new(upsert(connection, messages)), packed)
    new = {(stream_id, seq) for stream_id, seq in inserted.all()}
    verdicts: list[Verdict] = []
    for row in rows:
        verdicts.append("new" if _identity(row) in new else "repeat")
        new.discard(_identity(row))

    clashes = [index for index, verdict in enumerate(verdicts) if verdict == "repeat"]
    held = _read_variants(connection, [rows[index] for index in clashes])
    for index in clashes:
        if rows[index]["payload"] not in (variants := held[_identity(rows[index])]):
            connection.execute(messages.insert(), packed[index] | {"variant": len(variants)})
            variants.append(rows[index]["payload"])
            verdicts[index] = "differs"
    return verdicts


@cache
def _naming_the_new(insert: Upsert) -> Insert:
    return insert.on_conflict_do_nothing().returning(messages.c.stream_id, messages.c.seq)


def _identity(row: MessageRow) -> tuple[int, int]:
    return row["stream_id"], row["seq"]


def _read_variants(connection: Connection, rows: Sequence[MessageRow]) -> dict[tuple[int, int], list[bytes]]:
    seqs: dict[int, list[int]] = defaultdict(list)
    for row in rows:
        seqs[row["stream_id"]].append(row["seq"])
    variants: dict[tuple[int, int], list[bytes]] = defaultdict(list)
    for stream_id, some in seqs.items():
        query = select(messages.c.seq, messages.c.payload).where(messages.c.stream_id == stream_id)
        for seq, payload in connection.execute(query.where(messages.c.seq.in_(some))).all():
            variants[stream_id, seq].append(unpack(payload))
    return variants
