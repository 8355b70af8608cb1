"""A recording on disk, whatever its format, as a source of chunks."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from datetime import date, datetime, time, timedelta
from typing import Any, Literal, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from pulsegate.common.arrays import Floats
from pulsegate.sensors.chunks import Chunk, Fault, Heartbeat, Pressure, SignalKind, Tick, Waveform

BLOCK_S = 300.0
FAULT_NAMES: dict[int, str] = {Fault.GAP: "gap", Fault.LEADS_OFF: "leads off", Fault.SATURATED: "saturated"}
RecordingKind = SignalKind | Literal["intervals", "pressures"]
Faults = NDArray[np.uint8]
Samples = tuple[Floats, Faults | None]


@dataclass(frozen=True, kw_only=True)
class Request:
    """What the user said about a file; None leaves it to the file."""

    kind: SignalKind | None = None
    channel: str | None = None
    rate_hz: float | None = None
    wants_intervals: bool = False
    file_name: str = ""
    """Without its ending. It may say what the signal is."""
    on_progress: Callable[[float], None] = lambda share: None
    """Told the share that is parsed, by formats that must be parsed before they can be used."""


@dataclass(frozen=True, kw_only=True)
class Track:
    """One evenly sampled signal, read on demand. A missing sample is NaN."""

    kind: SignalKind
    rate_hz: float
    length: int
    read: Callable[[int, int], Samples]
    """Samples from one index up to another, both within the track."""
    start_s: float = 0.0
    mv_per_unit: float | None = None

    @property
    def end_s(self) -> float:
        return self.start_s + self.length / self.rate_hz

    def between(self, start_s: float, end_s: float) -> Waveform:
        """The samples that the track has in that time; neighbouring spans share none and skip none."""
        first, stop = self._index_at(start_s), self._index_at(end_s)
        samples, faults = self.read(first, stop) if stop > first else (np.empty(0, np.float32), None)
        first_s = self.start_s + first / self.rate_hz
        return Waveform(self.kind, first_s, self.rate_hz, samples, faults, self.mv_per_unit)

    def cut(self, start_s: float, end_s: float) -> "Track":
        """Its part in that time. The times stay as they are."""
        first, stop = self._index_at(start_s), self._index_at(end_s)
        return replace(
            self,
            start_s=self.start_s + first / self.rate_hz,
            length=stop - first,
            read=lambda low, high: self.read(first + low, first + high),
        )

    def _index_at(self, time_s: float) -> int:
        return min(max(math.ceil((time_s - self.start_s) * self.rate_hz - 1e-6), 0), self.length)


SYMPTOM_MARK = "symptom"
"""How the text of a symptom's mark begins. Its note follows."""


@dataclass(frozen=True, slots=True)
class Mark:
    """An annotation in words."""

    time_s: float
    text: str
    duration_s: float | None = None


@dataclass(kw_only=True)
class Recording:
    """The signals chosen from a file, the main one first. It can be iterated more than once."""

    tracks: Sequence[Track] = ()
    beats: Sequence[Heartbeat] = ()
    """In place of tracks, for a file of beat intervals."""
    pressures: Sequence[Pressure] = ()
    """In place of tracks, for a cuff's history."""
    notes: list[str] = field(default_factory=list)
    """What was picked, assumed or repaired, in words for the user."""
    started: datetime | None = None
    """The time of the first sample, if the file says it. It has a time zone only if the file gives one."""
    time_of_day: time | None = None
    """Of the first sample, where the file gives no date."""
    readings: Callable[[float, float], Sequence[Chunk]] = lambda start_s, end_s: ()
    """Pressure, SpO2 and distance readings from one time up to another."""
    marks: Sequence[Mark] = ()
    resources: ExitStack = field(default_factory=ExitStack)

    @property
    def kind(self) -> RecordingKind:
        return self.tracks[0].kind if self.tracks else "intervals" if self.beats else "pressures"

    @property
    def signals(self) -> frozenset[SignalKind]:
        """Beats that a sensor has timed are judged as a pulse is."""
        return frozenset(["ppg"] if self.beats else (track.kind for track in self.tracks))

    @property
    def rate_hz(self) -> float | None:
        return self.tracks[0].rate_hz if self.tracks else None

    @property
    def duration_s(self) -> float:
        return (
            max(track.end_s for track in self.tracks)
            if self.tracks
            else (self.beats or self.pressures)[-1].time_s
        )

    def between(self, start_s: float, end_s: float) -> "Recording | None":
        """What it holds in that time, timed from `start_s`; None if nothing. The file stays this one's."""
        tracks = [track for track in (track.cut(start_s, end_s) for track in self.tracks) if track.length]

        def readings(low_s: float, high_s: float) -> list[Chunk]:
            found = self.readings(start_s + low_s, min(start_s + high_s, end_s))
            return [moved(reading, -start_s) for reading in found]

        def part(timed: Sequence[_Timed]) -> list[_Timed]:
            return [moved(one, -start_s) for one in timed if start_s <= one.time_s < end_s]

        cut = Recording(
            tracks=[moved(track, -start_s) for track in tracks],
            beats=part(self.beats),
            pressures=part(self.pressures),
            marks=part(self.marks),
            readings=readings,
            started=self.started and self.started + timedelta(seconds=start_s),
            time_of_day=self.time_of_day
            and (datetime.combine(date.min, self.time_of_day) + timedelta(seconds=start_s)).time(),
        )
        return cut if cut.tracks or cut.beats or cut.pressures else None

    def blocks(self, block_s: float) -> Iterator[Chunk]:
        """Every signal's part of each `block_s` seconds in turn."""
        if self.beats:
            yield from self.readings(0, self.duration_s)
            yield from self.beats
            yield Tick(self.duration_s)
        for number in range(math.ceil(self.duration_s / block_s) if self.tracks else 0):
            yield from self.readings(number * block_s, (number + 1) * block_s)
            for track in self.tracks:
                block = track.between(number * block_s, (number + 1) * block_s)
                if len(block.samples):
                    yield block

    def __iter__(self) -> Iterator[Chunk]:
        return self.blocks(BLOCK_S)

    def close(self) -> None:
        self.resources.close()

    def __enter__(self) -> "Recording":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


Opener = Callable[[], Recording]
_Timed = TypeVar("_Timed", Heartbeat, Pressure, Mark)
_Movable = TypeVar("_Movable", bound=Chunk | Track | Mark)


def moved(one: _Movable, by_s: float) -> _Movable:
    """The same, that much later."""
    name = "start_s" if isinstance(one, Waveform | Track) else "time_s"
    return replace(cast(Any, one), **{name: getattr(one, name) + by_s}) if by_s else one


def describe_gaps(count: int, lost_s: float) -> str:
    return f"It has {count} gap{'s' * (count > 1)}, {lost_s:.1f} s in all."
