"""Selectors that put the columns in order and keep the top."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from pulsegate.models.lab.base import Selector, relative_weights
from pulsegate.models.signal.ranking import rank_features


class RankSelector(Selector):
    """Keeps the `keep` best columns (None: all) by information gain and chi-square."""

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
