"""The report: one HTML page that needs no script, font or picture, and prints on A4 and Letter."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from pulsegate.analysis import charts, drawing, strips, symptoms, wording
from pulsegate.analysis.clock import Clock
from pulsegate.analysis.result import Analysis, EpisodeSpan, Failure
from pulsegate.analysis.selection import by_kind, most_serious
from pulsegate.analysis.series import Series
from pulsegate.analysis.strips import ROW_S, Shown
from pulsegate.analysis.timeline import PAUSES, Timeline
from pulsegate.gateway.protocol.messages import LABELS, Level
from pulsegate.gateway.protocol.reasons import BRADYCARDIA, TACHYCARDIA, UNUSABLE, about, describe

LISTED_EPISODES = 50
LISTED_HOURS = 74
"""Three days' worth. A longer recording lists its days only."""
WHOLE_TRACE_S = 130.0
LEAD_IN_S = 2.0
URGENT_STRIPS = 3


class Listing(NamedTuple):
    """One more table, which follows the episodes."""

    title: str
    note: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals |= {
        "charts": charts,
        "drawing": drawing,
        "wording": wording,
        "describe": describe,
        "tone": _tone,
        "LABELS": LABELS,
    }
    return templates


def render_section(analysis: Analysis, series: Series | None, heading: str) -> str:
    """One person's part of the page. Without the series it has no strips."""
    timeline = Timeline.of(analysis)
    has_waveforms = series and all(part.recording.tracks for part in series.parts)
    felt = symptoms.marked_in(series) if series else []
    shown = [*worth_a_look(analysis, timeline), *symptoms.strips(felt, analysis)] if has_waveforms else []
    listing = Listing("Symptoms", "", symptoms.HEADINGS, [symptoms.row(one, analysis) for one in felt])
    return render_with(analysis, timeline, series, heading, shown, [listing] if felt else [])


def render_with(
    analysis: Analysis,
    timeline: Timeline,
    series: Series | None,
    heading: str,
    shown: Sequence[Shown],
    listings: Sequence[Listing] = (),
) -> str:
    whole = analysis.start_s, analysis.duration_s
    spans = charts.marked_spans(timeline)
    return (
        _templates()
        .get_template("section.html")
        .render(
            heading=heading,
            analysis=analysis,
            clock=Clock.of(analysis),
            trend=charts.trend(timeline, *whole) if analysis.heart_rate_bpm else None,
            marked=charts.bars(spans, *whole) if analysis.summary else None,
            levels=charts.bars(charts.level_spans(analysis), *whole),
            days=charts.days(analysis, spans) if analysis.summary else {},
            hours=analysis.hours if 1 < len(analysis.hours) <= LISTED_HOURS and whole[1] > 3600 else [],
            poincare=charts.poincare(timeline) if analysis.heart_rate_bpm else None,
            episodes=most_serious(analysis, LISTED_EPISODES),
            listings=listings,
            strips=list(zip(shown, strips.draw(shown, analysis, series), strict=True)) if series else [],
        )
    )


def render_page(sections: Iterable[str], failures: Iterable[Failure] = ()) -> str:
    return _templates().get_template("report.html").render(sections=sections, failures=failures)


def _tone(kind: str) -> str:
    return "unknown" if kind == UNUSABLE else LABELS[about(kind).level] if kind else ""


def worth_a_look(analysis: Analysis, timeline: Timeline) -> Iterator[Shown]:
    if not analysis.summary:
        yield Shown("Cuff pressure", "", [analysis.start_s])
    elif analysis.duration_s <= WHOLE_TRACE_S:
        rows = max(math.ceil(analysis.duration_s / ROW_S - 0.02), 1)
        onsets_s = [episode.start_s for episode in analysis.episodes]
        for row in range(rows):
            yield Shown("" if row else "The whole recording", "", [analysis.start_s + row * ROW_S], onsets_s)
    else:
        for kind, episodes in by_kind(analysis).items():
            for rank, episode in _ranked(kind, episodes).items():
                heading = wording.episode_name(kind) + (f", {rank}" if len(episodes) > 1 else "")
                yield _episode(analysis, timeline, heading, episode)
        yield from _rates(analysis, timeline)


def _ranked(kind: str, episodes: list[EpisodeSpan]) -> dict[str, EpisodeSpan]:
    """The worst, more of them where they are urgent, and a typical one."""
    worst = wording.worst_is(kind)
    ranks = [f"the {worst}", f"the second {worst}", f"the third {worst}"]
    count = URGENT_STRIPS if about(kind).level == Level.HIGH else 1
    ranked = dict(zip(ranks[:count], episodes, strict=False))
    if len(episodes) > count and kind != UNUSABLE:
        ranked["a typical one"] = episodes[max(len(episodes) // 2, count)]
    return ranked


def _episode(analysis: Analysis, timeline: Timeline, heading: str, episode: EpisodeSpan) -> Shown:
    """Its onset, and where it is too long for one row, its end or its heart."""
    length_s = analysis.length_s(episode)
    end_s = episode.start_s + length_s
    starts_s = [max(episode.start_s - min(max((ROW_S - length_s) / 2, 0.5), 3), analysis.start_s)]
    if length_s > ROW_S - 1:
        starts_s[0] = max(episode.start_s - LEAD_IN_S, analysis.start_s)
        later_s = end_s + LEAD_IN_S - ROW_S if episode.kind in PAUSES else episode.start_s + length_s / 2
        inside = (timeline.times_s > episode.start_s) & (timeline.times_s < end_s) & (timeline.rates_bpm > 0)
        if episode.kind in (BRADYCARDIA, TACHYCARDIA) and inside.any():
            pick = np.argmin if episode.kind == BRADYCARDIA else np.argmax
            later_s = float(timeline.times_s[inside][pick(timeline.rates_bpm[inside])]) + 1 - ROW_S
        if starts_s[0] + ROW_S < analysis.end_s:
            starts_s.append(max(later_s, starts_s[0] + ROW_S))
    caption = wording.episode_words(analysis, episode)
    return Shown(heading, caption, starts_s, [episode.start_s, end_s], episode.kind)


def _rates(analysis: Analysis, timeline: Timeline) -> Iterator[Shown]:
    rates_bpm, clock = timeline.rates_bpm, Clock.of(analysis)
    if np.isnan(rates_bpm).all():
        yield Shown("The start", "", [analysis.start_s])
        return
    for heading, beat in (
        ("The slowest rate", np.nanargmin(rates_bpm)),
        ("The fastest rate", np.nanargmax(rates_bpm)),
        ("The usual rate", np.nanargmin(np.abs(rates_bpm - np.nanmedian(rates_bpm)))),
    ):
        time_s = float(timeline.times_s[beat])
        caption = f"{rates_bpm[beat]:.0f} a minute, at {clock.moment(time_s)}"
        yield Shown(heading, caption, [max(time_s + 0.5 - ROW_S, analysis.start_s)])
