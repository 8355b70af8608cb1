"""EDF, EDF+ and BDF files."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import edfio
import numpy as np

from pulsegate.common.arrays import Floats
from pulsegate.common.errors import InputError
from pulsegate.recordings.channels import Channel
from pulsegate.recordings.limits import MAX_BDF_BYTES, check_duration
from pulsegate.recordings.recording import FAULT_NAMES, Recording, Request, Samples, Track, describe_gaps
from pulsegate.recordings.stored import Load, StoredSignal, from_stored, parsing


def open_edf(path: Path, request: Request) -> Recording:
    with path.open("rb") as file:
        is_bdf = file.read(1) == b"\xff"
    if is_bdf and path.stat().st_size > MAX_BDF_BYTES:
        raise InputError(
            f"it is larger than the limit of {MAX_BDF_BYTES >> 20} MiB for BDF. Convert it to EDF."
        )
    with parsing("EDF"), warnings.catch_warnings(record=True) as complaints:
        warnings.simplefilter("always")
        edf = edfio.read_bdf(path, header_encoding="latin-1") if is_bdf else _map_edf(path)
        in_memory = edf if is_bdf else None

        def load(index: int, first: int, stop: int) -> Floats:
            with parsing("EDF"), warnings.catch_warnings(action="ignore"):
                # Mapped anew each time, or every page that was read would stay in memory.
                signal = (in_memory or _map_edf(path)).signals[index]
                rate_hz = signal.sampling_frequency
                return signal.get_data_slice(first / rate_hz, stop / rate_hz).astype(np.float32)

        stored: Sequence[edfio.EdfSignal | edfio.BdfSignal] = edf.signals
        signals = [
            StoredSignal(
                Channel(index + 1, signal.label, signal.physical_dimension),
                signal.sampling_frequency,
                signal.samples_per_data_record * edf.num_data_records,
            )
            for index, signal in enumerate(stored)
        ]
        if edf.reserved.endswith("+D"):
            onsets_s = _record_onsets_s(path, edf.num_data_records, sample_bytes=3 if is_bdf else 2)
            recording = _with_breaks(signals, load, onsets_s, edf.data_record_duration, request)
        else:
            recording = from_stored(signals, load, request)
        with suppress(ValueError):  # The date may be withheld.
            recording.started = datetime.combine(edf.startdate, edf.starttime)
        # Annotations lie all over the file, and only those of pulsegate's own exports are of use.
        annotations = edf.annotations if "pulsegate" in edf.local_recording_identification else ()
    if any("record" in str(complaint.message) for complaint in complaints):
        recording.notes.append("Its length is not what its header says; read what is there.")
    recording.tracks = [_with_faults(track, annotations) for track in recording.tracks]
    return recording


def _map_edf(path: Path) -> edfio.Edf:
    return edfio.read_edf(path, lazy_load_data=True, header_encoding="latin-1")


def _record_onsets_s(path: Path, record_count: int, sample_bytes: int) -> Floats:
    """When each data record begins, which the first annotation in it says. edfio does not give that."""
    with path.open("rb") as file:
        count = int(file.read(256)[252:])
        header = file.read(256 * count)
        labels = [header[16 * index : 16 * index + 16].strip() for index in range(count)]
        sizes = [sample_bytes * int(header[216 * count + 8 * index :][:8]) for index in range(count)]
        offset = sum(sizes[: [label[1:] for label in labels].index(b"DF Annotations")])
        onsets_s = []
        for record in range(record_count):
            file.seek(256 * (count + 1) + record * sum(sizes) + offset)
            onsets_s.append(float(file.read(40).partition(b"\x14")[0]))
    return np.array([onset_s - onsets_s[0] for onset_s in onsets_s])


def _with_breaks(
    signals: list[StoredSignal], load: Load, onsets_s: Floats, record_s: float, request: Request
) -> Recording:
    """Each data record at its own time, with missing samples between."""
    breaks_s = np.diff(onsets_s) - record_s
    if not (breaks_s > -0.01 * record_s).all():
        raise InputError("its data records overlap in time, or are out of order.")
    check_duration(onsets_s[-1])

    def load_spread(index: int, first: int, stop: int) -> Floats:
        size, places = signals[index].length // len(onsets_s), np.arange(first, stop)
        starts = np.round(onsets_s * signals[index].rate_hz).astype(np.int64)
        records = np.searchsorted(starts, places, side="right") - 1
        is_stored = places - starts[records] < size
        stored = (records * size + places - starts[records])[is_stored]
        samples = np.full(stop - first, np.nan, np.float32)
        if len(stored):
            samples[is_stored] = load(index, int(stored[0]), int(stored[-1]) + 1)[stored - stored[0]]
        return samples

    spread = [
        replace(signal, length=round(onsets_s[-1] * signal.rate_hz) + signal.length // len(onsets_s))
        for signal in signals
    ]
    recording = from_stored(spread, load_spread, request)
    if len(gaps_s := breaks_s[breaks_s > 0.01 * record_s]):
        recording.notes.append(describe_gaps(len(gaps_s), gaps_s.sum()))
    return recording


def _with_faults(track: Track, annotations: tuple[edfio.EdfAnnotation, ...]) -> Track:
    """EDF has no value for "missing", so `export` marks those spans with annotations."""
    codes = {f"{track.kind} {name}": fault for fault, name in FAULT_NAMES.items()}
    spans = [
        (
            round(note.onset * track.rate_hz),
            round((note.onset + note.duration) * track.rate_hz),
            codes[note.text],
        )
        for note in annotations
        if note.text in codes and note.duration
    ]

    def read(first: int, stop: int) -> Samples:
        samples, _ = track.read(first, stop)
        faults = np.zeros(len(samples), np.uint8)
        for start, end, fault in spans:
            faults[max(start - first, 0) : max(end - first, 0)] = fault
        return np.where(faults, np.float32(np.nan), samples), faults

    return replace(track, read=read) if spans else track
