"""Model labels: beats for strips that have only a diagnosis, and AF for records that have only beats."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import uniform_filter1d

from pulsegate.common.arrays import Floats, Ints
from pulsegate.models.ecg.analyzer import with_look_ahead
from pulsegate.models.ecg.flagged import runs
from pulsegate.models.ecg.frames import (
    BLOCK_DELAY,
    BeatClass,
    Detections,
    FrameScanner,
    Mark,
    Network,
    sigmoid,
)
from pulsegate.models.lab.ecg.corpus import UNEVEN, unevenness
from pulsegate.models.lab.ecg.track import BEATING, BEATS_KNOWN, MARK_RATE_HZ, RATE_HZ, UNKNOWN, Track
from pulsegate.models.signal.conditioning import Conditioner, Preprocessing
from pulsegate.models.signal.resample import BLOCK_S

DOUBTFUL, SURE = 0.15, 0.75
SHORTEST_AF_BEATS = 20


def label_beats(track: Track, network: Network, preprocessing: Preprocessing) -> Track:
    """Keep only what the network is sure of, and classes on which timing, shape and verdict agree."""
    if track.verdict == "~":
        return track
    found, marks = _scan(track.leads[:, 0], network, preprocessing)
    sure = (found.probability > SURE) & (found.time_s > 0.2) & (found.time_s < track.duration_s - 0.3)
    if sure.sum() < 6:
        return track
    times_s = found.time_s[sure]
    labelled = replace(track, marks=track.marks.copy(), beat_times_s=times_s)
    labelled.mark(BEATS_KNOWN, 1, 0.3, track.duration_s - 0.4)
    labelled.mark_all({Mark.NOISE: 0} | BEATING)
    noisy_s = (np.flatnonzero(sigmoid(marks[:, Mark.NOISE]) > 0.6) + 0.5 - BLOCK_DELAY) * BLOCK_S
    doubts_s = np.concatenate([found.time_s[~sure], noisy_s])
    for time_s in doubts_s:
        labelled.mark(BEATS_KNOWN, 0, time_s - 0.35, time_s + 0.35)
        labelled.mark_all(dict.fromkeys((Mark.NOISE, Mark.DROPOUT), UNKNOWN), time_s - 1.2, time_s + 1.2)
    if track.marks[0, Mark.VT_VF] == UNKNOWN:
        for time_s in (np.flatnonzero(marks[:, Mark.VT_VF] > -1) + 0.5 - BLOCK_DELAY) * BLOCK_S:
            labelled.mark(Mark.VT_VF, UNKNOWN, time_s - 1, time_s + 1)
    intervals_s = np.diff(times_s)
    for row in np.flatnonzero(intervals_s > 1.7 * np.median(intervals_s)):  # A beat may have been missed.
        unsure = dict.fromkeys((BEATS_KNOWN, Mark.STANDSTILL, Mark.DROPOUT, Mark.BLOCKED_P), UNKNOWN)
        labelled.mark_all(unsure, times_s[row] + 0.2, times_s[row + 1] - 0.2)
    for span_s in ((0.0, times_s[0] - 1.5), (times_s[-1] + 1.5, track.duration_s)):
        labelled.mark_all(dict.fromkeys((*BEATING, Mark.NOISE, BEATS_KNOWN), UNKNOWN), *span_s)
    classes = _classes(track, times_s, found.class_logits[sure].argmax(axis=1))
    if len(doubts_s):
        classes[(np.abs(times_s[:, None] - doubts_s).min(axis=1) < 1.2) & (classes != BeatClass.N)] = UNKNOWN
    return replace(labelled, beat_classes=classes)


def label_af(track: Track, network: Network, preprocessing: Preprocessing) -> Track:
    """AF where no rhythm is named, the normal beats are uneven, and the network finds it in every lead."""
    times_s = track.beat_times_s
    is_open = track.marks[(times_s * MARK_RATE_HZ).astype(int), Mark.AF] == UNKNOWN
    is_likely = is_open & (unevenness(track) > UNEVEN)
    if not runs(is_likely, SHORTEST_AF_BEATS):
        return track
    for lead in track.leads.T:
        scores = sigmoid(_scan(lead, network, preprocessing)[1][BLOCK_DELAY:, Mark.AF])
        is_likely &= uniform_filter1d(scores, round(10 / BLOCK_S))[(times_s / BLOCK_S).astype(int)] > SURE
    labelled = replace(track, marks=track.marks.copy())
    for first, last in runs(is_likely, SHORTEST_AF_BEATS):
        labelled.mark_all({Mark.AF: 1, Mark.SINUS: 0}, times_s[first], times_s[last])
    return labelled


def _scan(ecg: Floats, network: Network, preprocessing: Preprocessing) -> tuple[Detections, Floats]:
    padded = with_look_ahead(ecg, np.zeros(len(ecg), np.uint8), RATE_HZ)
    conditioned = Conditioner(RATE_HZ, preprocessing).push(*padded)
    assert conditioned is not None
    scanner = FrameScanner(network, round(preprocessing.rate_hz * BLOCK_S), DOUBTFUL)
    return scanner.push(conditioned.network_input)


def _classes(track: Track, times_s: Floats, predicted: Ints) -> Ints:
    shapes = track.leads[np.round(times_s * RATE_HZ).astype(int)[:, None] + np.arange(-24, 40), 0]
    shapes = shapes - shapes.mean(axis=1, keepdims=True)
    usual = np.median(shapes, axis=0)
    likeness = shapes @ usual / (np.linalg.norm(shapes, axis=1) * np.linalg.norm(usual) + 1e-9)
    intervals = np.diff(times_s) / np.median(np.diff(times_s))
    before, after = np.append(np.nan, intervals), np.append(intervals, np.nan)
    change = before / np.append(np.nan, before[:-1])
    early = (before < 0.85) & (change < 0.85) & (after > 1.0)
    steady = np.median(np.abs(intervals - 1)) < 0.07
    is_af, is_plain = track.marks[0, Mark.AF] == 1, track.verdict == "N" or track.ectopy == ""
    may_hold = {"N": "", "A": "V"}.get(track.verdict, "SV") if track.ectopy is None else track.ectopy
    classes = np.full(len(times_s), UNKNOWN)
    on_time = (before > 0.92) | is_af | (is_plain & ~early & ~(before < 0.8))
    classes[on_time & ((likeness > 0.85) | is_plain) & (np.median(likeness) > 0.85)] = BeatClass.N
    if "S" in may_hold and not is_af and (steady or track.ectopy):
        classes[early & (likeness > (0.6 if track.ectopy == "S" else 0.9))] = BeatClass.S
    if "V" in may_hold and np.median(likeness) > 0.9:
        is_odd = (before < 0.9) & (after > 1.0) & (likeness < 0.7)
        classes[is_odd & ((predicted == BeatClass.V) | (track.ectopy == "V"))] = BeatClass.V
    return classes
