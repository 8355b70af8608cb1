"""Beats, classes, AF and alarms on the MIT-BIH Arrhythmia records, beside the peers."""

import importlib
import importlib.util
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import wfdb
from scipy.stats import trim_mean
from wfdb.processing import xqrs_detect

from benchmarks.accuracy.harness import analyze, match, percent, rates, spans_of, within, write_record
from pulsegate.analysis import Analysis
from pulsegate.common.arrays import Floats, Ints
from pulsegate.models.ecg.frames import BeatClass
from pulsegate.models.lab.ecg import corpus

RATE_HZ = 360
HIGH_KINDS = ("asystole", "vt_vf", "bradycardia", "tachycardia")
SUPPORT_REACH_S = 5.0


@dataclass(frozen=True)
class Reference:
    path: Path
    ecg_mv: Floats
    times_s: Floats
    classes: Ints
    rhythms: list[tuple[str, float, float]]

    @classmethod
    def read(cls, path: Path) -> "Reference":
        ecg_mv = wfdb.rdrecord(str(path.with_suffix("")), channel_names=["MLII"]).p_signal[:, 0]
        times_s, symbols = corpus.annotated_beats(path)
        classes = np.array([corpus.BEAT_CLASSES[symbol] for symbol in symbols])
        return cls(path, ecg_mv, times_s, classes, list(corpus.rhythm_spans(path, len(ecg_mv) / RATE_HZ)))

    def spans(self, rhythm: str) -> list[tuple[float, float]]:
        return [(start_s, end_s) for name, start_s, end_s in self.rhythms if name == rhythm]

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


def motion_noise(data: Path, half: int) -> Floats:
    """One half of the electrode motion record, then its mirror image."""
    noise = np.array_split(wfdb.rdrecord(str(data / "noise" / "em")).p_signal[:, 0], 2)[half]
    return np.concatenate([noise, noise[::-1]])


def conditions_met_s(times_s: Floats, classes: Ints) -> dict[str, Floats]:
    """When true beats meet each alarm's plain definition."""
    ventricular = np.convolve(classes == BeatClass.V, np.ones(5), "valid") == 5
    return {
        "asystole": times_s[:-1][np.diff(times_s) >= 4] + 4,
        "bradycardia": times_s[4:][times_s[4:] - times_s[:-4] > 4 * 60 / 40],
        "tachycardia": times_s[16:][times_s[16:] - times_s[:-16] < 16 * 60 / 140],
        "vt_vf": times_s[4:][ventricular & (times_s[4:] - times_s[:-4] < 4 * 60 / 100)],
    }


def peers() -> Iterator[tuple[str, Callable[[Floats], Ints]]]:
    yield "XQRS", lambda ecg: xqrs_detect(ecg, RATE_HZ, verbose=False)
    if importlib.util.find_spec("sleepecg"):
        sleepecg = importlib.import_module("sleepecg")
        yield "SleepECG", lambda ecg: sleepecg.detect_heartbeats(ecg, RATE_HZ)
    if importlib.util.find_spec("neurokit2"):
        kit = importlib.import_module("neurokit2")
        yield "NeuroKit2", lambda ecg: kit.ecg_peaks(kit.ecg_clean(ecg, RATE_HZ), RATE_HZ)[1]["ECG_R_Peaks"]


def report(
    data: Path,
    numbers: tuple[int, ...],
    noise_half: int,
    models: Path | None,
    scratch: Path,
    with_peers: bool,
) -> None:
    references = [Reference.read(data / "mitdb" / f"{number}.hea") for number in numbers]
    noise = motion_noise(data, noise_half)
    noisy = [reference.with_noise(noise) for reference in references]
    clean = analyze([reference.path for reference in references], models)
    paths = [
        write_record(scratch, reference.path.stem, ecg, RATE_HZ)
        for reference, ecg in zip(references, noisy, strict=True)
    ]
    disturbed = analyze(paths, models)
    for name, analyses in (("clean", clean), ("6 dB motion noise", disturbed)):
        pairs = list(zip(references, analyses, strict=True))
        errors = {ref.path.stem: ref.errors(np.array(analysis.beats.time_s)) for ref, analysis in pairs}
        print(
            f"Missed + false beats, {name}: {sum(errors.values())}; most in {Counter(errors).most_common(4)}"
        )
        _report_alarms(name, pairs)
    _report_classes(list(zip(references, clean, strict=True)))
    for name, detect in peers() if with_peers else ():
        counts = [
            sum(
                ref.errors(np.asarray(detect(ecg)) / RATE_HZ)
                for ref, ecg in zip(references, signals, strict=True)
            )
            for signals in ([reference.ecg_mv for reference in references], noisy)
        ]
        print(f"{name}: {counts[0]} clean, {counts[1]} with noise")


def _report_classes(pairs: list[tuple[Reference, Analysis]]) -> None:
    for kind in (BeatClass.V, BeatClass.S):
        counts = {}
        for reference, analysis in pairs:
            in_flutter = within(np.array(analysis.beats.time_s), reference.spans("(VFL"))
            claimed = (np.array(analysis.beats.label) == kind.name) & ~in_flutter
            true_rows, found_rows = match(reference.times_s, np.array(analysis.beats.time_s))
            true = reference.classes[true_rows]
            # EC57 counts a V label on a fusion or unclassifiable beat as neither right nor wrong.
            excused = (claimed[found_rows] & (true == corpus.UNKNOWN)).sum() * (kind == BeatClass.V)
            hits = (claimed[found_rows] & (true == kind)).sum()
            counts[reference.path.stem] = (hits, (reference.classes == kind).sum(), claimed.sum() - excused)
        _print_counts(f"{kind.name} beats", counts)
    counts = {}
    for reference, analysis in pairs:
        seconds = np.arange(0.5, analysis.duration_s)
        is_af, claimed = within(seconds, reference.spans("(AFIB")), within(seconds, spans_of(analysis, "af"))
        counts[reference.path.stem] = ((is_af & claimed).sum(), is_af.sum(), claimed.sum())
    _print_counts("AF by second", counts)


def _print_counts(name: str, counts: dict[str, tuple[int, int, int]]) -> None:
    wrong = {
        record: (int(true - hits), int(claimed - hits)) for record, (hits, true, claimed) in counts.items()
    }
    worst = sorted(wrong.items(), key=lambda item: -sum(item[1]))[:4]
    print(f"{name}: {rates(*np.sum(list(counts.values()), axis=0))}; most missed and false in {worst}")


def _report_alarms(name: str, pairs: list[tuple[Reference, Analysis]]) -> None:
    unsupported, delays_s = [], []
    missed: Counter[str] = Counter()
    for reference, analysis in pairs:
        met_s = conditions_met_s(reference.times_s, reference.classes)
        met_s["vt_vf"] = np.sort(
            np.append(met_s["vt_vf"], [start_s + 2 for start_s, _ in reference.spans("(VFL")])
        )
        for episode in (episode for episode in analysis.episodes if episode.kind in HIGH_KINDS):
            span = (
                episode.start_s - SUPPORT_REACH_S,
                episode.start_s + analysis.length_s(episode) + SUPPORT_REACH_S,
            )
            near_s = met_s[episode.kind][within(met_s[episode.kind], [span])]
            if len(near_s):
                delays_s.append(
                    round(float(episode.raised_s - near_s[near_s >= min(episode.start_s, near_s[-1])][0]), 1)
                )
            else:
                unsupported.append(f"{reference.path.stem} {episode.kind} at {episode.start_s:.0f} s")
        alarmed = [
            (start_s - SUPPORT_REACH_S, end_s + SUPPORT_REACH_S)
            for start_s, end_s in spans_of(analysis, *HIGH_KINDS)
        ]
        for kind, times_s in met_s.items():
            quiet_s = times_s[~within(times_s, alarmed)]
            missed[f"{reference.path.stem} {kind}"] += int(
                (np.diff(quiet_s, prepend=-99) > SUPPORT_REACH_S).sum()
            )
        by_model = [
            change for change in analysis.risk if change.level == 2 and change.reasons[0] not in HIGH_KINDS
        ]
        unsupported += [
            f"{reference.path.stem} {change.reasons[0]} at {change.time_s:.0f} s" for change in by_model
        ]
    print(f"  high alarms without support, {name}: {len(unsupported)} {unsupported[:8]}")
    late = sum(delay_s > 3 for delay_s in delays_s)
    print(
        f"  with support: {len(delays_s)}, of which {late} over 3 s late; longest {sorted(delays_s)[-5:]} s"
    )
    print(f"  annotated conditions without an alarm: {dict(+missed)}")
    unknown_s = sum(analysis.seconds_by_level()[None] for _, analysis in pairs)
    print("  unknown:", percent(unknown_s, sum(analysis.duration_s for _, analysis in pairs)))
