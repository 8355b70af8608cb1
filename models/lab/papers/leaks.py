"""The usual ways to spoil an evaluation, done on purpose: each changes the table before it is split."""

from collections.abc import Callable

import numpy as np
from sklearn.neighbors import NearestNeighbors

from pulsegate.common.arrays import Ints
from pulsegate.models.lab.evaluation.audit import Audit
from pulsegate.models.lab.stages.scaling import ColumnScaler
from pulsegate.models.tables.dataset import Dataset


def duplicated(dataset: Dataset, rng: np.random.Generator) -> Ints:
    """Each row three times, about as in the popular 1,025-row copy of Cleveland."""
    return np.tile(np.arange(len(dataset.labels)), 3)


def oversampled(dataset: Dataset, rng: np.random.Generator) -> Ints:
    """Rows of the smaller classes repeated until the classes are equal."""
    counts = np.bincount(dataset.labels)
    extra = [rng.choice(np.flatnonzero(dataset.labels == c), counts.max() - n) for c, n in enumerate(counts)]
    return np.concatenate([np.arange(len(dataset.labels)), *extra])


def cleaned_by_label(dataset: Dataset, rng: np.random.Generator) -> Ints:
    """Rows that any of their three nearest neighbours contradicts, deleted as outliers: the hard cases.

    A class that would lose nearly all its rows keeps them.
    """
    neighbours = NearestNeighbors(n_neighbors=3).fit(ColumnScaler().fit_transform(dataset.features))
    agrees = (dataset.labels[neighbours.kneighbors(return_distance=False)] == dataset.labels[:, None]).all(
        axis=1
    )
    return np.flatnonzero(agrees | (np.bincount(dataset.labels, agrees) < 5)[dataset.labels])


LEAKS: dict[str, Callable[[Dataset, np.random.Generator], Ints]] = {
    "Duplicates": duplicated,
    "Oversampled": oversampled,
    "Cleaned by label": cleaned_by_label,
}


def leaked(dataset: Dataset, leak: str, seed: int) -> Audit:
    """The changed table, passed off as audited, with every row a stranger to every other."""
    rows = LEAKS[leak](dataset, np.random.default_rng(seed))
    return Audit(dataset.take(rows), np.arange(len(rows)), len(rows), ())
