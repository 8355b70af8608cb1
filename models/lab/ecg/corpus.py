"""Reads each public set into tracks, with all that its annotations say."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import wfdb
from scipy.signal import resample_poly

from pulsegate.common.arrays import Floats
from pulsegate.common.errors import InputError
from pulsegate.models.ecg.flagged import fast_runs, runs
from pulsegate.models.ecg.frames import BeatClass, Mark
from pulsegate.models.lab.ecg.annotations import (
    BEAT_CLASSES,
    annotated_beats,
    fibrillation_spans,
    p_wave_times_s,
    rhythm_spans,
)
from pulsegate.models.lab.ecg.public_sets import diagnoses, headers
from pulsegate.models.lab.ecg.splits import records
from pulsegate.models.lab.ecg.track import (
    AF,
    BEATING,
    BEATS_KNOWN,
    NOT_SINUS,
    P_KNOWN,
    RATE_HZ,
    SINUS,
    UNKNOWN,
    VENTRICULAR,
    Track,
)
from pulsegate.recordings.stored import parsing
from pulsegate.recordings.wfdb_record import plain_record

VT_VF_RHYTHMS = ("(VT", "(VFL", "(VF")
RHYTHM_MARKS = (
    dict.fromkeys(("(N", "(SBR", "(B", "(T", "(AB", "(PREX", "(BI"), SINUS)
    | dict.fromkeys(("(SVTA", "(NOD", "(IVR", "(P", "(PM", "(VER"), NOT_SINUS | {Mark.BLOCKED_P: UNKNOWN})
    | dict.fromkeys(("(AFIB", "(AFL"), AF)
    | {"(VF": VENTRICULAR | {Mark.FIBRILLATION: 1}}
    | {"(VT": VENTRICULAR | {Mark.FIBRILLATION: 0}, "(VFL": VENTRICULAR}
    | {"(ASYS": {Mark.VT_VF: 0, Mark.SINUS: 0}}
)
VERDICT_MARKS: dict[str, dict[int, int]] = {"N": SINUS, "A": AF, "O": {Mark.AF: 0}, "~": {Mark.VT_VF: 0}}
LEAD_ORDER = ("MLII", "II", "I")
CLINIC_LEADS = ("I", "II", "V1", "V5")
PIECE_S = 37.0
UNEVEN = 0.08
"""Where normal beats are more uneven than this, the rhythm may be AF."""

# SNOMED codes, as the 2021 challenge uses them.
AF_CODES = {"164889003", "164890007", "195080001", "426749004", "282825002"}
SINUS_CODES = {"426783006", "426177001", "427084000", "427393009"}
SVT_CODES = {"426761007", "713422000", "67198005", "233897008", "251166008"}
PACED_CODES = {"10370003", "251268003", "251266004"}
BLOCK_CODES = {"27885002", "195042002", "54016002", "426183003", "233917008", "251170000"}
ECTOPY_CODES = {
    "S": {"284470004", "63593006", "251173003", "251170000", "251164006"},
    "V": {"164884008", "427172004", "17338001", "11157007", "251180001", "251182009"},
}


def read_leads(record: Path) -> Floats:
    """Up to four, the best first."""
    try:
        with plain_record(record) as name, parsing("WFDB"):
            signals = wfdb.rdrecord(name)
    except InputError as error:
        raise InputError(f"{record}: {error}") from error
    leads = {
        column: name for column, name in enumerate(signals.sig_name) if name not in ("PLETH", "ABP", "RESP")
    }
    if len(leads) > len(CLINIC_LEADS):
        # Some strips lack a lead, and have zeros in its place.
        varies = (np.diff(signals.p_signal, axis=0) > 0).any(axis=0)
        leads = {column: name for column, name in leads.items() if name in CLINIC_LEADS and varies[column]}
        if len(leads) < 2:
            raise InputError(f"{record}: it has under two of the leads {', '.join(CLINIC_LEADS)}.")
    columns = sorted(leads, key=lambda column: (*LEAD_ORDER, leads[column]).index(leads[column]))
    return at_track_rate(signals.p_signal[:, columns], signals.fs)


def at_track_rate(leads: Floats, rate_hz: float) -> Floats:
    ratio = Fraction(RATE_HZ / rate_hz).limit_denominator(5000)
    if np.isnan(leads).any():
        leads = pd.DataFrame(leads).ffill().bfill().fillna(0).to_numpy()
    leads = leads - np.median(leads, axis=0)
    resampled: Floats = resample_poly(leads, ratio.numerator, ratio.denominator, padtype="edge")
    return resampled.astype(np.float32)


def annotated_track(record: Path) -> Track:
    track = _with_beats(record, "atr")
    return marked(track, rhythm_spans(record, track.duration_s))


def marked(track: Track, spans: Sequence[tuple[str, float, float]]) -> Track:
    """For a track in which every beat is listed. Its rhythm notes count, or else what its beats show."""
    times_s, classes = track.beat_times_s, track.beat_classes
    track.mark_all(BEATING | {Mark.NOISE: 0, BEATS_KNOWN: 1})
    if not spans:
        _mark_by_beats(track)
    for rhythm, start_s, end_s in spans:
        track.mark_all(RHYTHM_MARKS.get(rhythm, {}), start_s, end_s)
        if rhythm == "(VFL":
            track.mark(BEATS_KNOWN, 0, start_s, end_s)
    for value, shortest in ((UNKNOWN, 3), (1, 4)):
        for start_s, end_s in fast_runs(times_s, classes == BeatClass.V, shortest):
            track.mark_all({Mark.VT_VF: value, Mark.SINUS: 0}, start_s - 0.1, end_s + 0.3)
    for row in np.flatnonzero(np.diff(times_s) > 1.5):
        track.mark(Mark.STANDSTILL, UNKNOWN, times_s[row], times_s[row + 1])
        if times_s[row + 1] - times_s[row] > 1.6 * (times_s[row] - times_s[row - 1]):
            track.mark(Mark.BLOCKED_P, UNKNOWN, times_s[row], times_s[row + 1])
    return track


def unevenness(track: Track) -> Floats:
    """For each beat, by what share the intervals between the normal beats around it usually differ."""
    is_normal = track.beat_classes == BeatClass.N
    normal_s = pd.Series(np.diff(track.beat_times_s, prepend=np.nan)).where(is_normal & np.roll(is_normal, 1))
    change = (normal_s.dropna().diff().abs() / normal_s).rolling(21, center=True, min_periods=6).median()
    return np.asarray(change)


def _mark_by_beats(track: Track) -> None:
    """Steady normal beats at an ordinary rate are sinus rhythm. S beats rule AF out, unless all is uneven."""
    times_s, classes, change = track.beat_times_s, track.beat_classes, unevenness(track)
    for first, last in runs(change < 0.045, 10):
        is_fast = np.median(np.diff(times_s[first:last])) < 0.52
        track.mark_all({Mark.AF: 0} if is_fast else SINUS, times_s[first], times_s[last])
    for time_s in times_s[(classes == BeatClass.S) & ~(change > UNEVEN)]:
        track.mark(Mark.AF, 0, time_s - 2, time_s + 2)
    for first, last in runs(classes == BeatClass.S, 4):
        track.mark(Mark.SINUS, 0, times_s[first], times_s[last])


def p_wave_track(record: Path) -> Track:
    """A QT Database record: some 30 beats have their P waves marked."""
    listed = _with_beats(record, "q1c")
    has_classes = record.with_suffix(".atr").exists()
    track = annotated_track(record) if has_classes else listed
    if not has_classes:
        track.beat_classes[:] = UNKNOWN
    intervals_s = np.diff(listed.beat_times_s)
    for first, last in runs(intervals_s < 1.3 * np.median(intervals_s), 3):
        span_s = listed.beat_times_s[first], listed.beat_times_s[last + 1]
        track.mark_all(BEATING | {BEATS_KNOWN: 1, P_KNOWN: 1}, *span_s)
    return replace(track, p_times_s=p_wave_times_s(record))


def malignant_track(record: Path) -> Track:
    """A vfdb record. Its `(N` only means that nothing malignant goes on."""
    track = Track.unlabelled(record.stem, read_leads(record))
    for rhythm, start_s, end_s in rhythm_spans(record, track.duration_s):
        if rhythm in VT_VF_RHYTHMS:
            track.mark_all(RHYTHM_MARKS[rhythm] | {Mark.NOISE: 0}, start_s, end_s)
        elif rhythm == "(ASYS":
            track.mark_all(RHYTHM_MARKS[rhythm], start_s, end_s)
        elif rhythm not in ("(NOISE", "(HGEA"):
            track.mark_all(BEATING | ({Mark.AF: 1} if rhythm == "(AFIB" else {}), start_s, end_s)
    return track


def fibrillation_track(record: Path) -> Track:
    """A cudb record. It writes every beat as N, so a fast stretch before the VF may well be VT."""
    track = _with_beats(record, "atr")
    track.beat_classes[:] = UNKNOWN
    times_s, spans = track.beat_times_s, fibrillation_spans(record, track.duration_s)
    intervals_s = np.diff(times_s)
    for first, last in runs(intervals_s < 2, 5):
        track.mark_all({BEATS_KNOWN: 1, Mark.STANDSTILL: 0}, times_s[first], times_s[last + 1])
    for first, last in runs((intervals_s < 2) & (intervals_s + np.roll(intervals_s, 1) > 0.85), 5):
        track.mark_all(BEATING, times_s[first + 1], times_s[last])
    spans += [span[1:] for span in rhythm_spans(record, track.duration_s) if span[0] == "(VT"]
    for start_s, end_s in spans:
        track.mark_all(VENTRICULAR | {Mark.NOISE: 0, BEATS_KNOWN: 0}, start_s, end_s)
    return track


def alarm_track(record: Path, kind: str, is_true: bool) -> Track | None:
    """The last seconds before an intensive-care alarm, if it says whether there was VT or VF."""
    whole = Track.unlabelled(record.stem, read_leads(record)[: 300 * RATE_HZ])
    track = whole.cut(whole.duration_s - 24, 24)
    if is_true and kind.startswith("Ventricular"):
        return replace(track, verdict="VT")
    if is_true and kind == "Asystole":
        return None
    track.mark(Mark.VT_VF, 0, 6)
    if kind != "Bradycardia":
        track.mark(Mark.STANDSTILL, 0, 6)
    return None if is_true and kind == "Tachycardia" else track


def hand_held_track(record: Path, verdict: str) -> Track:
    track = Track.unlabelled(record.stem, read_leads(record), verdict)
    track.mark_all(VERDICT_MARKS[verdict])
    return track


def clinic_track(record: Path) -> Track:
    """A resting strip with a cardiologist's diagnoses."""
    codes, track = diagnoses(record), Track.unlabelled(record.stem, read_leads(record))
    if codes & AF_CODES:
        track.mark_all(AF)
    elif codes & (SVT_CODES | PACED_CODES):
        track.mark_all(NOT_SINUS | {Mark.AF: UNKNOWN if codes & PACED_CODES else 0})
    else:
        track.mark_all(SINUS | {Mark.SINUS: 1 if codes & SINUS_CODES else UNKNOWN})
    if codes & BLOCK_CODES:
        track.mark_all({Mark.BLOCKED_P: UNKNOWN, Mark.SINUS: UNKNOWN, Mark.STANDSTILL: UNKNOWN})
    named = "".join(letter for letter, known in ECTOPY_CODES.items() if codes & known)
    return replace(track, ectopy=None if codes & SVT_CODES else named)


def holter_pieces(record: Path, is_af: bool) -> list[Track]:
    """Tape with no annotations, of which only the rhythm is known. A long record gives every other piece."""
    track = Track.unlabelled(record.stem, read_leads(record))
    track.mark_all(AF if is_af else {Mark.AF: 0})
    starts_s = np.arange(0, track.duration_s - PIECE_S / 2, PIECE_S * (1 if is_af else 2))
    return [track.cut(start_s, PIECE_S) for start_s in starts_s]


def _with_beats(record: Path, extension: str) -> Track:
    times_s, symbols = annotated_beats(record, extension)
    return replace(
        Track.unlabelled(record.stem, read_leads(record)),
        beat_times_s=times_s,
        beat_classes=np.array([BEAT_CLASSES[symbol] for symbol in symbols], int),
    )


def training_noise(data: Path) -> dict[str, Floats]:
    """The first half of each noise record; the second is for tests."""
    noises = {record.stem: read_leads(record) for record in headers(data, "noise")}
    return {name: leads[: len(leads) // 2] for name, leads in noises.items()}


def interval_series(data: Path) -> tuple[Floats, Floats]:
    """Real beat intervals in seconds: of healthy sinus rhythm, and of AF."""
    sinus, fibrillation = [], []
    for record in records(data, "nsrdb", "training"):
        times_s, symbols = annotated_beats(record)
        normal = np.array(symbols) == "N"
        intervals_s = np.diff(times_s)
        steady = np.abs(np.log(intervals_s / np.roll(intervals_s, 1))) < 0.4
        sinus.append(intervals_s[normal[1:] & normal[:-1] & steady & (intervals_s < 1.8)])
    for record in headers(data, "afdb"):
        times_s, _ = annotated_beats(record, "qrs")
        spans = rhythm_spans(record, times_s[-1])
        parts = [
            np.diff(times_s[(times_s > a) & (times_s < b)]) for rhythm, a, b in spans if rhythm == "(AFIB"
        ]
        intervals_s = np.concatenate(parts)
        fibrillation.append(intervals_s[(intervals_s > 0.25) & (intervals_s < 2.5)][:12000])
    return np.concatenate(sinus), np.concatenate(fibrillation)
