"""WFDB records, as PhysioNet publishes them."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import wfdb

from pulsegate.common.arrays import Floats
from pulsegate.common.errors import InputError
from pulsegate.recordings.channels import Channel
from pulsegate.recordings.limits import MAX_WFDB_HEADER_BYTES
from pulsegate.recordings.recording import Recording, Request
from pulsegate.recordings.stored import StoredSignal, from_stored, parsing


def open_wfdb(header_path: Path, request: Request) -> Recording:
    if header_path.stat().st_size > MAX_WFDB_HEADER_BYTES:
        raise InputError(
            f"it is larger than the limit of {MAX_WFDB_HEADER_BYTES >> 20} MiB for a WFDB header."
        )
    name = str(header_path.absolute().with_suffix(""))
    with parsing("WFDB"):
        header = wfdb.rdheader(name, rd_segments=True)
        if not header.n_sig:
            raise InputError("it holds no signal, only a header for annotations.")
        layout = _layout(header)
        frame_count = header.sig_len or wfdb.rdrecord(name, channels=[0], physical=False).sig_len
        per_frame = [count or 1 for count in layout.samps_per_frame]
        signals = [
            StoredSignal(
                Channel(index + 1, signal_name or "", unit or ""),
                float(header.fs * count),
                frame_count * count,
            )
            for index, (signal_name, unit, count) in enumerate(
                zip(layout.sig_name, layout.units, per_frame, strict=True)
            )
        ]

    def load(index: int, first: int, stop: int) -> Floats:
        count = per_frame[index]
        first_frame, stop_frame = (first // count, -(-stop // count)) if header.sig_len else (0, None)
        with parsing("WFDB"), warnings.catch_warnings(action="ignore"):
            record = wfdb.rdrecord(name, first_frame, stop_frame, [index], smooth_frames=False, return_res=32)
            samples = record.e_p_signal[0][first - first_frame * count : stop - first_frame * count]
            return np.asarray(samples, np.float32).reshape(stop - first)

    recording = from_stored(signals, load, request)
    for track in recording.tracks:
        track.read(track.length - 1, track.length)  # A missing or cut signal file fails now, not midway.
    return recording


def _layout(header: Any) -> Any:
    """The header that lists the signals: in a record of several segments, that of the first."""
    if isinstance(header, wfdb.MultiRecord):
        return next(segment for segment in header.segments if segment is not None)
    return header
