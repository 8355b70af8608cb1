import numpy as np
from pytest import approx

from pulsegate.models.signal.ranking import rank_features

LABELS = np.array([0, 0, 0, 0, 1, 1, 1, 1])
FEATURES = np.array([list(map(float, bits)) for bits in ("00001111", "00011111", "00010111", "01010101")]).T


def test_worked_example():
    ranking = rank_features(FEATURES, LABELS)
    assert ranking.information_gain_bits == approx([1, 0.548795, 0.188722, 0], abs=1e-5)
    assert ranking.chi_square == approx([8, 4.8, 2, 0], abs=1e-5)
    assert ranking.score == approx([1.414214, 0.813127, 0.313235, 0], abs=1e-5)
    assert list(ranking.order) == [0, 1, 2, 3]


def test_a_weight_counts_like_repeating_the_row():
    repeats = np.array([3, 1, 1, 2, 1, 1, 4, 1])
    repeated = rank_features(FEATURES.repeat(repeats, axis=0), LABELS.repeat(repeats))
    assert rank_features(FEATURES, LABELS, repeats.astype(float)).chi_square == approx(repeated.chi_square)


def test_measurements_are_binned_and_empty_or_constant_columns_come_last():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=500)
    columns = [np.full(500, np.nan), np.ones(500), rng.normal(size=500), labels + rng.normal(size=500)]
    ranking = rank_features(np.column_stack(columns), labels)
    assert list(ranking.order[:2]) == [3, 2]
    assert ranking.information_gain_bits[2] < 0.05
