"""VT, VF and asystole, and intensive-care alarms, each scored by the models that left its fold out."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.accuracy.arrhythmia import worst
from benchmarks.accuracy.harness import Run, first_lead, overlaps, percent, spans_at, spans_of, within
from pulsegate.analysis import Analysis
from pulsegate.analysis.comparison import score, total
from pulsegate.analysis.spans import Spans
from pulsegate.gateway.monitor import Monitor, load_models
from pulsegate.gateway.protocol.messages import Alarm, Risk
from pulsegate.models.ecg.flagged import runs
from pulsegate.models.lab.ecg import public_sets, splits
from pulsegate.models.lab.ecg.annotations import (
    fibrillation_spans,
    rhythm_spans,
)
from pulsegate.recordings.reference import read_reference
from pulsegate.recordings.reference_labels import NOISE, VF, VFL, VT
from pulsegate.sensors.chunks import Waveform

VENTRICULAR = ("vt_vf", "ventricular_run")
ANSWERS = {
    "Asystole": ("asystole",),
    "Bradycardia": ("bradycardia", "asystole"),
    "Tachycardia": ("tachycardia", "vt_vf"),
    "Ventricular_Tachycardia": VENTRICULAR,
    "Ventricular_Flutter_Fib": ("vt_vf",),
}
INTENSIVE_CARE_LIMITS = "bradycardia_bpm = 40\ntachycardia_bpm = 140"
LAST_S, ALARM_S = 16, 300
"""Half of the published records go on after their alarm."""
Results = list[tuple[Path, Analysis]]


def report(run: Run, models_by_fold: dict[int, Path]) -> None:
    def analyze(name: str, limits: str = "") -> Results:
        results: Results = []
        for fold, models in models_by_fold.items():
            records = [one for one in public_sets.headers(run.data, name) if splits.fold_of(one.stem) == fold]
            results += zip(records, replace(run, models=models).analyze(records, limits), strict=True)
        return results

    malignant = analyze("vfdb")
    _report_by_second(malignant)
    _report_starts_in_asystole(malignant, models_by_fold)
    arrests = analyze("cudb")
    _report_fibrillation(arrests)
    _report_recoveries(arrests)
    _report_intensive_care(run.data, analyze("cinc2015", INTENSIVE_CARE_LIMITS))


def _report_by_second(results: Results) -> None:
    scores, other_s, high_s = [], 0.0, 0.0
    for record, analysis in results:
        reference = read_reference(record.with_suffix(".atr"))
        scores.append(score(analysis, reference))
        true, whole_s = reference.spans(VT, VFL, VF), (0, analysis.duration_s)
        other_s += analysis.duration_s - Spans(true + reference.spans(NOISE)).seconds(*whole_s)
        high_s += Spans(true).within(Spans(spans_at(analysis, 2))).seconds(*whole_s)
    seconds = total(scores).seconds["ventricular"]
    found = percent(seconds.reference - seconds.missed, seconds.reference)
    print(f"vfdb by second: Se {found}, Sp {percent(other_s - seconds.false, other_s)}")
    most = worst(scores, "ventricular seconds")
    print(f"  high for {percent(high_s, seconds.reference)}; most seconds missed and false in {most}")


def _report_starts_in_asystole(results: Results, models_by_fold: dict[int, Path]) -> None:
    """A minute from every fifth second of asystole on, with the scale unknown."""
    starts, low, untold = 0, [], []
    for record, analysis in results:
        spans = [span[1:] for span in rhythm_spans(record, analysis.duration_s) if span[0] == "(ASYS"]
        (ecg, rate_hz), models = first_lead(record), load_models(models_by_fold[splits.fold_of(record.stem)])
        pieces = [(at_s, span[1]) for span in spans for at_s in np.arange(span[0] + 2, span[1] - 15, 5)]
        for start_s, end_s in pieces:
            piece = ecg[round(start_s * rate_hz) : round(min(start_s + 60, end_s) * rate_hz)]
            events = Monitor(frozenset({"ecg"}), models).push(Waveform("ecg", 0.0, rate_hz, piece))
            starts, place = starts + 1, f"{record.stem} at {start_s:.0f} s"
            if any(isinstance(body, Risk) and body.level == 0 for _, body in events):
                low.append(place)
            if end_s - start_s >= 60 and not any(
                isinstance(body, Alarm) and body.level != 1 for _, body in events
            ):
                untold.append(place)
    print(f"  of {starts} starts inside asystole, ever low: {low}; nobody told within a minute: {untold}")


def _report_fibrillation(results: Results) -> None:
    not_high_s, delays_s = {}, []
    for record, analysis in results:
        seconds, spans = (
            np.arange(0.5, analysis.duration_s),
            fibrillation_spans(record, analysis.duration_s),
        )
        high = within(seconds, spans_at(analysis, 2))
        not_high_s[record.stem] = int(
            (within(seconds, [(start_s + 10, end_s) for start_s, end_s in spans]) & ~high).sum()
        )
        delays_s += [
            min(seconds[high & (seconds > start_s)], default=np.inf) - start_s for start_s, _ in spans
        ]
    worst = {name: seconds for name, seconds in not_high_s.items() if seconds}
    print(f"cudb: {sum(not_high_s.values())} s not high from 10 s into VF {worst}")
    print(f"  {len(delays_s)} episodes; high after {np.median(delays_s):.1f} s, at most {max(delays_s):.1f}")


def _report_recoveries(results: Results) -> None:
    """cudb names no rhythm after VF, so even beats at 46 to 120 a minute stand for sinus rhythm."""
    waits_s = []
    for record, analysis in results:
        times_s = read_reference(record.with_suffix(".atr")).beat_times_s
        intervals_s = np.diff(times_s)
        is_even = np.abs(np.log(intervals_s / np.roll(intervals_s, 1))) < 0.2
        rows = runs(is_even & (intervals_s > 0.5) & (intervals_s < 1.3), 5)
        even = Spans((times_s[first], times_s[last + 1]) for first, last in rows)
        waits_s += [(round(b - a), record.stem) for a, b in even.within(Spans(spans_at(analysis, 2)))]
    print(
        f"  of {len(waits_s)} even rhythms while high, the longest in s: {sorted(waits_s, reverse=True)[:4]}"
    )


def _report_intensive_care(data: Path, results: Results) -> None:
    alarms = public_sets.labels(data, "cinc2015")
    right: dict[tuple[str, bool], list[bool]] = {}
    for record, analysis in results:
        kind, is_true = alarms[record.stem][0], alarms[record.stem][1] == "1"
        alarm_s = min(analysis.duration_s, ALARM_S)
        kept = overlaps((alarm_s - LAST_S, alarm_s), spans_of(analysis, *ANSWERS[kind]))
        right.setdefault((kind, is_true), []).append(kept == is_true)
    for is_true, name in ((True, "true alarms kept"), (False, "false alarms dropped")):
        rows = {kind: answers for (kind, truth), answers in sorted(right.items()) if truth == is_true}
        parts = ", ".join(f"{kind} {sum(answers)}/{len(answers)}" for kind, answers in rows.items())
        print(
            f"cinc2015, {name}:", percent(sum(map(sum, rows.values())), sum(map(len, rows.values()))), parts
        )
