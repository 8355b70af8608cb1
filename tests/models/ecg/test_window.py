import numpy as np
import pytest

from pulsegate.models.signal.rows import correlation, deviation, mean, quantiles

ROWS = np.array([[1.0, 2, 4, np.nan, 9], [5, 5, 5, 5, np.nan]])


def test_statistics_skip_what_is_missing():
    assert mean(ROWS) == pytest.approx([4, 5])
    assert deviation(ROWS) == pytest.approx([np.std([1, 2, 4, 9]), 0])
    assert quantiles(ROWS, (0, 1)).tolist() == [[1, 5], [9, 5]]


def test_correlation_is_pearsons_and_zero_for_a_constant():
    other = np.array([[2.0, 1, 7, 3, np.nan], [1, 2, 3, 4, 5]])
    assert correlation(ROWS, other) == pytest.approx([np.corrcoef([1, 2, 4], [2, 1, 7])[0, 1], 0])
