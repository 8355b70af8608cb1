"""One person's recordings, laid out on one line of time."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, time
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from pulsegate.analysis.clock import DAY_S, Clock, When, seconds_from
from pulsegate.common.errors import InputError
from pulsegate.recordings.channels import KIND_NAMES
from pulsegate.recordings.recording import Recording, Track, moved

SEAM_S = 120.0
"""Files that follow each other within this, as a recorder's clock drifts or its card is changed, are one."""
LONGEST_SERIES_DAYS = 400


class Part(NamedTuple):
    recording: Recording
    offset_s: float = 0.0
    carries_on: bool = False
    """It follows the part before at once, from the same kind of sensor."""

    @property
    def end_s(self) -> float:
        return self.offset_s + self.recording.duration_s


@dataclass(frozen=True)
class Series:
    parts: list[Part]
    started: datetime | None = None
    time_of_day: time | None = None
    notes: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, recording: Recording) -> "Series":
        return cls([Part(recording)], recording.started, recording.time_of_day, recording.notes)

    @classmethod
    def joined(cls, recordings: Mapping[str, Recording]) -> "Series":
        """By their starts where each has its own, and otherwise end to end in the order of their names."""
        names = sorted(recordings, key=_with_numbers_in_order)
        for name in names:
            if recordings[name].kind in ("cuff", "pressures"):
                raise InputError(f"{name} holds {KIND_NAMES[recordings[name].kind]}. Analyse it apart.")
        notes = list(dict.fromkeys(note for name in names for note in _notes_of(name, recordings)))
        starts = {name: started for name in names if (started := recordings[name].started)}
        if len(set(starts.values())) > 1 and len(starts) < len(names):
            undated = next(name for name in names if name not in starts)
            raise InputError(f"{undated} gives no start, while others do, so it has no place among them.")
        if len(starts) < len(names) or len(set(starts.values())) < min(len(names), 2):
            parts = [Part(recordings[names[0]])]
            for name in names[1:]:
                parts.append(Part(recordings[name], parts[-1].end_s))
            notes += ["The files give no starts, so they were put end to end by name."] * (len(names) > 1)
            return cls(parts, notes=notes, files=names)
        any_start = starts[names[0]]
        names.sort(key=lambda name: seconds_from(any_start, starts[name]))
        first, parts = starts[names[0]], [Part(recordings[names[0]])]
        for before, name in pairwise(names):
            offset_s, last = seconds_from(first, starts[name]), parts[-1]
            if offset_s < last.end_s - min(SEAM_S, last.recording.duration_s / 2):
                raise InputError(f"{name} starts before {before} ends, so they can't be one recording.")
            is_alike = _sensors(last.recording) == _sensors(recordings[name])
            parts.append(
                Part(recordings[name], max(offset_s, last.end_s), is_alike and offset_s < last.end_s + SEAM_S)
            )
        if parts[-1].end_s > LONGEST_SERIES_DAYS * DAY_S:
            raise InputError(f"its files span over {LONGEST_SERIES_DAYS} days, the limit. Check their dates.")
        return cls(parts, first, notes=notes, files=names)

    @property
    def clock(self) -> Clock:
        return Clock(self.started, self.time_of_day)

    def window(self, start: When | None, end: When | None) -> "Series":
        """The part between two times, which keeps its place on the line."""
        if start is None and end is None:
            return self
        start_s = 0.0 if start is None else max(self.clock.parse(start), 0.0)
        end_s = math.inf if end is None else self.clock.parse(end, after_s=start_s)
        if end_s <= start_s:
            raise InputError("`end=` must come after `start=`.")
        parts: list[Part] = []
        for recording, offset_s, carries_on in self.parts:
            from_s = max(start_s - offset_s, 0.0)
            if cut := recording.between(from_s, min(end_s - offset_s, recording.duration_s + 1)):
                parts.append(Part(cut, offset_s + from_s, carries_on and bool(parts)))
        if not parts:
            whole = f"{self.clock.stamp(0)} to {self.clock.stamp(self.parts[-1].end_s)}"
            raise InputError(f"it holds nothing in that window. It runs from {whole}, {self.clock.meaning}.")
        return replace(self, parts=parts)

    def sittings(self) -> Iterator[list[Part]]:
        """The parts, in the groups that one Monitor sees."""
        starts = [number for number, part in enumerate(self.parts) if not part.carries_on]
        for first, stop in zip(starts, [*starts[1:], len(self.parts)], strict=True):
            yield self.parts[first:stop]

    def tracks_at(self, time_s: float) -> list[Track]:
        """Those of the part that was being recorded then, or else last before."""
        part = next((part for part in reversed(self.parts) if part.offset_s <= time_s), self.parts[0])
        return [moved(track, part.offset_s) for track in part.recording.tracks]


def _sensors(recording: Recording) -> list[tuple[str, float, float | None]]:
    return [(track.kind, round(track.rate_hz), track.mv_per_unit) for track in recording.tracks]


def _notes_of(name: str, recordings: Mapping[str, Recording]) -> Iterator[str]:
    for note in recordings[name].notes:
        is_shared = all(note in other.notes for other in recordings.values())
        yield note if is_shared else f"{Path(name).name}: {note}"


def _with_numbers_in_order(name: str) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(20), name.casefold())
