import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from pulsegate.cli import lab_options as options
from pulsegate.common.errors import InputError, needs_extra, writing_to

commands = typer.Typer()


@commands.command()
def evaluate(
    tables: options.TablesArgument,
    model: options.ModelOption,
    target: options.TargetOption = None,
    levels: options.LevelsOption = None,
    drop: options.DropOption = None,
    folds: Annotated[int, typer.Option(metavar="N", min=2, max=100, help="Stratified folds.")] = 10,
    repeats: Annotated[int, typer.Option(metavar="N", min=1, max=100, help="Times to deal the folds.")] = 1,
    group: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Leave out each of its values in turn.")
    ] = None,
    by_file: Annotated[bool, typer.Option("--by-file", help="Leave out each file in turn.")] = False,
    as_published: options.PublishedOption = False,
    baselines: Annotated[bool, typer.Option(help="Score the plain models too.")] = True,
    ablate: Annotated[
        bool, typer.Option("--ablate", help="Take out each stage in turn, as --report does.")
    ] = False,
    seed: options.SeedOption = 0,
    jobs: options.JobsOption = None,
    as_json: options.JsonOption = False,
    report: Annotated[
        Path | None, typer.Option(metavar="OUT.html", help="Write a page with figures.")
    ] = None,
) -> None:
    """Cross-validate a published system on a table, with a leak audit and plain baselines."""
    from pulsegate.models.tables.dataset import load_dataset

    if group and by_file:
        raise InputError("give --group or --by-file, not both")
    if report and (report.suffix.lower() not in (".html", ".htm") or not report.parent.is_dir()):
        raise InputError(f"--report needs a name that ends in .html, in a folder that exists, not {report}")
    dataset = load_dataset(tables, target=target, levels=levels, group=group, drop=drop or ())
    with needs_extra("lab"):
        from pulsegate.models.lab import evaluation
        from pulsegate.models.lab.evaluation.text import summary_text
        from pulsegate.models.lab.systems import make_system

        system = make_system(model, as_published=as_published, seed=seed)
    with options.progress_bar("Fitting") as progress:
        result = evaluation.evaluate(
            dataset,
            system,
            name=model,
            folds=folds,
            repeats=repeats,
            by_group=by_file or group is not None,
            with_baselines=baselines,
            with_ablations=ablate or report is not None,
            seed=seed,
            jobs=jobs,
            progress=progress,
        )
    options.warn(result.audit.warnings)
    notes = []
    if report or not as_json:
        rows = result.audit.dataset
        notes = system.fit(rows.features, rows.labels).describe(rows.schema.feature_names, rows.class_names)
    print(json.dumps(result.to_json(), allow_nan=False) if as_json else summary_text(result, notes))
    if report:
        from pulsegate.models.lab.evaluation.report import render_report

        page = render_report(result, " + ".join(table.name for table in tables), notes)
        with writing_to(report):
            report.write_text(page, encoding="utf-8", errors="replace")
        print(f"Wrote {report}", file=sys.stderr)


@commands.command()
def papers(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Holds the public tables.")],
    model: Annotated[
        options.ModelName | None, typer.Option(case_sensitive=False, help="Only this system.")
    ] = None,
    seed: options.SeedOption = 0,
    jobs: options.JobsOption = None,
) -> None:
    """Redraw the five papers' tables in Markdown: claimed, measured, baseline, and with the usual leaks."""
    with needs_extra("lab"):
        from pulsegate.models.lab.papers import experiments_in, measure, to_markdown

        experiments, absent = experiments_in(folder, model)
        options.warn(f"{folder} has no {name}, so its rows are left out." for name in absent)
        results = []
        with options.progress_bar("Experiments") as progress:
            for done, experiment in enumerate(experiments):
                progress(done, len(experiments))
                results.append(measure(experiment, folder, seed, jobs))
    print(to_markdown(results))
