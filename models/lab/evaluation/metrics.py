"""The scores of one set of predictions."""

import math

import numpy as np
from scipy.stats import rankdata

from pulsegate.common.arrays import Bools, Floats, Ints

METRIC_TITLES = {
    "accuracy": "Accuracy",
    "auc": "AUC",
    "precision": "Precision",
    "recall": "Recall",
    "specificity": "Specificity",
    "npv": "NPV",
    "f1": "F1",
    "mcc": "MCC",
    "log_loss": "Log loss",
    "brier": "Brier",
    "calibration_error": "Calibration error",
}


def confusion(labels: Ints, probabilities: Floats) -> Ints:
    """A row for each true class, and a column for each predicted one."""
    classes = probabilities.shape[1]
    return np.bincount(labels * classes + probabilities.argmax(axis=1), minlength=classes**2).reshape(
        classes, -1
    )


def reliability(labels: Ints, probabilities: Floats, bins: int) -> tuple[Floats, Floats, Ints]:
    """The mean stated chance, the share that came true, and the rows, in each bin that has any.

    The chance is that of the positive class where there are two, and otherwise that of the predicted class.
    """
    subject = np.ones_like(labels) if probabilities.shape[1] == 2 else probabilities.argmax(axis=1)
    stated = probabilities[np.arange(len(labels)), subject]
    places = np.unique(np.minimum((stated * bins).astype(int), bins - 1), return_inverse=True)[1]
    rows = np.bincount(places)
    return np.bincount(places, stated) / rows, np.bincount(places, labels == subject) / rows, rows


def score(labels: Ints, probabilities: Floats) -> dict[str, float]:
    """Of two classes the second is positive; more are averaged, each against the rest. NaN if undefined."""
    matrix = confusion(labels, probabilities).astype(np.float64)
    rows, hits, actual, predicted = len(labels), matrix.diagonal(), matrix.sum(axis=1), matrix.sum(axis=0)
    rejections = rows - actual - predicted + hits
    judged = np.array([1]) if len(matrix) == 2 else np.flatnonzero(actual)

    def share(part: Floats, whole: Floats, empty: float = math.nan) -> float:
        return float(np.divide(part, whole, out=np.full(len(part), empty), where=whole > 0)[judged].mean())

    spread = math.sqrt((rows**2 - actual @ actual) * (rows**2 - predicted @ predicted))
    truth = np.eye(len(matrix), dtype=bool)[labels]
    stated, observed, counts = reliability(labels, probabilities, bins=5)
    return {
        "accuracy": float(hits.sum() / rows),
        "auc": float(np.mean([_auc(truth[:, label], probabilities[:, label]) for label in judged])),
        "precision": share(hits, predicted, empty=0.0),
        "recall": share(hits, actual),
        "specificity": share(rejections, rows - actual),
        "npv": share(rejections, rows - predicted, empty=0.0),
        "f1": share(2 * hits, actual + predicted),
        "mcc": float((rows * hits.sum() - actual @ predicted) / spread) if spread else 0.0,
        "log_loss": float(-np.log(probabilities[truth].clip(1e-6)).mean()),
        "brier": float(((probabilities - truth) ** 2).sum(axis=1).mean() / 2),
        "calibration_error": float(np.abs(stated - observed) @ counts / rows),
    }


def _auc(is_positive: Bools, scores: Floats) -> float:
    positives, negatives = int(is_positive.sum()), int((~is_positive).sum())
    if not positives or not negatives:
        return math.nan
    return float((rankdata(scores)[is_positive].mean() - (positives + 1) / 2) / negatives)
