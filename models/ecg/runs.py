"""Finds runs of ventricular beats, VT and VF, from the beats and the frame network's score together."""

from collections import deque
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from pulsegate.models.ecg.beat import EcgBeat
from pulsegate.models.signal.resample import BLOCK_S

SHORTEST_RUN_BEATS, RUN_INTERVAL_S = 3, 0.6
"""A run is three beats at over 100 a minute, as Holter reports count it."""
SUSTAINED_S, DANGEROUS_S, DANGEROUS_INTERVAL_S = 6.0, 3.0, 0.3
"""VT is urgent after 6 s, or after 3 s if it is polymorphic or over 200 a minute."""
BREAK_S, URGENT_BREAK_S = 0.75, 3.0
"""A run ends after this long without evidence. VF waxes and wanes, so an urgent one is given longer."""
SAME_SHAPE, SAME_PACE = 0.9, 0.15
"""The correlation, and the change of interval, within which a beat is one more of the same."""


class RunThresholds(Struct, frozen=True):
    """Probabilities, and sums of them over 0.4 s steps. A bundle brings its own, found by MFO."""

    each_beat: float = 0.25
    all_beats: float = 0.8
    """In a run, each beat must be so likely ventricular, and all together so likely on average."""
    beat_weight: float = 0.8
    """What such a run counts for, beside the score."""
    pivot: float = 0.5
    """Evidence above this adds up, and evidence under it takes away."""
    run_sum: float = 1.0
    urgent_sum: float = 2.0
    """The sums that make a run, and an urgent one."""
    end: float = 0.25
    """Evidence under this does not keep a run going."""
    noise_weight: float = 0.5
    """How much of the score is lost where the network also finds noise."""


class Run(NamedTuple):
    start_s: float
    end_s: float
    beats: int
    """The longest row of ventricular beats in it."""
    is_urgent: bool


class VentricularRuns:
    def __init__(self, thresholds: RunThresholds) -> None:
        self._thresholds = thresholds
        self.run: Run | None = None
        """The one that is going on."""
        self._row: deque[EcgBeat] = deque(maxlen=8)
        self._row_start_s = self._start_s = self._kept_s = self._usual_s = 0.0
        self._row_beats = self._normal_beats = self._usual_beats = 0
        self._sum = self._disorder = 0.0

    def step(
        self, time_s: float, score: float, noise: float, fibrillation: float, beats: Sequence[EcgBeat]
    ) -> Run | None:
        """Take the beats and the marks of the 0.4 s before `time_s`."""
        thresholds, row_evidence = self._thresholds, 0.0
        score *= 1 - thresholds.noise_weight * noise
        for beat in beats:
            self._count_usual(beat)
            self._follow(beat)
            if len(self._row) >= SHORTEST_RUN_BEATS:
                row_evidence = max(row_evidence, self._row_evidence())
        if self._usual_beats >= SHORTEST_RUN_BEATS and time_s - self._usual_s < RUN_INTERVAL_S:
            score = 0.0  # The QRS was this wide all along.
        if self._row and time_s - self._row[-1].time_s > BREAK_S:
            self._row.clear()
        if not (self._row or self._sum or self.run or row_evidence or score > thresholds.pivot):
            return None
        if row_evidence:
            row_end_s = self._row[-1].time_s if self._row else beats[0].time_s
        elif not beats and (row_evidence := self._row_evidence()):
            row_end_s = self._row[-1].time_s
        evidence = max(score, thresholds.beat_weight * row_evidence)
        if not (self._sum or self.run):
            self._start_s, self._disorder = time_s - BLOCK_S, 0.0
        self._sum = max(0.0, self._sum + evidence - thresholds.pivot)
        self._disorder += score * (fibrillation - 0.5)
        if row_evidence or evidence >= thresholds.end:
            self._kept_s = time_s
        if row_evidence:
            self._start_s = min(self._start_s, self._row_start_s)
            self._extend(max(row_end_s, time_s if score > thresholds.pivot else 0.0), self._row_beats)
        elif score > thresholds.pivot and (self.run or self._sum >= thresholds.run_sum):
            self._extend(time_s, 0)
        elif self._is_over(time_s):
            self.run, self._sum = None, 0.0
        return self.run

    def _count_usual(self, beat: EcgBeat) -> None:
        """Only fast ones count, since a pacemaker's spikes go on through VF at their own pace."""
        is_fast = beat.time_s - self._usual_s < RUN_INTERVAL_S + 0.05
        self._usual_beats = self._usual_beats + 1 if beat.is_usual and is_fast else 0
        self._usual_s = beat.time_s

    def _follow(self, beat: EcgBeat) -> None:
        row = self._row
        if row and beat.time_s - row[-1].time_s > BREAK_S:
            row.clear()
        if self.run and self.run.is_urgent and self._is_more_of_the_same(beat):
            beat = replace(beat, v_probability=max(beat.v_probability, row[-1].v_probability))
        if beat.v_probability <= self._thresholds.each_beat or beat.is_usual:
            row.clear()
            self._normal_beats += beat.trusted
            return
        if not row:
            self._row_start_s, self._row_beats = beat.time_s, 0
        row.append(beat)
        self._row_beats, self._normal_beats = self._row_beats + 1, 0

    def _is_more_of_the_same(self, beat: EcgBeat) -> bool:
        """The networks forget what came before a long VT. It goes on until its pace or shape changes."""
        if len(self._row) != self._row.maxlen:
            return False
        pace = (beat.time_s - self._row[-1].time_s) / self._row_interval_s()
        return beat.like_last > SAME_SHAPE and abs(pace - 1) < SAME_PACE

    def _row_interval_s(self) -> float:
        return (self._row[-1].time_s - self._row[0].time_s) / (len(self._row) - 1)

    def _row_evidence(self) -> float:
        row = self._row
        if len(row) < SHORTEST_RUN_BEATS or self._row_interval_s() >= RUN_INTERVAL_S:
            return 0.0
        likely = fmean(beat.v_probability for beat in row)
        is_trusted = sum(beat.trusted for beat in row) >= 0.7 * len(row)
        return likely if is_trusted and likely > self._thresholds.all_beats else 0.0

    def _extend(self, end_s: float, beats: int) -> None:
        before = self.run or Run(self._start_s, end_s, 0, False)
        is_fast = len(self._row) == self._row.maxlen and self._row_interval_s() < DANGEROUS_INTERVAL_S
        needed_s = DANGEROUS_S if is_fast or self._disorder > 0 else SUSTAINED_S
        is_urgent = end_s - self._start_s >= needed_s and self._sum >= self._thresholds.urgent_sum
        self.run = Run(
            self._start_s, max(end_s, before.end_s), max(beats, before.beats), is_urgent or before.is_urgent
        )

    def _is_over(self, time_s: float) -> bool:
        is_urgent = self.run is not None and self.run.is_urgent
        if time_s - self._kept_s > (URGENT_BREAK_S if is_urgent else BREAK_S):
            return True
        return self._kept_s < time_s and self._normal_beats > is_urgent
