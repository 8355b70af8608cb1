"""The ECG of any minute: what the hub holds of it, and asking the device for the rest."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import msgspec
import numpy as np
from pydantic import BaseModel, Field
from sqlalchemy import Connection, func, select

from pulsegate.analysis.result import Beats
from pulsegate.analysis.wording import episode_name
from pulsegate.common.arrays import Floats
from pulsegate.common.errors import InputError
from pulsegate.gateway.protocol.commands import FetchEcg
from pulsegate.gateway.protocol.messages import Envelope, Strip, Vitals
from pulsegate.hub.commands import ECG, UNANSWERED, commandable, queue, read_control
from pulsegate.hub.ingest.strips import FETCHED_PREFIX
from pulsegate.hub.store.database import Database
from pulsegate.hub.store.payloads import unpack
from pulsegate.hub.store.people import AnyRow, lock_person
from pulsegate.hub.store.schema import commands, messages, strips
from pulsegate.hub.store.unsummed import CONTEXT_S, Heart
from pulsegate.hub.study.logs import episode_rows, joined, read_logs
from pulsegate.hub.views.alarms import Trace
from pulsegate.hub.wording import utc

MINUTE_S = 60
LEAST_PIECE_S = 1.0
MOST_STRIPS = 50
MOST_WAITING = 30
"""A device reports the outcomes of its last 32 commands."""
BASELINE_S = 1.0
HIGHEST_RATE_HZ = 2000
STRIP_DUE_WITHIN_S = 600
"""The answer to the command may overtake the strip."""

State = Literal["held", "not_asked", "waiting", "refused"]


@dataclass(frozen=True)
class Piece:
    start_s: float
    rate_hz: float
    samples: Floats
    """NaN where the signal was missing."""
    mv_per_unit: float | None
    is_raw: bool
    """An alarm's strip is band-passed and resampled."""

    @property
    def end_s(self) -> float:
        return self.start_s + len(self.samples) / self.rate_hz

    def between(self, start_s: float, end_s: float) -> "Piece":
        first, stop = (max(round((at_s - self.start_s) * self.rate_hz), 0) for at_s in (start_s, end_s))
        at_s = self.start_s + first / self.rate_hz
        return Piece(at_s, self.rate_hz, self.samples[first:stop], self.mv_per_unit, self.is_raw)

    def levelled(self) -> Floats:
        """Less the baseline's wander, which would carry a raw trace off the paper."""
        if not self.is_raw:
            return self.samples
        is_known, window = np.isfinite(self.samples), np.hanning(2 * round(BASELINE_S * self.rate_hz) + 1)
        middle = slice(len(window) // 2, len(window) // 2 + len(is_known))
        total, weight = (
            np.convolve(each, window)[middle] for each in (np.nan_to_num(self.samples), is_known)
        )
        levelled: Floats = self.samples - total / np.maximum(weight, 1e-9)
        return levelled


class Ecg(BaseModel):
    start: datetime
    seconds: int
    traces: list[Trace] = Field(description="What the hub holds of that time, with the device's beats.")
    findings: list[str] = Field(description="The kinds of episode in that time, in words, as reviewed.")
    state: State
    detail: str = Field(description="Why it is waited for, or was refused.")
    can_ask: bool = Field(description="Whether the device takes the command at all.")


def read_pieces(connection: Connection, heart: Heart, start_s: float, end_s: float) -> list[Piece]:
    query = select(strips).where(heart.owns(strips), strips.c.end_s > start_s, strips.c.start_s < end_s)
    rows = connection.execute(query.order_by(strips.c.end_s).limit(MOST_STRIPS))
    return without_overlaps([piece.between(start_s, end_s) for row in rows if (piece := piece_of(row))])


def without_overlaps(held: list[Piece]) -> list[Piece]:
    """In order of time. Raw ECG goes before that of an alarm, and a long piece before a short one."""
    pieces: list[Piece] = []
    for piece in sorted(held, key=lambda piece: (not piece.is_raw, piece.start_s - piece.end_s)):
        pieces = sorted([*pieces, *_uncovered(piece, pieces)], key=lambda piece: piece.start_s)
    return pieces


def piece_of(row: AnyRow) -> Piece | None:
    """Of a row of `strips`, from its first sample to its last."""
    strip = msgspec.json.decode(unpack(row.payload), type=Strip)
    samples = np.array(strip.samples, float)
    if not len(known := np.flatnonzero(np.isfinite(samples))) or strip.rate_hz > HIGHEST_RATE_HZ:
        return None
    is_raw = strip.symptom is not None or row.alarm_key.startswith(FETCHED_PREFIX)
    start_s = row.start_s + known[0] / strip.rate_hz
    return Piece(float(start_s), strip.rate_hz, samples[known[0] : known[-1] + 1], strip.mv_per_unit, is_raw)


def _uncovered(piece: Piece, others: list[Piece]) -> Iterator[Piece]:
    """The others are in order of time."""
    starts_s = [piece.start_s, *(other.end_s for other in others)]
    for start_s, end_s in zip(starts_s, [*(other.start_s for other in others), piece.end_s], strict=True):
        part = piece.between(start_s, end_s)
        if part.end_s - part.start_s >= LEAST_PIECE_S:
            yield part


def read_ecg(connection: Connection, person: AnyRow, start_s: float, seconds: int, now_s: float) -> Ecg:
    heart, end_s = Heart.of(person), start_s + seconds
    pieces = read_pieces(connection, heart, start_s, end_s)
    beats = joined(heart, read_logs(connection, heart, start_s, end_s + CONTEXT_S)).beats
    state, detail = _state(connection, person, pieces, start_s, seconds, now_s)
    traces = [_trace(piece, beats) for piece in pieces]
    kinds = dict.fromkeys(row.counted_as for row in episode_rows(connection, heart, start_s, end_s))
    can_ask = not _obstacle(connection, person)
    return Ecg(
        start=utc(start_s),
        seconds=seconds,
        traces=traces,
        findings=[episode_name(kind) for kind in kinds if kind],
        state=state,
        detail=detail,
        can_ask=can_ask,
    )


def fetch_ecg(database: Database, person: AnyRow, start_s: float, seconds: int) -> None:
    """Ask for the minute around that time. The command waits until the minute is over."""
    minute_s, now_s = _minute_around(start_s, seconds), database.clock()
    if start_s > now_s:
        raise InputError("that time has not come yet")
    with database.write() as connection:
        lock_person(connection, person.id)
        if _has_come(connection, person, minute_s):
            return
        if obstacle := _obstacle(connection, person):
            raise InputError(obstacle)
        waiting = select(commands.c.subject).where(
            commands.c.device_id == person.id,
            commands.c.subject.startswith(ECG),
            commands.c.outcome.in_(UNANSWERED),
        )
        if (subject := f"{ECG} {minute_s}") in (subjects := connection.scalars(waiting).all()):
            return
        if len(subjects) >= MOST_WAITING:
            raise InputError(f"{MOST_WAITING} minutes are waiting for this device already. Try again later")
        start = utc(max(0, minute_s + _device_clock_error_s(connection, person, minute_s)))
        command = FetchEcg(f"{FETCHED_PREFIX}{minute_s}", start)
        queue(connection, [person.id], command, subject, max(now_s, minute_s + MINUTE_S + 1))


def _minute_around(start_s: float, seconds: int) -> int:
    return max(0, round(start_s + (seconds - MINUTE_S) / 2))


def _has_come(connection: Connection, person: AnyRow, minute_s: int) -> bool:
    its_strip = select(strips.c.seq).filter_by(device_id=person.id, alarm_key=f"{FETCHED_PREFIX}{minute_s}")
    return connection.scalar(its_strip.limit(1)) is not None


def _state(
    connection: Connection, person: AnyRow, pieces: list[Piece], start_s: float, seconds: int, now_s: float
) -> tuple[State, str]:
    minute_s = _minute_around(start_s, seconds)
    raw_s = sum(piece.end_s - piece.start_s for piece in pieces if piece.is_raw)
    if raw_s > seconds - LEAST_PIECE_S or _has_come(connection, person, minute_s):
        return "held", ""
    if obstacle := _obstacle(connection, person):
        return "refused", obstacle
    asked = select(commands).filter_by(device_id=person.id, subject=f"{ECG} {minute_s}")
    command = connection.execute(asked.order_by(commands.c.id.desc()).limit(1)).first()
    is_on_its_way = command and command.outcome == "done" and now_s - command.created_s < STRIP_DUE_WITHIN_S
    if is_on_its_way or (command and command.outcome in UNANSWERED):
        return "waiting", "" if person.online else "The device is offline. It will send this when it is back"
    if command and command.outcome == "refused":
        return "refused", command.detail
    return "not_asked", ""


def _obstacle(connection: Connection, person: AnyRow) -> str | None:
    if person.source == "replay":
        return "A replay keeps no ECG but the strips of its alarms"
    try:
        commandable(connection, person.name)
    except InputError as error:
        return str(error)
    control = read_control(connection, person.id)
    return (
        "The device must be upgraded before it can send ECG" if control and not control.fetches_ecg else None
    )


def _device_clock_error_s(connection: Connection, person: AnyRow, time_s: float) -> float:
    """The recordings are dated as the messages of that time were, before the hub corrected those."""
    near = select(messages.c.time_s, messages.c.payload).where(
        messages.c.device_id == person.id,
        messages.c.time_s.between(time_s - CONTEXT_S, time_s + MINUTE_S + CONTEXT_S),
        messages.c.topic == Vitals.topic,
    )
    for row in connection.execute(near.order_by(func.abs(messages.c.time_s - time_s - MINUTE_S / 2))).all():
        envelope = msgspec.json.decode(unpack(row.payload), type=Envelope)
        if envelope.source == person.source:
            return float(envelope.time.timestamp() - row.time_s)
    return -float(person.clock_offset_s or 0)


def _trace(piece: Piece, beats: Beats) -> Trace:
    own = slice(*(bisect_left(beats.time_s, at_s) for at_s in (piece.start_s, piece.end_s)))
    samples = piece.levelled()
    return Trace(
        start=utc(piece.start_s),
        rate_hz=piece.rate_hz,
        samples=np.where(
            np.isnan(samples), np.array(None), np.nan_to_num(samples).round().astype(int)
        ).tolist(),
        mv_per_unit=piece.mv_per_unit,
        beat_times_s=[round(time_s - piece.start_s, 3) for time_s in beats.time_s[own]],
        beat_labels=list(beats.label[own]),
    )
