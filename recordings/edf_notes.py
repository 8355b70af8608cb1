"""What is needed of an EDF+ file's annotations, a few records at a time.

edfio gives no record's time, and parses all annotations at once, which takes 60 MB for a day of beats.
"""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pulsegate.common.arrays import Floats
from pulsegate.recordings.recording import Mark

_BYTES_AT_ONCE = 2**22
_LASTING = re.compile(rb"\x15([\d.]+)\x14([^\x14]*)\x14")


def record_onsets_s(path: Path, record_count: int) -> Floats:
    """When each data record begins, which the first annotation in it says."""
    records = (record for block in _blocks(path, record_count) for record in block.tolist())
    onsets_s = np.fromiter((float(record.partition(b"\x14")[0]) for record in records), float)
    return np.asarray(onsets_s - onsets_s[0])


def lasting_marks(path: Path, record_count: int) -> Iterator[Mark]:
    """The annotations that have a duration, in a file that `export` wrote."""
    for block in _blocks(path, record_count):
        text = block.tobytes()
        for found in _LASTING.finditer(text):
            onset = text[text.rfind(b"\0", 0, found.start()) + 1 : found.start()]
            yield Mark(float(onset), found[2].decode(errors="replace"), float(found[1]))


def _blocks(path: Path, record_count: int) -> Iterator[NDArray[np.bytes_]]:
    """The bytes that each record has for annotations."""
    with path.open("rb") as file:
        start = file.read(256)
        count, sample_bytes = int(start[252:]), 3 if start.startswith(b"\xff") else 2
        header = file.read(256 * count)
        labels = [header[16 * index + 1 : 16 * index + 16].strip() for index in range(count)]
        sizes = [sample_bytes * int(header[216 * count + 8 * index :][:8]) for index in range(count)]
        own = labels.index(b"DF Annotations")
        before, after = sum(sizes[:own]), sum(sizes[own + 1 :])
        record = np.dtype([("before", f"V{before}"), ("notes", f"S{sizes[own]}"), ("after", f"V{after}")])
        at_once = _BYTES_AT_ONCE // record.itemsize + 1
        for first in range(0, record_count, at_once):
            yield np.fromfile(file, record, min(at_once, record_count - first))["notes"]
