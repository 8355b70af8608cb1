"""Faults that people meet with cheap ECG front ends."""

import msgspec
import numpy as np
import pytest

from pulsegate.gateway.monitor import Beat, Episode, Models, Monitor
from pulsegate.gateway.protocol.messages import Alarm, Risk, Vitals
from pulsegate.sensors.chunks import Fault, Tick, Waveform
from pulsegate.simulators.ad8232 import through_ad8232
from pulsegate.simulators.scenarios import Phase
from tests.support.monitoring import RATE_HZ, Watch, shipped_models, span, take


def hum(hertz, seconds=40):
    return np.sin(2 * np.pi * hertz * np.arange(seconds * RATE_HZ) / RATE_HZ)


@pytest.mark.parametrize("hertz", [50, 60])
def test_hum_as_tall_as_the_r_wave_changes_no_rate(hertz):
    watch = Watch(take(Phase(rate_bpm=72)).ecg_mv + hum(hertz))
    assert watch.summary.heart_rate_bpm == pytest.approx(72, abs=2)
    assert watch.levels(6) == {0}


@pytest.mark.parametrize("hertz", [50, 60])
@pytest.mark.parametrize("mv_per_unit", [None, 1.0])
def test_hum_alone_is_named_and_gives_no_rate(hertz, mv_per_unit):
    watch = Watch(hum(hertz) + np.random.default_rng(0).normal(0, 0.01, 10_000), mv_per_unit=mv_per_unit)
    assert watch.summary[:2] == (None, "unusable")
    assert watch.levels() == {None}
    assert watch.risk_at(30).reasons == ["mains_hum"]


def test_hum_that_replaces_the_ecg_is_no_asystole_but_hum_that_was_there_hides_none():
    ecg = take(Phase(), Phase(start_s=20, rhythm="asystole")).ecg_mv
    assert Watch(ecg + hum(50) * (np.arange(len(ecg)) > 20 * RATE_HZ)).levels(28) == {None}
    assert Watch(ecg + hum(50)).levels(28) == {2}


@pytest.mark.parametrize("flagged", [False, True])
def test_the_rails_are_a_sensor_fault_within_two_seconds(flagged):
    ecg = through_ad8232(take(seconds=50).ecg_mv, RATE_HZ)
    ecg[span(15, 25)], ecg[span(25, 35)] = 1.5, -1.5
    faults = np.zeros(len(ecg), np.uint8)
    faults[span(15, 35)] = Fault.SATURATED * flagged
    watch = Watch(ecg, faults=faults)
    assert watch.risk_at(17).reasons == ["saturated"]
    assert watch.levels(17, 35) == {None}
    assert (watch.alarms, watch.levels(42)) == ([], {0})


def test_leads_off_gives_null_with_a_reason_and_no_interval_across_it():
    ecg = take(seconds=50).ecg_mv
    faults = np.zeros(len(ecg), np.uint8)
    faults[span(23, 28)] = Fault.LEADS_OFF
    watch = Watch(ecg, faults=faults)
    (vitals,) = watch.bodies(Vitals, 25, 28)
    assert (vitals.heart_rate_bpm, vitals.sdnn_ms, vitals.reasons) == (None, None, ["leads_off"])
    assert [model.output for model in watch.risk_at(26).models] == [None, None]
    assert watch.bodies(Vitals, 35, 38)[0].sdnn_ms < 80
    assert watch.alarms == []
    assert watch.episodes["unusable"].start_s == pytest.approx(23, abs=0.5)


@pytest.mark.parametrize("length", [0, 1, 100])
def test_a_few_samples_are_warming_up(length):
    watch = Watch(take().ecg_mv[:length])
    assert [(risk.level, risk.reasons) for risk in watch.bodies(Risk)] == [(None, ["warming_up"])]
    assert watch.summary[:2] == (None, "unusable")


def test_ten_seconds_give_beats_and_a_rate():
    strip = take(Phase(rate_bpm=66), seconds=10)
    watch = Watch(strip.ecg_mv)
    assert watch.errors(strip.beat_times_s, 0, 9.9) == 0
    assert watch.summary[:2] == (pytest.approx(66, abs=2), "normal")


@pytest.mark.parametrize(("chunk", "rate_hz"), [(1, 100), (7, 360), (250, 250), (3333, 512.5)])
def test_chunk_size_changes_no_result(chunk, rate_hz):
    phases = (
        Phase(pvc_share=0.2),
        Phase(start_s=14, rhythm="vt", rate_bpm=170),
        Phase(start_s=22, leads_off=True),
    )
    patient = take(*phases, seconds=34, rate_hz=rate_hz)
    options = {
        "ppg": patient.ppg,
        "faults": patient.leads_off * np.uint8(Fault.LEADS_OFF),
        "rate_hz": rate_hz,
    }
    whole, pieces = Watch(patient.ecg_mv, **options), Watch(patient.ecg_mv, chunk=chunk, **options)
    assert pieces.beats_s == pytest.approx(whole.beats_s, abs=1e-6)
    assert [body for _, body in pieces.events if not isinstance(body, Episode)] == [
        body for _, body in whole.events if not isinstance(body, Episode)
    ]
    assert pieces.episodes["vt_vf"].raised_s == whole.episodes["vt_vf"].raised_s


def test_a_recording_is_judged_as_it_was_live_also_where_its_rate_and_unit_change():
    first = take(Phase(), Phase(start_s=20, rhythm="vt", rate_bpm=170), seconds=30)
    second = take(Phase(), Phase(start_s=20, pause_s=5), seconds=40, rate_hz=360)

    def judged(is_live):
        watch = Watch(first.ecg_mv, ppg=first.ppg, chunk=999, finish=False, is_live=is_live)
        watch.push(Waveform("ecg", 30, 360, 1000 * second.ecg_mv, None, 0.001), until_s=70)
        watch.events += watch.monitor.finish()
        return watch

    live, recorded = judged(True), judged(False)
    assert recorded.of(Alarm) == live.of(Alarm) and {"vt_vf", "asystole"} <= live.episodes.keys()
    assert recorded.beats_s == pytest.approx(live.beats_s, abs=1e-6)
    assert [(risk.level, risk.reasons) for risk in recorded.bodies(Risk)] == [
        (risk.level, risk.reasons) for risk in live.bodies(Risk)
    ]


def test_gaps_of_a_tenth_of_a_second_are_judged_alike_in_any_chunks():
    patient = take(Phase(rate_bpm=60), seconds=90, rate_hz=100)
    ecg_mv = patient.ecg_mv.copy()
    for beat_s in patient.beat_times_s[5:-2:3]:
        ecg_mv[round(100 * beat_s) + 45 :][:10] = np.nan
    whole, pieces = (Watch(ecg_mv, rate_hz=100, chunk=chunk) for chunk in (9000, 130))
    assert pieces.summary == whole.summary
    assert [body for _, body in pieces.events] == [body for _, body in whole.events]


def test_the_future_changes_no_beat_older_than_the_look_ahead():
    ecg = take().ecg_mv
    known = Watch(ecg[span(0, 20)], finish=False).beats_s
    assert known[-1] > 17
    assert Watch(ecg).beats_s[: len(known)] == pytest.approx(known, abs=1e-6)


@pytest.mark.parametrize("noise_mv", [0.05, 0.5, 3])
def test_no_rate_before_the_ecg_and_a_lock_within_five_seconds(noise_mv):
    noise = np.random.default_rng(1).normal(0, noise_mv, 60 * RATE_HZ)
    watch = Watch(np.concatenate([np.zeros(45 * RATE_HZ), noise, take(Phase(rate_bpm=72)).ecg_mv]))
    assert set(watch.rates(0, 105)) == watch.levels(0, 105) == {None}
    assert watch.levels(110) == {0}
    assert watch.summary.heart_rate_bpm == pytest.approx(72, abs=2)


@pytest.mark.parametrize("seconds", [0.5, 1.3, 2.1])
def test_windows_with_hardly_a_beat_hold_no_nan(seconds):
    ecg = take(seconds=20).ecg_mv
    ecg[span(seconds, 20)] = np.nan
    watch = Watch(ecg)
    assert {vitals.rmssd_ms for vitals in watch.bodies(Vitals)} == {None}
    for body in watch.bodies(Vitals) + watch.bodies(Risk):
        assert (
            msgspec.json.decode(msgspec.json.encode(body), type=type(body)) == body
        )  # NaN would become null.


@pytest.mark.parametrize("value", [np.nan, np.inf, -1e300])
def test_one_bad_sample_costs_one_beat_at_most(value):
    patient = take()
    patient.ecg_mv[round(patient.beat_times_s[20] * RATE_HZ)] = value
    watch = Watch(patient.ecg_mv)
    assert watch.errors(patient.beat_times_s, 0, 39.8) <= 1
    assert watch.levels(6) == {0}


@pytest.mark.parametrize(
    ("gain", "offset"), [(-1, 0), (341, 512), (1e-3, 0), (1e3, 0), (1.1, 1.65), (5e4, 8e6)]
)
def test_polarity_unit_and_offset_change_no_beat(gain, offset):
    patient = take(Phase(pvc_share=0.1))
    plain, other = Watch(patient.ecg_mv), Watch(patient.ecg_mv * gain + offset)
    assert other.errors(patient.beat_times_s, 0, 39.8) == 0
    assert other.beats_s == pytest.approx(plain.beats_s, abs=1e-4)
    assert other.bodies(Beat) == plain.bodies(Beat)


@pytest.mark.parametrize("rate_bpm", [27, 45, 72])
def test_a_tall_t_wave_is_not_counted(rate_bpm):
    watch = Watch(take(Phase(rate_bpm=rate_bpm), t_ratio=1.2).ecg_mv)
    assert watch.summary.heart_rate_bpm == pytest.approx(rate_bpm, rel=0.03)
    assert ("bradycardia" in watch.episodes) == (rate_bpm == 27)


def test_a_ramp_to_220_is_followed_and_never_halved():
    patient = take(Phase(rate_bpm=60), Phase(start_s=10, rate_bpm=220, ramp_s=240), seconds=270)
    for time_s, vitals in Watch(patient.ecg_mv).of(Vitals):
        true_bpm = np.interp(time_s - 4, [10, 250], [60, 220])  # The middle of the beats that were counted.
        assert vitals.heart_rate_bpm == pytest.approx(true_bpm, rel=0.05)


def test_a_huge_spike_poisons_nothing():
    patient = take()
    patient.ecg_mv[span(20, 20.2)] += 30
    watch = Watch(patient.ecg_mv)
    assert watch.errors(patient.beat_times_s, 21.5, 39.8) == 0
    assert watch.alarms == []


@pytest.mark.parametrize("rate_hz", [50, 100, 125, 130, 250, 360, 512.5, 1000, 2000, 247.31])
def test_every_input_rate_works_and_times_beats_finer_than_a_frame(rate_hz):
    patient = take(rate_hz=rate_hz)
    watch = Watch(patient.ecg_mv, rate_hz=rate_hz)
    assert watch.errors(patient.beat_times_s, 0, 39.8) == 0
    assert np.std(watch.beats_s[2:40] - patient.beat_times_s[2:40]) < 0.005
    assert watch.levels(6) == {0}


def test_a_sensor_that_stops_is_unknown_and_then_a_technical_alarm():
    watch = Watch(take().ecg_mv, finish=False)
    watch.events += watch.monitor.push(Tick(400))
    assert watch.risk_at(42).reasons == ["no_data"]
    assert watch.risk_at(400).reasons == ["no_data", "no_signal"]
    assert (watch.levels(42), watch.alarms) == ({None}, [("no_signal", "raised")])


def test_a_sensor_that_never_starts_raises_the_technical_alarm_before_a_watchdog_would_restart():
    events = Monitor(frozenset({"ecg"}), shipped_models()).push(Tick(20))
    assert [body.kind for _, body in events if isinstance(body, Alarm)] == ["no_signal"]


def test_a_low_after_the_signal_has_returned_does_not_name_the_alarm_that_has_yet_to_clear():
    monitor = Monitor(frozenset({"ecg"}), shipped_models())
    events = monitor.push(Tick(20)) + monitor.push(Waveform("ecg", 20.0, RATE_HZ, take().ecg_mv))
    raised_s, cleared_s = (time_s for time_s, body in events if isinstance(body, Alarm))
    lows = [
        (time_s, body.reasons) for time_s, body in events if isinstance(body, Risk) and body.label == "low"
    ]
    assert raised_s < lows[0][0] < cleared_s and not any(reasons for _, reasons in lows)


def test_a_sensor_that_starts_late_keeps_the_time_of_its_beats():
    patient, monitor = take(), Monitor(frozenset({"ecg"}), shipped_models())
    events = monitor.push(Tick(31.3)) + monitor.push(Waveform("ecg", 33.0, RATE_HZ, patient.ecg_mv))
    beats_s = [time_s - 33 for time_s, body in events if isinstance(body, Beat)]
    assert beats_s[-20:] == pytest.approx(
        patient.beat_times_s[patient.beat_times_s < beats_s[-1] + 0.1][-20:], abs=0.02
    )


def test_without_models_the_pulse_rules_go_on():
    patient = take(Phase(), Phase(start_s=15, rate_bpm=27))
    watch = Watch(patient.ecg_mv, ppg=patient.ppg, models=Models())
    assert watch.risk_at(10).reasons == ["model_failed"]
    assert watch.risk_at(39).reasons[0] == "bradycardia"
