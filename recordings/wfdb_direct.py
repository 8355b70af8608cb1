"""The commonest WFDB records, read without the wfdb library, which takes 0.3 s to load and 4 ms a record.

Those have one segment, a stated length, and one sample of each signal in a frame. Others are the library's.
"""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pulsegate.common.arrays import Floats
from pulsegate.recordings.channels import Channel
from pulsegate.recordings.stored import Load, StoredSignal, parsing

Frames = NDArray[np.int16]
"""A row for each frame, and a column for each signal of one file."""

_RECORD_LINE = re.compile(r"[-\w.]+\s+(?P<count>\d+)\s+(?P<rate>\d+\.?\d*)\s+(?P<length>[1-9]\d*)(?:\s.*)?")
_SIGNAL_LINE = re.compile(
    r"(?P<file>[-\w]+\.\w+)\s+(?P<format>16|212|516)(?:x1)?(?:\+(?P<offset>\d+))?"
    r"\s+(?P<gain>-?\d+\.?\d*(?:e[-+]?\d+)?)(?:\((?P<baseline>-?\d+)\))?(?:/(?P<unit>[-\w^?%/]+))?"
    r"\s+\d+\s+(?P<zero>-?\d+)\s+-?\d+\s+-?\d+\s+\d+(?:\s+(?P<name>[ -~]*))?"
)
_UNSTATED_GAIN = 200.0
_UNUSED_FLAC_BITS = {("FLAC", "PCM_16"): 0, ("FLAC", "PCM_S8"): 8}


class _File(NamedTuple):
    path: Path
    offset: int
    signal_count: int


def read_directly(lines: list[str], folder: Path) -> tuple[list[StoredSignal], Load] | None:
    """The signals that a header's lines list, and how to load them. None if the record is not that simple."""
    record = _RECORD_LINE.fullmatch(lines[0]) if lines else None
    specs = list(filter(None, map(_SIGNAL_LINE.fullmatch, lines[1:])))
    if not record or not 0 < int(record["count"]) == len(specs) == len(lines) - 1:
        return None
    rate_hz, length = float(record["rate"]), int(record["length"])
    signals = [
        StoredSignal(Channel(number, spec["name"] or "", spec["unit"] or "mV"), rate_hz, length)
        for number, spec in enumerate(specs, 1)
    ]
    return signals, partial(_load, specs, folder)


def _load(specs: list[re.Match[str]], folder: Path, index: int, first: int, stop: int) -> Floats:
    spec = specs[index]
    sharing = [other for other in specs if other["file"] == spec["file"]]
    read, missing = _FORMATS[sharing[0]["format"]]
    with parsing("WFDB"):
        file = _File(folder / spec["file"], int(sharing[0]["offset"] or 0), len(sharing))
        counts = read(file, first, stop).reshape(stop - first, len(sharing))[:, sharing.index(spec)]
        samples = counts.astype(np.float32)
        with np.errstate(all="ignore"):
            samples -= int(spec["baseline"] or spec["zero"])
            samples /= float(spec["gain"]) or _UNSTATED_GAIN
    samples[counts == missing] = np.nan
    return samples


def _read_16(file: _File, first: int, stop: int) -> Frames:
    count = (stop - first) * file.signal_count
    return np.fromfile(file.path, "<i2", count, offset=file.offset + 2 * first * file.signal_count)


def _read_212(file: _File, first: int, stop: int) -> Frames:
    """Two samples share three bytes, of which the middle one holds the high bits of both."""
    first_pair, skipped = divmod(first * file.signal_count, 2)
    count = skipped + (stop - first) * file.signal_count
    packed = np.fromfile(file.path, np.uint8, (3 * count + 1) // 2, offset=file.offset + 3 * first_pair)
    low, high, other_low = np.pad(packed, (0, count % 2)).reshape(-1, 3).T.astype(np.int16)
    left_aligned = np.column_stack([high << 12 | low << 4, high >> 4 << 12 | other_low << 4])
    return left_aligned.ravel()[skipped:count] >> 4


def _read_flac(file: _File, first: int, stop: int) -> Frames:
    import soundfile

    with file.path.open("rb", 0) as opened, soundfile.SoundFile(opened.fileno(), closefd=False) as sound:
        unused_bits = _UNUSED_FLAC_BITS[sound.format, sound.subtype]
        if file.offset + first:
            sound.seek(file.offset + first)
        frames: Frames = sound.read(stop - first, "int16")
    return frames >> unused_bits


_FORMATS: dict[str, tuple[Callable[[_File, int, int], Frames], int]] = {
    "16": (_read_16, -(2**15)),
    "212": (_read_212, -(2**11)),
    "516": (_read_flac, -(2**15)),
}
"""How each is read, and its value for a missing sample."""
