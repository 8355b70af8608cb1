import math

import numpy as np
import pytest

from pulsegate.gateway.monitor import MonitorSettings, Past
from pulsegate.gateway.protocol.messages import Alarm, Vitals
from pulsegate.gateway.risk import Limits
from pulsegate.gateway.risk.bands import news2_at_least, pressure_category
from pulsegate.sensors.chunks import Distance, Oxygen, Pressure, Waveform
from tests.support.monitoring import RATE_HZ, Watch, take

PRESSURE_SEVERE, SPO2_SEVERE = {"pressure_severe": 2}, {"spo2_severe": 2}
LATER_S = 4000


def start(past=None, **limits):
    """A Monitor with no waveform."""
    settings = MonitorSettings(Limits(**{"spo2_severe_percent": 92} | limits))
    return Watch(finish=False, settings=settings, past=past or Past(), alarm_prefix="b" if past else "a")


@pytest.fixture
def watch():
    return start()


def breathe(watch, start_s, percents):
    """One reading every 3 s; the open alarms after each."""
    times_s = range(start_s, start_s + 3 * len(percents), 3)
    return [
        watch.push(Oxygen(time_s, percent), until_s=time_s + 1).found
        for time_s, percent in zip(times_s, percents, strict=True)
    ]


def test_news2_worked_example_and_edges():
    assert (
        news2_at_least(heart_rate_bpm=115, systolic_mmhg=105, breathing_rate_per_min=22, spo2_percent=95) == 6
    )
    rates_bpm = (40, 41, 50, 51, 90, 91, 110, 111, 130, 131)
    assert [news2_at_least(heart_rate_bpm=rate) for rate in rates_bpm] == [3, 1, 1, 0, 0, 1, 1, 2, 2, 3]
    assert news2_at_least(heart_rate_bpm=None) is None


@pytest.mark.parametrize(
    ("systolic", "diastolic", "category", "found"),
    [
        (90, 60, "low", PRESSURE_SEVERE),
        (91, 60, "normal", {"pressure_low": 1}),
        (119, 79, "normal", {}),
        (125, 79, "elevated", {}),
        (125, 85, "stage_1", {}),
        (140, 70, "stage_2", {"pressure_high": 1}),
        (130, 90, "stage_2", {"pressure_high": 1}),
        (180, 120, "stage_2", {"pressure_high": 1}),
        (181, 100, "severe", PRESSURE_SEVERE),
        (170, 121, "severe", PRESSURE_SEVERE),
    ],
)
def test_a_pressure_counts_at_once(watch, systolic, diastolic, category, found):
    assert watch.push(Pressure(5, systolic, diastolic), until_s=5.4).found == found
    assert pressure_category(systolic, diastolic) == category


def test_a_pressure_expires(watch):
    watch.push(Pressure(0, 150, 95), until_s=3610)
    assert watch.bodies(Vitals, 60)[0].pressure_age_s == 66
    assert (watch.levels(1, 3600), watch.levels(3601)) == ({1}, {None})
    assert watch.bodies(Vitals)[-1].systolic_mmhg is None


def test_a_severe_pressure_stays_until_a_better_reading(watch):
    watch.push(Pressure(0, 200, 110), Pressure(1, math.nan, 80), until_s=LATER_S)
    assert watch.found == PRESSURE_SEVERE
    assert watch.push(Pressure(LATER_S, 120, 80), until_s=LATER_S + 1).found == {}


def test_an_acknowledged_pressure_is_not_low_and_the_next_one_alarms_again(watch):
    watch.push(Pressure(0, 200, 110), until_s=1).acknowledge()
    watch.monitor.reconfigure(MonitorSettings())
    assert watch.push(until_s=30).found == {"pressure_high": 1}
    assert start(watch.past()).push(until_s=30).found == {"pressure_high": 1}
    assert watch.push(Pressure(60, 200, 110), until_s=61).found == PRESSURE_SEVERE
    assert 0 not in watch.levels()


def test_new_limits_judge_the_latest_pressure(watch):
    past = watch.push(Pressure(0, 170, 80), until_s=1).past()
    assert start(past, systolic_severe_high_mmhg=160).push(until_s=1).found == PRESSURE_SEVERE
    watch.monitor.reconfigure(MonitorSettings(Limits(systolic_severe_high_mmhg=160)))
    assert watch.push(until_s=2).found == PRESSURE_SEVERE
    watch.monitor.reconfigure(MonitorSettings())
    assert watch.push(until_s=3).found == {"pressure_high": 1}


@pytest.mark.parametrize(("percent", "found"), [(98, {}), (92, SPO2_SEVERE)])
def test_after_a_restart_low_oxygen_waits_for_a_reading_as_good_as_any(watch, percent, found):
    breathe(watch, 0, [85] * 10)
    after = breathe(start(watch.past()), LATER_S, [percent] * 10)
    assert (after[0], after[-1]) == (SPO2_SEVERE, found)


def test_a_high_pressure_whose_reading_is_lost_waits_as_long_as_it_could_count(watch):
    past = Past(watch.push(Pressure(0, 150, 95), until_s=1).open_alarms)
    waiting = start(past).push(until_s=LATER_S)
    assert (waiting.levels(0, 3600), waiting.found) == ({1}, {})
    assert start(past).push(Pressure(20, 120, 80), until_s=21).found == {}


@pytest.mark.parametrize(
    ("away_s", "is_known", "level"), [(60, True, 0), (3600, True, None), (0, False, None)]
)
def test_a_good_pressure_outlives_a_restart_only_while_it_is_known_to_be_fresh(
    watch, away_s, is_known, level
):
    past = watch.push(Pressure(0, 120, 80), until_s=10).past(away_s, is_known)
    assert start(past).push(until_s=10).levels(1) == {level}


def test_a_memory_from_before_an_alarm_cannot_clear_it(watch):
    older = watch.push(Pressure(0, 120, 80), until_s=10).past()
    watch.push(Pressure(10, 200, 110), until_s=11)
    assert start(older._replace(open_alarms=watch.open_alarms)).push(until_s=60).levels() == {2}


def test_a_brief_spo2_dip_is_ignored_and_a_lasting_one_alarms_within_12_s(watch):
    assert not any(breathe(watch, 0, [98] * 10 + [70] * 3 + [98] * 10))
    assert breathe(watch, 69, [85] * 5)[-1] == SPO2_SEVERE


def test_spo2_at_the_limit_does_not_flap(watch):
    found = breathe(watch, 0, [91] * 8 + [92] * 8 + [91] * 8 + [93] * 8)
    assert found[4:24] == [SPO2_SEVERE] * 20
    assert found[-1] == {"spo2_low": 1}


def test_taking_the_finger_out_clears_only_what_a_person_has_seen(watch):
    breathe(watch, 0, [85] * 10)
    assert watch.push(until_s=LATER_S).found == SPO2_SEVERE
    assert watch.bodies(Vitals)[-1].spo2_percent is None
    breathe(watch, LATER_S, [85] * 10)
    assert watch.acknowledge().push(until_s=LATER_S + 40).found == SPO2_SEVERE
    assert watch.push(until_s=LATER_S + 70).found == {}


@pytest.mark.parametrize(
    ("distance_m", "notes", "present"),
    [
        (lambda time_s: 0.8 + 0.004 * math.sin(1.5 * time_s), [], True),
        (lambda time_s: None if round(5 * time_s) % 4 == 0 else 0.8, [], True),
        (lambda time_s: 1.9 if round(5 * time_s) % 7 == 0 else 0.8, [], True),
        (lambda time_s: 0.8 + 0.1 * math.sin(2.3 * time_s), ["movement"], True),
        (lambda time_s: None, ["absent"], False),
        (lambda time_s: 3.5, ["absent"], False),
    ],
    ids=["breathing", "lost echoes", "stray echoes", "moving", "no echo", "far wall"],
)
def test_the_ultrasonic_sensor_gives_notes_and_no_finding(watch, distance_m, notes, present):
    watch.push(*(Distance(ping / 5, distance_m(ping / 5)) for ping in range(130)), until_s=60)
    assert (watch.risk_at(26).reasons, watch.alarms) == (["no_reading", *notes], [])
    assert [watch.bodies(Vitals, at_s)[0].present for at_s in (26, 56)] == [present, None]


@pytest.mark.parametrize(
    ("percents", "has_pulse", "high_at_s"),
    [
        ([80] * 40, True, 72),
        ([98] * 10 + [80] * 30, True, 99),
        ([98] * 10 + [70] * 18 + [98] * 12, True, None),
        ([85] * 40, True, None),
        ([80] * 40, False, None),
    ],
    ids=["from the start", "lasting", "54 s", "at the limit", "no steady pulse"],
)
def test_by_default_low_oxygen_is_high_only_after_a_minute_with_a_steady_pulse(
    percents, has_pulse, high_at_s
):
    ppg = take(seconds=120).ppg if has_pulse else np.random.default_rng(0).normal(size=120 * RATE_HZ)
    watch = Watch(ppg=np.empty(0), finish=False).push(*map(Oxygen, range(0, 120, 3), percents))
    watch.push(Waveform("ppg", 0, RATE_HZ, ppg))
    raised_s = {body.kind: time_s for time_s, body in watch.of(Alarm) if body.state == "raised"}
    assert "spo2_low" in raised_s
    assert raised_s.get("spo2_severe") == pytest.approx(high_at_s, abs=1)


def test_a_set_oxygen_limit_needs_neither_a_minute_nor_a_pulse():
    watch = Watch(ppg=np.empty(0), finish=False, settings=MonitorSettings(Limits(spo2_severe_percent=85)))
    assert breathe(watch, 0, [84] * 5)[-1] == SPO2_SEVERE


def test_each_reading_of_a_cuffs_memory_is_said_once_and_only_the_newest_sets_the_level():
    stored = [Pressure(-3600.0 * hours, 210 - hours / 10, 125) for hours in range(150, 0, -1)]
    watch = Watch(finish=False).push(*stored, Pressure(0, 125, 80), until_s=40)
    said = [
        (round(time_s + one.offset_s), one.systolic_mmhg)
        for time_s, vitals in watch.of(Vitals)
        for one in vitals.earlier_pressures
    ]
    assert sorted(said) == [(one.time_s, one.systolic_mmhg) for one in stored]
    assert watch.bodies(Vitals)[0].systolic_mmhg == 125 and not watch.alarms
