"""python -m benchmarks.accuracy DATA_FOLDER [--fold-models DIR] [--validation] [--peers]"""

import tempfile
from pathlib import Path

import typer

from benchmarks.accuracy import arrhythmia, rhythms
from pulsegate.models.lab.ecg import corpus


def main(
    data: Path,
    models: Path | None = typer.Option(None, help="Instead of the shipped models."),
    fold_models: Path | None = typer.Option(
        None, help="The work folder of `train-shipped --folds`, for vfdb and cinc2015."
    ),
    validation: bool = typer.Option(False, help="Score the validation part, on which choices may be made."),
    peers: bool = typer.Option(False, help="Run XQRS too, and SleepECG and NeuroKit2 where installed."),
) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        numbers = corpus.MITDB_VALIDATION if validation else corpus.DS2
        arrhythmia.report(data, numbers, 0 if validation else 1, models, Path(scratch), peers)
        rhythms.report_strips(
            data, corpus.STRIP_VALIDATION_DIGITS if validation else corpus.STRIP_TEST_DIGITS, models
        )
        rhythms.report_delays(models, Path(scratch))
    if fold_models:
        # Thresholds were chosen on fold 0, so fold 1 is also shown alone.
        malignant: rhythms.Results = []
        alarms: rhythms.Results = []
        for fold, title in ((0, "Fold 0"),) if validation else ((1, "Fold 1"), (0, "Both folds")):
            malignant += rhythms.cross_validated(data / "vfdb", fold_models, fold)
            alarms += rhythms.cross_validated(data / "cinc2015", fold_models, fold)
            print(f"{title}:")
            rhythms.report_malignant(malignant)
            rhythms.report_intensive_care(data, alarms)


typer.run(main)
