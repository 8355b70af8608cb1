"""Stages that change the training rows. An imbalanced-learn pipeline skips them when it predicts."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from imblearn.over_sampling import SMOTE
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.cluster import KMeans, kmeans_plusplus
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import silhouette_score
from sklearn.metrics.cluster import contingency_matrix

from pulsegate.common.arrays import Floats, Ints
from pulsegate.models.lab.base import sample_rows
from pulsegate.models.tables.cells import listed

MOST_K_MEANS_STEPS = 100

Clusterer = Callable[[Floats, int, int | None], Ints]
"""From rows, a number of clusters and a seed to each row's cluster."""


def first_centres(features: Floats, clusters: int, seed: int | None) -> Floats:
    """k-means++, moved a little: coded rows often lie midway between two others, so rounding would decide."""
    centres: Floats = kmeans_plusplus(features, clusters, random_state=seed)[0]
    return centres + np.random.default_rng(seed).normal(0, 1e-4, centres.shape)


def k_means(features: Floats, clusters: int, seed: int | None) -> Ints:
    """Lloyd's iteration until no row moves, which is a rule that every engine shares."""
    model = KMeans(clusters, init=first_centres(features, clusters, seed), tol=0, max_iter=MOST_K_MEANS_STEPS)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # Few distinct rows.
        return np.asarray(model.fit_predict(features))


def outlier_cluster(counts: Ints, largest_share: float) -> int | None:
    """The cluster to delete, given counts of [clusters, classes]: the smallest, if it is small enough.

    A cluster that holds over half of a class is that class, and stays.
    """
    sizes = counts.sum(axis=1)
    smallest = int(np.where(sizes > 0, sizes, np.inf).argmin())
    holds_a_class = (2 * counts[smallest] > counts.sum(axis=0)).any()
    return smallest if sizes[smallest] < largest_share * sizes.sum() and not holds_a_class else None


@dataclass(frozen=True)
class ClusterQuality:
    silhouette: float
    accuracy: float
    """The share of rows that have their cluster's commonest label."""


class KMeansOutliers(BaseEstimator):  # type: ignore[misc]
    """Deletes the smallest k-means cluster if it holds under `largest_share` of the rows.

    It starts from k-means++, since the paper leaves its improved start undefined.
    `kept_` marks the rows that stay; `before_` and `after_` describe the clusters.
    """

    def __init__(
        self,
        clusters: int = 8,
        largest_share: float = 0.05,
        clusterer: Clusterer = k_means,
        random_state: int | None = 0,
    ) -> None:
        self.clusters = clusters
        self.largest_share = largest_share
        self.clusterer = clusterer
        self.random_state = random_state

    def fit_resample(self, X: ArrayLike, y: ArrayLike) -> tuple[Floats, NDArray[Any]]:
        features, labels = np.asarray(X, dtype=np.float64), np.asarray(y)
        found = self.clusterer(features, min(self.clusters, len(labels)), self.random_state)
        clusters = np.unique(found, return_inverse=True)[1]
        doomed = outlier_cluster(contingency_matrix(clusters, labels), self.largest_share)
        kept = self.kept_ = clusters != (-1 if doomed is None else doomed)
        self.before_ = _quality(features, labels, clusters)
        self.after_ = _quality(features[kept], labels[kept], clusters[kept])
        return features[kept], labels[kept]

    def notes(self, feature_names: Sequence[str]) -> list[str]:
        return [
            f"Outlier removal deleted {(~self.kept_).sum():,} of {len(self.kept_):,} rows. Silhouette went "
            f"from {self.before_.silhouette:.3f} to {self.after_.silhouette:.3f}, and cluster accuracy "
            f"from {self.before_.accuracy:.3f} to {self.after_.accuracy:.3f}."
        ]


class Balance(BaseEstimator):  # type: ignore[misc]
    """SMOTE up to the size of the largest class, with fewer neighbours where a class is tiny."""

    def __init__(self, neighbours: int = 5, random_state: int | None = 0) -> None:
        self.neighbours = neighbours
        self.random_state = random_state

    def fit_resample(self, X: ArrayLike, y: ArrayLike) -> tuple[Floats, NDArray[Any]]:
        features, labels = np.asarray(X, dtype=np.float64), np.asarray(y)
        classes, counts = np.unique(labels, return_counts=True)
        grows = (counts > 1) & (counts < counts.max())
        if grows.any():
            smote = SMOTE(
                sampling_strategy=dict.fromkeys(classes[grows], counts.max()),
                k_neighbors=min(self.neighbours, counts[grows].min() - 1),
                random_state=self.random_state,
            )
            with warnings.catch_warnings(action="ignore", category=UserWarning):  # "Could be a regression".
                features, labels = smote.fit_resample(features, labels)
        self.counts_before_, self.counts_after_ = counts, np.where(grows, counts.max(), counts)
        return features, labels

    def notes(self, feature_names: Sequence[str]) -> list[str]:
        before, after = (listed(map(str, counts)) for counts in (self.counts_before_, self.counts_after_))
        return [f"SMOTE took the rows of each class from {before} to {after}."]


def _quality(features: Floats, labels: NDArray[Any], clusters: Ints) -> ClusterQuality:
    rows = sample_rows(len(labels), 1000, 0)
    is_defined = 1 < len(np.unique(clusters[rows])) < len(rows)
    silhouette = float(silhouette_score(features[rows], clusters[rows])) if is_defined else 0.0
    return ClusterQuality(
        silhouette, float(contingency_matrix(clusters, labels).max(axis=1).sum() / len(labels))
    )
