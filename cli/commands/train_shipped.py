"""`pulsegate train-shipped`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from pulsegate.common.errors import needs_extra

commands = typer.Typer()


@commands.command("train-shipped")
def train_shipped(
    data: Annotated[Path, typer.Argument(help="The folder of public data that docs/lab/models.md lists.")],
    out: Annotated[Path, typer.Option(help="Where the three bundles go; use it as --models.")],
    work: Annotated[Path, typer.Option(help="For checkpoints. A stopped run goes on from them.")],
    start: Annotated[Path | None, typer.Option(help="A folder of bundles to train further.")] = None,
    seed: int = 0,
    effort: Annotated[float, typer.Option(min=0.001, max=20, help="Scales the length of training.")] = 1.0,
    folds: Annotated[
        bool, typer.Option(help="Also train the models for cross-validation, into --work.")
    ] = False,
) -> None:
    """Train the ECG, window and background models that come with pulsegate."""
    with needs_extra("lab"):
        from pulsegate.models.lab.background import load_sites, train_background
        from pulsegate.models.lab.ecg.material import Material
        from pulsegate.models.lab.ecg.training import Recipe, train_ecg_models

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    load_sites(data)  # Missing tables fail now, and not after hours.
    train_ecg_models(Recipe(*Material.read(data), work, start, seed, effort), out, folds)
    train_background(data, out / "background", seed)
