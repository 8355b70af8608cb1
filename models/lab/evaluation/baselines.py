"""The plain, untuned models that a system has to match."""

from typing import Any

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from pulsegate.common.arrays import Floats, Ints
from pulsegate.models.lab.networks.neighbours import NearestNeighbours
from pulsegate.models.lab.optimisers import Genetic
from pulsegate.models.lab.stages.scaling import ColumnScaler
from pulsegate.models.lab.stages.selection import SwarmSelector

BASELINE_TITLES = {
    "majority": "Majority class",
    "logistic_regression": "Logistic regression",
    "random_forest": "Random forest",
    "gradient_boosting": "Gradient boosting",
    "knn": "kNN",
    "naive_bayes": "Naive Bayes",
    "svm": "SVM",
    "genetic_selection": "Genetic selection + kNN",
}
SVM_ROWS = 3000
FOREST_ROWS = 10_000


class SampledSVM(CalibratedClassifierCV):  # type: ignore[misc]
    """An SVM with Platt's probabilities, on a stratified sample, as its cost is quadratic in the rows."""

    def fit(self, X: Floats, y: Ints) -> Any:
        rng = np.random.default_rng(0)
        members = [rng.permutation(np.flatnonzero(y == label)) for label in np.unique(y)]
        # Calibration needs three rows of each class, so the rows of a smaller one are repeated.
        sizes = [max(3, min(len(rows), len(rows) * SVM_ROWS // len(y))) for rows in members]
        sample = np.concatenate([np.resize(rows, size) for rows, size in zip(members, sizes, strict=True)])
        return super().fit(X[sample], y[sample])


def baselines(rows: int, classes: int, seed: int) -> dict[str, Any]:
    """Unfitted pipelines for a table of this size, each with its own filling and scaling."""
    steps = {
        "majority": [DummyClassifier()],
        "logistic_regression": [LogisticRegression(max_iter=1000)],
        "random_forest": [
            RandomForestClassifier(
                min_samples_leaf=max(1, min(10, rows // (50 * classes))),
                max_samples=FOREST_ROWS if rows > 2 * FOREST_ROWS else None,
                random_state=seed,
            )
        ],
        "gradient_boosting": [
            HistGradientBoostingClassifier(
                max_depth=3 if rows < 10_000 else None,
                max_iter=50 if rows < 10_000 else 100,
                min_samples_leaf=max(2, min(20, rows // (5 * classes))),
                l2_regularization=1.0,
                early_stopping=False,
                random_state=seed,
            )
        ],
        "knn": [NearestNeighbours(random_state=seed)],
        "naive_bayes": [GaussianNB(var_smoothing=1e-2)],
        "svm": [SampledSVM(SVC(), cv=3, ensemble=False)],
        "genetic_selection": [
            SwarmSelector(Genetic(population=20, iterations=20), random_state=seed),
            NearestNeighbours(random_state=seed),
        ],
    }
    return {name: make_pipeline(ColumnScaler(), *model) for name, model in steps.items()}
