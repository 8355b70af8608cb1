"""Strips, malignant rhythms, intensive-care alarms, and the delay of alarms on virtual patients."""

from collections import Counter
from pathlib import Path

import numpy as np
from sklearn.metrics import confusion_matrix, f1_score

from benchmarks.accuracy.arrhythmia import conditions_met_s
from benchmarks.accuracy.harness import analyze, percent, spans_of, within, write_record
from pulsegate.analysis import Analysis
from pulsegate.gateway.protocol.messages import Level
from pulsegate.models.ecg.frames import BeatClass
from pulsegate.models.ecg.window_model import RHYTHMS
from pulsegate.models.lab.ecg import corpus
from pulsegate.models.lab.ecg.window_training import VERDICTS
from pulsegate.simulators.ad8232 import through_ad8232
from pulsegate.simulators.patient import VirtualPatient

ANSWERS = {
    "Asystole": ("asystole",),
    "Bradycardia": ("bradycardia", "asystole"),
    "Tachycardia": ("tachycardia", "vt_vf"),
    "Ventricular_Tachycardia": ("vt_vf",),
    "Ventricular_Flutter_Fib": ("vt_vf",),
}
LAST_S = 16
Results = list[tuple[Path, Analysis]]


def report_strips(data: Path, last_digits: str, models: Path | None) -> None:
    verdicts = corpus.table(data / "cinc2017" / "REFERENCE.csv")
    records = [record for record in corpus.headers(data / "cinc2017") if record.stem[-1] in last_digits]
    true = [RHYTHMS[VERDICTS.index(verdicts[record.stem][0])] for record in records]
    analyses = analyze(records, models)
    said = [analysis.rhythm for analysis in analyses]
    scores = f1_score(true, said, labels=RHYTHMS, average=None)
    print(f"Rhythm of {len(records)} strips: mean F1 {scores[:3].mean():.3f}; {RHYTHMS}: {scores.round(3)}")
    print(f"  true by row: {confusion_matrix(true, said, labels=RHYTHMS).tolist()}")
    high = Counter(
        word for word, analysis in zip(true, analyses, strict=True) if analysis.seconds_by_level()[Level.HIGH]
    )
    print(f"  strips with a high level: {dict(high)}")


def cross_validated(folder: Path, fold_models: Path, fold: int) -> Results:
    records = [record for record in corpus.headers(folder) if corpus.fold_of(record.stem) == fold]
    return list(zip(records, analyze(records, fold_models / f"without-fold-{fold}"), strict=True))


def report_malignant(results: Results) -> None:
    counts = {}
    for record, analysis in results:
        seconds, rhythms = (
            np.arange(0.5, analysis.duration_s),
            list(corpus.rhythm_spans(record, analysis.duration_s)),
        )
        true = within(seconds, [span[1:] for span in rhythms if span[0] in corpus.VT_VF_RHYTHMS])
        other = ~true & ~within(seconds, [span[1:] for span in rhythms if span[0] == "(NOISE"])
        claimed = within(seconds, spans_of(analysis, "vt_vf"))
        counts[record.stem] = [int(mask.sum()) for mask in (true & ~claimed, other & claimed, true, other)]
    missed, false, true_s, other_s = np.sum(list(counts.values()), axis=0)
    worst = sorted(((name, row[:2]) for name, row in counts.items()), key=lambda item: -sum(item[1]))[:5]
    print(f"VT/VF by second: Se {percent(true_s - missed, true_s)}, Sp {percent(other_s - false, other_s)}")
    print(f"  most seconds missed and false in {worst}")


def report_intensive_care(data: Path, results: Results) -> None:
    alarms = corpus.table(data / "cinc2015" / "ALARMS.csv")
    right: dict[tuple[str, bool], list[bool]] = {}
    for record, analysis in results:
        kind, is_true = alarms[record.stem][0], alarms[record.stem][1] == "1"
        kept = any(end_s >= analysis.duration_s - LAST_S for _, end_s in spans_of(analysis, *ANSWERS[kind]))
        right.setdefault((kind, is_true), []).append(kept == is_true)
    for is_true, name in ((True, "true alarms kept"), (False, "false alarms dropped")):
        rows = {kind: answers for (kind, truth), answers in sorted(right.items()) if truth == is_true}
        parts = ", ".join(f"{kind} {sum(answers)}/{len(answers)}" for kind, answers in rows.items())
        print(
            f"cinc2015, {name}:", percent(sum(map(sum, rows.values())), sum(map(len, rows.values()))), parts
        )


def report_delays(models: Path | None, scratch: Path, people: int = 20) -> None:
    for scenario, kind in {
        "asystole": "asystole",
        "vt": "vt_vf",
        "bradycardia": "bradycardia",
        "tachycardia": "tachycardia",
    }.items():
        takes = [VirtualPatient(scenario, seed).take(45, 250) for seed in range(people)]
        paths = [
            write_record(scratch, f"v{seed}", through_ad8232(take.ecg_mv, 250), 250)
            for seed, take in enumerate(takes)
        ]
        delays_s = []
        for take, analysis in zip(takes, analyze(paths, models), strict=True):
            classes = np.array([BeatClass[label] for label in take.beat_labels] + [BeatClass.N])
            met_s = conditions_met_s(np.append(take.beat_times_s, 45), classes)[kind][0]
            delays_s.append(
                min((e.raised_s for e in analysis.episodes if e.kind == kind), default=np.inf) - met_s
            )
        print(f"Delay, {scenario}: median {np.median(delays_s):.1f} s, longest {max(delays_s):.1f} s")
