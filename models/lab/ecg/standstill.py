"""Stops the ventricles in a real track: for good or for single beats, with or without P waves and spikes."""

import numpy as np

from pulsegate.common.arrays import Floats
from pulsegate.models.ecg.frames import BeatClass, Mark
from pulsegate.models.lab.ecg.shapes import (
    AFTER,
    BEFORE,
    TIMES_S,
    add_shape,
    between,
    pacing_spike,
    qrs_onset_s,
)
from pulsegate.models.lab.ecg.track import (
    BEATS_KNOWN,
    MARK_RATE_HZ,
    NOT_SINUS,
    P_KNOWN,
    RATE_HZ,
    UNKNOWN,
    Track,
)

SPAN = np.arange(BEFORE + AFTER)
VISIBLE_P = 0.035
"""Of the QRS. Smaller P waves show nothing for certain."""
IN_SILENCE = NOT_SINUS | {Mark.AF: UNKNOWN, Mark.FIBRILLATION: UNKNOWN, BEATS_KNOWN: 1, P_KNOWN: 0}


def fall_silent(rng: np.random.Generator, track: Track, ecg: Floats, start_s: float, end_s: float) -> Track:
    """Nothing is left of the heart, perhaps from the middle of a beat."""
    ecg[max(0, round(start_s * RATE_HZ)) : round(end_s * RATE_HZ)] = np.median(ecg) + rng.normal(0, 0.15)
    track.mark_all(IN_SILENCE, start_s, end_s)
    for edge_s in (start_s, end_s):
        track.mark(BEATS_KNOWN, 0, edge_s - 0.15, edge_s + 0.15)
    if rng.random() < 0.25:
        pace_in_vain(rng, track, ecg, start_s, end_s)
    return track.keep_beats((track.beat_times_s < start_s) | (track.beat_times_s > end_s))


def can_block(track: Track) -> bool:
    """Whether this is plain sinus rhythm, slow enough for its P waves to stand apart."""
    is_listed = (track.marks[5:-6, [Mark.SINUS, BEATS_KNOWN]] == 1).all() and len(track.beat_times_s) > 5
    is_normal = is_listed and not np.isin(track.beat_classes, (BeatClass.S, BeatClass.V)).any()
    return bool(is_normal and np.diff(track.beat_times_s).min() > 0.55)


def block_beats(rng: np.random.Generator, track: Track, ecg: Floats, start_s: float, end_s: float) -> Track:
    """Take out every QRS and T of a span, or every second or third, and leave the person's real P waves."""
    times_s = track.beat_times_s
    every, keeps_p = rng.choice((1, 1, 1, 2, 3)), rng.random() < 0.85
    blocked = (times_s > start_s) & (times_s < end_s) & (np.arange(len(times_s)) % every == 0)
    usual_s = float(np.median(np.diff(times_s)))
    usual = np.median(
        np.pad(ecg, (BEFORE, AFTER))[(times_s[1:-1, None] * RATE_HZ).astype(int) + SPAN], axis=0
    )
    onset_s = qrs_onset_s(usual)
    is_visible = np.ptp(usual[(TIMES_S > -0.28) & (onset_s > TIMES_S)]) > VISIBLE_P
    marks = IN_SILENCE | {Mark.BLOCKED_P: (1 if is_visible else UNKNOWN) if keeps_p else 0}
    roughness = np.median(np.abs(np.diff(ecg, 2))) * rng.uniform(0, 0.8)
    before_s, after_s = rng.uniform(0, 0.02) - onset_s if keeps_p else 0.3, min(0.62, usual_s - 0.27)
    for time_s in times_s[blocked]:
        place = ecg[max(0, round((time_s - before_s) * RATE_HZ)) : round((time_s + after_s) * RATE_HZ)]
        place[:] = np.linspace(place[0], place[-1], len(place)) + rng.normal(0, roughness, len(place))
        track.mark_all(marks, time_s - usual_s + 0.3, time_s + usual_s * (1.3 if every == 2 else 0.8))
    track.mark(BEATS_KNOWN, 0, 0, 0.4)
    track.mark(BEATS_KNOWN, 0, track.duration_s - 0.5)
    if every == 1 and rng.random() < 0.25:
        pace_in_vain(rng, track, ecg, start_s, end_s)
    return track.keep_beats(~blocked)


def pace_in_vain(rng: np.random.Generator, track: Track, ecg: Floats, start_s: float, end_s: float) -> None:
    """Spikes that nothing follows. Sampling catches each at another height."""
    spike, step_s, scatter = pacing_spike(rng), between(rng, 0.55, 1.3), rng.choice((0, 0.5))
    atrial = np.roll(spike, -rng.integers(24, 44)) * rng.uniform(0.2, 0.8) * (rng.random() < 0.2)
    for time_s in np.arange(max(start_s, -1) + rng.uniform(0.4, 1.2), min(end_s, track.duration_s), step_s):
        add_shape(ecg, time_s, (spike + atrial) * (1 - scatter * rng.random()))
    span = track.marks[max(0, round(start_s * MARK_RATE_HZ)) : round(end_s * MARK_RATE_HZ)]
    span[span[:, Mark.VT_VF] == 0, Mark.STANDSTILL] = 1
