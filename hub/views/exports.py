"""One person's history as CSV, under their pseudonym. It is streamed, so memory does not grow with it."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any, Literal, NamedTuple

import msgspec
from sqlalchemy import select, tuple_

from pulsegate.common.spreadsheet import defused
from pulsegate.gateway.protocol.messages import Vitals
from pulsegate.hub.store.database import Database
from pulsegate.hub.store.payloads import unpack
from pulsegate.hub.store.people import AnyRow
from pulsegate.hub.store.schema import alarms, messages
from pulsegate.hub.views.alarms import read_episodes
from pulsegate.hub.views.history import read_pressures
from pulsegate.hub.wording import utc

Table = Literal["vitals", "risk", "lora", "alarms", "pressures"]
PAGE_ROWS = 2000

_ENVELOPE = ("time_synced", "source", "stream", "seq")
_COLUMNS: dict[Table, tuple[str, ...]] = {
    "vitals": ("time", *_ENVELOPE, *(name for name in Vitals.__struct_fields__ if name != "log")),
    "risk": ("time", *_ENVELOPE, "level", "label", "reasons"),
    "lora": (
        *("time", "source", "level", "label", "reason", "alarm", "heart_rate_bpm"),
        *("systolic_mmhg", "diastolic_mmhg", "spo2_percent", "rssi_dbm", "snr_db"),
    ),
    "alarms": (
        *("id", "kind", "level", "origin", "source", "onset", "raised", "cleared"),
        *("acknowledged", "acknowledged_by", "note"),
    ),
    "pressures": ("time", "systolic_mmhg", "diastolic_mmhg", "link"),
}

Record = dict[str, Any]


class Selection(NamedTuple):
    database: Database
    person: AnyRow
    start_s: float
    end_s: float


def read_records(selection: Selection, table: Table) -> Iterator[Record]:
    """In the order of time, with times in RFC 3339."""
    if table == "alarms":
        return _read_alarms(selection)
    if table == "pressures":
        with selection.database.read() as connection:
            return iter([each.model_dump(mode="json") for each in read_pressures(connection, *selection[1:])])
    return _read_messages(selection, table)


def export_csv(selection: Selection, table: Table) -> Iterator[str]:
    columns = _COLUMNS[table]
    rows = (
        [selection.person.pseudonym, *(_cell(record.get(column)) for column in columns)]
        for record in read_records(selection, table)
    )
    # The byte order mark makes Excel read notes as UTF-8.
    return chain(["\ufeff" + _csv_text([["person", *columns]])], in_pages(rows, _csv_text))


def in_pages(items: Iterator[Any], join: Callable[[list[Any]], str]) -> Iterator[str]:
    while page := list(islice(items, PAGE_ROWS)):
        yield join(page)


def _csv_text(rows: Iterable[list[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, list):
        value = " ".join(value)
    return defused(value) if isinstance(value, str) else value


def _read_alarms(selection: Selection) -> Iterator[Record]:
    database, person, start_s, end_s = selection
    wanted = (alarms.c.device_id == person.id) & alarms.c.raised_s.between(start_s, end_s)
    with database.read() as connection:
        episodes = read_episodes(connection, wanted, limit=2**31 - 1)
    return (episode.model_dump(mode="json") for episode in reversed(episodes))


def _read_messages(selection: Selection, topic: str) -> Iterator[Record]:
    """A short transaction for each page, so that a slow download holds no lock."""
    database, person, start_s, end_s = selection
    order = (messages.c.time_s, messages.c.id)
    query = select(*order, messages.c.payload).where(
        messages.c.device_id == person.id, messages.c.topic == topic
    )
    after = (start_s, 0)
    while True:
        page = query.where(messages.c.time_s.between(after[0], end_s), tuple_(*order) > after)
        with database.read() as connection:
            rows = connection.execute(page.order_by(*order).limit(PAGE_ROWS)).all()
        for time_s, _, payload in rows:
            record: Record = msgspec.json.decode(unpack(payload))
            record["time"] = msgspec.to_builtins(utc(time_s))
            yield record
        if len(rows) < PAGE_ROWS:
            return
        after = (rows[-1].time_s, rows[-1].id)
