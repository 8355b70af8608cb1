"""Whatever the stamps do, each sample must land at the time when it was measured."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pulsegate.recordings.rows.timing import Stamps

RATE_HZ = 250
TRUE_S = np.arange(60 * RATE_HZ) / RATE_HZ


def grid_of(stamps_s, block=4000):
    stamps = Stamps()
    for first in range(0, len(stamps_s), block):
        stamps.add(stamps_s[first : first + block])
    return stamps.grid()


def worst_error_s(grid, true_s):
    placed_s = np.interp(np.arange(len(true_s)), grid.rows, grid.positions) / grid.rate_hz
    return np.abs(placed_s - (true_s - true_s[0])).max()


def as_received(true_s, bunch_s, seed, resolution_s=0.001):
    """Rows wait for the next delivery, which is itself a little late."""
    delivery = np.ceil(true_s / bunch_s + 1e-9).astype(int)
    late_s = np.random.default_rng(seed).exponential(0.15 * bunch_s, delivery.max() + 1)
    return (
        np.floor(np.maximum.accumulate(delivery * bunch_s + late_s[delivery]) / resolution_s) * resolution_s
    )


@given(bunch_s=st.sampled_from([0.004, 0.016, 0.047, 0.1, 0.56]), seed=st.integers(0, 999))
def test_bunched_and_jittery_stamps_leave_the_samples_untouched(bunch_s, seed):
    grid = grid_of(as_received(TRUE_S, bunch_s, seed))
    assert grid.is_even
    assert grid.rate_hz == pytest.approx(RATE_HZ, rel=0.005)


@given(backlog_s=st.floats(0.5, 8), row_s=st.sampled_from([0, 1e-5, 3e-4]), seed=st.integers(0, 999))
def test_a_burst_at_the_start_does_not_skew_the_rate(backlog_s, row_s, seed):
    stamps_s = np.maximum(as_received(TRUE_S, 0.016, seed), backlog_s + np.arange(len(TRUE_S)) * row_s)
    grid = grid_of(stamps_s)
    assert grid.rate_hz == pytest.approx(RATE_HZ, rel=0.001)
    assert worst_error_s(grid, TRUE_S) < 0.04


def test_a_stall_that_is_caught_up_is_no_gap():
    stamps_s = as_received(TRUE_S, 0.016, 0)
    stamps_s[5000:5600] = stamps_s[5600]
    assert grid_of(stamps_s).is_even


@given(
    first=st.integers(500, 9000),
    lost=st.integers(40, 4000),
    bunch_s=st.sampled_from([0.001, 0.016, 0.047]),
    seed=st.integers(0, 999),
)
def test_lost_rows_are_a_gap_in_the_right_place(first, lost, bunch_s, seed):
    true_s = np.delete(TRUE_S, slice(first, first + lost))
    grid = grid_of(as_received(true_s, bunch_s, seed))
    np.testing.assert_allclose(grid.gap_edges, [first, first + lost], atol=3 + 2 * bunch_s * RATE_HZ)
    assert grid.rate_hz == pytest.approx(RATE_HZ, rel=0.002)


@pytest.mark.parametrize(("rows", "pause_s"), [(100, 1), (250, 0.2), (1250, 10)])
def test_a_sketch_that_pauses_between_bursts_keeps_its_rate(rows, pause_s):
    true_s = TRUE_S + np.arange(len(TRUE_S)) // rows * pause_s
    grid = grid_of(true_s)
    assert grid.rate_hz == RATE_HZ
    assert worst_error_s(grid, true_s) < 0.003


@pytest.mark.parametrize("row_s", [2e-5, 1e-3])
def test_packets_that_are_stamped_row_by_row_are_evened_out(row_s):
    in_packet = np.arange(len(TRUE_S)) % 75
    grid = grid_of(TRUE_S - in_packet / RATE_HZ + in_packet * row_s)
    assert grid.is_even and grid.rate_hz == pytest.approx(RATE_HZ, rel=0.005)


@pytest.mark.parametrize("rates_hz", [(190, 320), (250, 100), (200, 203)])
def test_a_rate_that_changes_is_followed(rates_hz):
    true_s = np.cumsum(np.repeat(1 / np.array(rates_hz * 2), 4000))
    grid = grid_of(true_s)
    assert worst_error_s(grid, true_s) < 0.06
    assert not len(grid.gap_edges)


@pytest.mark.parametrize("wrap_s", [65.536, 2**32 / 1e6, 86_400])
def test_a_clock_that_wraps_goes_on(wrap_s):
    grid = grid_of((TRUE_S + wrap_s - 21.3) % wrap_s)
    assert grid.is_even and grid.rate_hz == RATE_HZ


@pytest.mark.parametrize("set_to_s", [0, 14 * 86_400, 1.7e9])
def test_a_clock_that_is_reset_leaves_a_short_gap(set_to_s):
    grid = grid_of(np.concatenate([TRUE_S[:3000] + 500, TRUE_S + set_to_s]))
    assert (grid.restarts, grid.rate_hz) == (1, RATE_HZ)
    assert grid.gap_edges.tolist() == [3000, 3250]


@pytest.mark.parametrize("row", [0, 1, 3999, 4000, 7001, -1])
@pytest.mark.parametrize("garbled_s", [0.3, 9e6])
def test_one_garbled_stamp_changes_nothing(row, garbled_s):
    stamps_s = TRUE_S + 100
    stamps_s[row] = garbled_s
    grid = grid_of(stamps_s)
    assert grid.is_even and grid.rate_hz == RATE_HZ
