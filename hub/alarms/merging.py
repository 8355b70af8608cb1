"""Makes one record of each event, in whatever order its messages arrive, and by whichever links."""

from collections.abc import Callable, Sequence

from pulsegate.gateway.protocol.lora_frame import LoraReport, age_rounding_s
from pulsegate.gateway.protocol.messages import Alarm, Envelope
from pulsegate.hub.alarms.known import KnownAlarm, Register
from pulsegate.hub.alarms.matching import (
    find_continued,
    find_raised,
    is_told_by_radio,
    may_stand_for,
    was_open_at,
)
from pulsegate.hub.ingest.present import Stamp

_TOLD_BY_DEVICE = ("origin", "kind", "reason", "stream", "key", "raised_seq", "stated_s")
_WHEN = ("onset_s", "raised_s", "slack_s", "dating")
_ACKNOWLEDGEMENT = ("acknowledged_s", "acknowledged_by", "note")


def take_message(
    register: Register, envelope: Envelope, stamp: Stamp, message: Alarm, received_s: float
) -> tuple[KnownAlarm, bool]:
    """The record that the message is about, and whether it is new. A new one is not yet in the register."""
    onset_s = max(0, stamp.time_s + min(0, message.onset_offset_s))
    is_raised = message.state == "raised"
    told = KnownAlarm(
        device=envelope.device,
        origin="mqtt",
        source=envelope.source,
        kind=message.kind,
        level=message.level,
        reason=message.reason[:200],
        onset_s=onset_s,
        raised_s=stamp.time_s if is_raised else onset_s,
        received_s=received_s,
        cleared_s=stamp.time_s if message.state == "cleared" else None,
        acknowledged_s=stamp.time_s if message.state == "acknowledged" else None,
        stream=envelope.stream,
        key=message.id,
        raised_seq=envelope.seq if is_raised else None,
        stated_s=envelope.time.timestamp(),
        dating=stamp.dating,
    )
    # Release 0.1.0, which sends no `elapsed_s`, may use a seq twice.
    if message.state == "cleared" and envelope.elapsed_s is not None:
        told.cleared_at = envelope.stream, envelope.seq
    same_key = register.shelves[told.device].by_key.get(told.key)
    if not same_key:
        return told, True
    known = find_raised(same_key, told) if is_raised else find_continued(same_key, told, envelope.seq)
    if known:
        _add_news(register, known, told)
    return known or told, known is None


def take_frame(register: Register, report: LoraReport, time_s: float, received_s: float) -> KnownAlarm | None:
    """The alarm in a LoRa report, unless it is known. It is not yet in the register."""
    kind = (report.reason or "other")[:64]
    heard = KnownAlarm(
        device=report.device,
        origin="lora",
        source=report.source,
        kind=kind,
        level=None if kind == "no_signal" else report.level,
        reason=kind,
        onset_s=time_s,
        raised_s=time_s,
        received_s=received_s,
        key=str(report.counter),
        slack_s=age_rounding_s(report.age_s),
        lora_counter=report.counter,
    )
    on_air_s, shelf = time_s + report.age_s, register.shelves[report.device]
    same = [known for known in shelf.all.values() if is_told_by_radio(known, heard, on_air_s)]
    if not same:
        return heard
    known = min(same, key=lambda each: (each.lora_counter is None, abs(each.raised_s - time_s)))
    if known.lora_counter is None:
        known.lora_counter = report.counter
        register.note_change(known)
    return None


def replace_stand_ins(
    register: Register, alarms: Sequence[KnownAlarm], is_undatable: Callable[[KnownAlarm], bool]
) -> list[KnownAlarm]:
    """Each of one device's alarms that has a stand-in takes its record. Returns the others.

    Those that are known to be past, but not when, pair off with the stand-ins that are left, in order.
    """
    left = sorted(alarms, key=lambda alarm: (alarm.raised_s, alarm.id), reverse=True)
    for is_by_time in (True, False):
        unmatched = []
        for alarm in left:
            stand_ins = [
                stand_in
                for stand_in in register.shelves[alarm.device].stand_ins.values()
                if may_stand_for(stand_in, alarm)
                and (was_open_at(alarm, stand_in) if is_by_time else is_undatable(alarm))
            ]
            if not stand_ins:
                unmatched.append(alarm)
                continue
            choose = min if is_by_time else max
            _take_record(register, choose(stand_ins, key=lambda each: each.raised_s), alarm, is_by_time)
        left = unmatched
    return left


def take_copy(register: Register, stored: KnownAlarm) -> None:
    """Take in what the database holds. Either side may have gone on without the other."""
    known = register.by_id.get(stored.id)
    if known and known.revision >= stored.revision:
        if stored.acknowledged_by and not known.acknowledged_by:
            _copy(stored, known, _ACKNOWLEDGEMENT)
            register.note_change(known)
        return
    if twin := None if known else _find_twin(register, stored):
        register.strike(twin)
    register.shelve(stored)
    if other := known or twin:
        stored.pages = max(stored.pages, other.pages)
        _add_news(register, stored, other)
    if twin and twin.pages:
        _copy(twin, stored, ("page_at_s", "owed"))
        register.note_change(stored)


def _find_twin(register: Register, stored: KnownAlarm) -> KnownAlarm | None:
    """A record of the same alarm that was made while this one was not in memory."""
    for twin in register.shelves[stored.device].by_key.get(stored.key, ()) if stored.origin == "mqtt" else ():
        if twin.id > stored.id and (
            find_raised([stored], twin) if twin.raised_seq else find_continued([stored], twin)
        ):
            return twin
    return None


def _add_news(register: Register, known: KnownAlarm, told: KnownAlarm) -> None:
    before = known.raised_seq, known.cleared_s, known.acknowledged_s, known.acknowledged_by
    if told.raised_seq and known.raised_seq is None:
        # What release 0.1.0 stored has no `stated_s`, and keeps the times that it was given then.
        _copy(told, known, (*_TOLD_BY_DEVICE, *(_WHEN if known.stated_s else ())))
    if told.cleared_s is not None:
        known.cleared_s = max(told.cleared_s, known.raised_s)
    known.cleared_at = known.cleared_at or told.cleared_at
    if told.acknowledged_s and (
        known.acknowledged_s is None or (told.acknowledged_by and not known.acknowledged_by)
    ):
        _copy(told, known, _ACKNOWLEDGEMENT)
    if before != (known.raised_seq, known.cleared_s, known.acknowledged_s, known.acknowledged_by):
        register.note_change(known)


def _take_record(register: Register, stand_in: KnownAlarm, alarm: KnownAlarm, has_true_times: bool) -> None:
    """The stand-in's id stays, because a page may link to it."""
    if alarm.id:
        register.strike(alarm)
    register.forget(stand_in)
    _copy(alarm, stand_in, (*_TOLD_BY_DEVICE, *(_WHEN if has_true_times else ())))
    if alarm.lora_counter is not None:
        stand_in.lora_counter = alarm.lora_counter
    stand_in.cleared_s = None
    register.shelve(stand_in)
    _add_news(register, stand_in, alarm)
    register.note_change(stand_in)


def _copy(source: KnownAlarm, target: KnownAlarm, names: Sequence[str]) -> None:
    for name in names:
        setattr(target, name, getattr(source, name))
