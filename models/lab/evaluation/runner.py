"""Cross-validates a system beside its baselines and ablations, all on the same folds."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from scipy.stats import t as student
from sklearn.base import clone
from threadpoolctl import threadpool_limits

from pulsegate.common.arrays import Floats
from pulsegate.models.lab.evaluation.audit import Audit, audit
from pulsegate.models.lab.evaluation.baselines import BASELINE_TITLES, baselines
from pulsegate.models.lab.evaluation.folds import Fold, group_folds, stratified_folds
from pulsegate.models.lab.evaluation.metrics import METRIC_TITLES, score
from pulsegate.models.tables.dataset import Dataset

Progress = Callable[[int, int], None]
"""Called with the fits done and the fits in all."""

PARALLEL_CELLS = 20_000
"""On a smaller table, starting worker processes takes longer than it saves."""


@dataclass(frozen=True)
class FoldResult:
    probabilities: Floats
    scores: dict[str, float]
    history: Floats
    feature_scores: Floats


@dataclass(frozen=True)
class ModelFolds:
    """One model on every fold."""

    folds: tuple[FoldResult, ...]

    def mean(self, metric: str) -> float:
        mean = self.summary()[metric]["mean"]
        return math.nan if mean is None else mean

    def summary(self) -> dict[str, dict[str, float | None]]:
        """The mean and standard deviation of each metric over the folds in which it is defined."""
        defined = {
            metric: [fold.scores[metric] for fold in self.folds if not math.isnan(fold.scores[metric])]
            for metric in METRIC_TITLES
        }
        return {
            metric: {
                "mean": float(np.mean(values)) if values else None,
                "sd": float(np.std(values, ddof=len(values) > 1)) if values else None,
            }
            for metric, values in defined.items()
        }


@dataclass(frozen=True)
class Evaluation:
    model: str
    audit: Audit
    folds: tuple[Fold, ...]
    by_group: bool
    seed: int
    outcome: ModelFolds
    baselines: dict[str, ModelFolds]
    ablations: dict[str, ModelFolds]
    """By the stage that was taken out."""

    def contenders(self) -> dict[str, ModelFolds]:
        """The system, then the baselines, by title."""
        return {self.model: self.outcome} | {BASELINE_TITLES[name]: b for name, b in self.baselines.items()}

    def groups(self) -> dict[str, ModelFolds]:
        by_fold = zip(self.folds, self.outcome.folds, strict=True)
        return {fold.name: ModelFolds((result,)) for fold, result in by_fold if self.by_group}

    def best_baseline(self) -> str | None:
        return max(self.baselines, key=lambda name: self.baselines[name].mean("auc"), default=None)

    def method(self) -> str:
        names, target = self.audit.dataset.class_names, self.audit.dataset.schema.target
        classes = f"positive class '{names[1]}'" if len(names) == 2 else f"{len(names)} classes"
        folds = "groups, each left out in turn" if self.by_group else "stratified folds"
        return (
            f"{len(self.audit.families):,} rows; target {target}, {classes}; {len(self.folds)} {folds}; "
            f"seed {self.seed}. Every fitted step saw training rows only."
        )

    def verdict(self) -> str:
        """The headline, and whether the gap to the best baseline is more than the folds' noise."""
        headline = f"Accuracy {self.outcome.mean('accuracy'):.1%}"
        if math.isnan(self.outcome.mean("auc")):
            return f"{headline}. There is no AUC, as no fold held two classes."
        headline += f", AUC {self.outcome.mean('auc'):.3f}"
        if (best := self.best_baseline()) is None:
            return f"{headline}."
        rival = self.baselines[best]
        pairs = zip(self.outcome.folds, rival.folds, strict=True)
        gaps = np.array([ours.scores["auc"] - theirs.scores["auc"] for ours, theirs in pairs])
        gaps = gaps[~np.isnan(gaps)]
        # Folds share training rows, which Nadeau & Bengio (2003) allow for with the second term.
        overlap = len(self.folds[0].test) / len(self.folds[0].train)
        is_clear = len(gaps) > 1 and abs(gaps.mean()) > (
            student.ppf(0.975, len(gaps) - 1) * gaps.std(ddof=1) * math.sqrt(1 / len(gaps) + overlap)
        )
        standing = ("ahead of" if gaps.mean() > 0 else "behind") if is_clear else "within the folds' noise of"
        title = BASELINE_TITLES[best]
        return f"{headline}: {standing} the best baseline ({title}, AUC {rival.mean('auc'):.3f})."

    def to_json(self) -> dict[str, Any]:
        classes = self.audit.dataset.class_names
        return {
            "model": self.model,
            "rows": self.audit.rows_read,
            **self.outcome.summary(),
            "baselines": {name: outcome.summary() for name, outcome in self.baselines.items()},
            "warnings": list(self.audit.warnings),
            "distinct_rows": len(self.audit.families),
            "target": self.audit.dataset.schema.target,
            "classes": list(classes),
            "positive_class": classes[1] if len(classes) == 2 else None,
            "folds": len(self.folds),
            "seed": self.seed,
            "groups": {name: outcome.summary() for name, outcome in self.groups().items()},
            "ablations": {name: outcome.summary() for name, outcome in self.ablations.items()},
        }


def evaluate(
    dataset: Dataset,
    estimator: Any,
    *,
    name: str | None = None,
    folds: int = 10,
    repeats: int = 1,
    by_group: bool = False,
    with_baselines: bool = True,
    with_ablations: bool = False,
    seed: int = 0,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Evaluation:
    """Audit the table, and cross-validate any scikit-learn classifier that accepts NaN.

    The estimator is cloned for each fold and sees that fold's training rows only. The result depends on
    `seed`, and never on the number of `jobs`.
    """
    audited = audit(dataset)
    splits = group_folds(audited) if by_group else stratified_folds(audited, folds, repeats, seed)
    plain = baselines(len(audited.families), len(dataset.class_names), seed) if with_baselines else {}
    changes: Mapping[str, Any] = getattr(estimator, "ablations", {}) if with_ablations else {}
    ablated = {stage: clone(estimator).set_params(**change) for stage, change in changes.items()}
    models = [estimator, *plain.values(), *ablated.values()]
    outcome, *others = cross_validate(models, audited.dataset, splits, jobs, progress)
    return Evaluation(
        name or type(estimator).__name__,
        audited,
        tuple(splits),
        by_group,
        seed,
        outcome,
        dict(zip(plain, others[: len(plain)], strict=True)),
        dict(zip(ablated, others[len(plain) :], strict=True)),
    )


def cross_validate(
    estimators: Sequence[Any],
    dataset: Dataset,
    folds: Sequence[Fold],
    jobs: int | None = None,
    progress: Progress | None = None,
) -> list[ModelFolds]:
    """Without `jobs`, a large table uses every core."""
    jobs = jobs or (-1 if dataset.features.size > PARALLEL_CELLS and len(estimators) * len(folds) > 1 else 1)
    tasks = [delayed(_fit_fold)(estimator, dataset, fold) for fold in folds for estimator in estimators]
    results = []
    for result in Parallel(jobs, return_as="generator")(tasks):
        results.append(result)
        if progress:
            progress(len(results), len(tasks))
    return [ModelFolds(tuple(results[first :: len(estimators)])) for first in range(len(estimators))]


def _fit_fold(estimator: Any, dataset: Dataset, fold: Fold) -> FoldResult:
    probabilities = np.zeros((len(fold.test), len(dataset.class_names)))
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes", UserWarning)
        fitted = clone(estimator).fit(dataset.features[fold.train], dataset.labels[fold.train])
        probabilities[:, fitted.classes_] = fitted.predict_proba(dataset.features[fold.test])
    return FoldResult(
        probabilities,
        score(dataset.labels[fold.test], probabilities),
        getattr(fitted, "history_", np.empty(0)),
        getattr(fitted, "feature_scores_", np.empty(0)),
    )
