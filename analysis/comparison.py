"""An analysis against reference annotations, beat by beat and episode by episode, after ANSI/AAMI EC57."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike

from pulsegate.analysis.result import Analysis
from pulsegate.analysis.spans import Span, Spans
from pulsegate.common.arrays import Bools, Floats, Ints
from pulsegate.common.errors import InputError
from pulsegate.gateway.protocol import reasons
from pulsegate.models.ecg.flagged import fast_runs
from pulsegate.models.ecg.runs import SHORTEST_RUN_BEATS
from pulsegate.recordings import reference_labels as notes
from pulsegate.recordings.reference import Reference

TOLERANCE_S = 0.15
NONE = "-"
"""In the confusion matrix, the class of a beat that one side lacks."""
_EXCUSED = {"N": "FQ", "S": "Q", "V": "FQ"}
"""To give a class to a true beat of these classes is neither right nor wrong."""
_SUSTAINED_S, _ASYSTOLE_S, _PAUSE_S, _SVT_BEATS = 6.0, 4.0, 3.0, 4
_SILENCE_SLACK_S = 0.5
"""A silence that is so much too short is no false claim."""
_UNMARKED_S = 30.0


class Tally(Struct):
    """Of beats, episodes or seconds. The shares run from 0 to 1, and are None where nothing was counted."""

    reference: int | float = 0
    found: int | float = 0
    missed: int | float = 0
    false: int | float = 0
    sensitivity: float | None = None
    positive_predictivity: float | None = None
    f1: float | None = None

    def __post_init__(self) -> None:
        hits, right = self.reference - self.missed, self.found - self.false
        self.sensitivity = hits / self.reference if self.reference else None
        self.positive_predictivity = right / self.found if self.found else None
        self.f1 = (hits + right) / (self.reference + self.found) if self.reference + self.found else None

    @property
    def errors(self) -> float:
        return self.missed + self.false

    def __add__(self, other: "Tally") -> "Tally":
        names = ("reference", "found", "missed", "false")
        return Tally(*(round(getattr(self, name) + getattr(other, name), 3) for name in names))


class Mistake(Struct, frozen=True):
    kind: str
    is_missed: bool
    """Otherwise it is false."""
    start_s: float
    end_s: float


class Score(Struct, kw_only=True):
    """What the reference says nothing of has no key. `msgspec.json.encode` gives a line of `score --json`."""

    file: str | None
    """None for a total."""
    scored_s: float
    unknown_s: float
    """For how much of it the level was unknown."""
    beats: dict[str, Tally]
    """`all`, `N`, `S` and `V`."""
    confusion: dict[str, dict[str, int]]
    """Beats by their true class, and then by the class found."""
    episodes: dict[str, Tally]
    seconds: dict[str, Tally]
    """The time inside those episodes."""
    mistakes: list[Mistake] = []
    """Each missed or false episode."""
    notes: list[str] = []


class _Truth(NamedTuple):
    answers: tuple[str, ...]
    """The kinds of episode that find it."""
    due: Spans
    allowed: Spans = Spans([])
    """Where a claim is not due, and not false either."""


def score(
    analysis: Analysis, reference: Reference, *, skip_s: float = 0.0, tolerance_s: float = TOLERANCE_S
) -> Score:
    """Over the time that was analysed, but for its first `skip_s`. EC57 skips 300 s, as a time to learn."""
    start_s, end_s = analysis.start_s + skip_s, analysis.end_s
    if start_s >= end_s:
        raise InputError(f"it lasts {analysis.duration_s:.0f} s, so `skip=` leaves nothing to score.")
    scored = Spans([(start_s, end_s)])
    warnings = _check_fit(reference, analysis)
    beats, confusion = score_beats(
        reference, analysis.beats.time_s, analysis.beats.label, (start_s, end_s), tolerance_s
    )
    episodes, seconds, mistakes = {}, {}, []
    noise = Spans(reference.spans(notes.NOISE))
    for kind, truth in _truths(reference, analysis, noise).items():
        claims = [
            (max(one.start_s, start_s), one.start_s + analysis.length_s(one))
            for one in analysis.episodes
            if one.kind in truth.answers and one.start_s + analysis.length_s(one) >= start_s
        ]
        due, claimed = truth.due.within(scored), Spans(claims)
        true = Spans([*due, *truth.allowed])
        missed = [span for span in due if not claimed.meets(span, tolerance_s)]
        false = [span for span in claims if not true.meets(span, tolerance_s)]
        mistakes += [Mistake(kind, True, *span) for span in missed]
        mistakes += [Mistake(kind, False, *span) for span in false]
        episodes[kind] = Tally(len(list(due)), len(claims), len(missed), len(false))
        # Nobody could tell the rhythm in noise, so its seconds count neither way.
        counted = claimed.without(noise.without(true))
        times = (due, counted, due.without(claimed), counted.without(true))
        seconds[kind] = Tally(*(round(spans.seconds(start_s, end_s), 3) for spans in times))
    unknown = Spans(
        (change.time_s, until_s) for change, until_s in analysis.risk_spans() if change.level is None
    )
    return Score(
        file=analysis.file,
        scored_s=end_s - start_s,
        unknown_s=round(unknown.seconds(start_s, end_s), 3),
        beats=beats,
        confusion=confusion,
        episodes=episodes,
        seconds=seconds,
        mistakes=sorted(mistakes, key=lambda mistake: mistake.start_s),
        notes=warnings,
    )


def total(scores: Sequence[Score]) -> Score:
    """EC57's gross statistics, in which every beat, episode and second weighs the same."""
    confusion: dict[str, dict[str, int]] = {}
    for true, row in (item for one in scores for item in one.confusion.items()):
        for found, count in row.items():
            confusion.setdefault(true, {})[found] = confusion.get(true, {}).get(found, 0) + count
    return Score(
        file=None,
        scored_s=sum(one.scored_s for one in scores),
        unknown_s=sum(one.unknown_s for one in scores),
        beats=_summed(one.beats for one in scores),
        confusion=confusion,
        episodes=_summed(one.episodes for one in scores),
        seconds=_summed(one.seconds for one in scores),
    )


def score_beats(
    reference: Reference,
    times_s: ArrayLike,
    labels: Sequence[str] | None = None,
    span_s: Span = (0, np.inf),
    tolerance_s: float = TOLERANCE_S,
) -> tuple[dict[str, Tally], dict[str, dict[str, int]]]:
    """The tallies and the confusion matrix of any detector's beats. None count in VF or flutter."""
    if not len(reference.beat_times_s):
        return {}, {}
    true_s, found_s = reference.beat_times_s, np.asarray(times_s, float)
    true_rows, found_rows = match(true_s, found_s, tolerance_s)
    answers = np.full(len(true_s), NONE)
    found = np.full(len(found_s), "Q") if labels is None else np.array(labels, str)
    answers[true_rows] = found[found_rows]
    # A row for each true beat, and then for each false one. So a pair is never parted at an edge.
    at_s = np.concatenate([true_s, np.delete(found_s, found_rows)])
    true = np.concatenate([reference.beat_classes, np.full(len(at_s) - len(true_s), NONE)])
    said = np.concatenate([answers, np.delete(found, found_rows)])
    fibrillation = Spans(reference.spans(notes.VF, notes.VFL))
    is_scored = (at_s >= span_s[0]) & (at_s <= span_s[1]) & ~fibrillation.holds(at_s)
    true, said = true[is_scored], said[is_scored]
    tallies = {"all": _tally(true != NONE, said != NONE)}
    if labels is None or not any(reference.beat_classes):
        return tallies, {}
    for name, excused in _EXCUSED.items():
        tallies[name] = _tally(true == name, (said == name) & ~np.isin(true, ["", *excused]))
    confusion = {
        row: {column: int(np.sum((true == row) & (said == column))) for column in ("N", "S", "V", "Q", NONE)}
        for row in ("N", "S", "V", "F", "Q", NONE)
    }
    return tallies, confusion


def match(true_s: Floats, found_s: Floats, tolerance_s: float = TOLERANCE_S) -> tuple[Ints, Ints]:
    """The rows of the beats that pair up: each is the other's nearest, within the tolerance. Both ascend."""
    if not len(true_s) or not len(found_s):
        return np.empty(0, int), np.empty(0, int)
    nearest_found = np.searchsorted((found_s[1:] + found_s[:-1]) / 2, true_s)
    nearest_true = np.searchsorted((true_s[1:] + true_s[:-1]) / 2, found_s)
    is_mutual = nearest_true[nearest_found] == np.arange(len(true_s))
    rows = np.flatnonzero(is_mutual & (np.abs(found_s[nearest_found] - true_s) <= tolerance_s))
    return rows, nearest_found[rows]


def _truths(reference: Reference, analysis: Analysis, noise: Spans) -> dict[str, _Truth]:
    """For each kind that the reference can speak of."""
    times_s, classes = reference.beat_times_s, reference.beat_classes
    has_classes, is_complete = any(classes), len(times_s) > 0 or reference.names_rhythms
    fibrillation = reference.spans(notes.VF, notes.VFL)
    truths = {}
    if has_classes or reference.names_rhythms or fibrillation:
        tachycardia = Spans(
            reference.spans(notes.VT) + fast_runs(times_s, classes == "V", SHORTEST_RUN_BEATS)
        )
        ventricular = Spans([*tachycardia, *fibrillation])
        sustained = [span for span in tachycardia if span[1] - span[0] >= _SUSTAINED_S]
        truths[reasons.VT_VF] = _Truth((reasons.VT_VF,), Spans(sustained + fibrillation), ventricular)
        truths["ventricular"] = _Truth((reasons.VT_VF, reasons.VENTRICULAR_RUN), ventricular)
    if is_complete:
        recorded = Spans((one.start_s, one.end_s) for one in analysis.recorded)
        unrecorded = Spans([(0, analysis.end_s)]).without(recorded)
        hidden = Spans([*noise, *fibrillation, *unrecorded])
        gaps = [(times_s[row], times_s[row + 1]) for row in np.flatnonzero(np.diff(times_s) > 2).tolist()]
        gaps = [(float(a), float(b)) for a, b in gaps if not hidden.seconds(a, b)]

        def silences(shortest_s: float, *named: str) -> Spans:
            return Spans([gap for gap in gaps if gap[1] - gap[0] >= shortest_s] + reference.spans(*named))

        arrests = [span for span in reference.spans(notes.PAUSE) if span[1] - span[0] >= _ASYSTOLE_S]
        truths[reasons.ASYSTOLE] = _Truth(
            (reasons.ASYSTOLE,),
            Spans([*silences(_ASYSTOLE_S, notes.ASYSTOLE), *arrests]),
            silences(_ASYSTOLE_S - _SILENCE_SLACK_S, notes.PAUSE),
        )
        truths[reasons.PAUSE] = _Truth(
            (reasons.PAUSE, reasons.ASYSTOLE),
            silences(_PAUSE_S, notes.ASYSTOLE, notes.PAUSE),
            silences(_PAUSE_S - _SILENCE_SLACK_S),
        )
    if reference.names_rhythms:
        truths[reasons.AF] = _Truth((reasons.AF,), Spans(reference.spans(notes.AF, notes.AFL)))
        truths[reasons.AV_BLOCK] = _Truth((reasons.AV_BLOCK,), Spans(reference.spans(notes.BLOCK)))
    if has_classes or reference.names_rhythms:
        due = Spans(reference.spans(notes.SVT) + fast_runs(times_s, classes == "S", _SVT_BEATS))
        short = Spans(fast_runs(times_s, classes == "S", SHORTEST_RUN_BEATS))
        truths[reasons.SVT] = _Truth((reasons.SVT,), due, short)
    return truths


def _check_fit(reference: Reference, analysis: Analysis) -> list[str]:
    """Annotations in another unit, or of a part only, would pass for a bad analysis."""
    times_s = reference.beat_times_s
    if len(times_s) > 1 and np.median(np.diff(times_s)) > 10:
        raise InputError(
            "the reference's beats are over 10 s apart. List every beat, in seconds, not in sample numbers."
        )
    firsts_s = [*times_s[:1], *(rhythm.start_s for rhythm in reference.rhythms)]
    if min(firsts_s, default=0) > analysis.end_s:
        raise InputError(f"the reference begins at {min(firsts_s):.0f} s, after all that was analysed.")
    if not len(times_s):
        return []
    without_beats = reference.spans(notes.VF, notes.VFL, notes.ASYSTOLE, notes.NOISE)
    unmarked = Spans([(0, times_s[0]), (times_s[-1], analysis.end_s)]).without(Spans(without_beats))
    if unmarked.seconds(analysis.start_s, analysis.end_s) < _UNMARKED_S:
        return []
    return [
        f"The reference has beats only from {times_s[0]:.0f} s to {times_s[-1]:.0f} s, so all others "
        "count as false. `start=` and `end=` score a part."
    ]


def _tally(is_true: Bools, is_found: Bools) -> Tally:
    return Tally(*(int(mask.sum()) for mask in (is_true, is_found, is_true & ~is_found, is_found & ~is_true)))


def _summed(groups: Iterable[dict[str, Tally]]) -> dict[str, Tally]:
    sums: dict[str, Tally] = {}
    for name, tally in (item for group in groups for item in group.items()):
        sums[name] = sums.get(name, Tally()) + tally
    return sums
