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
from pulsegate.recordings.edf_notes import lasting_marks, record_onsets_s
from pulsegate.recordings.limits import MAX_BDF_BYTES, check_duration
from pulsegate.recordings.recording import (
    FAULT_NAMES,
    Mark,
    Recording,
    Request,
    Samples,
    Track,
    describe_gaps,
)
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
            onsets_s = record_onsets_s(path, edf.num_data_records)
            recording = _with_breaks(signals, load, onsets_s, edf.data_record_duration, request)
        else:
            recording = from_stored(signals, load, request)
        beginning = in_memory or _beginning(path, edf)
        with suppress(ValueError):  # The date may be withheld.
            recording.started = datetime.combine(beginning.startdate, beginning.starttime)
        # Only the annotations of pulsegate's own exports are of use.
        is_own = "pulsegate" in edf.local_recording_identification and "DF+" in edf.reserved
        marks = list(lasting_marks(path, edf.num_data_records)) if is_own else []
    if any("record" in str(complaint.message) for complaint in complaints):
        recording.notes.append("Its length is not what its header says; read what is there.")
    recording.tracks = [_with_faults(track, marks) for track in recording.tracks]
    return recording


def _map_edf(path: Path) -> edfio.Edf:
    return edfio.read_edf(path, lazy_load_data=True, header_encoding="latin-1")


def _beginning(path: Path, edf: edfio.Edf | edfio.Bdf) -> edfio.Edf:
    """Cut after the first record. To tell the start, edfio goes through all that it is given."""
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        size = edf.bytes_in_header_record + path.stat().st_size // max(edf.num_data_records, 1)
        return edfio.read_edf(file.read(size), header_encoding="latin-1")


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


def _with_faults(track: Track, marks: list[Mark]) -> Track:
    """EDF has no value for "missing", so `export` marks those spans with annotations."""
    codes = {f"{track.kind} {name}": fault for fault, name in FAULT_NAMES.items()}
    spans = np.array(
        [
            (
                round(mark.time_s * track.rate_hz),
                round((mark.time_s + mark.duration_s) * track.rate_hz),
                codes[mark.text],
            )
            for mark in marks
            if mark.text in codes and mark.duration_s
        ]
    )

    def read(first: int, stop: int) -> Samples:
        samples, _ = track.read(first, stop)
        faults = np.zeros(len(samples), np.uint8)
        for start, end, fault in spans[(spans[:, 0] < stop) & (spans[:, 1] > first)].tolist():
            faults[max(start - first, 0) : end - first] = fault
        return np.where(faults, np.float32(np.nan), samples), faults

    return replace(track, read=read) if len(spans) else track
