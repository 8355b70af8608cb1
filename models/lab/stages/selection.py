"""Feature selection: by ranking, by recursive elimination, and by a swarm."""

from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.feature_selection import RFE, RFECV
from sklearn.linear_model import LogisticRegression

from pulsegate.common.arrays import Floats
from pulsegate.models.lab.base import Selector, relative_weights, sample_rows
from pulsegate.models.lab.networks.neighbours import MaskJudge
from pulsegate.models.lab.optimisers import BeeColony, Optimiser
from pulsegate.models.signal.ranking import rank_features

COLONY = BeeColony(iterations=30, binary=True)


class RankSelector(Selector):
    """Keeps the `keep` best columns (None: all) by information gain and chi-square.

    The paper's cut-off compares feature values with scores, so a fixed number is kept instead.
    """

    accepts_missing = True

    def __init__(self, keep: int | None = 17, bins: int = 10) -> None:
        self.keep = keep
        self.bins = bins

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        features, labels = self._labelled(X, y)
        ranking = rank_features(features, labels, relative_weights(sample_weight, len(labels)), self.bins)
        self.scores_ = ranking.score
        self.support_ = np.isin(np.arange(features.shape[1]), ranking.order[: self.keep])
        return self


class RecursiveElimination(Selector):
    """Drops the column with the smallest logistic coefficient, again and again, down to the last.

    Without `keep`, cross-validation chooses how many stay: the most that score as well as the best count.
    """

    def __init__(self, keep: int | None = None, random_state: int | None = 0) -> None:
        self.keep = keep
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        features, labels = self._labelled(X, y)
        rows = sample_rows(len(labels), 20_000, self.random_state)
        features, labels, columns = features[rows], labels[rows], features.shape[1]
        self.scores_, self.support_ = np.ones(columns), np.ones(columns, dtype=bool)
        if columns == 1:
            return self
        model, step = LogisticRegression(C=0.1, max_iter=1000), 1 + columns // 30
        ranks = RFE(model, n_features_to_select=1, step=step).fit(features, labels).ranking_
        self.scores_ = 1 - (ranks - 1) / ranks.max()
        keep = self.keep
        if keep is None and np.unique(labels, return_counts=True)[1].min() >= 3:
            trials = RFECV(model, step=step, cv=3, scoring="neg_log_loss").fit(features, labels).cv_results_
            scores = trials["mean_test_score"]
            keep = trials["n_features"][scores >= scores.max() - 0.5 / len(labels)].max()
        self.support_ = np.isin(np.arange(columns), ranks.argsort(kind="stable")[:keep])
        return self


class SwarmSelector(Selector):
    """Searches for the mask under which leave-one-out kNN does best, on up to `most_rows` rows.

    A column is on where its coordinate is above 0.5. `fitness` is the `brier` score or the `error` rate.
    The search begins around the mask `start`; by default, around every column.
    """

    def __init__(
        self,
        optimiser: Optimiser = COLONY,
        *,
        neighbours: int | None = None,
        fitness: Literal["brier", "error"] = "brier",
        start: ArrayLike | None = None,
        most_rows: int | None = 700,
        random_state: int | None = 0,
    ) -> None:
        self.optimiser = optimiser
        self.neighbours = neighbours
        self.fitness = fitness
        self.start = start
        self.most_rows = most_rows
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        features, labels = self._labelled(X, y)
        rows = sample_rows(len(labels), self.most_rows, self.random_state)
        judge = MaskJudge(features[rows], labels[rows], self.neighbours)
        measure = judge.errors if self.fitness == "error" else judge.squared_errors

        def cost(positions: Floats) -> Floats:
            return measure(positions > 0.5) / len(judge)

        columns = features.shape[1]
        start = np.where(np.ones(columns) if self.start is None else self.start, 0.75, 0.25)
        result = self.optimiser.minimise(
            cost, np.zeros(columns), 1, start=start, spread=1, seed=self.random_state
        )
        self.support_, self.history_ = result.position > 0.5, result.history
        # How much worse the mask is without each column than with it.
        single = np.eye(columns, dtype=bool)
        worse = cost(1.0 * (self.support_ & ~single)) - cost(1.0 * (self.support_ | single))
        self.scores_ = np.minimum(worse, 1)
        return self
