"""Stores a batch of arrivals in one transaction.

A batch first locks the rows of its devices. All that follows is per device, so several workers can run.
"""

import json
import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import msgspec
from sqlalchemy import Connection, Table, func, select

from pulsegate.gateway.protocol.lora_frame import COUNTER_MODULUS, LoraReport
from pulsegate.gateway.protocol.messages import Alarm, EarlierPressure, Risk, Strip, Vitals
from pulsegate.gateway.protocol.status import Dropped, Status
from pulsegate.gateway.protocol.wire import Message
from pulsegate.hub.commands import clear_inherited_settings, record_outcomes
from pulsegate.hub.ingest.arrivals import Arrival, Delivery, Refusal, read_delivery, stream_ends
from pulsegate.hub.ingest.gaps import Stream
from pulsegate.hub.ingest.lorawan import Uplink
from pulsegate.hub.ingest.present import Present, Stamp, heart_rate_of, quality_of, report_time_s, stamp_of
from pulsegate.hub.ingest.repeats import Verdict, insert_messages
from pulsegate.hub.ingest.senders import MAX_DEVICES, Sender, find_deleted, load_streams, lock_senders
from pulsegate.hub.ingest.strips import keep_strip
from pulsegate.hub.ingest.trends import Track, TrendSums
from pulsegate.hub.store import schema
from pulsegate.hub.store.bulk import insert_rows, update_rows
from pulsegate.hub.store.database import ALARM_REVISION, Database, Upsert, count_up, is_out_of_order, upsert
from pulsegate.hub.store.erasure import names_in
from pulsegate.hub.store.payloads import pack
from pulsegate.hub.store.schema import devices, set_aside, streams
from pulsegate.hub.store.unsummed import Heart, Unsummed

log = logging.getLogger(__name__)

SET_ASIDE_KEPT = 1000
SET_ASIDE_BYTES = 1000
LORA_STREAM = ""
"""Holds a device's LoRa reports. No journal can have this name."""
_IN_FORCE = ("control", "versions")
"""A last will has neither, and must not wipe them out."""


def store_deliveries(database: Database, deliveries: Sequence[Delivery], silent_after_s: float) -> int:
    """Returns how many could not be stored.

    Raises only while the database is out of order. Then call it again with the same deliveries.
    """

    def store(arrivals: Sequence[Arrival]) -> Exception | None:
        try:
            with database.write() as connection:
                Batch(connection, silent_after_s).store(arrivals)
        except Exception as error:
            if is_out_of_order(error):
                raise
            return error
        return None

    arrivals, unstorable = [arrival for delivery in deliveries if (arrival := read_delivery(delivery))], 0
    if arrivals and store(arrivals):
        for arrival in arrivals:  # Find the one at fault, so that it does not stop the rest.
            if error := store([arrival]):
                log.error("a message could not be stored, and is set aside: %s", type(error).__name__)
                if failure := store([arrival._replace(content=Refusal("unstorable", type(error).__name__))]):
                    raise failure
                unstorable += 1
    return unstorable


class Batch:
    def __init__(self, connection: Connection, silent_after_s: float) -> None:
        self._connection = connection
        self._silent_after_s = silent_after_s
        self._senders: dict[str, Sender] = {}
        self._streams: dict[tuple[str, str], Stream] = {}
        self._trends = TrendSums()
        self._unsummed = Unsummed()
        self._pressures: list[dict[str, Any]] = []
        self._statuses: dict[int, Status] = {}
        self._status_rows: dict[int, dict[str, Any]] = {}
        self._refused: list[dict[str, Any]] = []
        self._counts: Counter[str] = Counter()

    def store(self, arrivals: Sequence[Arrival]) -> None:
        arrivals = self._name_uplinks(arrivals)
        keys = {(each.device, stream) for each in arrivals if each.device for stream in _stream_names(each)}
        self._senders = lock_senders(self._connection, {device for device, _ in keys})
        self._senders = {name: sender for name, sender in self._senders.items() if not sender.revoked}
        self._set_aside_unusable(arrivals)
        keys = {key for key in keys if key[0] in self._senders}
        self._streams = load_streams(self._connection, self._senders, keys)

        accepted = [(each, self._senders[each.device]) for each in arrivals if each.device in self._senders]
        stamps = [self._stamp(*each) for each in accepted]
        rows = [self._message_row(*each, stamp) for each, stamp in zip(accepted, stamps, strict=True)]
        verdicts = iter(insert_messages(self._connection, [row for row in rows if row]))
        for (arrival, sender), stamp, row in zip(accepted, stamps, rows, strict=True):
            verdict = next(verdicts) if row else None
            if verdict:
                self._counts["repeated" if verdict == "repeat" else "stored"] += 1
            self._apply(arrival, sender, stamp, verdict)
        self._write()

    def _name_uplinks(self, arrivals: Sequence[Arrival]) -> Sequence[Arrival]:
        euis = {each.content.dev_eui for each in arrivals if isinstance(each.content, Uplink)}
        if not euis:
            return arrivals
        enrolled = select(devices.c.dev_eui, devices.c.name).where(devices.c.dev_eui.in_(euis))
        names = {row.dev_eui: row.name for row in self._connection.execute(enrolled)}
        return [_named(arrival, names) for arrival in arrivals]

    def _set_aside_unusable(self, arrivals: Sequence[Arrival]) -> None:
        """Consent may have ended, so nothing is kept that names a revoked or deleted device."""
        unusable = [
            (each, names_in(each.delivery.topic, each.delivery.payload[:SET_ASIDE_BYTES]))
            for each in arrivals
            if isinstance(each.content, Refusal) or each.device not in self._senders
        ]
        if not unusable:
            return
        named = {name for _, names in unusable for name in names}
        revoked = select(devices.c.name).where(devices.c.name.in_(named), devices.c.revoked)
        barred = find_deleted(self._connection, named) | set(self._connection.scalars(revoked))
        over_limit = Refusal("over_limit", f"the hub already knows {MAX_DEVICES} devices")
        for arrival, names in unusable:
            if names & barred:
                self._counts["set_aside:revoked"] += 1
            else:
                self._refuse(arrival, arrival.content if isinstance(arrival.content, Refusal) else over_limit)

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

    def _stamp(self, arrival: Arrival, sender: Sender) -> Stamp | None:
        content, delivery = arrival.content, arrival.delivery
        if not isinstance(content, Message):
            return None
        stream_id = self._streams[sender.name, content.envelope.stream].id
        return stamp_of(
            content.envelope, stream_id, sender.clock, delivery.received_s, retained=delivery.retained
        )

    def _message_row(self, arrival: Arrival, sender: Sender, stamp: Stamp | None) -> dict[str, Any] | None:
        content, delivery = arrival.content, arrival.delivery
        if isinstance(content, Message) and stamp:
            stream_id, topic = stamp.stream_id, content.body.topic
            seq, time_s, payload = stamp.seq, stamp.time_s, delivery.payload
        elif isinstance(content, LoraReport):
            stream_id, topic = self._streams[sender.name, LORA_STREAM].id, content.topic
            seq = int(content.received_at.timestamp() * 1000) * COUNTER_MODULUS + content.counter
            time_s, payload = report_time_s(content, delivery.received_s), msgspec.json.encode(content)
        else:
            return None
        if sender.erasure and sender.erasure.covers(content, time_s, delivery.received_s):
            self._counts["set_aside:revoked"] += 1
            return None
        return {
            "device_id": sender.present.id,
            "stream_id": stream_id,
            "seq": seq,
            "topic": topic,
            "time_s": time_s,
            "received_s": delivery.received_s,
            "payload": payload,
        }

    def _apply(self, arrival: Arrival, sender: Sender, stamp: Stamp | None, verdict: Verdict | None) -> None:
        content, delivery, now_s = arrival.content, arrival.delivery, arrival.delivery.received_s
        is_new = verdict in ("new", "differs")
        if isinstance(content, Message) and stamp:
            stream = self._streams[sender.name, content.envelope.stream]
            if verdict == "differs":
                stream.rewind(stamp.seq, now_s)
            stream.receive(stamp.seq, now_s)
            if is_new:
                self._apply_message(content, delivery, sender.present, stamp)
        elif isinstance(content, LoraReport) and is_new:
            self._apply_report(content, delivery, sender.present)
        elif isinstance(content, Status):
            self._apply_status(content, delivery, sender)
        elif isinstance(content, Dropped):
            self._streams[sender.name, content.stream].give_up(content.first_seq, content.last_seq, now_s)
        elif isinstance(content, Refusal) and content.envelope:
            stream = self._streams[sender.name, content.envelope.stream]
            stream.expect(content.envelope.seq, now_s)
            stream.give_up(content.envelope.seq, content.envelope.seq, now_s)

    def _apply_status(self, status: Status, delivery: Delivery, sender: Sender) -> None:
        present, now_s = sender.present, delivery.received_s
        if (
            sender.erasure
            and delivery.retained
            and (not status.time or status.time.timestamp() < sender.erasure.until_s)
        ):
            return  # The broker has kept the deleted person's.
        for name, last_seq in stream_ends(status).items():
            stream = self._streams[sender.name, name]
            if status.state == "online" and not present.online:
                stream.ask_soon(now_s)
            stream.expect(last_seq, now_s)
        if present.take_status(
            status, self._streams[sender.name, status.stream].id, now_s, self._silent_after_s
        ):
            row, earlier = _status_row(present.id, status, delivery), self._status_rows.get(present.id, {})
            self._statuses[present.id] = status
            self._status_rows[present.id] = row | {name: row[name] or earlier.get(name) for name in _IN_FORCE}
            if sender.erasure and status.control and status.control.challenge:
                clear_inherited_settings(
                    self._connection, present.id, status.control.settings_revision, now_s
                )

    def _apply_message(self, message: Message, delivery: Delivery, present: Present, stamp: Stamp) -> None:
        body, track = message.body, (present.id, stamp.source, "mqtt")
        heart = Heart(present.id, stamp.source)
        if isinstance(body, Risk):
            present.take_level(stamp, body.level, body.reasons, self._silent_after_s)
            self._trends.add_level(track, stamp.time_s, body.level)
        elif isinstance(body, Vitals):
            present.take_vitals(stamp, body)
            self._add_vitals(track, stamp.time_s, body, heart_rate_of(body), body.rmssd_ms, quality_of(body))
            self._add_pressure(track, stamp.time_s, body)
            if body.log:
                self._unsummed.add_log(heart, stamp.time_s, body.log, delivery.received_s)
        elif isinstance(body, Alarm):
            present.take_alarm(stamp, body, self._silent_after_s)
            self._counts[ALARM_REVISION] += 1
        elif isinstance(body, Strip):
            place, times_s = (stamp.stream_id, stamp.seq), (stamp.time_s, delivery.received_s)
            keep_strip(self._connection, heart, place, *times_s, body, delivery.payload)
            self._counts[ALARM_REVISION] += 1

    def _apply_report(self, report: LoraReport, delivery: Delivery, present: Present) -> None:
        time_s, track = report_time_s(report, delivery.received_s), (present.id, report.source, "lora")
        if (report.systolic_mmhg, report.diastolic_mmhg) != (present.systolic_mmhg, present.diastolic_mmhg):
            self._add_pressure(track, time_s, report)
        present.take_report(report, time_s)
        self._trends.add_level(track, time_s, report.level)
        self._add_vitals(track, time_s, report, report.heart_rate_bpm, None, None)
        self._counts[ALARM_REVISION] += report.level == 2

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
        readings = list(body.earlier_pressures) if isinstance(body, Vitals) else []
        if body.systolic_mmhg is not None and body.diastolic_mmhg is not None:
            readings.append(
                EarlierPressure(-(body.pressure_age_s or 0), body.systolic_mmhg, body.diastolic_mmhg)
            )
        self._pressures += [
            dict(zip(("device_id", "source", "link"), track, strict=True))
            | {"time_s": max(0, round(time_s + one.offset_s))}
            | {"systolic_mmhg": one.systolic_mmhg, "diastolic_mmhg": one.diastolic_mmhg}
            for one in readings
        ]

    def _write(self) -> None:
        connection = self._connection
        _update(connection, devices, (sender.present for sender in self._senders.values()))
        _update(connection, streams, self._streams.values())
        self._trends.store(connection)
        self._unsummed.store(connection)
        if self._pressures:
            insert_rows(connection, _keeping_the_first(upsert(connection, schema.pressures)), self._pressures)
        if self._statuses:
            rows = list(self._status_rows.values())
            insert_rows(connection, _keeping_what_is_in_force(upsert(connection, schema.statuses)), rows)
            record_outcomes(connection, self._statuses)
        if self._refused:
            connection.execute(set_aside.insert(), self._refused)
            newest = select(func.max(set_aside.c.id)).scalar_subquery()
            connection.execute(set_aside.delete().where(set_aside.c.id <= newest - SET_ASIDE_KEPT))
        count_up(connection, self._counts)


def _named(arrival: Arrival, names: dict[str, str]) -> Arrival:
    if not isinstance(uplink := arrival.content, Uplink):
        return arrival
    if name := names.get(uplink.dev_eui):
        return Arrival(arrival.delivery, name, uplink.report_of(name))
    advice = f"no device has this DevEUI. Run: pulsegate hub enrol NAME --dev-eui {uplink.dev_eui}"
    return Arrival(arrival.delivery, None, Refusal("unknown_eui", advice))


def _stream_names(arrival: Arrival) -> Iterable[str]:
    content = arrival.content
    if isinstance(content, Message | Refusal):
        return [content.envelope.stream] if content.envelope else []
    return stream_ends(content) if isinstance(content, Status | Dropped) else [LORA_STREAM]


def _status_row(device_id: int, status: Status, delivery: Delivery) -> dict[str, Any]:
    challenge = status.control.challenge if status.control and status.state == "online" else None
    return {
        "device_id": device_id,
        "received_s": delivery.received_s,
        "challenge": challenge,
        "payload": pack(delivery.payload),
        "control": status.control and pack(msgspec.json.encode(status.control)),
        "versions": json.dumps(status.versions, sort_keys=True) if status.versions else None,
    }


@cache
def _keeping_the_first(insert: Upsert) -> Upsert:
    return insert.on_conflict_do_nothing()


@cache
def _keeping_what_is_in_force(insert: Upsert) -> Upsert:
    values: dict[str, Any] = {name: insert.excluded[name] for name in ("received_s", "challenge", "payload")}
    for name in _IN_FORCE:
        values[name] = func.coalesce(insert.excluded[name], schema.statuses.c[name])
    return insert.on_conflict_do_update(index_elements=["device_id"], set_=values)


def _update(connection: Connection, table: Table, records: Iterable[Present | Stream]) -> None:
    rows = [
        {"row_id": each.id} | {name: getattr(each, name) for name in each.__slots__[1:]} for each in records
    ]
    if rows:
        update_rows(connection, table, rows)
