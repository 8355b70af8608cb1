"""The annotations of a public record, as training takes them."""

from pathlib import Path

import numpy as np

from pulsegate.common.arrays import Floats
from pulsegate.models.ecg.frames import BeatClass
from pulsegate.models.lab.ecg.track import UNKNOWN
from pulsegate.recordings import reference_labels as notes
from pulsegate.recordings.reference import UNREADABLE, Reference, Rhythm, wfdb_marks

BEAT_CLASSES = {
    symbol: BeatClass.__members__.get(name, UNKNOWN) for symbol, name in notes.BEAT_CLASSES.items()
} | dict.fromkeys("/f", BeatClass.N)
"""A paced beat is that person's normal one."""


def annotated_beats(record: Path, extension: str = "atr") -> tuple[Floats, list[str]]:
    """The times and symbols of the beats."""
    beats = [mark for mark in wfdb_marks(record.with_suffix(f".{extension}")) if mark.text in BEAT_CLASSES]
    return np.array([beat.time_s for beat in beats]), [beat.text for beat in beats]


def p_wave_times_s(record: Path) -> Floats:
    return np.array([mark.time_s for mark in wfdb_marks(record.with_suffix(".q1c")) if mark.text == "p"])


def rhythm_spans(record: Path, duration_s: float) -> list[Rhythm]:
    """Each rhythm note with its start and end."""
    return _spans(record, "(", duration_s)


def fibrillation_spans(record: Path, duration_s: float) -> list[tuple[float, float]]:
    """From each `[` to its `]`, or to the end."""
    return [(start_s, end_s) for _, start_s, end_s in _spans(record, "[]", duration_s)]


def _spans(record: Path, initials: str, duration_s: float) -> list[Rhythm]:
    marks = wfdb_marks(record.with_suffix(".atr"))
    chosen = Reference.of(mark for mark in marks if mark.text[0] in initials and mark.text != UNREADABLE)
    return [rhythm._replace(end_s=min(rhythm.end_s, duration_s)) for rhythm in chosen.rhythms]
