"""ISHNE Holter files: a fixed header, then the leads' 16-bit samples in turn."""

import struct
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import numpy as np

from pulsegate.common.arrays import Floats
from pulsegate.common.errors import InputError
from pulsegate.recordings.channels import Channel
from pulsegate.recordings.recording import Recording, Request
from pulsegate.recordings.stored import StoredSignal, from_stored

_HEADER = struct.Struct("<22x i 112x 3h 6x 3h h 12h 24x 12h 42x h 248x")
"""Where the samples start; the date and time; the number of leads, their codes and nV a count; the rate."""
_LEADS = dict(
    enumerate(["X", "Y", "Z", "I", "II", "III", "aVR", "aVL", "aVF", "V1", "V2", "V3", "V4", "V5", "V6"], 2)
)
_LEAD_FAULT = -32768


def open_ishne(path: Path, request: Request) -> Recording:
    with path.open("rb") as file:
        header = file.read(_HEADER.size).ljust(_HEADER.size, b"\0")
    offset, day, month, year, hour, minute, second, count, *of_leads, rate_hz = _HEADER.unpack(header)
    if not (1 <= count <= 12 and rate_hz > 0 and _HEADER.size <= offset <= path.stat().st_size):
        raise InputError("it is damaged, cut short or no ISHNE file.")
    # Writers disagree on whether the header counts the samples of one lead or of all, so the size decides.
    length = (path.stat().st_size - offset) // (2 * count)
    codes, nanovolts = of_leads[:count], of_leads[12 : 12 + count]

    def load(index: int, first: int, stop: int) -> Floats:
        frames = np.fromfile(path, "<i2", (stop - first) * count, offset=offset + 2 * first * count)
        counts = frames[index::count]
        scale = nanovolts[index] / 1e6 if nanovolts[index] > 0 else 1
        return np.where(counts == _LEAD_FAULT, np.nan, counts * scale).astype(np.float32)

    signals = [
        StoredSignal(
            Channel(n + 1, f"ECG {_LEADS.get(code, '')}".strip(), "mV" * (nanovolts[n] > 0)), rate_hz, length
        )
        for n, code in enumerate(codes)
    ]
    recording = from_stored(signals, load, request)
    with suppress(ValueError):
        recording.started = datetime(year, month, day, hour, minute, second)  # noqa: DTZ001 It has no time zone.
    return recording
