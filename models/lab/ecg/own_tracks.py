"""Training material from a user's own annotations, which needs none of the public sets."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from pulsegate.common.arrays import Floats
from pulsegate.models.ecg.analyzer import EcgModel, SecondStage
from pulsegate.models.ecg.flagged import fast_runs, runs
from pulsegate.models.ecg.frames import BeatClass, Mark
from pulsegate.models.ecg.runs import SHORTEST_RUN_BEATS
from pulsegate.models.lab.ecg import corpus
from pulsegate.models.lab.ecg.beat_training import scan_whole
from pulsegate.models.lab.ecg.front_end import Capture
from pulsegate.models.lab.ecg.material import Material
from pulsegate.models.lab.ecg.track import BEATS_KNOWN, MARK_RATE_HZ, NOT_SINUS, RATE_HZ, UNKNOWN, Track
from pulsegate.recordings import reference_labels as notes
from pulsegate.recordings.reference import Reference
from pulsegate.simulators.patient import VirtualPatient
from pulsegate.simulators.scenarios import Phase

RHYTHM_MARKS: Mapping[str, Mapping[Any, int]] = corpus.RHYTHM_MARKS | {
    notes.NOISE: {Mark.NOISE: 1, Mark.VT_VF: 0, Mark.STANDSTILL: 0},
    notes.ASYSTOLE: NOT_SINUS | {Mark.STANDSTILL: 1, Mark.BLOCKED_P: UNKNOWN, Mark.AF: UNKNOWN},
    notes.BLOCK: NOT_SINUS | {Mark.BLOCKED_P: UNKNOWN, Mark.SINUS: UNKNOWN},
}
WITHOUT_BEATS = (notes.NOISE, notes.VF, notes.VFL)
UNLISTED_S = 20.0
"""So long a time without beats was more likely skipped by the annotator than by the heart."""
NOISES = {"em": Phase(motion_mv=1), "ma": Phase(muscle_mv=1), "bw": Phase()}
"""In place of the recorded motion, muscle and baseline noise."""


def own_track(name: str, ecg: Floats, rate_hz: float, reference: Reference, model: EcgModel) -> Track:
    """`ecg` is NaN where it is missing. Time that the reference says nothing of teaches nothing."""
    track = Track.unlabelled(name, corpus.at_track_rate(ecg[:, None], rate_hz))
    is_inside = (reference.beat_times_s >= 0) & (reference.beat_times_s < track.duration_s - 0.1)
    if has_beats := is_inside.any():
        classes = [BeatClass.__members__.get(name, UNKNOWN) for name in reference.beat_classes[is_inside]]
        track = replace(track, beat_times_s=reference.beat_times_s[is_inside], beat_classes=np.array(classes))
        corpus.marked(track, [rhythm for rhythm in reference.rhythms if rhythm.note not in WITHOUT_BEATS])
        for span_s in fast_runs(track.beat_times_s, track.beat_classes == UNKNOWN, SHORTEST_RUN_BEATS):
            track.mark(Mark.VT_VF, UNKNOWN, *span_s)
        edges_s = np.concatenate([[-UNLISTED_S], track.beat_times_s, [track.duration_s + UNLISTED_S]])
        for row in np.flatnonzero(np.diff(edges_s) >= UNLISTED_S):
            _forget(track, edges_s[row] + 0.3, edges_s[row + 1] - 0.3)
    for note, start_s, end_s in reference.rhythms:
        if note in WITHOUT_BEATS or not has_beats:
            _forget(track, start_s, end_s)
            track.mark_all({Mark.NOISE: 0, **RHYTHM_MARKS.get(note, {})}, start_s, end_s)
    for first, last in runs(np.isnan(ecg), 1):
        _forget(track, first / rate_hz - 0.3, last / rate_hz + 0.3)
    return track if has_beats else _with_false_runs(track, model)


def own_material(tracks: Sequence[Track]) -> Material:
    """The virtual patient gives the noise, and the shapes and intervals for invented rhythms."""
    listed = [np.mean(track.marks[:, BEATS_KNOWN] == 1) > 0.5 for track in tracks]
    kinds: dict[str, Sequence[Track]] = {
        "annotated": [track for track, is_listed in zip(tracks, listed, strict=True) if is_listed],
        "malignant": [track for track, is_listed in zip(tracks, listed, strict=True) if not is_listed],
        "clinic": list(map(_virtual_track, range(100, 140))),
        "hand_held": [],
        "p_waves": [],
    }
    noise = {
        name: np.column_stack(
            [
                VirtualPatient(replace(phase, rhythm="asystole"), seed).take(200, RATE_HZ).ecg_mv
                for seed in (1, 2)
            ]
        )
        for name, phase in NOISES.items()
    }
    sinus_s, af_s = (
        np.diff([beat.time_s for beat in islice(VirtualPatient(phase).beats(), 5000)])
        for phase in (Phase(), Phase(rhythm="af"))
    )
    return Material(kinds, noise, (sinus_s, af_s))


def _virtual_track(seed: int) -> Track:
    take = VirtualPatient(Phase(rate_bpm=62, pvc_share=0.15), seed).take(30, RATE_HZ)
    classes = np.array([BeatClass[label] for label in take.beat_labels])
    track = Track.unlabelled("virtual", take.ecg_mv[:, None])
    return replace(track, beat_times_s=take.beat_times_s, beat_classes=classes)


def _with_false_runs(track: Track, model: EcgModel) -> Track:
    """Model-labelled beats where the model finds a ventricular run and the reference names another rhythm."""
    beats = SecondStage(model).push(scan_whole(Capture.untouched(track), model.preprocessing, model.frames))
    marks = track.marks[(beats.time_s * MARK_RATE_HZ).astype(int).clip(max=len(track.marks) - 1)]
    is_false = (beats.classes == BeatClass.V) & (marks[:, Mark.VT_VF] == 0) & (marks[:, Mark.NOISE] == 0)
    in_run = np.zeros(len(is_false), bool)
    for first, last in runs(is_false, SHORTEST_RUN_BEATS):
        in_run[first : last + 1] = True
        track.mark(BEATS_KNOWN, 1, beats.time_s[first] - 0.15, beats.time_s[last] + 0.15)
    return replace(track, beat_times_s=beats.time_s[in_run], beat_classes=np.zeros(in_run.sum(), int))


def _forget(track: Track, start_s: float, end_s: float) -> None:
    track.mark_all(dict.fromkeys(range(track.marks.shape[1]), UNKNOWN), start_s, end_s)
