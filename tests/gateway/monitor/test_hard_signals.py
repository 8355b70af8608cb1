"""Real sinus rhythm that turns into something which fools monitors. The records are validation people."""

import numpy as np
import pytest
import wfdb

from pulsegate.gateway.protocol.messages import Alarm
from pulsegate.simulators.scenarios import Phase
from tests.support import hard_signals
from tests.support.hard_signals import AFTER, RATE_HZ, TIMES_S, TURN_S, logged
from tests.support.monitoring import Watch, take


@pytest.fixture(scope="module", params=[114, 205])
def person(request, data_dir):
    return hard_signals.real(data_dir / "mitdb" / str(request.param))


@pytest.mark.parametrize(
    ("turn", "options"),
    [
        (hard_signals.silent, {}),
        (hard_signals.standstill, {}),
        (hard_signals.standstill, {"p_height": 2}),
        (hard_signals.pacing, {}),
        (hard_signals.pacing, {"spike_mv": 0.6, "p_height": 1}),
    ],
)
def test_no_qrs_is_asystole_whatever_else_goes_on(person, turn, options):
    watch = Watch(logged(turn(*person, **options)))
    assert (watch.levels(TURN_S + 10), watch.found) == ({2}, {"asystole": 2})


@pytest.mark.parametrize(
    ("turn", "options"),
    [
        (hard_signals.brushing, {"share": 0.5}),
        (hard_signals.brushing, {"share": 1.0, "hertz": 3.2}),
        (hard_signals.shrunken, {"share": 0.12}),
    ],
)
def test_beats_that_go_on_are_never_high(person, turn, options):
    assert 2 not in Watch(logged(turn(*person, **options))).levels()


def wide_beats_speeding_up(record):
    ecg, beats_s = hard_signals.real(record)
    shape = np.median(
        ecg[np.rint(beats_s[1:-1] * RATE_HZ).astype(int)[:, None] + np.arange(-60, 110)], axis=0
    )
    shape -= np.linspace(shape[0], shape[-1], len(shape))
    at = np.cumsum(60 * RATE_HZ / np.interp(np.arange(600), [60, 250], [65, 135])).astype(int)
    trace = np.convolve(np.bincount(at), shape)
    return trace + np.random.default_rng(0).normal(0, 0.01, len(trace))


def test_a_qrs_that_was_wide_all_along_is_no_vt_when_it_speeds_up(data_dir):
    watch = Watch(wide_beats_speeding_up(data_dir / "mitdb" / "114"))
    assert "heart_rate_high" in watch.found and 2 not in watch.levels()
    assert "ventricular_run" not in watch.episodes


def test_a_wide_qrs_is_still_known_after_a_restart_at_a_fast_rate(data_dir):
    before, after = np.split(wide_beats_speeding_up(data_dir / "mitdb" / "109"), [190 * RATE_HZ])
    assert 2 in Watch(after).levels()
    assert 2 not in Watch(after, past=Watch(before, finish=False).past()).levels()


def test_a_remembered_qrs_does_not_hide_vt_at_a_start():
    calm, vt = (take(Phase(**how), seconds=30).ecg_mv for how in ({}, {"rhythm": "vt", "rate_bpm": 170}))
    past = Watch(calm, finish=False).past()
    assert past.memory.usual_qrs and Watch(vt, past=past).episodes["vt_vf"].raised_s < 10


@pytest.mark.parametrize("record", ["800", "806"])
def test_a_qrs_with_no_t_wave_is_no_asystole(data_dir, record):
    """In the second lead, one looks like a P wave and the other like a pacing spike."""
    signals = wfdb.rdrecord(str(data_dir / "svdb" / record))
    assert 2 not in Watch(signals.p_signal[:, 1], rate_hz=signals.fs).levels()


def test_sharp_p_waves_never_become_beats_however_long_they_go_on():
    beating = logged(take(seconds=30).ecg_mv)
    small_beats = 0.06 * np.resize(beating, 400 * RATE_HZ)
    p_waves = 0.06 * np.ptp(beating) * (np.sin(np.pi * 1.3 * np.arange(20 * RATE_HZ) / RATE_HZ) ** 40)
    ecg = np.concatenate([beating, p_waves, small_beats, beating])
    watch = Watch(ecg + np.random.default_rng(0).normal(0, 0.003, len(ecg)))
    assert (watch.levels(40, 450), watch.levels(475)) == ({2}, {0})


def false_trace(kind, before):
    turn, noise = TURN_S * RATE_HZ, np.random.default_rng(0).normal(0, 0.004, len(before))
    after = {
        "a rail": 1.5,
        "a stuck converter": np.median(before),
        "a short buffer": np.resize(before[turn - 200 : turn], len(before)),
        "a long buffer": np.resize(before[turn - 2048 : turn], len(before)),
        "hum": np.sin(2 * np.pi * 50.1 * TIMES_S) + noise,
        "clipped hum": (4 * np.sin(2 * np.pi * 59.9 * TIMES_S) + noise).clip(-1.5, 1.5),
    }[kind]
    return np.where(AFTER, after, before)


@pytest.mark.parametrize(
    "kind", ["a rail", "a stuck converter", "a short buffer", "a long buffer", "hum", "clipped hum"]
)
def test_a_trace_that_no_heart_could_make_is_a_technical_alarm(kind):
    watch = Watch(false_trace(kind, logged(take(seconds=hard_signals.LENGTH_S).ecg_mv)))
    assert watch.levels(TURN_S + 12) == {None}
    assert watch.alarms == [("no_signal", "raised")]
    assert "no_signal" in watch.risk_at(TURN_S + 43).reasons


@pytest.mark.parametrize(("rate_hz", "mains_hz"), [(54, 50), (55, 60), (64, 60)])
def test_hum_that_a_slow_sampler_folds_into_the_band_of_vf_is_no_vf(rate_hz, mains_hz):
    ecg = take(seconds=90, rate_hz=rate_hz).ecg_mv
    times_s = np.arange(len(ecg)) / rate_hz
    hum = np.sin(2 * np.pi * mains_hz * times_s) + np.random.default_rng(0).normal(0, 0.01, len(ecg))
    watch = Watch(np.where(times_s < 30, ecg, hum), rate_hz=rate_hz)
    assert (watch.alarms, watch.risk_at(80).reasons) == (
        [("no_signal", "raised")],
        ["mains_hum", "no_signal"],
    )


@pytest.mark.parametrize("rhythm", ["asystole", "vf"])
def test_a_start_inside_an_arrest_is_never_low_and_is_told_within_a_minute(rhythm):
    watch = Watch(341 * take(Phase(rhythm=rhythm), seconds=60).ecg_mv + 512)
    assert 0 not in watch.levels()
    assert {"asystole", "vt_vf", "no_signal"} & watch.found.keys()


def test_a_glimpse_of_beats_at_the_start_does_not_put_off_telling_someone():
    ecg = np.random.default_rng(0).normal(0, 0.5, 60 * RATE_HZ)
    ecg[8 * RATE_HZ : 15 * RATE_HZ] = take(seconds=7).ecg_mv
    watch = Watch(ecg)
    assert len(watch.beats_s) > 4
    assert watch.found == {"no_signal": None}


@pytest.mark.parametrize("start_s", [1535, 1555, 1570, 1685])
def test_a_start_among_real_agonal_complexes_is_never_low_and_is_told(data_dir, start_s):
    ecg = wfdb.rdrecord(str(data_dir / "vfdb" / "427"), start_s * 250, (start_s + 60) * 250).p_signal[:, 0]
    watch = Watch(ecg)
    assert 0 not in watch.levels()
    assert any(alarm.level != 1 for alarm in watch.bodies(Alarm))


def test_a_jolt_and_a_flat_trace_are_a_loose_electrode(person):
    ecg, _ = person
    recovery = 4 * np.exp(-np.maximum(TIMES_S - TURN_S, 0) / 2)
    watch = Watch(np.where(AFTER, recovery, ecg) + np.random.default_rng(0).normal(0, 0.005, len(ecg)))
    assert (watch.levels(TURN_S + 8), watch.found) == ({None}, {"no_signal": None})
