from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pulsegate.cli.engine import EngineOption, MasterOption, spark_context
from pulsegate.cli.flags import with_flags
from pulsegate.cli.options import ChannelOption, KindOption, RateOption
from pulsegate.common.errors import InputError, writing_to

if TYPE_CHECKING:
    from pulsegate.analysis import Analysis, Failure
    from pulsegate.analysis.batch import AnalysedFile, Job
    from pulsegate.analysis.sources import Source

commands = typer.Typer()

ModelsOption = Annotated[Path | None, typer.Option(metavar="DIR", help="Model bundles to use instead.")]
StartOption = Annotated[
    str | None,
    typer.Option(metavar="TIME", help="Skip to this time: seconds, 1h30m, +1:30:00, or by the clock, 04:16."),
]
EndOption = Annotated[str | None, typer.Option(metavar="TIME", help="Stop at this time.")]


@commands.command()
def analyze(
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Recordings, or folders of them.")],
    kind: KindOption = None,
    channel: ChannelOption = None,
    rate: RateOption = None,
    start: StartOption = None,
    end: EndOption = None,
    join: Annotated[
        bool, typer.Option("--join", help="The files are one person's: analyse them as one.")
    ] = False,
    people: Annotated[
        bool, typer.Option("--people", help="Each subfolder is one person's: analyse its files as one.")
    ] = False,
    models: ModelsOption = None,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A gateway config, for its limits, profile and rules.")
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print one JSON object for each recording.")
    ] = False,
    report: Annotated[
        Path | None, typer.Option(metavar="OUT.html", help="Write a report to read or print.")
    ] = None,
    csv: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write beats, episodes, hours and days as CSV.")
    ] = None,
    table: Annotated[
        Path | None, typer.Option(metavar="OUT.csv", help="Write a row of figures for each result.")
    ] = None,
    annotations: Annotated[Path | None, typer.Option(metavar="DIR", help="Write WFDB annotations.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace earlier tables and annotations.")] = False,
    jobs: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Processes; by default one a core.")
    ] = None,
    engine: EngineOption = None,
    master: MasterOption = None,
) -> None:
    """Find the beats, rhythm, episodes and risk in recordings."""
    from pulsegate.analysis import Failure
    from pulsegate.analysis.batch import Job
    from pulsegate.analysis.run import settings_in
    from pulsegate.analysis.tables import PEOPLE_COLUMNS, Table, person_row, refuse_to_replace, write_csv

    sources = _sources(files, join, people, table)
    if table and not force:
        refuse_to_replace([table])
    if report and report.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--report needs the name of the page to write, ending in .html, not {report}.")
    for folder in filter(None, (csv, annotations, report and report.parent, table and table.parent)):
        with writing_to(folder):
            folder.mkdir(parents=True, exist_ok=True)
    job = Job(
        kind=kind,
        channel=channel,
        rate_hz=rate,
        start=start,
        end=end,
        replace=force,
        models_dir=models,
        settings=settings_in(config) if config else None,
        csv_dir=csv,
        annotations_dir=annotations,
        report=report is not None,
    )
    sections, failures, rows = [], [], []
    for outcome in _outcomes(job, sources, jobs, engine, master):
        result = outcome.result
        if isinstance(result, Failure):
            failures.append(result := Failure(result.file, with_flags(result.error), result.recording))
        elif report:
            sections.append(outcome.report_section)
        rows.append(person_row(result))
        _print(result, as_json)
    if table:
        with writing_to(table):
            write_csv(table, Table(PEOPLE_COLUMNS, rows))
        print(f"Wrote {table}", file=sys.stderr)
    if report and sections:
        from pulsegate.analysis.report import render_page

        with writing_to(report):
            report.write_text(render_page(sections, failures), encoding="utf-8", errors="replace")
        print(f"Wrote {report}", file=sys.stderr)
    if failures:
        raise typer.Exit(2)


@commands.command()
def export(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A recording that `analyze` can read.")],
    out: Annotated[Path, typer.Argument(metavar="OUT", help="NAME.edf (EDF+), NAME.hea (WFDB) or NAME.csv.")],
    kind: KindOption = None,
    channel: ChannelOption = None,
    rate: RateOption = None,
    start: StartOption = None,
    end: EndOption = None,
    number: Annotated[
        int, typer.Option("--recording", metavar="N", help="Which one, where the file holds several.")
    ] = 1,
    models: ModelsOption = None,
    force: Annotated[bool, typer.Option("--force", help="Replace an earlier export.")] = False,
) -> None:
    """Write a recording as EDF+, WFDB or CSV, with its gaps, beats and episodes."""
    from pulsegate.analysis.run import analyze_series, models_in
    from pulsegate.analysis.series import Series
    from pulsegate.analysis.tables import annotations_of
    from pulsegate.recordings import open_recording
    from pulsegate.recordings.export import check_target, export, files_of

    check_target(out)
    for path in filter(Path.exists, files_of(out)):
        if path.resolve() in (file.resolve(), Path(f"{file}.hea").resolve()):
            raise InputError(f"{path} is the recording itself. Export it under another name.")
        if not force:
            raise InputError(f"{path} exists. Choose another name, or add --force.")
    with open_recording(file, kind=kind, channel=channel, rate_hz=rate, number=number) as recording:
        for note in recording.notes:
            print(f"{file}: {note}", file=sys.stderr)
        series = Series.of(recording).window(start, end)
        (part,) = series.parts
        found = annotations_of(analyze_series(series, models_in(models)), part.offset_s)
        with writing_to(out):
            export(part.recording, found, out)
    print(f"Wrote {', '.join(map(str, files_of(out)))}", file=sys.stderr)


def _sources(paths: list[str], join: bool, people: bool, table: Path | None) -> Sequence[Source]:
    from pulsegate.analysis.sources import Person, as_one, by_folder, find_recordings

    if join and people:
        raise InputError("--join takes all files as one person's, and --people each subfolder. Choose one.")
    if table and table.suffix.lower() != ".csv":
        raise InputError(f"--table needs the name of the table to write, ending in .csv, not {table}.")
    if table and table.resolve() in (Path(path).resolve() for path in paths):
        raise InputError(f"{table} is a recording. Give the table another name.")

    def is_input(file: str) -> bool:
        """An earlier run may have left its table among the recordings."""
        return not table or Path(file).resolve() != table.resolve()

    found: Sequence[Source] = (
        [as_one(paths)] if join else by_folder(paths) if people else find_recordings(paths)
    )
    kept = [
        Person(one.name, tuple(filter(is_input, one.files)) or (one.name,))
        if isinstance(one, Person)
        else one
        for one in found
        if isinstance(one, Person) or is_input(one)
    ]
    return kept or paths


def _outcomes(
    job: Job, files: Sequence[Source], processes: int | None, engine: str | None, master: str | None
) -> Iterable[AnalysedFile]:
    from pulsegate.analysis.batch import run_job, run_jobs

    with spark_context(engine, master) as spark, ExitStack() as stack:
        if spark:
            from pulsegate.analysis.spark.analyze import run_jobs_on_spark

            outcomes = stack.enter_context(run_jobs_on_spark(spark, job, files))
        elif len(files) == 1:
            outcomes = iter([run_job(job, files[0], _show_progress)])
        else:
            outcomes = stack.enter_context(run_jobs(job, files, processes))
        for done, outcome in enumerate(outcomes, start=1):
            yield from outcome
            _show_progress(f"{done} of {len(files)} files", done / len(files))


def _show_progress(step: str, share: float) -> None:
    """One line that rewrites itself, in a terminal only."""
    if sys.stderr.isatty():
        print("\r\x1b[K" + f"{step}: {share:.0%}" * (share < 1), end="", file=sys.stderr, flush=True)


def _print(result: Analysis | Failure, as_json: bool) -> None:
    from msgspec.json import encode

    from pulsegate.analysis import Failure
    from pulsegate.analysis.wording import summary, title

    _show_progress("", 1)
    if isinstance(result, Failure):
        print(f"pulsegate: {title(result)}: {result.error}", file=sys.stderr)
    elif not as_json:
        print(summary(result), flush=True)
    else:
        print("".join(f"{title(result)}: {note}\n" for note in result.notes), end="", file=sys.stderr)
    if as_json:
        typer.echo(encode(result))
