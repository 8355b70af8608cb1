"""Statistics along the last axis that leave out NaN. On short rows they are far quicker than numpy's own."""

import numpy as np

from pulsegate.common.arrays import Floats, Ints


def known(rows: Floats) -> Ints:
    """How many values each row has."""
    counts: Ints = np.add.reduce(rows == rows, -1)
    return counts


def total(rows: Floats) -> Floats:
    totals: Floats = np.add.reduce(np.where(rows == rows, rows, 0), -1)
    return totals


def mean(rows: Floats) -> Floats:
    return total(rows) / known(rows)


def deviation(rows: Floats) -> Floats:
    """The population standard deviation."""
    return np.sqrt(mean((rows - mean(rows)[..., None]) ** 2))


def correlation(one: Floats, other: Floats) -> Floats:
    """Pearson's, over the places where both are known; 0 where one is constant."""
    both = np.array([one + 0 * other, other + 0 * one])
    one, other = both - mean(both)[..., None]
    covariance, *variances = mean(np.array([one * other, one * one, other * other]))
    share: Floats = covariance / np.maximum(np.sqrt(variances[0] * variances[1]), 1e-12)
    return share


def highest(rows: Floats) -> Floats:
    found: Floats = np.fmax.reduce(rows, -1)
    return found


def steps(rows: Floats) -> Floats:
    """From each value to the next."""
    return rows[..., 1:] - rows[..., :-1]


def at_ranks(ordered: Floats, ranks: Ints) -> Floats:
    """Of each sorted row, the value at its rank. `ranks` may hold several sets."""
    starts = np.arange(0, ordered.size, ordered.shape[-1]).reshape(ordered.shape[:-1])
    picked: Floats = ordered.take(starts + ranks)
    return picked


def quantiles(rows: Floats, shares: tuple[float, ...]) -> Floats:
    """For each share, the nearest-rank quantile of each row."""
    ordered = rows.copy()
    ordered.sort()
    last = np.maximum(known(ordered) - 1, 0)
    return at_ranks(ordered, np.multiply.outer(shares, last).round().astype(int))


def or_else(values: Floats, stand_in: float | Floats) -> Floats:
    return np.where(values == values, values, stand_in)
