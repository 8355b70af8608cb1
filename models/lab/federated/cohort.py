"""One site's rows: read, audited, checked for size, and dealt into folds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from pulsegate.common.errors import InputError
from pulsegate.models.lab.evaluation.audit import Audit, audit
from pulsegate.models.lab.evaluation.folds import Fold, stratified_folds
from pulsegate.models.lab.federated.messages import FOLDS, Describe, Plan, Score
from pulsegate.models.lab.federated.privacy import FEWEST_ALIKE, FEWEST_PEOPLE, of_common_classes
from pulsegate.models.tables.cells import category_key
from pulsegate.models.tables.dataset import Dataset, from_frame
from pulsegate.models.tables.reading import explained, read_table
from pulsegate.models.tables.schema import Schema


class TooSmallError(InputError):
    def __init__(self, path: Path) -> None:
        super().__init__(
            f"{path} is too small to hide a row. A site needs {FEWEST_PEOPLE} different people, with "
            f"{FEWEST_ALIKE} in each of two classes. Add rows, or use fewer sites"
        )


@dataclass(frozen=True)
class Cohort:
    audit: Audit
    """Its labels are positions in the plan's classes."""
    folds: list[Fold]


@dataclass(frozen=True)
class Source:
    """A site's table. A run on one machine may give each site a share of one table."""

    path: Path
    share: int = 0
    shares: int = 1

    @cached_property
    def table(self) -> pd.DataFrame:
        return read_table(self.path)

    def audited(self, reading: Describe, agreed: Schema | None = None) -> Audit:
        table, (target, levels, drop) = self.table, (reading.target, reading.levels, reading.drop)
        if len(table) < FEWEST_PEOPLE:
            raise TooSmallError(self.path)
        with explained(self.path):
            dataset = from_frame(table, target=target, levels=levels, drop=drop, agreed=agreed)
        audited = self._hidden(dataset)
        if self.shares > 1:
            dealt = np.random.default_rng(0).permutation(audited.families.max() + 1) % self.shares
            audited = self._hidden(
                audited.dataset.take(np.flatnonzero(dealt[audited.families] == self.share))
            )
        return audited

    def cohort(self, reading: Describe, plan: Plan) -> Cohort:
        audited = self.audited(reading, plan.schema)
        dataset, positions = audited.dataset, {category_key(name): at for at, name in enumerate(plan.classes)}
        labels = np.array([positions.get(category_key(name), -1) for name in dataset.class_names])[
            dataset.labels
        ]
        if labels.min() < 0:
            raise InputError(f"{self.path} has a class that the other sites lack. Correct its target column")
        audited = replace(audited, dataset=replace(dataset, labels=labels, class_names=plan.classes))
        folds = stratified_folds(audited, FOLDS, 1, plan.seed)
        if len(folds) < FOLDS:
            raise TooSmallError(self.path)
        return Cohort(audited, folds)

    def _hidden(self, dataset: Dataset) -> Audit:
        """Without rare classes. Copies of a row hide nobody, so the people are counted again without them."""
        people, warnings = dataset.people, list(dataset.warnings)
        while True:
            kept = of_common_classes(dataset.labels, people)
            if len(np.unique(people[kept])) < FEWEST_PEOPLE or len(np.unique(dataset.labels[kept])) < 2:
                raise TooSmallError(self.path)
            if rare := len(people) - len(kept):
                warnings.append(f"{rare} rows of classes with under {FEWEST_ALIKE} people were left out.")
            try:
                audited = audit(dataset.take(kept))
            except InputError as error:
                raise TooSmallError(self.path) from error
            dataset, people, warnings = audited.dataset, audited.families, [*warnings, *audited.warnings]
            if (
                len(of_common_classes(dataset.labels, people)) == len(people)
                and people.max() >= FEWEST_PEOPLE - 1
            ):
                return replace(audited, warnings=tuple(dict.fromkeys(warnings)))


def mean_score(folds: Sequence[dict[str, float]]) -> Score:
    auc = float(np.mean([fold["auc"] for fold in folds]))
    accuracy = float(np.mean([fold["accuracy"] for fold in folds]))
    return Score(round(accuracy, 4), None if math.isnan(auc) else round(auc, 4))
