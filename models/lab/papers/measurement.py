"""Runs one paper's experiment: soundly, as published, and with each leak."""

from dataclasses import dataclass
from pathlib import Path

from sklearn.datasets import load_breast_cancer

from pulsegate.models.lab.evaluation.audit import Audit, audit
from pulsegate.models.lab.evaluation.baselines import baselines
from pulsegate.models.lab.evaluation.folds import Fold, stratified_folds
from pulsegate.models.lab.evaluation.runner import ModelFolds, cross_validate
from pulsegate.models.lab.papers.claims import Experiment
from pulsegate.models.lab.papers.leaks import LEAKS, leaked
from pulsegate.models.lab.systems import make_system
from pulsegate.models.tables.dataset import Dataset, from_frame, load_dataset

SMALL_ROWS, LARGE_ROWS = 1000, 20_000


@dataclass(frozen=True)
class Measurement:
    experiment: Experiment
    default: ModelFolds
    as_published: ModelFolds
    baselines: dict[str, ModelFolds]
    leaks: dict[str, ModelFolds]


def measure(
    experiment: Experiment, folder: Path, seed: int = 0, jobs: int | None = None, repeats: int = 3
) -> Measurement:
    """10 folds, dealt `repeats` times for a small table; one 80/20 split for a large one.

    A leak gets 5 folds.
    """
    audited = audit(_load(experiment, folder))
    dataset, rows = audited.dataset, len(audited.families)

    def split(table: Audit, folds: int, repeats: int = 1) -> list[Fold]:
        if rows > LARGE_ROWS:
            return stratified_folds(table, 5, 1, seed)[:1]
        return stratified_folds(table, folds, repeats, seed)

    system = make_system(experiment.model, seed=seed)
    plain = baselines(rows, len(dataset.class_names), seed)
    folds = split(audited, 10, repeats if rows < SMALL_ROWS and len(dataset.class_names) <= 3 else 1)
    default, *others = cross_validate([system, *plain.values()], dataset, folds, jobs)
    swarm_alone = make_system(experiment.model, as_published=True, seed=seed)
    (as_published,) = cross_validate([swarm_alone], dataset, split(audited, 10), jobs)
    leaks = {}
    for leak in LEAKS:
        table = leaked(dataset, leak, seed)
        (leaks[leak],) = cross_validate([system], table.dataset, split(table, 5), jobs)
    return Measurement(experiment, default, as_published, dict(zip(plain, others, strict=True)), leaks)


def _load(experiment: Experiment, folder: Path) -> Dataset:
    if experiment.files:
        return load_dataset([folder / name for name in experiment.files], levels=experiment.levels)
    cancer = load_breast_cancer(as_frame=True)
    return from_frame(cancer.data.assign(diagnosis=cancer.target_names[cancer.target]))
