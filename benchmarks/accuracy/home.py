"""What a person would have to live with: exercise, healthy days and nights, Holter tape, and hard signals."""

from pathlib import Path

import numpy as np
from scipy.signal import oaconvolve, resample_poly

from benchmarks.accuracy.harness import Run, first_lead, high_alarms, overlaps, percent, spans_at, spans_of
from pulsegate.common.arrays import Floats
from pulsegate.gateway.protocol.messages import Level
from pulsegate.models.lab.ecg import public_sets, splits
from pulsegate.models.lab.ecg.annotations import (
    annotated_beats,
)

RATE_HZ = 180
SHAPES_FROM = {"test": (100, 103, 113, 117, 123, 234), "validation": (114, 205)}
GAP_S = 2.2
"""A longer interval between a healthy person's annotated beats is missing signal."""
WARM_UP_S = 6.0
ALLOWED: dict[str, set[int | None]] = {
    "always high": {2},
    "never high": {0, 1, None},
    "never high or low": {1, None},
}


def report_exercise(run: Run) -> None:
    analyses = run.analyze(public_sets.headers(run.data, "exercise"))
    total_s, alarms = sum(one.duration_s for one in analyses), high_alarms(analyses)
    unknown_s = sum(one.seconds_by_level()[None] for one in analyses)
    warm_up_s = WARM_UP_S * len(analyses)
    print(f"exercise, {total_s / 60:.0f} min: {len(alarms)} high alarms {alarms[:8]}")
    later = percent(unknown_s - warm_up_s, total_s - warm_up_s)
    print(f"  unknown for {percent(unknown_s, total_s)}, or {later} after each recording's warm-up")


def report_holter(run: Run) -> None:
    analyses = run.analyze(run.records("afpdb"))
    days, alarms = sum(one.duration_s for one in analyses) / 86_400, high_alarms(analyses)
    asystoles = sum(len(spans_of(one, "asystole")) for one in analyses)
    print(f"afpdb, {24 * days:.0f} h: {asystoles} asystoles, {len(alarms) / days:.1f} high a day {alarms}")


def report_healthy_days(run: Run) -> None:
    """The beat times of healthy people, each given another person's usual beat."""
    records = splits.records(run.data, "nsrdb", "test" if run.part == "test" else "training")
    mitdb = {int(record.stem): record for record in public_sets.headers(run.data, "mitdb")}
    shapes, paths = SHAPES_FROM[run.part], []
    for row, record in enumerate(records):
        shape = _usual_beat(mitdb[shapes[row % len(shapes)]])
        paths.append(run.write(record.stem, _drawn(record, shape), RATE_HZ))
    analyses = run.analyze(paths)
    low_s, unknown_s = (sum(one.seconds_by_level()[level] for one in analyses) for level in (Level.LOW, None))
    total_s, alarms = sum(one.duration_s for one in analyses), high_alarms(analyses)
    print(f"nsrdb, {total_s / 3600:.0f} h: {len(alarms)} high alarms {alarms[:8]}")
    print(f"  low for {percent(low_s, total_s)} of the time, and unknown for {percent(unknown_s, total_s)}")


def report_hard_signals(run: Run) -> None:
    answers = public_sets.table(run.data / "hard-signals" / "index.csv")
    records = public_sets.headers(run.data, "hard-signals")
    wrong = []
    for record, analysis in zip(records, run.analyze(records), strict=True):
        levels = {level for level in (0, 1, 2, None) if overlaps((72, np.inf), spans_at(analysis, level))}
        if not levels <= ALLOWED[answers[record.name][0]]:
            wrong.append(record.stem)
    print(f"hard-signals: {len(records) - len(wrong)} of {len(records)} at the right level {wrong}")


def _usual_beat(record: Path) -> Floats:
    """The median beat of a mitdb record, from 0.25 s before its QRS to 0.45 s after, standing on zero."""
    (ecg_mv, rate_hz), (times_s, _) = first_lead(record), annotated_beats(record)
    ecg_mv = resample_poly(ecg_mv, RATE_HZ, round(rate_hz))
    span = np.arange(-round(0.25 * RATE_HZ), round(0.45 * RATE_HZ))
    beat = np.median(ecg_mv[np.rint(times_s[2:200, None] * RATE_HZ).astype(int) + span], axis=0)
    shape: Floats = beat - np.linspace(beat[0], beat[-1], len(beat))
    return shape


def _drawn(record: Path, shape: Floats) -> Floats:
    times_s, _ = annotated_beats(record)
    at = np.rint((times_s - times_s[0]) * RATE_HZ).astype(int)
    ecg_mv: Floats = oaconvolve(np.bincount(at).astype(float), shape)
    ecg_mv += np.random.default_rng(0).normal(0, 0.01, len(ecg_mv))
    for row in np.flatnonzero(np.diff(times_s) > GAP_S):
        ecg_mv[at[row] + len(shape) : at[row + 1]] = np.nan
    return ecg_mv
