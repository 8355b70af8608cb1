"""EHO-RBM on window statistics: one graph for the risk level, and one for the rhythm of a strip."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from pulsegate.common.arrays import Floats, Ints
from pulsegate.models.ecg.analyzer import EcgModel, SecondStage
from pulsegate.models.ecg.frames import BLOCK_DELAY, Mark
from pulsegate.models.ecg.window import RECENT_S, WINDOW_S, WindowStatistics
from pulsegate.models.lab.ecg.beat_training import scan_whole
from pulsegate.models.lab.ecg.corpus import BEATS_KNOWN, MARK_RATE_HZ, UNKNOWN, Track
from pulsegate.models.lab.ecg.front_end import Capture
from pulsegate.models.signal.resample import BLOCK_S

VERDICTS = "NAO~"
"""In the order of `RHYTHMS`."""
RATE_COLUMNS = ("rate_bpm", "slowness", "fastness")
"""The level must not depend on the rate, whose limits differ from person to person."""
VITALS_ONLY = ("span_s", "read_s", "sdnn_ms", "rmssd_ms", "breathing_rate_per_min", "ectopic_percent")


class Windows(NamedTuple):
    statistics: dict[str, Floats]
    levels: Ints
    verdicts: Ints

    def table(self, columns: list[str], labels: Ints) -> tuple[Floats, Ints]:
        known = labels != UNKNOWN
        return np.column_stack([self.statistics[name][known] for name in columns]), labels[known]


def make_windows(captures: Iterable[Capture], model: EcgModel) -> Windows:
    """The last window of each capture, and some earlier ones."""
    parts, levels, verdicts = [], [], []
    for capture in captures:
        track, scan = capture.track, scan_whole(capture, model.preprocessing, model.frames)
        last_blocks = np.arange(len(scan.marks) - 1, 2 * BLOCK_DELAY, -21)[::-1]
        parts.append(WindowStatistics().push(scan, SecondStage(model.beats).push(scan), last_blocks))
        ends_s = (last_blocks + 1 - BLOCK_DELAY) * BLOCK_S / capture.stretch
        levels += [_level(track, end_s) for end_s in ends_s]
        verdicts += [UNKNOWN] * (len(ends_s) - 1) + [VERDICTS.find(track.verdict or "?")]
    statistics = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return Windows(statistics, np.array(levels), np.array(verdicts))


def _level(track: Track, end_s: float) -> int:
    """The level that the annotations give, rate aside. `UNKNOWN` for a borderline or unreadable window."""
    recent = track.marks[max(0, round((end_s - RECENT_S) * MARK_RATE_HZ)) : round(end_s * MARK_RATE_HZ)]
    share = (recent == 1).mean(axis=0)
    inside = (track.beat_times_s > end_s - WINDOW_S) & (track.beat_times_s < end_s)
    gaps_s = np.diff([max(0, end_s - WINDOW_S), *track.beat_times_s[inside], end_s])
    ectopic = np.count_nonzero(track.beat_classes[inside] > 0)
    listed = share[BEATS_KNOWN] > 0.95
    if share[Mark.VT_VF] > 0.4 or (listed and gaps_s[-1] > 4 and len(gaps_s) > 3):
        return 2
    if share[Mark.NOISE] > 0.2 or share[Mark.VT_VF] > 0 or track.verdict in ("O", "~", "VT"):
        return UNKNOWN
    if track.verdict:
        return VERDICTS.index(track.verdict)
    if share[Mark.AF] > 0.8 or (listed and ectopic >= max(4, 0.15 * inside.sum())):
        return 1
    plain = listed and (recent[:, Mark.AF] == 0).all() and gaps_s.max() < 3
    return 0 if plain and ectopic <= max(1, 0.08 * inside.sum()) else UNKNOWN
