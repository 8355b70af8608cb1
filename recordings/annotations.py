"""Beats and marks, and their WFDB form."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pulsegate.recordings.recording import Mark


@dataclass(frozen=True)
class Annotations:
    beat_times_s: Sequence[float]
    beat_labels: Sequence[str]
    marks: Sequence[Mark]


def write_wfdb_annotations(annotations: Annotations, rate_hz: float, path: Path) -> None:
    """Beats under their own symbols. A mark is a comment; one that lasts is `(text` and later `text)`."""
    import wfdb

    entries = [
        (time_s, label, "")
        for time_s, label in zip(annotations.beat_times_s, annotations.beat_labels, strict=True)
    ]
    for mark in annotations.marks:
        text = mark.text.encode("ascii", "replace").decode()[:200]
        if mark.duration_s is None:
            entries.append((mark.time_s, '"', text))
        else:
            entries += [(mark.time_s, '"', f"({text}"), (mark.time_s + mark.duration_s, '"', f"{text})")]
    times_s, symbols, notes = zip(
        *sorted(entries or [(0.0, '"', "no beats")], key=lambda entry: entry[0]), strict=True
    )
    samples = np.maximum(np.round(np.array(times_s) * rate_hz), 0).astype(np.int64)
    # wfdb accepts only plain record names, so the file gets its own name afterwards.
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        wfdb.wrann("record", "pg", samples, list(symbols), aux_note=list(notes), fs=rate_hz, write_dir=folder)
        Path(folder, "record.pg").replace(path)
