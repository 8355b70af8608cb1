"""Feature ranking by information gain and chi-square together (Kamalov & Thabtah 2017)."""

from dataclasses import dataclass

import numpy as np

from pulsegate.common.arrays import Floats, Ints


@dataclass(frozen=True)
class Ranking:
    information_gain_bits: Floats
    chi_square: Floats
    score: Floats
    """The length of the vector of both, each scaled to 0..1 across the features."""

    @property
    def order(self) -> Ints:
        """Column numbers, the best first."""
        return np.argsort(-self.score, kind="stable")


def rank_features(features: Floats, labels: Ints, weights: Floats | None = None, bins: int = 10) -> Ranking:
    """Score each column against the labels. A row takes no part in a column where it is NaN."""
    classes = np.unique(labels, return_inverse=True)[1]
    weights = np.ones(len(classes)) if weights is None else weights
    tables = [_contingency(column, classes, weights, bins) for column in features.T]
    gain, chi_square = np.array([_dependence(table) for table in tables]).T
    return Ranking(gain, chi_square, np.hypot(_to_unit_range(gain), _to_unit_range(chi_square)))


def _contingency(column: Floats, classes: Ints, weights: Floats, bins: int) -> Floats:
    known = ~np.isnan(column)
    values = column[known]
    edges = np.unique(values)
    if len(edges) > bins:
        edges = np.quantile(values, np.arange(1, bins) / bins)
    class_count = int(classes.max()) + 1
    cells = np.searchsorted(edges, values) * class_count + classes[known]
    return np.bincount(cells, weights[known], bins * class_count).reshape(bins, -1).astype(np.float64)


def _dependence(observed: Floats) -> tuple[float, float]:
    total = observed.sum()
    if total == 0:
        return 0.0, 0.0
    expected = np.outer(observed.sum(axis=1), observed.sum(axis=0)) / total
    seen, possible = observed > 0, expected > 0
    gain_bits = (observed[seen] * np.log2(observed[seen] / expected[seen])).sum() / total
    return float(gain_bits), float(((observed - expected)[possible] ** 2 / expected[possible]).sum())


def _to_unit_range(scores: Floats) -> Floats:
    scaled: Floats = (scores - scores.min()) / (np.ptp(scores) or 1.0)
    return scaled
