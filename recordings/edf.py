"""EDF, EDF+ and BDF files."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import edfio
import numpy as np

from pulsegate.common.arrays import Floats
from pulsegate.common.errors import InputError
from pulsegate.recordings.channels import Channel
from pulsegate.recordings.limits import MAX_BDF_BYTES
from pulsegate.recordings.recording import FAULT_NAMES, Recording, Request, Samples, Track
from pulsegate.recordings.stored import StoredSignal, from_stored, parsing


def open_edf(path: Path, request: Request, *, is_bdf: bool) -> Recording:
    if is_bdf and path.stat().st_size > MAX_BDF_BYTES:
        raise InputError(
            f"it is larger than the limit of {MAX_BDF_BYTES >> 20} MiB for BDF. Convert it to EDF."
        )
    with parsing("EDF"), warnings.catch_warnings(record=True) as complaints:
        warnings.simplefilter("always")
        edf = edfio.read_bdf(path, header_encoding="latin-1") if is_bdf else _map_edf(path)
        if edf.reserved.endswith("+D") and not edf.is_continuous:
            raise InputError("it is a discontinuous EDF+ file. Convert it to EDF+C, as EDFbrowser can.")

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
        recording = from_stored(signals, load, request)
        # Annotations lie all over the file, and only those of pulsegate's own exports are of use.
        annotations = edf.annotations if "pulsegate" in edf.local_recording_identification else ()
    if any("record" in str(complaint.message) for complaint in complaints):
        recording.notes.append("Its length is not what its header says; read what is there.")
    recording.tracks = [_with_faults(track, annotations) for track in recording.tracks]
    return recording


def _map_edf(path: Path) -> edfio.Edf:
    return edfio.read_edf(path, lazy_load_data=True, header_encoding="latin-1")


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
