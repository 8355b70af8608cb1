"""What each paper reports, and the public table on which to check it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pulsegate.common.errors import InputError


@dataclass(frozen=True)
class Experiment:
    model: str
    title: str
    files: tuple[str, ...]
    """Empty for the Wisconsin breast cancer table, which comes with scikit-learn."""
    claims: Mapping[str, str] = field(default_factory=dict)
    """By metric, in percent, as printed."""
    levels: int | None = None


CLEVELAND, SWITZERLAND = "processed.cleveland.data", "processed.switzerland.data"
_TCNN_CLAIMS = {"accuracy": "96.7 to 97.5"}
_ANFIS_CLAIMS = {"accuracy": "99.1", "precision": "99.37"}

EXPERIMENTS = (
    Experiment(
        "eho-rbm",
        "Cleveland",
        (CLEVELAND,),
        {"accuracy": "99.96", "precision": "99.95", "recall": "99.94", "mcc": "99.95"},
    ),
    Experiment(
        "eho-rbm",
        "Switzerland",
        (SWITZERLAND,),
        {"accuracy": "99.95", "precision": "99.93", "recall": "99.93", "mcc": "99.94"},
    ),
    Experiment("eho-rbm", "both", (CLEVELAND, SWITZERLAND)),
    Experiment("eho-rbm", "both, 3 levels", (CLEVELAND, SWITZERLAND), levels=3),
    Experiment("mfo-tcnn", "Cleveland", (CLEVELAND,), _TCNN_CLAIMS),
    Experiment("mfo-tcnn", "Pima diabetes", ("pima.csv",), _TCNN_CLAIMS),
    Experiment("mfo-tcnn", "Wisconsin cancer", (), _TCNN_CLAIMS),
    Experiment("bso-anfis", "Cleveland", (CLEVELAND,)),
    Experiment("bso-anfis", "Hungarian", ("processed.hungarian.data",), _ANFIS_CLAIMS),
    Experiment("bso-anfis", "Framingham", ("framingham.csv",), _ANFIS_CLAIMS),
    Experiment(
        "bso-anfis",
        "symptoms (stand-in)",
        ("symptoms_Training.csv",),
        {"accuracy": "96.08", "precision": "98.63"},
    ),
    Experiment("attgru-hmsi", "Cleveland", (CLEVELAND,)),
    Experiment(
        "attgru-hmsi",
        "cardio_train",
        ("cardio_train.csv",),
        {"accuracy": "95.42", "precision": "92.51", "recall": "98.86", "f1": "95.58"},
    ),
    Experiment(
        "mabc-knn",
        "Cleveland",
        (CLEVELAND,),
        {"accuracy": "84.6", "precision": "83.7", "recall": "84.5", "f1": "85.3", "specificity": "94.8"},
    ),
)

QUOTED_RIVALS = {
    "eho-rbm": "GA-RFNN 99.69 (Cleveland) and 99.67 (Switzerland)",
    "mfo-tcnn": "T-CNN 93.5 to 94.4, with IMFWKCA 94.5 to 95.4; CNN, ANN, FTCM and TFMM-PSO in plots",
    "bso-anfis": "heart: ANFIS 85.0, and HODBNN, HRFLM, chi²-DNN and ICA(MH); many diseases: ANFIS 93.58, "
    "ANN 93.42, SVM 91.6",
    "attgru-hmsi": "sparse autoencoder + ANN 90.85, logistic regression 83.27, naive Bayes 83.01, kNN 81.57; "
    "the Aquila, Gorilla Troops and Chimp optimisers in plots",
    "mabc-knn": "M-ABC + SVM 80.5, GA + kNN 79.1, GA + SVM 78.7",
}


def experiments_in(folder: Path, model: str | None = None) -> tuple[list[Experiment], list[str]]:
    """The experiments whose tables are in the folder, and the files that the others lack."""
    wanted = [experiment for experiment in EXPERIMENTS if model in (None, experiment.model)]
    files = {name for experiment in wanted for name in experiment.files}
    absent = {name for name in files if not (folder / name).is_file()}
    if absent == files:
        raise InputError(f"{folder} holds none of the tables. Put these in it: {', '.join(sorted(files))}")
    return [experiment for experiment in wanted if not absent & set(experiment.files)], sorted(absent)
