"""python -m benchmarks.accuracy DATA_FOLDER [SET...] [--fold-models DIR] [--validation] [--peers]"""

import tempfile
from collections.abc import Callable
from pathlib import Path

import typer

from benchmarks.accuracy import arrhythmia, home, malignant, rhythms
from benchmarks.accuracy.harness import Run
from pulsegate.models.lab.ecg.splits import FOLDS

TEST_ONLY = ("exercise", "hard-signals")


def main(
    data: Path,
    sets: list[str] | None = typer.Argument(None, help="Only these, such as mitdb svdb folds."),
    models: Path | None = typer.Option(None, help="Instead of the shipped models."),
    fold_models: Path | None = typer.Option(
        None, help="The work folder of `train-shipped --folds`, for vfdb, cudb and cinc2015."
    ),
    validation: bool = typer.Option(False, help="Score the validation part, on which choices may be made."),
    peers: bool = typer.Option(False, help="Run XQRS too, and SleepECG and NeuroKit2 where installed."),
) -> None:
    def report_folds(run: Run) -> None:
        # Choices are made on fold 0, so fold 1 is also shown alone.
        for folds in [[0]] if validation else [[1], range(FOLDS)]:
            print(f"Folds {list(folds)}:")
            malignant.report(run, {fold: Path(fold_models or "", f"without-fold-{fold}") for fold in folds})

    reports: dict[str, Callable[[Run], None]] = {
        "mitdb": lambda run: arrhythmia.report_mitdb(run, peers),
        "svdb": arrhythmia.report_svdb,
        "cinc2017": rhythms.report_hand_held,
        "cinc2021": rhythms.report_clinic,
        "afpdb": home.report_holter,
        "exercise": home.report_exercise,
        "hard-signals": home.report_hard_signals,
        "nsrdb": home.report_healthy_days,
    }
    if fold_models:
        reports["folds"] = report_folds
    for name in sets or [name for name in reports if not (validation and name in TEST_ONLY)]:
        with tempfile.TemporaryDirectory() as scratch:
            reports[name](Run(data, "validation" if validation else "test", models, Path(scratch)))


typer.run(main)
