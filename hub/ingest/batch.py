"""Stores a batch of arrivals in one transaction.

A batch first locks the rows of its devices. All that follows is per device, so several workers can run.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import fields
from typing import Any

import msgspec
from sqlalchemy import Connection, Table, bindparam, func, select

from pulsegate.gateway.protocol.lora_frame import COUNTER_MODULUS, LoraReport
from pulsegate.gateway.protocol.messages import Alarm, Risk, Strip, Vitals
from pulsegate.gateway.protocol.status import Dropped, Status
from pulsegate.gateway.protocol.wire import Message
from pulsegate.hub.commands import record_outcomes
from pulsegate.hub.ingest.alarms import record_alarm, record_lora_alarm
from pulsegate.hub.ingest.arrivals import Arrival, Delivery, Refusal
from pulsegate.hub.ingest.gaps import Stream
from pulsegate.hub.ingest.lorawan import Uplink
from pulsegate.hub.ingest.present import Present, heart_rate_of, quality_of
from pulsegate.hub.ingest.trends import Track, TrendSums
from pulsegate.hub.store import schema
from pulsegate.hub.store.database import ALARM_REVISION, count_up, put, upsert
from pulsegate.hub.store.payloads import pack
from pulsegate.hub.store.people import add_people, digest
from pulsegate.hub.store.schema import devices, messages, set_aside, streams

MAX_DEVICES = 200_000
SET_ASIDE_KEPT = 1000
SET_ASIDE_BYTES = 1000
LORA_STREAM = ""
"""Holds a device's LoRa reports. No journal can have this name."""

_PRESENT_COLUMNS = [devices.c[field.name] for field in fields(Present)]
_STREAM_COLUMNS = [streams.c[field.name] for field in fields(Stream)]


class Batch:
    def __init__(self, connection: Connection, silent_after_s: float) -> None:
        self._connection = connection
        self._silent_after_s = silent_after_s
        self._presents: dict[str, Present] = {}
        self._barred: set[str] = set()
        self._streams: dict[tuple[int, str], Stream] = {}
        self._trends = TrendSums()
        self._pressures: list[dict[str, Any]] = []
        self._statuses: dict[int, tuple[Status, Delivery]] = {}
        self._refused: list[dict[str, Any]] = []
        self._counts: Counter[str] = Counter()

    def store(self, arrivals: Sequence[Arrival]) -> None:
        arrivals = self._name_uplinks(arrivals)
        self._lock_devices(
            {each.device for each in arrivals if each.device and _stream_name(each) is not None}
        )
        accepted = [(each, self._presents[each.device or ""]) for each in arrivals if self._accepts(each)]
        self._load_streams({(present.id, _stream_name(each) or LORA_STREAM) for each, present in accepted})
        rows = [self._message_row(*each) for each in accepted]
        new = self._insert_messages([row for row in rows if row])
        for (arrival, present), row in zip(accepted, rows, strict=True):
            is_new = row is not None and new.pop((row["stream_id"], row["seq"]), False)
            if row:
                self._counts["stored" if is_new else "repeated"] += 1
            self._apply(arrival, present, is_new)
        self._write()

    def _name_uplinks(self, arrivals: Sequence[Arrival]) -> Sequence[Arrival]:
        euis = {each.content.dev_eui for each in arrivals if isinstance(each.content, Uplink)}
        if not euis:
            return arrivals
        enrolled = select(devices.c.dev_eui, devices.c.name).where(devices.c.dev_eui.in_(euis))
        names = {row.dev_eui: row.name for row in self._connection.execute(enrolled)}
        return [_named(arrival, names) for arrival in arrivals]

    def _lock_devices(self, names: set[str]) -> None:
        query = select(devices.c.name, devices.c.revoked, *_PRESENT_COLUMNS).where(devices.c.name.in_(names))
        # Names in one order, and new ones before any lock is held, so that two workers never deadlock.
        if new := names - set(self._connection.scalars(query.with_only_columns(devices.c.name))):
            digests = {digest(name): name for name in new}
            deleted = select(schema.deleted_names.c.digest).where(schema.deleted_names.c.digest.in_(digests))
            self._barred = {digests[each] for each in self._connection.scalars(deleted)}
            known = self._connection.execute(select(func.count()).select_from(devices)).scalar_one()
            if admitted := sorted(new - self._barred)[: max(0, MAX_DEVICES - known)]:
                add_people(self._connection, admitted)
        locked = self._connection.execute(query.order_by(devices.c.id).with_for_update(key_share=True))
        for name, revoked, *values in locked.all():
            if revoked:
                self._barred.add(name)
            else:
                self._presents[name] = Present(*values)

    def _accepts(self, arrival: Arrival) -> bool:
        if arrival.device in self._barred:
            self._counts["set_aside:revoked"] += 1  # Consent may have ended, so nothing of it is kept.
            return False
        if isinstance(arrival.content, Refusal):
            self._refuse(arrival, arrival.content)
        elif arrival.device not in self._presents:
            self._refuse(arrival, Refusal("over_limit", f"the hub already knows {MAX_DEVICES} devices"))
        return arrival.device in self._presents and _stream_name(arrival) is not None

    def _refuse(self, arrival: Arrival, refusal: Refusal) -> None:
        self._counts[f"set_aside:{refusal.reason}"] += 1
        self._refused.append(
            {
                "received_s": arrival.delivery.received_s,
                "device": arrival.device,
                "topic": arrival.delivery.topic[:200],
                "reason": refusal.reason,
                "detail": refusal.detail[:200].replace("\0", ""),
                "payload": arrival.delivery.payload[:SET_ASIDE_BYTES],
            }
        )

    def _load_streams(self, keys: set[tuple[int, str]]) -> None:
        query = select(streams.c.device_id, streams.c.name, *_STREAM_COLUMNS).where(
            streams.c.device_id.in_({device_id for device_id, _ in keys})
        )
        rows = list(self._connection.execute(query).all())
        if new := keys - {(row.device_id, row.name) for row in rows}:
            insert = streams.insert().returning(*query.selected_columns)
            rows += self._connection.execute(insert, [{"device_id": id, "name": name} for id, name in new])
        self._streams = {(id, name): Stream(*values) for id, name, *values in rows if (id, name) in keys}

    def _message_row(self, arrival: Arrival, present: Present) -> dict[str, Any] | None:
        content, delivery = arrival.content, arrival.delivery
        if isinstance(content, Message):
            stream, topic = self._streams[present.id, content.envelope.stream], content.body.topic
            stamp = present.stamp(
                content.envelope, stream.id, delivery.received_s, retained=delivery.retained
            )
            seq, time_s, payload = stamp.seq, stamp.time_s, delivery.payload
        elif isinstance(content, LoraReport):
            stream, topic = self._streams[present.id, LORA_STREAM], content.topic
            seq = int(content.received_at.timestamp() * 1000) * COUNTER_MODULUS + content.counter
            time_s, payload = _report_time_s(content, delivery), msgspec.json.encode(content)
        else:
            return None
        row = {"device_id": present.id, "stream_id": stream.id, "seq": seq, "topic": topic, "time_s": time_s}
        return row | {"received_s": delivery.received_s, "payload": pack(payload)}

    def _insert_messages(self, rows: list[dict[str, Any]]) -> dict[tuple[int, int], bool]:
        """Returns the keys that were not there before."""
        if not rows:
            return {}
        insert = upsert(self._connection, messages).on_conflict_do_nothing()
        inserted = self._connection.execute(insert.returning(messages.c.stream_id, messages.c.seq), rows)
        return dict.fromkeys(inserted.all(), True)

    def _apply(self, arrival: Arrival, present: Present, is_new: bool) -> None:
        content, delivery, now_s = arrival.content, arrival.delivery, arrival.delivery.received_s
        stream = self._streams[present.id, _stream_name(arrival) or LORA_STREAM]
        if isinstance(content, Message):
            stream.receive(content.envelope.seq, now_s)
            if is_new:
                self._apply_message(content, delivery, present, stream.id)
        elif isinstance(content, LoraReport) and is_new:
            self._apply_report(content, delivery, present)
        elif isinstance(content, Status):
            if content.state == "online" and not present.online:
                stream.ask_soon(now_s)
            stream.expect(content.last_seq or 0, now_s)
            if present.take_status(
                content, stream.id, now_s, self._silent_after_s, retained=delivery.retained
            ):
                self._statuses[present.id] = content, delivery
        elif isinstance(content, Dropped):
            stream.give_up(content.first_seq, content.last_seq, now_s)
        elif isinstance(content, Refusal) and content.envelope:
            stream.expect(content.envelope.seq, now_s)
            stream.give_up(content.envelope.seq, content.envelope.seq, now_s)

    def _apply_message(self, message: Message, delivery: Delivery, present: Present, stream_id: int) -> None:
        stamp = present.stamp(message.envelope, stream_id, delivery.received_s, retained=delivery.retained)
        body, track = message.body, (present.id, stamp.source, "mqtt")
        if isinstance(body, Risk):
            present.take_level(stamp, body.level, body.reasons, self._silent_after_s)
            self._trends.add_level(track, stamp.time_s, body.level)
        elif isinstance(body, Vitals):
            present.take_vitals(stamp, body)
            self._add_vitals(track, stamp.time_s, body, heart_rate_of(body), body.rmssd_ms, quality_of(body))
            self._add_pressure(track, stamp.time_s, body)
        elif isinstance(body, Alarm):
            record_alarm(self._connection, present.id, stamp, body, delivery.received_s)
            self._counts[ALARM_REVISION] += 1
            if body.state == "raised" and body.level == 2 != present.level:  # Its `risk` may be held up.
                present.take_level(stamp, body.level, [body.kind], self._silent_after_s)
        elif isinstance(body, Strip):
            key = {"device_id": present.id, "stream_id": stream_id, "alarm_key": body.alarm_id[:64]}
            copy = {"seq": stamp.seq, "time_s": stamp.time_s, "payload": pack(delivery.payload)}
            put(self._connection, schema.strips, key | copy)
            self._counts[ALARM_REVISION] += 1

    def _apply_report(self, report: LoraReport, delivery: Delivery, present: Present) -> None:
        time_s, track = _report_time_s(report, delivery), (present.id, report.source, "lora")
        was_high = present.level == 2
        if (report.systolic_mmhg, report.diastolic_mmhg) != (present.systolic_mmhg, present.diastolic_mmhg):
            self._add_pressure(track, time_s, report)
        present.take_report(report, time_s)
        self._trends.add_level(track, time_s, report.level)
        self._add_vitals(track, time_s, report, report.heart_rate_bpm, None, None)
        if report.alarm or (present.level == 2 and not was_high):  # The alarm's own frame may be lost.
            record_lora_alarm(self._connection, present.id, report, time_s, delivery.received_s)
            self._counts[ALARM_REVISION] += 1

    def _add_vitals(
        self,
        track: Track,
        time_s: float,
        body: Vitals | LoraReport,
        rate_bpm: float | None,
        rmssd_ms: float | None,
        quality: float | None,
    ) -> None:
        self._trends.add_measures(
            track,
            time_s,
            heart_rate_bpm=rate_bpm,
            spo2_percent=body.spo2_percent,
            rmssd_ms=rmssd_ms,
            quality=quality,
        )

    def _add_pressure(self, track: Track, time_s: float, body: Vitals | LoraReport) -> None:
        """Each message repeats the last reading with its age, so the key is the time of the reading."""
        if body.systolic_mmhg is not None and body.diastolic_mmhg is not None:
            self._pressures.append(
                dict(zip(("device_id", "source", "link"), track, strict=True))
                | {"time_s": max(0, round(time_s - (body.pressure_age_s or 0)))}
                | {"systolic_mmhg": body.systolic_mmhg, "diastolic_mmhg": body.diastolic_mmhg}
            )

    def _write(self) -> None:
        connection = self._connection
        _update(connection, devices, self._presents.values())
        _update(connection, streams, self._streams.values())
        self._trends.store(connection)
        if self._pressures:
            connection.execute(upsert(connection, schema.pressures).on_conflict_do_nothing(), self._pressures)
        if self._statuses:
            put(connection, schema.statuses, *(_status_row(id, *each) for id, each in self._statuses.items()))
            record_outcomes(connection, {id: status.control for id, (status, _) in self._statuses.items()})
        if self._refused:
            connection.execute(set_aside.insert(), self._refused)
            newest = select(func.max(set_aside.c.id)).scalar_subquery()
            connection.execute(set_aside.delete().where(set_aside.c.id <= newest - SET_ASIDE_KEPT))
        count_up(connection, self._counts)


def _named(arrival: Arrival, names: dict[str, str]) -> Arrival:
    if not isinstance(uplink := arrival.content, Uplink):
        return arrival
    if name := names.get(uplink.dev_eui):
        return Arrival(arrival.delivery, name, msgspec.structs.replace(uplink.report, device=name))
    advice = f"no device has this DevEUI. Run: pulsegate hub enrol NAME --dev-eui {uplink.dev_eui}"
    return Arrival(arrival.delivery, None, Refusal("unknown_eui", advice))


def _stream_name(arrival: Arrival) -> str | None:
    content = arrival.content
    if isinstance(content, Message | Refusal):
        return content.envelope.stream if content.envelope else None
    return content.stream if isinstance(content, Status | Dropped) else LORA_STREAM


def _report_time_s(report: LoraReport, delivery: Delivery) -> float:
    return max(0, min(report.time.timestamp(), delivery.received_s - report.age_s))


def _status_row(device_id: int, status: Status, delivery: Delivery) -> dict[str, Any]:
    challenge = status.control.challenge if status.control and status.state == "online" else None
    return {"device_id": device_id, "received_s": delivery.received_s, "challenge": challenge} | {
        "payload": pack(delivery.payload)
    }


def _update(connection: Connection, table: Table, records: Iterable[Present | Stream]) -> None:
    rows = [
        {"row_id": each.id} | {name: getattr(each, name) for name in each.__slots__[1:]} for each in records
    ]
    if rows:
        connection.execute(table.update().where(table.c.id == bindparam("row_id")), rows)
