import tracemalloc

import numpy as np
import pytest

from benchmarks.cuff import errors_mmhg, read_traces
from pulsegate.models.signal.oscillometry import CuffReader, Ratios
from pulsegate.simulators.patient import VirtualPatient
from pulsegate.simulators.scenarios import Phase


def cycle(systolic=120, diastolic=80, *, top=None, bottom=None, mmhg_per_s=3, swing=2, rate_hz=100, **heart):
    """Pump up, let down and vent, with an envelope that meets the shipped ratios at the two pressures."""
    top, bottom = top or systolic + 40, bottom or diastolic / 2
    ends_s = np.cumsum([0, 2, 5, (top - bottom) / mmhg_per_s, 1, 2])
    times_s = np.arange(0, ends_s[-1], 1 / rate_hz)
    cuff = np.interp(times_s, ends_s, [0, 0, top, bottom, 0, 0])
    mean = diastolic + (systolic - diastolic) / 3
    above, below = (cuff - mean) / (systolic - mean), (cuff - mean) / (diastolic - mean)
    envelope = np.where(cuff > mean, Ratios().systolic ** above**2, Ratios().diastolic ** below**2)
    pulse = VirtualPatient(Phase(**heart), 2).take(ends_s[-1] + 1, rate_hz).ppg[: len(cuff)]
    return cuff + swing * envelope * (pulse - 0.3) + np.random.default_rng(0).normal(0, 0.05, len(cuff))


def read(samples, rate_hz=100, size=10**7):
    reader = CuffReader(rate_hz)
    pushed = [reader.push(samples[start : start + size]) for start in range(0, len(samples), size)]
    return [result for results in (*pushed, reader.finish()) for result in results]


@pytest.mark.parametrize(("systolic", "diastolic"), [(75, 45), (120, 80), (160, 70), (220, 130)])
@pytest.mark.parametrize(("rate_bpm", "rate_hz"), [(40, 50), (72, 250), (150, 100)])
def test_reads_low_normal_and_severe_pressures(systolic, diastolic, rate_bpm, rate_hz):
    (reading,) = read(cycle(systolic, diastolic, bottom=22, rate_bpm=rate_bpm, rate_hz=rate_hz), rate_hz)
    assert (reading.systolic_mmhg, reading.diastolic_mmhg) == pytest.approx((systolic, diastolic), abs=4)
    assert reading.diastolic_mmhg < reading.mean_mmhg < reading.systolic_mmhg
    assert reading.pulse_bpm == pytest.approx(rate_bpm, rel=0.05)


def test_reads_through_atrial_fibrillation():
    (reading,) = read(cycle(rhythm="af", rate_bpm=92))
    assert (reading.systolic_mmhg, reading.diastolic_mmhg) == pytest.approx((120, 80), abs=8)


def test_a_knock_on_the_cuff_moves_nothing():
    samples = cycle()
    samples[1200:1230] += 8
    assert read(samples)[0].systolic_mmhg == pytest.approx(120, abs=4)


def test_pumping_again_half_way_uses_the_full_deflation():
    (reading,) = read(np.concatenate([cycle(top=110)[:1200], cycle()[500:]]))
    assert reading.systolic_mmhg == pytest.approx(120, abs=4)


@pytest.mark.parametrize("size", [1, 7, 250])
def test_each_cycle_gives_one_reading_whatever_the_chunk_size(size):
    samples = np.concatenate([cycle(), cycle(150, 95)])
    assert len(read(samples)) == 2
    assert read(samples, size=size) == read(samples)


def with_gap(samples):
    samples[2500:2700] = np.nan
    return samples


@pytest.mark.parametrize(
    ("samples", "reason"),
    [
        (np.full(3000, 150.0), "no_deflation"),
        (cycle(mmhg_per_s=25), "too_fast"),
        (cycle(swing=0), "no_pulses"),
        (cycle(190, 110, top=160), "started_too_low"),
        (cycle(190, 110, top=115), "started_too_low"),
        (cycle(bottom=88), "stopped_too_high"),
        (with_gap(cycle()), "gap"),
        (np.full(30_000, 150.0), "too_long"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unusable_trace_gets_a_reason_and_no_number(samples, reason):
    (refusal,) = read(samples)
    assert refusal.reason == reason
    assert refusal.message


def test_a_cuff_left_slack_is_read_without_waiting_for_it_to_empty():
    samples = np.concatenate([cycle()[:4700], np.full(2200, 40.0)])
    (reading,) = CuffReader(100).push(samples)
    assert reading.systolic_mmhg == pytest.approx(120, abs=4)


def test_an_empty_cuff_says_nothing():
    assert read(np.zeros(5000)) == read(np.empty(0)) == read(np.full(5000, np.nan)) == []


def test_a_cuff_that_never_empties_takes_bounded_memory():
    reader, minute = CuffReader(50), np.full(3000, 150.0)
    for _ in range(5):
        reader.push(minute)
    tracemalloc.start()
    for _ in range(20):
        reader.push(minute)
    held_bytes = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held_bytes < 100_000


def test_real_traces_agree_with_their_references(data_dir):
    errors = errors_mmhg(read_traces(data_dir), Ratios())
    assert np.isfinite(errors).all(axis=1).sum() >= 18
    assert (np.abs(np.nanmean(errors, axis=0)) < 5).all()
    assert (np.nanstd(errors, axis=0, ddof=1) < 8).all()
