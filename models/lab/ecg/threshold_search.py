"""Moth-flame search for the decision thresholds. Missed events and false alarms give no gradient."""

import logging
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from msgspec.structs import astuple
from scipy.ndimage import maximum_filter1d

from pulsegate.common.arrays import Bools, Floats
from pulsegate.models.ecg.analyzer import EcgModel, SecondStage
from pulsegate.models.ecg.beat import EcgBeat
from pulsegate.models.ecg.flagged import runs
from pulsegate.models.ecg.frames import BLOCK_DELAY, BeatClass, Mark, sigmoid
from pulsegate.models.ecg.runs import SUSTAINED_S, Run, RunThresholds, VentricularRuns
from pulsegate.models.lab.ecg.beat_training import OUTPUTS, BeatNetwork, Sequence, scan_whole
from pulsegate.models.lab.ecg.front_end import Capture
from pulsegate.models.lab.ecg.track import MARK_RATE_HZ, UNKNOWN
from pulsegate.models.lab.optimisers import MothFlame
from pulsegate.models.signal.resample import BLOCK_S

log = logging.getLogger(__name__)

COSTS = {"missed_urgent": 8, "missed_runs": 4, "false_urgent": 6, "false_runs": 1, "wrong_s": 0.02}
"""A missed alarm is the worst fault, and a false one comes next."""
LOWEST = RunThresholds(0.1, 0.45, 0.5, 0.25, 0.2, 0.6, 0.08, 0.0)
HIGHEST = RunThresholds(0.55, 0.95, 1.0, 0.8, 2.5, 5.0, 0.45, 1.0)
GAP_STEPS = 12
"""Between two captures, so that no run reaches from one into the next."""


def shift_beat_thresholds(network: BeatNetwork, validation: list[Sequence], seed: int) -> dict[str, float]:
    """Move the network's four thresholds for the best F1 scores, and return those."""
    network.shifts = torch.zeros(OUTPUTS)
    with torch.no_grad():
        logits = np.hstack([network(sequence.features.T[None, :, None])[0, :, 0] for sequence in validation])
    classes, real, af = np.vstack([sequence.truth for sequence in validation]).T

    def scores(shifts: Floats, sharpness: float) -> dict[str, float]:
        s, v, beat, fibrillation = sharpness * (logits + shifts.astype(np.float32)[:, None])
        classed = classes != UNKNOWN
        return {
            "s_f1": _f1(sigmoid(s - np.maximum(v, 0)) * classed, classes == BeatClass.S),
            "v_f1": _f1(sigmoid(v - np.maximum(s, 0)) * classed, classes == BeatClass.V),
            "beat_f1": _f1(sigmoid(beat) * (real != UNKNOWN), real == 1),
            "af_f1": _f1(sigmoid(fibrillation) * (af != UNKNOWN), af == 1),
        }

    def cost(population: Floats) -> Floats:
        """Error rates count by their ratio. Soft edges and a pull to zero keep luck out."""
        errors = [np.log(1.0001 - np.array(list(scores(shifts, 4).values()))).sum() for shifts in population]
        total: Floats = errors + 0.04 * (population**2).sum(axis=1)
        return total

    start = np.zeros(OUTPUTS)
    best = MothFlame(population=12, iterations=25).minimise(
        cost, start - 2, start + 2, start=start, spread=0.3, seed=seed
    )
    network.shifts = torch.tensor(best.position, dtype=torch.float32)
    log.info(
        "shifts %s: from %s to %s", best.position.round(2), scores(start, 1e3), scores(best.position, 1e3)
    )
    return scores(best.position, 1e3)


def _f1(claimed: Floats, true: Bools) -> float:
    return float(2 * claimed[true].sum() / (claimed.sum() + true.sum()))


class Trial(NamedTuple):
    """Many captures end to end, with the truth for each 0.4 s step. Only eventful steps are kept."""

    steps: list[tuple[float, float, float, float, list[EcgBeat]]]
    truth: Floats
    events: list[tuple[int, int, bool]]
    """The first and last step of each true run, and whether it is urgent."""

    @classmethod
    def of(cls, captures: Iterable[Capture], model: EcgModel) -> "Trial":
        steps, truths, events, first = [], [], [], 0
        for capture in captures:
            scan, track = scan_whole(capture, model.preprocessing, model.frames), capture.track
            marks = np.pad(sigmoid(scan.marks[BLOCK_DELAY:].astype(float)), ((0, GAP_STEPS), (0, 0)))
            by_step: list[list[EcgBeat]] = [[] for _ in marks]
            is_eventful = marks[:, Mark.VT_VF] > LOWEST.end
            for beat in SecondStage(model).push(scan).each(first * BLOCK_S):
                by_step[int(beat.time_s / BLOCK_S) - first].append(beat)
                is_eventful[int(beat.time_s / BLOCK_S) - first] |= beat.v_probability > LOWEST.each_beat
            busy = np.convolve(is_eventful, np.ones(5), "same") >= 2
            for row in np.flatnonzero(maximum_filter1d(busy, 15, origin=5)).tolist():
                score, noise, fibrillation = marks[row, [Mark.VT_VF, Mark.NOISE, Mark.FIBRILLATION]].tolist()
                steps.append(((first + row + 1) * BLOCK_S, score, noise, fibrillation, by_step[row]))
            rows = ((np.arange(len(marks)) + 0.5) * BLOCK_S / capture.stretch * MARK_RATE_HZ).astype(int)
            truth = np.append(track.marks[:, Mark.VT_VF], UNKNOWN)[rows.clip(max=len(track.marks))]
            spans = [(*span, (span[1] - span[0]) * BLOCK_S > SUSTAINED_S + 2) for span in runs(truth == 1, 4)]
            spans += [(len(marks) // 4, len(marks) - 1, False)] * (track.verdict == "VT")
            events += [(first + start, first + end, is_urgent) for start, end, is_urgent in spans]
            truths.append(truth)
            first += len(marks)
        return cls(steps, np.concatenate(truths), events)

    def errors(self, thresholds: RunThresholds) -> Counter[str]:
        tracker = VentricularRuns(thresholds)
        runs: dict[float, Run] = {run.start_s: run for step in self.steps if (run := tracker.step(*step))}
        claimed = np.zeros(len(self.truth), np.int8)
        errors: Counter[str] = Counter()
        for run in runs.values():
            first, last = round(run.start_s / BLOCK_S), round(run.end_s / BLOCK_S)
            claimed[first:last] = 1 + run.is_urgent
            if not self.truth[max(0, first - 2) : last + 2].any():
                errors["false_urgent" if run.is_urgent else "false_runs"] += 1
        for first, last, is_urgent in self.events:
            errors["missed_urgent" if is_urgent else "missed_runs"] += int(
                claimed[first : last + 1].max() <= is_urgent
            )
        errors["wrong_s"] = round(
            BLOCK_S * np.count_nonzero(np.where(claimed, self.truth == 0, self.truth == 1))
        )
        return errors

    def scores(self, thresholds: RunThresholds) -> dict[str, float]:
        errors, urgent = self.errors(thresholds), sum(is_urgent for _, _, is_urgent in self.events)
        days = int(np.count_nonzero(self.truth == 0)) * BLOCK_S / 86_400
        return {
            "missed_urgent_share": errors["missed_urgent"] / max(urgent, 1),
            "missed_runs_share": errors["missed_runs"] / max(len(self.events) - urgent, 1),
            "false_urgent_per_day": errors["false_urgent"] / days,
            "false_runs_per_day": errors["false_runs"] / days,
        }


def search_run_thresholds(trial: Trial, seed: int, iterations: int) -> RunThresholds:
    start, lowest, highest = (np.array(astuple(one)) for one in (RunThresholds(), LOWEST, HIGHEST))

    def cost(population: Floats) -> Floats:
        errors = [trial.errors(RunThresholds(*row)) for row in population.tolist()]
        totals = np.array([sum(COSTS[name] * count for name, count in counts.items()) for counts in errors])
        # Where the validation people say nothing either way, stay near the start.
        pulled: Floats = totals * (1 + 0.1 * (((population - start) / (highest - lowest)) ** 2).sum(axis=1))
        return pulled

    best = MothFlame(population=14, iterations=iterations).minimise(
        cost, lowest, highest, start=start, spread=0.4, seed=seed
    )
    found = RunThresholds(*best.position.round(3).tolist())
    log.info("%s: from %s to %s", found, trial.errors(RunThresholds()), trial.errors(found))
    return found
