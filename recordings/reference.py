"""Reference annotations: what someone says that a recording's beats and rhythms are."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pulsegate.common.arrays import Floats
from pulsegate.common.errors import InputError
from pulsegate.recordings.limits import MAX_DURATION_S
from pulsegate.recordings.recording import Mark
from pulsegate.recordings.reference_labels import BEAT_CLASSES, NOISE, VF, rhythm_note
from pulsegate.recordings.reference_table import read_marks

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
USUAL_ENDINGS = ("atr", *(f"reference{suffix}" for suffix in TABLE_SUFFIXES))
MAX_BYTES = 256 * 2**20
UNREADABLE = "(unreadable"
_UNREADABLE_SUBTYPE = -1
"""The subtype of a WFDB `~` from which no signal can be read."""


class Rhythm(NamedTuple):
    note: str
    """As WFDB writes it, such as `(AFIB`. The time between `[` and `]` is `(VF`."""
    start_s: float
    end_s: float
    """`MAX_DURATION_S` for one that lasts to the end."""


@dataclass(frozen=True)
class Reference:
    beat_times_s: Floats
    """Ascending, from the first sample."""
    beat_classes: NDArray[np.str_]
    """N, S, V, F (fusion) or Q (paced or unknown), and empty where only the time is given."""
    rhythms: Sequence[Rhythm] = ()
    names_rhythms: bool = False
    """Whether time with no rhythm can be taken to be free of AF and block."""

    @classmethod
    def of(cls, marks: Iterable[Mark]) -> "Reference":
        """From marks whose text is a WFDB symbol, a rhythm, or empty for a beat. Others are passed over.

        A rhythm with no duration lasts until the next one, or until a mark such as `af)` ends it.
        """
        beats, rhythms, names_rhythms = {}, [], False
        ordered = sorted(marks, key=lambda mark: mark.time_s)
        closed = {mark.text[:-1] for mark in ordered if mark.text.endswith(")")} | {"["}
        begun: dict[str, tuple[str, float]] = {}

        def end(key: str, time_s: float) -> None:
            if key in begun:
                rhythms.append(Rhythm(*begun.pop(key), time_s))

        for mark in ordered:
            name = mark.text.removeprefix("(")
            if mark.text in BEAT_CLASSES:
                beats[mark.time_s] = BEAT_CLASSES[mark.text]
            elif mark.text == "]" or mark.text.endswith(")"):
                end(mark.text[:-1] or "[", mark.time_s)
            elif note := VF if name == "[" else rhythm_note(mark.text):
                names_rhythms |= name not in ("[", "unreadable")
                if mark.duration_s is not None:
                    end_s = min(mark.time_s + mark.duration_s, MAX_DURATION_S)
                    rhythms.append(Rhythm(note, mark.time_s, end_s))
                    continue
                key = name if name in closed or name == "unreadable" else ""
                end(key, mark.time_s)
                begun[key] = note, mark.time_s
        for key in list(begun):
            end(key, MAX_DURATION_S)
        rhythms.sort(key=lambda rhythm: rhythm.start_s)
        return cls(np.array(list(beats), float), np.array(list(beats.values()), str), rhythms, names_rhythms)

    @classmethod
    def of_beats(cls, times_s: ArrayLike, symbols: Iterable[str] | None = None) -> "Reference":
        try:
            times = np.asarray(times_s, float).ravel().tolist()
        except (TypeError, ValueError) as error:
            raise InputError(f"the reference must be a file or the times of the beats: {error}") from error
        texts = [""] * len(times) if symbols is None else list(map(str, symbols))
        if len(texts) != len(times):
            raise InputError(f"there are {len(times)} times but {len(texts)} labels.")
        return cls.of(map(Mark, times, texts))

    def spans(self, *notes: str) -> list[tuple[float, float]]:
        return [(start_s, end_s) for note, start_s, end_s in self.rhythms if note in notes]


def reference_files(recording: Path, endings: Sequence[str] = ()) -> list[Path]:
    """The annotation files of a recording. Each of `endings` is a file, or what follows the recording's name.

    With none, it is the first of `USUAL_ENDINGS` that exists.
    """

    def beside(ending: str) -> Path:
        return recording.with_name(f"{recording.stem}.{ending.lstrip('.')}")

    if not endings:
        for path in filter(Path.is_file, map(beside, USUAL_ENDINGS)):
            return [path]
        raise InputError(
            f"it has no annotations. Put {beside('atr').name} or {beside('reference.csv').name} beside it, "
            "or name others with `reference=`."
        )
    paths = [Path(one) if Path(one).is_file() or Path(one).name != one else beside(one) for one in endings]
    for ending, path in zip(endings, paths, strict=True):
        if not path.is_file():
            raise InputError(f"there are no annotations named {' or '.join({ending: 0, str(path): 0})}.")
    return paths


def read_reference(*paths: Path, rate_hz: float | None = None) -> Reference:
    """WFDB annotation files, tables and EDF+ files, as one. `rate_hz` turns sample numbers into times."""
    marks = []
    for path in paths:
        try:
            if path.suffix.lower() != ".edf" and path.stat().st_size > MAX_BYTES:
                raise InputError(f"it is larger than the limit of {MAX_BYTES >> 20} MiB for annotations.")
            if path.suffix.lower() in TABLE_SUFFIXES:
                marks += read_marks(path, rate_hz)
            else:
                marks += _edf_marks(path) if path.suffix.lower() == ".edf" else wfdb_marks(path, rate_hz)
        except (InputError, OSError) as error:
            raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from error
    reference = Reference.of(marks)
    is_named = reference.names_rhythms or any(rhythm.note != NOISE for rhythm in reference.rhythms)
    if not (len(reference.beat_times_s) or is_named):
        raise InputError(f"{paths[0]}: it marks no beat and no rhythm.")
    return reference


def wfdb_marks(path: Path, rate_hz: float | None = None) -> list[Mark]:
    """Beats, P waves and the ends of VF under their symbols, and rhythms under their notes."""
    import wfdb

    if path.suffix in (".hea", ".dat", ".mat", ""):
        raise InputError("it is no annotation file. Give one like 100.atr, or a table of times and labels.")
    try:
        notes = wfdb.rdann(str(path.absolute().with_suffix("")), path.suffix[1:])
        times_s = (notes.sample / (notes.fs or rate_hz)).tolist()
        symbols = [symbol.strip() for symbol in notes.symbol]
    except Exception as error:  # wfdb raises anything on a damaged file.
        raise InputError(f"it can't be read as WFDB annotations: {error}") from error
    marks = []
    for time_s, symbol, subtype, note in zip(times_s, symbols, notes.subtype, notes.aux_note, strict=True):
        note = note.strip("\0 ")
        if symbol == "~":
            marks.append(Mark(time_s, UNREADABLE if subtype == _UNREADABLE_SUBTYPE else "unreadable)"))
        elif symbol in BEAT_CLASSES or symbol in ("[", "]", "p"):
            marks.append(Mark(time_s, symbol))
        if symbol in ("+", '"') and (note.startswith("(") or note.endswith(")")):
            marks.append(Mark(time_s, note))
    return marks


def _edf_marks(path: Path) -> list[Mark]:
    import edfio

    try:
        notes = edfio.read_edf(path).annotations
    except Exception as error:  # So does edfio.
        raise InputError(f"it can't be read as EDF+: {error}") from error
    return [Mark(note.onset, note.text.strip(), note.duration) for note in notes if note.text.strip()]
