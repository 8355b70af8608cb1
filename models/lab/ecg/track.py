"""The one form in which training sees an ECG and what is known about it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pulsegate.common.arrays import Bools, Floats, Ints
from pulsegate.models.ecg.frames import Mark

RATE_HZ = 200
MARK_RATE_HZ = 10
UNKNOWN = -1
BEATS_KNOWN, P_KNOWN = len(Mark), len(Mark) + 1
"""Further columns of a track's marks: 1 where every beat, or every P wave, is listed."""

BEATING: dict[int, int] = dict.fromkeys((Mark.VT_VF, Mark.STANDSTILL, Mark.DROPOUT), 0)
SINUS: dict[int, int] = BEATING | {Mark.AF: 0, Mark.SINUS: 1, Mark.BLOCKED_P: 0}
NOT_SINUS: dict[int, int] = SINUS | {Mark.SINUS: 0}
AF: dict[int, int] = NOT_SINUS | {Mark.AF: 1}
VENTRICULAR: dict[int, int] = NOT_SINUS | {Mark.VT_VF: 1, Mark.AF: UNKNOWN, Mark.BLOCKED_P: UNKNOWN}
"""The marks of each kind of rhythm."""


@dataclass(frozen=True)
class Track:
    """ECG at `RATE_HZ` with what is known about it."""

    name: str
    leads: Floats
    """One column for each lead, the best first."""
    beat_times_s: Floats
    beat_classes: Ints
    marks: Ints
    """At `MARK_RATE_HZ`: 0, 1 or `UNKNOWN` for each `Mark`, `BEATS_KNOWN` and `P_KNOWN`."""
    verdict: str = ""
    """A label for the whole track: N, A, O or ~ for a strip, and VT for one that ends in VT or VF."""
    ectopy: str | None = None
    """The classes of ectopic beat that a strip's diagnosis names, as letters. None where nothing is said."""
    p_times_s: Floats = field(default_factory=lambda: np.empty(0))

    @classmethod
    def unlabelled(cls, name: str, leads: Floats, verdict: str = "") -> "Track":
        marks = np.full((len(leads) * MARK_RATE_HZ // RATE_HZ + 1, len(Mark) + 2), UNKNOWN, np.int8)
        return cls(name, leads, np.empty(0), np.empty(0, int), marks, verdict)

    @property
    def duration_s(self) -> float:
        return len(self.leads) / RATE_HZ

    def mark(self, column: int, value: int, start_s: float = 0, end_s: float = 1e9) -> None:
        self.marks[max(0, round(start_s * MARK_RATE_HZ)) : max(0, round(end_s * MARK_RATE_HZ)), column] = (
            value
        )

    def mark_all(self, values: Mapping[Any, int], start_s: float = 0, end_s: float = 1e9) -> None:
        for column, value in values.items():
            self.mark(column, value, start_s, end_s)

    def keep_beats(self, kept: Bools) -> "Track":
        return replace(self, beat_times_s=self.beat_times_s[kept], beat_classes=self.beat_classes[kept])

    def cut(self, start_s: float, seconds: float) -> "Track":
        first = int(start_s * MARK_RATE_HZ)
        start_s = first / MARK_RATE_HZ
        beats = slice(*np.searchsorted(self.beat_times_s, [start_s, start_s + seconds]))
        return replace(
            self,
            leads=self.leads[round(start_s * RATE_HZ) : round((start_s + seconds) * RATE_HZ)],
            beat_times_s=self.beat_times_s[beats] - start_s,
            beat_classes=self.beat_classes[beats],
            p_times_s=self.p_times_s - start_s,
            marks=self.marks[first : first + int(seconds * MARK_RATE_HZ) + 1].copy(),
        )


def nearest_beats(beats_s: Floats, times_s: Floats) -> Ints:
    """For each time, the row of the nearest of some ascending beat times."""
    return np.searchsorted((beats_s[1:] + beats_s[:-1]) / 2, times_s)
