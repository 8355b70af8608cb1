"""The summary and HRV against MIT-BIH's annotations, and the breathing rate against BIDMC's marked breaths.

python -m benchmarks.holter DATA_FOLDER [--training]

It scores the records that no number was chosen on; --training scores the others.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import wfdb

import pulsegate
from pulsegate.analysis.spans import Spans
from pulsegate.common.arrays import Floats
from pulsegate.models.ecg.analyzer import LOOK_AHEAD_S
from pulsegate.models.ecg.window import WINDOW_S
from pulsegate.models.lab.ecg.splits import DS2

PACED = (102, 104, 107, 217)
SINUS, OTHER_BEATS, BLOCKED = "NLR", "AaJSVEFejfQ/!", "x"
LEAST_SINUS_S = 120
TOLERANCES = {"sdnn_ms": 0.03, "rmssd_ms": 0.1}


def reference(record: Path) -> dict[str, float]:
    """HRV over every interval between two sinus beats, outside AF and flutter, and with no blocked P."""
    notes = wfdb.rdann(str(record.with_suffix("")), "atr")
    times_s, symbols = notes.sample / notes.fs, np.array(notes.symbol)
    changes = np.flatnonzero(symbols == "+")
    ends_s = [*times_s[changes[1:]], wfdb.rdheader(str(record.with_suffix(""))).sig_len / notes.fs]
    rhythms = zip(changes, ends_s, strict=True)
    af = Spans((times_s[at], end_s) for at, end_s in rhythms if notes.aux_note[at].startswith("(AF"))
    beats_s = times_s[np.isin(symbols, list(SINUS + OTHER_BEATS))]
    kept = np.isin(symbols, list(SINUS + OTHER_BEATS + BLOCKED))
    is_sinus = np.isin(symbols[kept], list(SINUS)) & ~af.holds(times_s[kept])
    sinus_ms = pd.Series(np.where(is_sinus[1:] & is_sinus[:-1], 1000 * np.diff(times_s[kept]), np.nan))
    has_hrv = sinus_ms.sum() > 1000 * LEAST_SINUS_S
    return {
        "sdnn_ms": sinus_ms.std(ddof=0) if has_hrv else np.nan,
        "rmssd_ms": (sinus_ms.diff() ** 2).mean() ** 0.5 if has_hrv else np.nan,
        "af_s": af.seconds(0, ends_s[-1]),
        "longest_pause_s": np.diff(beats_s).max(),
    }


def report_summary(folder: Path, is_training: bool) -> None:
    rows = {}
    for record in sorted(folder.glob("*.hea")):
        if int(record.stem) not in PACED and (int(record.stem) in DS2) != is_training:
            result, true = pulsegate.analyze(record), reference(record)
            found = {**(result.summary or {}), **(result.hrv or {})}
            rows[record.stem] = {
                (name, side): values.get(name)
                for name in true
                for side, values in (("true", true), ("found", found))
            }
    table = pd.DataFrame.from_dict(rows, orient="index", dtype=float)
    print(table.round(2).to_string())
    for name, tolerance in TOLERANCES.items():
        errors = (table[name, "found"] / table[name, "true"] - 1).abs()[table[name, "true"].notna()]
        missed = ", ".join(errors.index[~(errors <= tolerance)])
        print(f"{name}: {(errors <= tolerance).sum()} of {len(errors)} within {tolerance:.0%}; not {missed}")
        print(f"  median error {errors.median():.1%}")


def breaths_per_min(marks_s: list[Floats], end_s: float) -> float:
    """NaN unless both annotators marked three breaths in the window, and agree within 2 a minute."""
    inside = [own_s[(own_s > end_s - WINDOW_S) & (own_s <= end_s)] for own_s in marks_s]
    rates = [60 / np.diff(own_s).mean() if len(own_s) > 2 else np.nan for own_s in inside]
    return float(np.mean(rates)) if np.ptp(rates) <= 2 else np.nan


def report_breathing(folder: Path, is_training: bool) -> None:
    pairs = []
    for record in sorted(folder.glob("*[0-9].hea")):
        if (int(record.stem[-2:]) % 4 == 1) != is_training:
            continue
        signals, notes = (
            wfdb.rdrecord(str(record.with_suffix(""))),
            wfdb.rdann(str(record.with_suffix("")), "breath"),
        )
        marks_s = [notes.sample[np.array(notes.aux_note) == name] / signals.fs for name in ("ann1", "ann2")]
        ecg = signals.p_signal[:, [name.rstrip(",") for name in signals.sig_name].index("II")]
        stream = pulsegate.Stream(signals.fs, keep_samples=False)
        for second in range(1, int(len(ecg) / signals.fs)):
            vitals = stream.push(ecg[round((second - 1) * signals.fs) : round(second * signals.fs)]).vitals
            if vitals and second > WINDOW_S:
                true = breaths_per_min(marks_s, second - LOOK_AHEAD_S)
                pairs.append((record.stem, true, vitals[-1].breathing_rate_per_min))
    table = pd.DataFrame(pairs, columns=["record", "true", "found"]).dropna(subset="true")
    errors = (table.found.astype(float) - table.true).abs().dropna()
    print(
        f"breathing: a rate in {len(errors) / len(table):.0%} of {len(table)} windows of "
        f"{table.record.nunique()} people; mean error {errors.mean():.2f} a minute; "
        f"{(errors <= 2).mean():.1%} within 2; {(errors > 4).mean():.1%} over 4"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--training", action="store_true")
    arguments = parser.parse_args()
    report_summary(arguments.data / "mitdb", arguments.training)
    report_breathing(arguments.data / "bidmc", arguments.training)
