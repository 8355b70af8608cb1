"""IMFWKCA: intelligent Mahalanobis fuzzy weighted k-means."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax

from pulsegate.common.arrays import Bools, Floats, Ints
from pulsegate.models.lab.base import Transformer, describe_support, sample_rows
from pulsegate.models.lab.export import GraphBuilder
from pulsegate.models.signal.ranking import rank_features

EPSILON = 1e-9


def anomalous_centres(centred: Floats, most: int) -> Floats:
    """iK-means (de Amorim & Mirkin 2012): peel off the pattern farthest from the origin, until none is left.

    Gives the centres of the `most` largest patterns that are more than one row.
    """
    patterns: list[tuple[int, Floats]] = []
    while len(centred):
        lengths = (centred**2).sum(axis=1)
        members = np.arange(len(centred)) == lengths.argmax()
        for _ in range(100):
            centre = centred[members].mean(axis=0)
            previous, members = members, 2 * centred @ centre >= centre @ centre
            if (members == previous).all():
                break
        patterns.append((int(members.sum()), centre))
        centred = centred[~members]
    patterns.sort(key=lambda pattern: -pattern[0])
    return np.array([centre for size, centre in patterns[:most] if size > 1] or [patterns[0][1]])


def weighted_distances(rows: Floats, centres: Floats, weights: Floats, beta: float) -> Floats:
    """[rows, clusters]: each cluster's own weighted Minkowski distance, to the power `beta`."""
    pairs = zip(centres, weights, strict=True)
    return np.asarray(
        np.column_stack([np.abs(rows - centre) ** beta @ weight**beta for centre, weight in pairs]) + EPSILON
    )


def fuzzy_shares(costs: Floats, exponent: float) -> Floats:
    """Shares of each row that fall with the cost, the more sharply the nearer `exponent` is to 1."""
    return np.asarray(softmax(np.log(costs) / (1 - exponent), axis=1))


class IMFWKCA(Transformer):
    """Clusters whitened rows, drops the columns that no cluster weighs, and appends the memberships.

    Whitening, with `ridge` added to the covariance, makes the distance Mahalanobis. `smoothing` adds that
    share of a cluster's mean dispersion to each column's; without it a yes/no column takes all the weight.
    Clusters know nothing of disease, so when labels are given, a column that is related to them stays.
    """

    def __init__(
        self,
        alpha: float = 1.3,
        beta: float = 2.0,
        *,
        most_clusters: int = 8,
        ridge: float = 0.3,
        smoothing: float = 0.5,
        random_state: int | None = 0,
    ) -> None:
        self.alpha = alpha
        self.beta = beta
        self.most_clusters = most_clusters
        self.ridge = ridge
        self.smoothing = smoothing
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        features, labels = (self._validated(X), None) if y is None else self._labelled(X, y)
        spared = False if labels is None else _related_to(features, labels)
        features = features[sample_rows(len(features), 4000, self.random_state)]
        columns = features.shape[1]
        self.mean_ = features.mean(axis=0)
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(features.T, bias=True)))
        self.whitening_ = axes / np.sqrt(variances + self.ridge) @ axes.T
        rows = (features - self.mean_) @ self.whitening_

        self.centres_ = anomalous_centres(rows, self.most_clusters)
        self.weights_: Floats = np.full(self.centres_.shape, 1 / columns)
        previous = np.inf
        for _ in range(100):
            distances = weighted_distances(rows, self.centres_, self.weights_, self.beta)
            pulls = fuzzy_shares(distances, self.alpha).T ** self.alpha + EPSILON
            criterion = (pulls.T * distances).sum()
            if abs(previous - criterion) < 1e-6 * criterion:
                break
            previous = criterion
            self.centres_ = np.array(
                [self._centre(rows, *pair) for pair in zip(pulls, self.centres_, strict=True)]
            )
            pairs = zip(pulls, self.centres_, strict=True)
            dispersion = np.array([pull @ np.abs(rows - centre) ** self.beta for pull, centre in pairs])
            dispersion += self.smoothing * dispersion.mean(axis=1, keepdims=True) + EPSILON
            self.weights_ = fuzzy_shares(dispersion, self.beta)
        self.support_ = (self.weights_.max(axis=0) >= 0.5 / columns) | spared
        return self

    def memberships(self, X: ArrayLike) -> Floats:
        return self.transform(X)[:, -len(self.centres_) :]

    def notes(self, feature_names: Sequence[str]) -> list[str]:
        return [
            f"IMFWKCA found {len(self.centres_)} clusters, {describe_support(self.support_, feature_names)}"
        ]

    def write_onnx(self, graph: GraphBuilder, rows: str) -> str:
        whitened = graph("Unsqueeze", graph("MatMul", graph("Sub", rows, self.mean_), self.whitening_), [1])
        gaps = graph("Abs", graph("Mul", graph("Sub", whitened, self.centres_), self.weights_))
        distances = graph("ReduceSum", graph("Pow", gaps, float(self.beta)), [2], keepdims=0)
        shares = graph(
            "Softmax", graph("Div", graph("Log", graph("Add", distances, EPSILON)), 1.0 - self.alpha)
        )
        return graph("Concat", graph("Gather", rows, np.flatnonzero(self.support_), axis=1), shares, axis=1)

    def _centre(self, rows: Floats, pull: Floats, centre: Floats) -> Floats:
        """Descend the Minkowski criterion. For `beta` 2 the first step lands on the weighted mean."""
        if self.beta == 2:
            return np.asarray(pull @ rows / pull.sum())
        for _ in range(10):
            stiffness = pull[:, None] * (np.abs(rows - centre) + 1e-6) ** (self.beta - 2)
            centre = centre + (stiffness * (rows - centre)).sum(axis=0) / stiffness.sum(axis=0) / max(
                1, self.beta - 1
            )
        return centre

    def _transform(self, features: Floats) -> Floats:
        whitened = (features - self.mean_) @ self.whitening_
        distances = weighted_distances(whitened, self.centres_, self.weights_, self.beta)
        return np.hstack([features[:, self.support_], fuzzy_shares(distances, self.alpha)])


def _related_to(features: Floats, labels: Ints, bins: int = 4) -> Bools:
    """Columns whose chi-square against the labels is above what chance gives on average."""
    values = np.array([min(bins, len(np.unique(column))) for column in features.T])
    freedom = (values - 1) * labels.max()
    return np.asarray(rank_features(features, labels, bins=bins).chi_square > freedom)
