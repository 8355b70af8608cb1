"""Beats, classes, AF and alarms on records in which every beat is annotated, beside the peers."""

import importlib
import importlib.util
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import wfdb
from scipy.stats import trim_mean
from wfdb.processing import xqrs_detect

from benchmarks.accuracy.harness import Run, first_lead, match, overlaps, percent, rates, spans_of, within
from pulsegate.analysis import Analysis
from pulsegate.common.arrays import Floats, Ints
from pulsegate.models.ecg.frames import BeatClass
from pulsegate.models.lab.ecg import corpus
from pulsegate.models.lab.ecg.track import UNKNOWN

RATE_HZ = 360
REACH_S = 3.0
"""An episode answers an annotation that lies this near."""
Spans = list[tuple[float, float]]


@dataclass(frozen=True)
class Reference:
    path: Path
    ecg_mv: Floats
    times_s: Floats
    classes: Ints
    rhythms: list[tuple[str, float, float]]

    @classmethod
    def read(cls, path: Path) -> "Reference":
        ecg_mv, rate_hz = first_lead(path)
        times_s, symbols = corpus.annotated_beats(path)
        classes = np.array([corpus.BEAT_CLASSES[symbol] for symbol in symbols])
        return cls(path, ecg_mv, times_s, classes, list(corpus.rhythm_spans(path, len(ecg_mv) / rate_hz)))

    def spans(self, rhythm: str) -> list[tuple[float, float]]:
        return [(start_s, end_s) for name, start_s, end_s in self.rhythms if name == rhythm]

    def runs(self, kind: BeatClass, shortest: int) -> Spans:
        flutter = self.spans("(VFL") if kind == BeatClass.V else []
        return corpus.fast_runs(self.times_s, self.classes == kind, shortest) + flutter

    def pauses(self, shortest_s: float) -> Spans:
        spans = [span for span in pairwise(self.times_s.tolist()) if span[1] - span[0] >= shortest_s]
        return [span for span in spans if not overlaps(span, self.spans("(VFL"))]

    def errors(self, found_s: Floats) -> int:
        found_s = found_s[~within(found_s, self.spans("(VFL"))]
        return len(self.times_s) + len(found_s) - 2 * len(match(self.times_s, found_s)[0])

    def with_noise(self, noise: Floats) -> Floats:
        """At 6 dB, as the noise stress test defines it."""
        at = np.round(self.times_s[2:-2] * RATE_HZ).astype(int)
        qrs_mv = np.median(np.ptp(self.ecg_mv[at[:, None] + np.arange(-18, 19)], axis=1))
        rms = trim_mean(noise[: len(noise) // RATE_HZ * RATE_HZ].reshape(-1, RATE_HZ).std(axis=1), 0.05)
        noisy: Floats = self.ecg_mv + np.resize(noise, len(self.ecg_mv)) * qrs_mv / np.sqrt(8 * 10**0.6) / rms
        return noisy


Pairs = list[tuple[Reference, Analysis]]


def motion_noise(data: Path, half: int) -> Floats:
    """One half of the electrode motion record, then its mirror image."""
    noise = np.array_split(wfdb.rdrecord(str(data / "noise" / "em")).p_signal[:, 0], 2)[half]
    return np.concatenate([noise, noise[::-1]])


def peers() -> Iterator[tuple[str, Callable[[Floats], Ints]]]:
    yield "XQRS", lambda ecg: xqrs_detect(ecg, RATE_HZ, verbose=False)
    if importlib.util.find_spec("sleepecg"):
        sleepecg = importlib.import_module("sleepecg")
        yield "SleepECG", lambda ecg: sleepecg.detect_heartbeats(ecg, RATE_HZ)
    if importlib.util.find_spec("neurokit2"):
        kit = importlib.import_module("neurokit2")
        yield "NeuroKit2", lambda ecg: kit.ecg_peaks(kit.ecg_clean(ecg, RATE_HZ), RATE_HZ)[1]["ECG_R_Peaks"]


def report_mitdb(run: Run, with_peers: bool) -> None:
    references = list(map(Reference.read, run.records("mitdb")))
    noise = motion_noise(run.data, half=int(run.part == "test"))
    noisy = [reference.with_noise(noise) for reference in references]
    clean = run.analyze([reference.path for reference in references])
    disturbed = run.analyze(
        [run.write(one.path.stem, ecg, RATE_HZ) for one, ecg in zip(references, noisy, strict=True)]
    )
    for name, analyses in (("clean", clean), ("6 dB motion noise", disturbed)):
        _report_beats(f"mitdb, {name}", list(zip(references, analyses, strict=True)))
    pairs = list(zip(references, clean, strict=True))
    _report_classes(pairs)
    _report_rhythms(pairs)
    for name, detect in peers() if with_peers else ():
        counts = [
            sum(
                ref.errors(np.asarray(detect(ecg)) / RATE_HZ)
                for ref, ecg in zip(references, signals, strict=True)
            )
            for signals in ([reference.ecg_mv for reference in references], noisy)
        ]
        print(f"{name}: {counts[0]} clean, {counts[1]} with noise")


def report_svdb(run: Run) -> None:
    records = run.records("svdb")
    pairs = list(zip(map(Reference.read, records), run.analyze(records), strict=True))
    _report_beats("svdb", pairs)
    _report_classes(pairs)
    _report_found(pairs, "Runs of 4 or more S beats over 100", "svt", lambda one: one.runs(BeatClass.S, 4))


def _report_beats(name: str, pairs: Pairs) -> None:
    errors = Counter({one.path.stem: one.errors(np.array(analysis.beats.time_s)) for one, analysis in pairs})
    unknown_s = sum(analysis.seconds_by_level()[None] for _, analysis in pairs)
    total_s = sum(analysis.duration_s for _, analysis in pairs)
    print(f"{name}: {errors.total()} missed + false beats; most in {errors.most_common(4)}")
    print(f"  unknown for {percent(unknown_s, total_s)} of {total_s / 3600:.1f} h")
    supports: dict[str, Callable[[Reference], Spans]] = {
        "vt_vf": lambda one: one.runs(BeatClass.V, 3),
        "asystole": lambda one: one.pauses(3.5),
    }
    for kind, true_spans in supports.items():
        false = [
            f"{one.path.stem} at {span[0]:.0f} s"
            for one, analysis in pairs
            for span in spans_of(analysis, kind)
            if not overlaps(span, true_spans(one), REACH_S)
        ]
        print(f"  {kind} with none annotated: {len(false)} {false[:8]}")
    _report_found(
        pairs,
        "Runs of 5 or more V beats over 100",
        "vt_vf ventricular_run",
        lambda one: one.runs(BeatClass.V, 5),
    )
    _report_found(pairs, "Silences of 4 s", "asystole", lambda one: one.pauses(4))


def _report_found(pairs: Pairs, name: str, kinds: str, true_spans: Callable[[Reference], Spans]) -> None:
    events = [
        (f"{one.path.stem} at {span[0]:.0f} s", overlaps(span, spans_of(analysis, *kinds.split()), REACH_S))
        for one, analysis in pairs
        for span in true_spans(one)
    ]
    missed = [place for place, is_found in events if not is_found]
    print(f"  {name} with no episode: {len(missed)} of {len(events)} {missed[:6]}")


def _report_classes(pairs: Pairs) -> None:
    for kind in (BeatClass.V, BeatClass.S):
        counts = {}
        for reference, analysis in pairs:
            in_flutter = within(np.array(analysis.beats.time_s), reference.spans("(VFL"))
            claimed = (np.array(analysis.beats.label) == kind.name) & ~in_flutter
            true_rows, found_rows = match(reference.times_s, np.array(analysis.beats.time_s))
            true = reference.classes[true_rows]
            # EC57 counts a V label on a fusion or unclassifiable beat as neither right nor wrong.
            excused = (claimed[found_rows] & (true == UNKNOWN)).sum() * (kind == BeatClass.V)
            hits = (claimed[found_rows] & (true == kind)).sum()
            counts[reference.path.stem] = (hits, (reference.classes == kind).sum(), claimed.sum() - excused)
        _print_counts(f"{kind.name} beats", counts)


def _report_rhythms(pairs: Pairs) -> None:
    for name, kind, rhythms in (("AF or flutter", "af", ("(AFIB", "(AFL")), ("Block", "av_block", ("(BII",))):
        counts = {}
        for reference, analysis in pairs:
            seconds = np.arange(0.5, analysis.duration_s)
            true = within(seconds, [span for rhythm in rhythms for span in reference.spans(rhythm)])
            claimed = within(seconds, spans_of(analysis, kind))
            counts[reference.path.stem] = ((true & claimed).sum(), true.sum(), claimed.sum())
        _print_counts(f"{name} by second", counts)


def _print_counts(name: str, counts: dict[str, tuple[int, int, int]]) -> None:
    wrong = {
        record: (int(true - hits), int(claimed - hits)) for record, (hits, true, claimed) in counts.items()
    }
    worst = sorted(wrong.items(), key=lambda item: -sum(item[1]))[:4]
    print(f"  {name}: {rates(*np.sum(list(counts.values()), axis=0))}; most missed and false in {worst}")
