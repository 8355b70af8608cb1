"""The report: one HTML page that needs no script, font or picture from anywhere."""

import math
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from pulsegate.analysis import figures, wording
from pulsegate.analysis.result import Analysis, EpisodeSpan, Failure
from pulsegate.gateway.protocol.messages import LABELS
from pulsegate.gateway.protocol.reasons import about, describe
from pulsegate.recordings import Recording
from pulsegate.recordings.channels import KIND_NAMES

STRIP_S = 10.0
STRIP_ROWS = 6
LEAD_IN_S = 3.0
MAX_EPISODE_STRIPS = 500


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
        "figures": figures,
        "wording": wording,
        "describe": describe,
        "about": about,
        "LABELS": LABELS,
    }
    return templates


def render_section(analysis: Analysis, recording: Recording) -> str:
    """One recording's part of the page."""
    beats = figures.Beats(analysis)
    traces = {
        KIND_NAMES[track.kind]: [
            figures.strip(track, beats, start_s, length_s)
            for start_s, length_s in _rows(analysis, track.kind)
        ]
        for track in recording.tracks
    }

    def episode_strip(episode: EpisodeSpan) -> figures.Strip | None:
        start_s = max(episode.start_s - LEAD_IN_S, 0)
        return (
            figures.strip(recording.tracks[0], beats, start_s, STRIP_S, episode.start_s)
            if recording.tracks
            else None
        )

    return (
        _templates()
        .get_template("section.html")
        .render(
            title=Path(wording.title(analysis)).name,
            analysis=analysis,
            trend=figures.trend(beats, analysis.duration_s),
            poincare=figures.poincare(beats),
            traces=traces,
            is_whole=analysis.duration_s <= STRIP_ROWS * STRIP_S or analysis.kind == "cuff",
            episodes=[
                (episode, episode_strip(episode))
                for episode in wording.most_serious(analysis, MAX_EPISODE_STRIPS)
            ],
        )
    )


def _rows(analysis: Analysis, kind: str) -> list[tuple[float, float]]:
    """The start and length of each strip: all of a short recording, and even samples of a long one."""
    if kind == "cuff":
        return [(0, min(analysis.duration_s, 600))]
    count = min(max(math.ceil(analysis.duration_s / STRIP_S - 0.05), 1), STRIP_ROWS)
    step_s = max(STRIP_S, (analysis.duration_s - STRIP_S) // (STRIP_ROWS - 1))
    return [(row * step_s, STRIP_S) for row in range(count)]


def render_page(sections: Iterable[str], failures: Iterable[Failure]) -> str:
    return _templates().get_template("report.html").render(sections=sections, failures=failures)
