"""The summary and HRV, on beats whose answers are known."""

import numpy as np
import pytest

from pulsegate.analysis.result import Beats, EpisodeSpan, Stretch
from pulsegate.analysis.timeline import Timeline


def timeline(intervals_s, labels=None, episodes=(), kind="ecg"):
    times_s = np.cumsum(intervals_s)
    beats = Beats(times_s.tolist(), list(labels or "N" * len(times_s)))
    spans = [EpisodeSpan(name, start_s, end_s, start_s) for name, start_s, end_s in episodes]
    return Timeline(beats, spans, [Stretch(0, times_s[-1] + 0.5, kind)])


def swaying(seconds, low_ms=40, high_ms=20):
    """Intervals with one wave in each band."""
    intervals_s, time_s = [], 0
    while time_s < seconds:
        sway_ms = low_ms * np.sin(2 * np.pi * 0.1 * time_s) + high_ms * np.sin(2 * np.pi * 0.3 * time_s)
        intervals_s.append(0.9 + sway_ms / 1000)
        time_s += intervals_s[-1]
    return np.array(intervals_s)


def test_af_is_a_share_of_the_analysable_time_and_periods_add_up():
    found = timeline(
        np.ones(7200), episodes=[("af", 3000, 4200), ("unusable", 5000, 6200), ("af", 7000, None)]
    )
    whole = found.summary()
    assert (whole.analysable_s, whole.af_s, whole.longest_af_s, whole.af_episodes) == (
        6000.5,
        1400.5,
        1200,
        2,
    )
    assert whole.af_percent == 23.3
    hours = [period.summary for period in found.periods([0, 3600, 7200, 10_800, 14_400])]
    assert [hour.af_s for hour in hours] == [600, 800, 0.5]
    for name in ("beats", "af_episodes", "analysable_s"):
        assert sum(getattr(hour, name) for hour in hours) == getattr(whole, name)


def test_ectopic_patterns_are_counted():
    labels = "NNVVNN" + "VNVNVNV" + "NNN" + "VNNVNNV" + "NNN" + "VVV" + "NSSNNSN"
    summary = timeline(np.ones(len(labels)), labels).summary()
    assert (summary.v_beats, summary.v_couplets, summary.s_beats, summary.s_couplets) == (12, 1, 3, 1)
    assert (summary.v_bigeminy_s, summary.s_bigeminy_s, summary.v_percent) == (6, 0, 33.33)
    assert summary.v_trigeminy_s >= 6


def test_beats_that_noise_hid_are_no_pause_and_no_slow_rate():
    intervals_s = np.r_[np.ones(20), 3.5, np.ones(20), 2.5, np.ones(20), 9, np.ones(20), np.full(30, 0.5)]
    labels = "N" * 41 + "Q" + "N" * 71
    summary = timeline(intervals_s, labels, [("unusable", 67, 74)]).summary()
    assert (summary.pauses, summary.longest_pause_s) == (0, 1)
    assert (summary.min_rate_bpm, summary.max_rate_bpm) == (60, 120)
    seen = timeline(intervals_s, labels, [("pause", 20, 23.5), ("asystole", 66, 75)]).summary()
    assert (seen.pauses, seen.longest_pause_s) == (2, 9)


def test_an_episode_gets_the_rates_of_its_own_beats():
    found = timeline(np.r_[np.ones(20), np.full(4, 0.4), np.ones(20)])
    run = found.with_rates(EpisodeSpan("ventricular_run", 20.4, 21.6, 23))
    assert (run.beats, run.min_rate_bpm, run.mean_rate_bpm, run.max_rate_bpm) == (4, 150, 150, 150)


def test_what_was_not_measured_is_none_and_never_zero():
    pulse = timeline(np.ones(100), "Q" * 100, kind="ppg")
    assert (pulse.summary().mean_rate_bpm, pulse.summary().af_s, pulse.summary().v_beats) == (60, None, None)
    assert pulse.hrv() is None
    lost = timeline(np.ones(100), episodes=[("unusable", 0, None)]).summary()
    assert (lost.analysable_s, lost.af_percent, lost.pauses, lost.mean_rate_bpm) == (0, None, None, None)


def test_each_band_holds_the_power_of_its_wave():
    intervals_s = swaying(1500)
    hrv = timeline(intervals_s).hrv()
    assert (hrv.lf_ms2, hrv.hf_ms2, hrv.lf_hf) == pytest.approx((40**2 / 2, 20**2 / 2, 4), rel=0.08)
    assert hrv.sdnn_ms == pytest.approx(1000 * intervals_s.std(), abs=0.1) and hrv.sdann_ms < 1
    assert hrv.rmssd_ms == pytest.approx(1000 * np.sqrt(np.mean(np.diff(intervals_s) ** 2)), abs=0.1)


def test_af_pauses_and_beats_of_the_wrong_class_leave_hrv_as_it_was():
    clean = swaying(1500)
    spoilt = clean.copy()
    spoilt[100:400:20] *= 0.7  # Early, and called normal.
    spoilt[101:401:20] *= 1.2
    spoilt[500] *= 2  # A missed beat.
    spoilt[600] = 3.2
    spoilt[800:1000] = np.random.default_rng(0).uniform(0.4, 1.0, 200)
    times_s = np.cumsum(spoilt)
    episodes = [("pause", times_s[599], times_s[600]), ("af", times_s[803], times_s[997])]
    expected, found = timeline(clean).hrv(), timeline(spoilt, episodes=episodes).hrv()
    for name in ("sdnn_ms", "rmssd_ms", "lf_ms2"):
        assert getattr(found, name) == pytest.approx(getattr(expected, name), rel=0.04), name


def test_an_irregular_rhythm_has_no_hrv_even_unnamed():
    assert timeline(np.random.default_rng(0).uniform(0.4, 1.1, 300)).hrv() is None
