"""The symptoms that were marked in a recording, for its report."""

from collections.abc import Iterator, Sequence

from pulsegate.analysis.clock import Clock
from pulsegate.analysis.result import Analysis
from pulsegate.analysis.series import Series
from pulsegate.analysis.strips import ROW_S, Shown
from pulsegate.analysis.wording import episode_name
from pulsegate.gateway.protocol.messages import SYMPTOM_AFTER_S, SYMPTOM_BEFORE_S
from pulsegate.recordings.recording import SYMPTOM_MARK, Mark

HEADINGS = ["Time", "Note", f"Episodes from {SYMPTOM_BEFORE_S} s before to {SYMPTOM_AFTER_S} s after"]
WITH_STRIPS = 20


def marked_in(series: Series) -> list[Mark]:
    """Each with its note for a text."""
    return [
        Mark(part.offset_s + mark.time_s, mark.text.removeprefix(SYMPTOM_MARK).strip())
        for part in series.parts
        for mark in part.recording.marks
        if mark.text.startswith(SYMPTOM_MARK)
    ]


def row(symptom: Mark, analysis: Analysis) -> list[str]:
    """Time that could not be read is an episode too, so it never passes for a quiet one."""
    names = dict.fromkeys(
        episode_name(one.kind)
        for one in analysis.episodes
        if -SYMPTOM_AFTER_S < symptom.time_s - one.start_s < analysis.length_s(one) + SYMPTOM_BEFORE_S
    )
    return [Clock.of(analysis).moment(symptom.time_s), symptom.text, "; ".join(names) or "None was found"]


def strips(symptoms: Sequence[Mark], analysis: Analysis) -> Iterator[Shown]:
    for one in symptoms[-WITH_STRIPS:]:
        first_s = max(one.time_s + 2 - 3 * ROW_S, analysis.start_s)
        starts_s = [first_s + rows * ROW_S for rows in range(3) if first_s + rows * ROW_S <= one.time_s]
        yield Shown(f"Symptom at {Clock.of(analysis).moment(one.time_s)}", one.text, starts_s, [one.time_s])
