import numpy as np
import pytest

from pulsegate.gateway.monitor import MonitorSettings, Past
from pulsegate.gateway.protocol.messages import Alarm, Risk, Strip, Vitals
from pulsegate.gateway.risk import Limits
from pulsegate.sensors.chunks import Fault, Pressure, Tick
from pulsegate.simulators.ad8232 import through_ad8232
from pulsegate.simulators.patient import VirtualPatient
from pulsegate.simulators.scenarios import Phase
from tests.support.monitoring import RATE_HZ, Watch, span, take


def watch_patient(patient, with_pulse=False, **options):
    faults = patient.leads_off * np.uint8(Fault.LEADS_OFF)
    ecg = through_ad8232(patient.ecg_mv, RATE_HZ)
    return Watch(ecg, faults=faults, ppg=patient.ppg if with_pulse else None, mv_per_unit=1.0, **options)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("scenario", "level", "reason"),
    [
        ("normal", 0, None),
        ("af", 1, "af"),
        ("pvc", 1, "frequent_ectopy"),
        ("vt", 2, "vt_vf"),
        ("vf", 2, "vt_vf"),
        ("asystole", 2, "asystole"),
        ("bradycardia", 2, "bradycardia"),
        ("tachycardia", 2, "tachycardia"),
        ("leads-off", None, "leads_off"),
        ("noisy", None, "noise"),
    ],
)
def test_each_scenario_gives_its_level(scenario, level, reason, seed):
    watch = watch_patient(VirtualPatient(scenario, seed).take(80, RATE_HZ))
    assert (watch.levels(6, 16), watch.levels(60)) == ({0}, {level})
    assert reason in watch.risk_at(80).reasons if reason else not watch.risk_at(80).reasons


def test_risk_comes_every_ten_seconds_and_names_both_models():
    risks = watch_patient(take(seconds=60)).of(Risk)
    assert np.diff([time_s for time_s, _ in risks]).max() <= 10
    for _, risk in risks[1:]:
        assert [model.name for model in risk.models if model.output] == ["mfo-tcnn", "eho-rbm"]


def test_vitals_match_the_virtual_patient():
    patient = take(seconds=60, breaths_per_min=15)
    vitals = watch_patient(patient, with_pulse=True).bodies(Vitals, 56)[0]
    intervals_ms = 1000 * np.diff(
        patient.beat_times_s[(patient.beat_times_s > 24) & (patient.beat_times_s < 54)]
    )
    assert vitals.sdnn_ms == pytest.approx(intervals_ms.std(), abs=3)
    assert vitals.rmssd_ms == pytest.approx(np.sqrt(np.mean(np.diff(intervals_ms) ** 2)), abs=4)
    assert vitals.breathing_rate_per_min == pytest.approx(15, abs=2)
    assert vitals.pulse_rate_bpm == pytest.approx(vitals.heart_rate_bpm, abs=2)
    assert 280 < vitals.pulse_arrival_ms < 420
    assert min(vitals.ecg_pulse_correlation, vitals.ecg_quality) > 0.85


@pytest.mark.parametrize(("pause_s", "alarms"), [(2.5, []), (3.4, ["pause"]), (5.0, ["asystole"])])
def test_pauses(pause_s, alarms):
    watch = watch_patient(take(Phase(), Phase(start_s=15, pause_s=pause_s), seconds=60))
    assert watch.alarms == [(kind, state) for kind in alarms for state in ("raised", "cleared")]


@pytest.mark.parametrize(("silence_s", "is_asystole"), [(3.8, False), (4.1, True), (30, True)])
def test_silence_at_the_end_of_a_file(silence_s, is_asystole):
    patient = take(Phase(), Phase(start_s=20, rhythm="asystole"), seconds=60)
    last_s = patient.beat_times_s[-1]
    episodes = Watch(patient.ecg_mv[span(0, last_s + silence_s)]).episodes
    assert list(episodes) == ["asystole"] * is_asystole
    if is_asystole:
        assert episodes["asystole"][1:3] == (pytest.approx(last_s, abs=0.1), None)
        assert episodes["asystole"].raised_s <= last_s + min(7, silence_s) + 0.01


def test_a_silent_heart_at_the_start_is_asystole_where_the_scale_is_known():
    assert watch_patient(take(Phase(rhythm="asystole"))).levels(8) == {2}


def test_a_lull_in_noise_is_no_asystole_where_no_beat_was_ever_seen():
    noise = np.random.default_rng(0).normal(0, 0.005, 40 * RATE_HZ)
    noise[span(0, 10)] *= 50
    assert Watch(noise, mv_per_unit=1.0).levels() == {None}


def test_losing_the_signal_never_clears_a_high_alarm_but_a_person_does():
    patient = take(
        Phase(), Phase(start_s=10, rhythm="vt", rate_bpm=180), Phase(start_s=20, leads_off=True), seconds=120
    )
    watch = watch_patient(patient, finish=False)
    assert watch.levels(19) == {2}
    assert watch.risk_at(120).reasons == ["vt_vf", "leads_off"]
    alarm_id = watch.open_alarms[0].id
    watch.events += (
        watch.monitor.acknowledge(alarm_id)
        + watch.monitor.acknowledge(alarm_id)
        + watch.monitor.push(Tick(122))
    )
    assert [alarm.state for alarm in watch.bodies(Alarm) if alarm.id == alarm_id] == [
        "raised",
        "acknowledged",
        "cleared",
    ]
    assert watch.risk_at(122).level is None


@pytest.mark.parametrize(("leads_off", "level"), [(True, 2), (False, 0)])
def test_an_alarm_from_before_a_restart_clears_only_on_a_usable_signal(leads_off, level):
    earlier = Alarm(id="earlier", kind="asystole", state="raised", level=2, reason="", onset_offset_s=0)
    watch = watch_patient(take(Phase(leads_off=leads_off)), past=Past([earlier]))
    assert (watch.risk_at(0).level, watch.risk_at(40).level) == (2, level)


def test_a_strip_shows_the_ecg_around_its_alarm():
    patient = take(Phase(), Phase(start_s=40, rhythm="asystole"), seconds=60)
    watch = Watch(patient.ecg_mv, mv_per_unit=1.0, chunk=50)
    ((time_s, strip),) = watch.of(Strip)
    assert (strip.alarm_id, len(strip.samples) / strip.rate_hz) == (watch.bodies(Alarm)[0].id, 30)
    beats_s = np.add(strip.beat_times_s, time_s + strip.start_offset_s)
    assert beats_s == pytest.approx(patient.beat_times_s[-len(beats_s) :], abs=0.02)
    peaks_mv = (
        np.take(strip.samples, np.rint(np.multiply(strip.beat_times_s, strip.rate_hz)).astype(int))
        * strip.mv_per_unit
    )
    assert np.median(peaks_mv) == pytest.approx(patient.ecg_mv.max(), rel=0.35)


@pytest.mark.parametrize(
    "phase", [Phase(rate_bpm=30), Phase(rate_bpm=130), Phase(rate_bpm=165), Phase(rhythm="af", rate_bpm=90)]
)
def test_low_is_never_the_first_word_on_an_abnormal_heart(phase):
    watch = watch_patient(take(phase))
    assert 0 not in watch.levels()
    assert watch.risk_at(40).level


def test_a_persons_own_limits_hold():
    athlete = MonitorSettings(Limits(bradycardia_bpm=30, heart_rate_low_bpm=33, ectopy_percent=60))
    assert watch_patient(take(Phase(rate_bpm=37), seconds=90), settings=athlete).levels(10) == {0}
    assert watch_patient(take(Phase(pvc_share=0.2), seconds=90), settings=athlete).levels(10) == {0}


def test_a_good_pulse_vetoes_asystole_and_is_no_reason_for_low():
    patient = take()
    patient.ecg_mv[span(20, 40)] = np.random.default_rng(0).normal(0, 0.005, 20 * RATE_HZ)
    assert Watch(patient.ecg_mv).levels(28) == {2}
    watch = Watch(patient.ecg_mv, ppg=patient.ppg)
    assert (watch.alarms, watch.levels(26), watch.risk_at(30).reasons) == ([], {None}, ["flat_ecg"])


def test_a_pulse_that_was_never_the_hearts_vetoes_no_asystole():
    patient, shaking_hand = take(Phase(rate_bpm=65)), take(Phase(rate_bpm=110), seed=2).ppg
    patient.ecg_mv[span(20, 40)] = np.random.default_rng(0).normal(0, 0.005, 20 * RATE_HZ)
    watch = Watch(patient.ecg_mv, ppg=shaking_hand)
    assert watch.alarms == [("asystole", "raised")] and watch.levels(28) == {2}


def test_with_the_leads_off_the_pulse_gives_a_rate_and_can_raise_the_level():
    phases = (
        Phase(),
        Phase(start_s=10, leads_off=True, rate_bpm=70),
        Phase(start_s=30, leads_off=True, rate_bpm=27),
    )
    watch = watch_patient(take(*phases, seconds=60), with_pulse=True)
    vitals = watch.bodies(Vitals, 26)[0]
    assert (vitals.heart_rate_bpm, vitals.pulse_rate_bpm) == (None, pytest.approx(70, abs=3))
    assert (watch.levels(12, 30), watch.levels(50)) == ({None}, {2})


def test_a_pulse_that_disagrees_is_flagged_and_raises_nothing():
    watch = Watch(take(Phase(rate_bpm=70)).ecg_mv, ppg=take(Phase(rate_bpm=210)).ppg)
    assert (watch.alarms, watch.risk_at(30).reasons) == ([], ["pulse_disagrees"])


def test_a_few_seconds_of_pulse_do_not_sum_up_a_long_noise():
    ppg = np.random.default_rng(0).normal(0, 0.01, 600 * 250)
    ppg[span(100, 125)] += take(seconds=25).ppg
    watch = Watch(ppg=ppg)
    assert any(vitals.pulse_rate_bpm for vitals in watch.bodies(Vitals))
    assert (watch.summary.heart_rate_bpm, watch.summary.rhythm) == (None, "unusable")


def test_a_pulse_on_every_second_beat_hides_no_vt():
    patient = take(Phase(rate_bpm=72), Phase(start_s=20, rhythm="vt", rate_bpm=144))
    assert Watch(patient.ecg_mv, ppg=take(Phase(rate_bpm=72)).ppg).levels(30) == {2}


@pytest.mark.parametrize(
    ("phase", "level", "rhythm"), [(Phase(), 0, "normal"), (Phase(rhythm="af", rate_bpm=90), 1, "other")]
)
def test_a_pulse_alone(phase, level, rhythm):
    watch = Watch(ppg=take(phase, seconds=60).ppg)
    assert (watch.levels(40), watch.summary.rhythm) == ({level}, rhythm)


def test_a_severe_pressure_is_high_beside_a_normal_ecg():
    watch = watch_patient(take(), finish=False)
    watch.events += watch.monitor.push(Pressure(40, 200, 110)) + watch.monitor.push(Tick(40.5))
    assert watch.risk_at(41).reasons == ["pressure_severe"]
