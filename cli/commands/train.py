import json
import re
from pathlib import Path
from typing import Annotated

import typer

from pulsegate.cli import lab_options as options
from pulsegate.cli.engine import EngineOption, MasterOption, spark_context
from pulsegate.common.errors import InputError, needs_extra

commands = typer.Typer()


@commands.command()
def train(
    tables: options.TablesArgument,
    model: options.ModelOption,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The bundle's folder.")],
    target: options.TargetOption = None,
    levels: options.LevelsOption = None,
    drop: options.DropOption = None,
    for_device: Annotated[
        bool,
        typer.Option(
            "--for-device", help="Use only what a device knows. The folder's name is the disease's."
        ),
    ] = False,
    inputs: Annotated[
        list[str] | None,
        typer.Option(
            "--input",
            metavar="COLUMN=FACT",
            help="What a column holds, such as Alter=age_years; may be repeated.",
        ),
    ] = None,
    as_published: options.PublishedOption = False,
    seed: options.SeedOption = 0,
    swarm_rows: Annotated[
        int | None, typer.Option(metavar="N", min=20, help="The swarm scores its candidates on up to N rows.")
    ] = None,
    jobs: options.JobsOption = None,
    engine: EngineOption = None,
    master: MasterOption = None,
    force: Annotated[bool, typer.Option("--force", help="Replace an earlier bundle.")] = False,
    as_json: options.JsonOption = False,
) -> None:
    """Train a published system on a table, and write a bundle for `predict` or the daemon."""
    from pulsegate.gateway.protocol.commands import ECG_MODELS, MODEL_NAME_PATTERN
    from pulsegate.models.tables.dataset import load_dataset

    name = out.resolve().name if for_device else model
    if for_device and (not re.match(MODEL_NAME_PATTERN, name) or name in ECG_MODELS):
        raise InputError(
            f"{name!r} cannot name a disease. Name the folder with up to 32 lower-case letters, digits, - "
            f"and _, other than {' and '.join(ECG_MODELS)}"
        )
    dataset = load_dataset(tables, target=target, levels=levels, drop=drop or ())
    with needs_extra("lab"):
        from pulsegate.models.lab import training
        from pulsegate.models.lab.systems import make_system

        system = make_system(model, as_published=as_published, seed=seed)
    if "grouped" in system.get_params() and not as_published:
        system.set_params(grouped=True)  # A bundle gets passed on, and must not carry a person's row.
    if swarm_rows:
        if "swarm_rows" not in system.get_params():
            raise InputError(f"the swarm of {model} has a fixed sample. Leave out --swarm-rows")
        system.set_params(swarm_rows=swarm_rows)
    training.check_bundle_folder(out, replace=force)
    with spark_context(engine, master) as spark, options.progress_bar("Training") as progress:
        if spark:
            from pulsegate.analysis.spark.train import move_to_spark

            move_to_spark(spark, system)
            jobs = 1  # Only this process can reach Spark.
        sources = [table.name for table in tables]
        trained = training.train(
            dataset,
            system,
            out,
            name=name,
            training_data=sources,
            seed=seed,
            jobs=jobs,
            progress=progress,
            inputs=inputs or (),
            for_device=for_device,
        )
    options.warn(trained.warnings)
    manifest = trained.manifest
    if as_json:
        facts = {"model": model, "bundle": str(out), "version": manifest.version, "labels": manifest.labels}
        print(
            json.dumps(
                facts | {"scores": manifest.scores, "notes": trained.notes, "warnings": trained.warnings}
            )
        )
    else:
        scores = ", ".join(
            f"{metric.replace('_', ' ')} {value:.3f}" for metric, value in manifest.scores.items()
        )
        print(*trained.notes, f"On held-out rows: {scores}.", sep="\n")
        print(f"Wrote {out}: {model} {manifest.version}, which predicts {dataset.schema.target}.")
