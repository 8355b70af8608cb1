"""Opening one of pulsegate's own recordings."""

import math
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np

from pulsegate.common.errors import InputError
from pulsegate.recordings.channels import KIND_NAMES, Channel, find
from pulsegate.recordings.raw_format import Frame, Stretch, read_frame, scan
from pulsegate.recordings.recording import Mark, Recording, Request, Samples, Track
from pulsegate.recordings.stored import parsing
from pulsegate.sensors.chunks import Fault, Heartbeat, Reading, SignalKind


class _Index:
    """Which frame holds which time, and what the file holds as a whole."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.first: dict[SignalKind, Stretch] = {}
        self.end_s: dict[SignalKind, float] = {}
        self.marks: list[Mark] = []
        self.beats: list[Heartbeat] = []
        self.last: Frame | None = None
        self.is_damaged = False
        spans = []
        for offset, frame in scan(file):
            if frame is None:
                self.is_damaged = True
                continue
            self.last = frame
            self.marks += frame.marks
            self.beats += frame.beats
            times_s = [frame.time_s, *(reading.time_s for reading in frame.readings)]
            for stretch in frame.stretches:
                self.first.setdefault(stretch.kind, stretch)
                self.end_s[stretch.kind] = stretch.start_s + stretch.length / stretch.rate_hz
                times_s += [stretch.start_s, self.end_s[stretch.kind]]
            spans.append((offset, min(times_s), max(times_s)))
        self._spans = np.array(spans).reshape(-1, 3)
        starts_s = [stretch.start_s for stretch in self.first.values()] or [
            beat.time_s for beat in self.beats
        ]
        self.origin_s = min(starts_s, default=0.0)

    def track(self, kind: SignalKind) -> Track:
        first = self.first[kind]
        return Track(
            kind=kind,
            rate_hz=first.rate_hz,
            length=max(round((self.end_s[kind] - first.start_s) * first.rate_hz), 0),
            read=partial(self._samples, first),
            start_s=first.start_s - self.origin_s,
            mv_per_unit=first.mv_per_unit,
        )

    def readings(self, start_s: float, end_s: float) -> list[Reading]:
        """Those from before the first sample, as a cuff's memory has, come with the first stretch."""
        start_s = start_s or -math.inf
        found = (
            replace(reading, time_s=reading.time_s - self.origin_s)
            for frame in self._frames(start_s + self.origin_s, end_s + self.origin_s)
            for reading in frame.readings
        )
        return sorted(
            (reading for reading in found if start_s <= reading.time_s < end_s), key=lambda r: r.time_s
        )

    def _samples(self, origin: Stretch, first: int, stop: int) -> Samples:
        samples = np.full(stop - first, np.nan, np.float32)
        faults = np.full(stop - first, Fault.GAP, np.uint8)
        for frame in self._frames(
            origin.start_s + first / origin.rate_hz, origin.start_s + stop / origin.rate_hz
        ):
            for stretch in frame.stretches:
                at = round((stretch.start_s - origin.start_s) * origin.rate_hz) - first
                if stretch.kind == origin.kind and -stretch.length < at < len(samples):
                    with parsing("pulsegate"):
                        waveform = stretch.unpack()
                    assert waveform.faults is not None
                    part, place = (
                        slice(max(-at, 0), len(samples) - at),
                        slice(max(at, 0), at + stretch.length),
                    )
                    samples[place], faults[place] = waveform.samples[part], waveform.faults[part]
        return samples, faults

    def _frames(self, start_s: float, end_s: float) -> Iterator[Frame]:
        offsets, firsts_s, lasts_s = self._spans.T
        frames = (
            read_frame(self._file, int(offset))
            for offset in offsets[(firsts_s <= end_s) & (lasts_s >= start_s)]
        )
        return filter(None, frames)


def open_raw(path: Path, request: Request) -> Recording:
    with ExitStack() as resources:
        index = _Index(resources.enter_context(path.open("rb")))
        kinds = [kind for kind in KIND_NAMES if kind in index.first and request.kind in (None, kind)]
        beats = index.beats if not kinds and request.kind in (None, "ppg") else []
        if not (kinds or beats) or index.last is None:
            raise InputError(f"it holds no {request.kind or 'waveform'} samples.")
        if kinds and request.channel is not None:
            channels = [Channel(number, kind) for number, kind in enumerate(kinds, start=1)]
            kinds = [kinds[find(channels, request.channel).number - 1]]
        notes = [f"Read its {' and '.join(KIND_NAMES[kind] for kind in kinds) or 'beats'}."]
        if index.is_damaged:
            notes.append("Part of it is damaged, as after a power cut; the rest was read.")
        return Recording(
            tracks=[index.track(kind) for kind in kinds],
            beats=[replace(beat, time_s=beat.time_s - index.origin_s) for beat in beats],
            notes=notes,
            # The last frame knows best: a Pi's clock is often set some time after it starts.
            started=(index.last.date - timedelta(seconds=index.last.time_s - index.origin_s)).astimezone(),
            readings=index.readings,
            marks=[replace(mark, time_s=max(mark.time_s - index.origin_s, 0)) for mark in index.marks],
            resources=resources.pop_all(),
        )
