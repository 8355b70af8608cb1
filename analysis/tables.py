"""An analysis as tables: rows for DataFrames and CSV, and WFDB annotations."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import astuple

from pulsegate.analysis.clock import Clock
from pulsegate.analysis.result import Analysis, EpisodeSpan, Failure, Hrv, Period, Summary
from pulsegate.analysis.wording import title
from pulsegate.common.errors import InputError, writing_to
from pulsegate.common.spreadsheet import defused
from pulsegate.gateway.protocol.messages import LABELS
from pulsegate.recordings import Mark
from pulsegate.recordings.annotations import Annotations, write_wfdb_annotations

TICKS_PER_S = 1000
"""For the annotations of a recording that has no samples."""
TABLES = ("beats", "episodes", "hours", "days")
_FIGURES = (*Summary.__struct_fields__, *Hrv.__struct_fields__)
PEOPLE_COLUMNS = ("file", "start", "duration_s", "rhythm", "highest_level", *_FIGURES, "error")


class Table(NamedTuple):
    columns: Sequence[str]
    rows: Iterable[Sequence[object]]


def tables_of(analysis: Analysis) -> dict[str, Table]:
    clock = Clock.of(analysis)

    def periods(found: list[Period]) -> Table:
        rows = (
            (one.start_s, one.end_s, None if clock.is_elapsed else clock.stamp(one.start_s), *_figures(one))
            for one in found
        )
        return Table(("start_s", "end_s", "start", *_FIGURES), rows)

    beats = Table(("time_s", "label"), zip(analysis.beats.time_s, analysis.beats.label, strict=True))
    episodes = Table(EpisodeSpan.__struct_fields__, map(astuple, analysis.episodes))
    return dict(zip(TABLES, (beats, episodes, periods(analysis.hours), periods(analysis.days)), strict=True))


def person_row(result: Analysis | Failure) -> list[object]:
    """Under `PEOPLE_COLUMNS`. One who could not be read keeps a row, so that nobody goes missing."""
    if isinstance(result, Failure):
        return [defused(title(result)), *[None] * (len(PEOPLE_COLUMNS) - 2), defused(result.error)]
    highest = max((change.level for change in result.risk if change.level is not None), default=None)
    start = result.start and result.start.isoformat()
    return [
        defused(title(result)),
        start,
        result.duration_s,
        result.rhythm,
        LABELS[highest],
        *_figures(result),
        None,
    ]


def _figures(source: Analysis | Period) -> list[object]:
    groups = ((source.summary, Summary), (source.hrv, Hrv))
    return [getattr(found, name, None) for found, kind in groups for name in kind.__struct_fields__]


def annotations_of(analysis: Analysis, origin_s: float = 0.0) -> Annotations:
    marks = [Mark(one.start_s - origin_s, one.kind, analysis.length_s(one)) for one in analysis.episodes]
    return Annotations([time_s - origin_s for time_s in analysis.beats.time_s], analysis.beats.label, marks)


def output_files(stem: str, csv_dir: Path | None, annotations_dir: Path | None) -> dict[str, Path]:
    files = {name: csv_dir / f"{stem}.{name}.csv" for name in TABLES} if csv_dir else {}
    return files | ({"annotations": annotations_dir / f"{stem}.pg"} if annotations_dir else {})


def refuse_to_replace(paths: Iterable[Path]) -> None:
    for path in filter(Path.exists, paths):
        raise InputError(f"{path} exists, and may be someone else's. Write elsewhere, or add `replace=True`.")


def write_outputs(analysis: Analysis, rate_hz: float | None, files: dict[str, Path]) -> None:
    tables = tables_of(analysis)
    for name, path in files.items():
        with writing_to(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            if name in tables:
                write_csv(path, tables[name])
            else:
                write_wfdb_annotations(annotations_of(analysis), rate_hz or TICKS_PER_S, path)


def write_csv(path: Path, table: Table) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(table.columns)
        writer.writerows(table.rows)
