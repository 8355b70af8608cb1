"""The scores of one set of predictions."""

import warnings

import numpy as np
from sklearn import metrics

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
    classes = range(probabilities.shape[1])
    return np.asarray(metrics.confusion_matrix(labels, probabilities.argmax(axis=1), labels=classes))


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
    classes, guesses = range(probabilities.shape[1]), probabilities.argmax(axis=1)
    judged = [1] if len(classes) == 2 else np.unique(labels)
    truth = np.eye(len(classes), dtype=bool)[labels]
    stated, observed, counts = reliability(labels, probabilities, bins=5)
    with warnings.catch_warnings(action="ignore"):  # A fold may lack a class.
        precision, recall, f1 = np.mean(
            [_of_class(truth[:, each], guesses == each) for each in judged], axis=0
        )
        aucs = [metrics.roc_auc_score(truth[:, each], probabilities[:, each]) for each in judged]
        return {
            "accuracy": float(metrics.accuracy_score(labels, guesses)),
            "auc": float(np.mean(aucs)),
            "precision": float(precision[1]),
            "recall": float(recall[1]),
            "specificity": float(recall[0]),
            "npv": float(precision[0]),
            "f1": float(f1[1]),
            "mcc": float(metrics.matthews_corrcoef(labels, guesses)),
            "log_loss": float(metrics.log_loss(labels, probabilities.clip(1e-6, 1), labels=classes)),
            "brier": float(metrics.mean_squared_error(truth, probabilities) * len(classes) / 2),
            "calibration_error": float(np.abs(stated - observed) @ counts / len(labels)),
        }


def _of_class(truth: Bools, guesses: Bools) -> list[Floats]:
    """Precision, recall and F1: first of the rest, where they are NPV and specificity, then of the class."""
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(
        truth, guesses, labels=[False, True], zero_division=np.nan
    )
    return [np.nan_to_num(precision), recall, f1]
