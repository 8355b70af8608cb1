"""The public recordings, their splits, and the one form in which training sees them."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import wfdb
from scipy.signal import resample_poly

from pulsegate.common.arrays import Floats, Ints
from pulsegate.common.errors import InputError
from pulsegate.models.ecg.frames import BeatClass, Mark

RATE_HZ = 200
MARK_RATE_HZ = 10
UNKNOWN = -1
BEATS_KNOWN = len(Mark)
"""A further column of a track's marks: 1 where every beat is listed."""

DS2 = (
    100,
    103,
    105,
    111,
    113,
    117,
    121,
    123,
    200,
    202,
    210,
    212,
    213,
    214,
    219,
    221,
    222,
    228,
    231,
    232,
    233,
    234,
)
MITDB_VALIDATION = (114, 118, 205, 215)
MITDB_TRAINING = (101, 106, 108, 109, 112, 115, 116, 119, 122, 124, 201, 203, 207, 208, 209, 220, 223, 230)
MITDB_PACED = (102, 104, 107, 217)
STRIP_TEST_DIGITS, STRIP_VALIDATION_DIGITS, STRIP_TRAINING_DIGITS = "16", "2", "0345789"
FOLDS = 2
FOLDERS = ("mitdb", "noise", "cinc2017", "vfdb", "cinc2015", "afdb", "nsrdb")

BEAT_CLASSES = (
    dict.fromkeys("NLRBej", BeatClass.N)
    | dict.fromkeys("AaJSn", BeatClass.S)
    | dict.fromkeys("VrE", BeatClass.V)
    | dict.fromkeys("FQ/f", UNKNOWN)
)
VT_VF_RHYTHMS = ("(VT", "(VFL", "(VF", "(VFIB")


@dataclass(frozen=True)
class Track:
    """ECG at `RATE_HZ` with what is known about it."""

    name: str
    leads: Floats
    """One column for each lead, the best first."""
    beat_times_s: Floats
    beat_classes: Ints
    marks: Ints
    """At `MARK_RATE_HZ`: 0, 1 or `UNKNOWN` for each `Mark`, and `BEATS_KNOWN`."""
    verdict: str = ""
    """A label for the whole track: N, A, O or ~ for a strip, and VT for one that ends in VT or VF."""

    @classmethod
    def unlabelled(cls, name: str, leads: Floats, verdict: str = "") -> "Track":
        marks = np.full((len(leads) * MARK_RATE_HZ // RATE_HZ + 1, len(Mark) + 1), UNKNOWN, np.int8)
        return cls(name, leads, np.empty(0), np.empty(0, int), marks, verdict)

    @property
    def duration_s(self) -> float:
        return len(self.leads) / RATE_HZ

    def mark(self, column: int, value: int, start_s: float = 0, end_s: float = 1e9) -> None:
        self.marks[max(0, round(start_s * MARK_RATE_HZ)) : max(0, round(end_s * MARK_RATE_HZ)), column] = (
            value
        )

    def cut(self, start_s: float, seconds: float) -> "Track":
        first = int(start_s * MARK_RATE_HZ)
        start_s = first / MARK_RATE_HZ
        beats = slice(*np.searchsorted(self.beat_times_s, [start_s, start_s + seconds]))
        return replace(
            self,
            leads=self.leads[round(start_s * RATE_HZ) : round((start_s + seconds) * RATE_HZ)],
            beat_times_s=self.beat_times_s[beats] - start_s,
            beat_classes=self.beat_classes[beats],
            marks=self.marks[first : first + int(seconds * MARK_RATE_HZ) + 1].copy(),
        )


def nearest_beats(beats_s: Floats, times_s: Floats) -> Ints:
    """For each time, the row of the nearest of some ascending beat times."""
    return np.searchsorted((beats_s[1:] + beats_s[:-1]) / 2, times_s)


def headers(folder: Path) -> list[Path]:
    """Every record in a folder or under it."""
    found = sorted(folder.rglob("*.hea"), key=lambda path: path.name)
    if not found:
        raise InputError(f"{folder} holds no WFDB records; docs/models.md lists the data that training needs")
    return found


def fold_of(name: str) -> int:
    """The cross-validation fold of a vfdb or cinc2015 record: a fixed function of its number."""
    return sum(int(digit) for digit in name if digit.isdigit()) % FOLDS


def rhythm_spans(record: Path, duration_s: float) -> Iterator[tuple[str, float, float]]:
    """Each rhythm note with its start and end."""
    notes = wfdb.rdann(str(record.with_suffix("")), "atr")
    changes = [
        (note.strip("\0"), at / notes.fs)
        for note, at in zip(notes.aux_note, notes.sample, strict=True)
        if note.startswith("(")
    ]
    for (rhythm, start_s), (_, end_s) in zip(changes, [*changes[1:], ("", duration_s)], strict=True):
        yield rhythm, start_s, end_s


def annotated_beats(record: Path, extension: str = "atr") -> tuple[Floats, list[str]]:
    """The times and symbols of the beats."""
    notes = wfdb.rdann(str(record.with_suffix("")), extension)
    rows = [row for row, symbol in enumerate(notes.symbol) if symbol in BEAT_CLASSES]
    return notes.sample[rows] / notes.fs, [notes.symbol[row] for row in rows]


def table(path: Path) -> dict[str, list[str]]:
    """The rows of a label file by record name."""
    if not path.is_file():
        raise InputError(f"{path} is missing; docs/models.md lists the data that training needs")
    return {row[0]: row[1:] for row in csv.reader(path.read_text().splitlines())}


def read_leads(record: Path) -> Floats:
    signals = wfdb.rdrecord(str(record.with_suffix("")))
    names = [name for name in signals.sig_name if name not in ("PLETH", "ABP", "RESP")]
    names.sort(key=lambda name: name != "MLII")
    leads = signals.p_signal[:, [signals.sig_name.index(name) for name in names[:2]]]
    ratio = Fraction(RATE_HZ, round(signals.fs))
    leads = pd.DataFrame(leads).ffill().bfill().fillna(0).to_numpy()
    leads = leads - np.median(leads, axis=0)
    resampled: Floats = resample_poly(leads, ratio.numerator, ratio.denominator, padtype="edge")
    return resampled.astype(np.float32)


def arrhythmia_track(data: Path, number: int) -> Track:
    record = data / "mitdb" / f"{number}.hea"
    times_s, symbols = annotated_beats(record)
    track = replace(
        Track.unlabelled(record.stem, read_leads(record)),
        beat_times_s=times_s,
        beat_classes=np.array([BEAT_CLASSES[symbol] for symbol in symbols]),
    )
    track.marks[:] = (0, 0, 0, UNKNOWN, 1)
    for rhythm, start_s, end_s in rhythm_spans(record, track.duration_s):
        track.mark(Mark.AF, {"(AFIB": 1, "(AFL": UNKNOWN}.get(rhythm, 0), start_s, end_s)
        if rhythm in VT_VF_RHYTHMS:
            track.mark(Mark.VT_VF, 1 if end_s - start_s > 3 else UNKNOWN, start_s, end_s)
        if rhythm == "(VFL":
            track.mark(BEATS_KNOWN, 0, start_s, end_s)
    return track


def malignant_track(record: Path) -> Track:
    track = Track.unlabelled(record.stem, read_leads(record))
    for rhythm, start_s, end_s in rhythm_spans(record, track.duration_s):
        if rhythm not in ("(NOISE", "(HGEA"):
            track.mark(Mark.VT_VF, rhythm in VT_VF_RHYTHMS, start_s, end_s)
        if rhythm in VT_VF_RHYTHMS:
            track.mark(Mark.NOISE, 0, start_s, end_s)
    return track


def alarm_tracks(data: Path) -> list[Track]:
    """The last 30 s before each intensive-care alarm that says whether there was VT or VF."""
    alarms, tracks = table(data / "cinc2015" / "ALARMS.csv"), []
    for record in headers(data / "cinc2015"):
        kind, true = alarms[record.stem][0], alarms[record.stem][1] == "1"
        whole = Track.unlabelled(record.stem, read_leads(record)[: 300 * RATE_HZ])
        track = whole.cut(whole.duration_s - 28, 28)
        if true and kind.startswith("Ventricular"):
            tracks.append(replace(track, verdict="VT"))
        elif kind.startswith("Ventricular") or kind == "Bradycardia" or not true:
            track.mark(Mark.VT_VF, 0, 10)
            tracks.append(track)
    return tracks


def strip_tracks(data: Path, last_digits: str) -> list[Track]:
    verdicts, tracks = table(data / "cinc2017" / "REFERENCE.csv"), []
    for record in headers(data / "cinc2017"):
        if record.stem[-1] in last_digits:
            track = Track.unlabelled(record.stem, read_leads(record), verdicts[record.stem][0])
            track.mark(Mark.VT_VF, UNKNOWN if track.verdict == "O" else 0)
            track.mark(Mark.AF, {"A": 1, "~": UNKNOWN}.get(track.verdict, 0))
            tracks.append(track)
    return tracks


def training_noise(data: Path) -> dict[str, Floats]:
    """The first half of each noise record; the second is for tests."""
    records = {record.stem: read_leads(record) for record in headers(data / "noise")}
    return {name: leads[: len(leads) // 2] for name, leads in records.items()}


def interval_series(data: Path) -> tuple[Floats, Floats]:
    """Real beat intervals in seconds: of healthy sinus rhythm, and of AF."""
    sinus, fibrillation = [], []
    for record in headers(data / "nsrdb")[::2]:
        times_s, symbols = annotated_beats(record)
        normal = np.array(symbols) == "N"
        intervals_s = np.diff(times_s)
        steady = np.abs(np.log(intervals_s / np.roll(intervals_s, 1))) < 0.4
        sinus.append(intervals_s[normal[1:] & normal[:-1] & steady & (intervals_s < 1.8)])
    for record in headers(data / "afdb"):
        times_s, _ = annotated_beats(record, "qrs")
        spans = rhythm_spans(record, times_s[-1])
        parts = [
            np.diff(times_s[(times_s > a) & (times_s < b)]) for rhythm, a, b in spans if rhythm == "(AFIB"
        ]
        intervals_s = np.concatenate(parts)
        fibrillation.append(intervals_s[(intervals_s > 0.25) & (intervals_s < 2.5)][:12000])
    return np.concatenate(sinus), np.concatenate(fibrillation)
