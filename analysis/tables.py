"""Beats and episodes as CSV and as WFDB annotations."""

import csv
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import astuple

from pulsegate.analysis.result import Analysis, EpisodeSpan
from pulsegate.common.errors import writing_to
from pulsegate.recordings import Mark
from pulsegate.recordings.annotations import Annotations, write_wfdb_annotations

TICKS_PER_S = 1000
"""For the annotations of a recording that has no samples."""


def annotations_of(analysis: Analysis) -> Annotations:
    marks = [Mark(episode.start_s, episode.kind, analysis.length_s(episode)) for episode in analysis.episodes]
    return Annotations(analysis.beats.time_s, analysis.beats.label, marks)


def write_tables(
    analysis: Analysis, rate_hz: float | None, csv_dir: Path | None, annotations_dir: Path | None
) -> None:
    stem = Path(analysis.file).stem + (f".{analysis.recording}" if analysis.recording else "")
    if csv_dir:
        with writing_to(csv_dir):
            beats = zip(analysis.beats.time_s, analysis.beats.label, strict=True)
            _write_csv(csv_dir / f"{stem}.beats.csv", ("time_s", "label"), beats)
            episodes = map(astuple, analysis.episodes)
            _write_csv(csv_dir / f"{stem}.episodes.csv", EpisodeSpan.__struct_fields__, episodes)
    if annotations_dir:
        with writing_to(annotations_dir):
            write_wfdb_annotations(
                annotations_of(analysis), rate_hz or TICKS_PER_S, annotations_dir / f"{stem}.pg"
            )


def _write_csv(path: Path, names: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(names)
        writer.writerows(rows)
