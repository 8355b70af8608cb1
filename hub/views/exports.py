"""One person's history as CSV, under their pseudonym. It is streamed, so memory does not grow with it."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, Literal, NamedTuple

import msgspec
from pydantic import BaseModel
from sqlalchemy import select, tuple_

from pulsegate.analysis.result import Summary
from pulsegate.common.spreadsheet import defused
from pulsegate.gateway.protocol.messages import Vitals
from pulsegate.hub.notes import as_lines
from pulsegate.hub.store.database import Database
from pulsegate.hub.store.payloads import unpack
from pulsegate.hub.store.people import AnyRow
from pulsegate.hub.store.schema import episodes, messages
from pulsegate.hub.store.unsummed import Heart
from pulsegate.hub.study import symptoms
from pulsegate.hub.study.cohort import in_quarters, read_everyone
from pulsegate.hub.study.episodes import read_episodes
from pulsegate.hub.study.logs import overlaps
from pulsegate.hub.study.summing import sum_up_person
from pulsegate.hub.study.totals import Period
from pulsegate.hub.views import alarms
from pulsegate.hub.views.history import read_pressures
from pulsegate.hub.wording import utc

Table = Literal["vitals", "risk", "lora", "alarms", "pressures", "episodes", "symptoms"]
PAGE_ROWS = 2000

_ENVELOPE = ("time_synced", "source", "stream", "seq")
_COLUMNS: dict[Table, tuple[str, ...]] = {
    "vitals": (
        "time",
        *_ENVELOPE,
        *(name for name in Vitals.__struct_fields__ if name not in ("log", "earlier_pressures")),
    ),
    "risk": ("time", *_ENVELOPE, "level", "label", "reasons"),
    "lora": (
        *("time", "source", "level", "label", "reason", "alarm", "heart_rate_bpm"),
        *("systolic_mmhg", "diastolic_mmhg", "spo2_percent", "rssi_dbm", "snr_db"),
    ),
    "alarms": (
        *("id", "kind", "level", "origin", "source", "onset", "raised", "cleared"),
        *("acknowledged", "acknowledged_by", "note", "notes", "review"),
    ),
    "episodes": (
        *("id", "kind", "start", "end", "length_s", "beats", "min_rate_bpm", "mean_rate_bpm", "max_rate_bpm"),
        *("device_kind", "verdict", "reviewed_by", "reviewed", "source"),
    ),
    "symptoms": (
        "id",
        "time",
        "marked_by",
        "note",
        "notes",
        "rhythm",
        "kinds",
        "min_rate_bpm",
        "max_rate_bpm",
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
    if table in ("vitals", "risk", "lora"):
        return _read_messages(selection, table)
    return (
        each.model_dump(mode="json") | {"notes": as_lines(getattr(each, "notes", []))}
        for each in _read_listed(selection, table)
    )


def export_csv(selection: Selection, table: Table) -> Iterator[str]:
    columns = _COLUMNS[table]
    rows = (
        [selection.person.pseudonym, *(_cell(record.get(column)) for column in columns)]
        for record in read_records(selection, table)
    )
    return _csv_file(["person", *columns], rows)


def export_cohort(database: Database, period: Period) -> Iterator[str]:
    ends_s = zip(in_quarters(period), Period(), strict=True)
    span = [None if time_s == open_s else msgspec.to_builtins(utc(time_s)) for time_s, open_s in ends_s]
    with database.read() as connection:
        rows = [
            [one.pseudonym, one.source, *span, *one.summary.values(), one.symptoms, one.awaiting_review]
            for one in read_everyone(connection, period)
        ]
    headings = ["person", "source", "start", "end", *Summary.__struct_fields__, "symptoms", "awaiting_review"]
    return _csv_file(headings, iter(rows))


def in_pages(items: Iterator[Any], join: Callable[[list[Any]], str]) -> Iterator[str]:
    while page := list(islice(items, PAGE_ROWS)):
        yield join(page)


def _csv_file(headings: list[str], rows: Iterator[list[Any]]) -> Iterator[str]:
    """The byte order mark makes Excel read notes as UTF-8."""
    return chain(["\ufeff" + _csv_text([headings])], in_pages(rows, _csv_text))


def _csv_text(rows: Iterable[list[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, list):
        value = " ".join(value)
    return defused(value) if isinstance(value, str) else value


def _read_listed(selection: Selection, table: Table) -> Sequence[BaseModel]:
    """The same that the page lists for that period."""
    database, person, start_s, end_s = selection
    heart = Heart.of(person)
    if table != "pressures":
        sum_up_person(database, heart, start_s, end_s)
    with database.read() as connection:
        if table == "pressures":
            return list(read_pressures(connection, person, start_s, end_s))
        if table == "alarms":
            return alarms.read_alarms(connection, alarms.during(heart, start_s, end_s), limit=None)[::-1]
        if table == "symptoms":
            return symptoms.read_symptoms(connection, symptoms.during(heart, start_s, end_s), limit=None)[
                ::-1
            ]
        touching = heart.owns(episodes) & overlaps(start_s, end_s)
        return read_episodes(connection, database.clock(), touching, limit=None, newest_first=False)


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
            if record["source"] == person.source:
                yield record | {"time": msgspec.to_builtins(utc(time_s))}
        if len(rows) < PAGE_ROWS:
            return
        after = (rows[-1].time_s, rows[-1].id)
