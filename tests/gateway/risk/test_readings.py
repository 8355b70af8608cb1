import math

import pytest

from pulsegate.gateway.risk import Finding, Limits, Readings
from pulsegate.gateway.risk.bands import news2_at_least, pressure_category
from pulsegate.sensors.chunks import Distance, Oxygen, Pressure

PRESSURE_SEVERE, SPO2_SEVERE = [Finding("pressure_severe", 2)], [Finding("spo2_severe", 2)]
DAY_S = 86_400


@pytest.fixture
def readings():
    return Readings(Limits())


def breathe(readings, start_s, percents):
    """One reading every 3 s; the findings after each."""
    found = []
    for index, percent in enumerate(percents):
        readings.add(Oxygen(start_s + 3 * index, percent))
        found.append(readings.findings(start_s + 3 * index))
    return found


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
        (91, 60, "normal", [("pressure_low", 1)]),
        (119, 79, "normal", []),
        (125, 79, "elevated", []),
        (125, 85, "stage_1", []),
        (140, 70, "stage_2", [("pressure_high", 1)]),
        (130, 90, "stage_2", [("pressure_high", 1)]),
        (180, 120, "stage_2", [("pressure_high", 1)]),
        (181, 100, "severe", PRESSURE_SEVERE),
        (170, 121, "severe", PRESSURE_SEVERE),
    ],
)
def test_a_pressure_counts_at_once(readings, systolic, diastolic, category, found):
    readings.add(Pressure(5, systolic, diastolic))
    assert readings.findings(5) == found
    assert pressure_category(systolic, diastolic) == category


def test_a_pressure_expires(readings):
    readings.add(Pressure(0, 150, 95))
    assert readings.vitals(60, 70, None)["pressure_age_s"] == 60
    assert readings.findings(3601) == []
    assert "systolic_mmhg" not in readings.vitals(3601, 70, None)


def test_a_severe_pressure_stays_until_a_better_reading(readings):
    readings.add(Pressure(0, 200, 110))
    readings.add(Pressure(1, math.nan, 80))
    assert readings.findings(DAY_S) == PRESSURE_SEVERE
    readings.add(Pressure(DAY_S, 120, 80))
    assert readings.findings(DAY_S) == []


def test_a_dismissed_pressure_is_not_low_and_the_next_one_alarms_again(readings):
    readings.add(Pressure(0, 200, 110))
    readings.dismiss("pressure_severe")
    readings.reconfigure(Limits())
    assert readings.findings(1) == [("pressure_high", 1)]
    readings.add(Pressure(60, 200, 110))
    assert readings.findings(60) == PRESSURE_SEVERE


def test_new_limits_judge_the_latest_pressure(readings):
    readings.add(Pressure(0, 170, 80))
    readings.reconfigure(Limits(systolic_severe_high_mmhg=160))
    assert readings.findings(1) == PRESSURE_SEVERE


def test_a_restored_finding_waits_for_a_reading(readings):
    readings.restore("spo2_severe")
    found = breathe(readings, DAY_S, [98] * 6)
    assert (found[0], found[-1]) == (SPO2_SEVERE, [])


def test_a_restart_does_not_turn_a_high_pressure_low(readings):
    readings.restore("pressure_high")
    assert (readings.findings(10), readings.findings(DAY_S)) == ([("pressure_high", 1)], [])
    readings.add(Pressure(20, 120, 80))
    assert readings.findings(20) == []


def test_a_restored_finding_needs_as_much_to_clear_as_any(readings):
    readings.restore("spo2_severe")
    assert breathe(readings, 0, [92] * 10) == [SPO2_SEVERE] * 10


def test_a_brief_spo2_dip_is_ignored_and_a_lasting_one_alarms_within_12_s(readings):
    assert not any(breathe(readings, 0, [98] * 10 + [70] * 3 + [98] * 10))
    assert breathe(readings, 69, [85] * 5)[-1] == SPO2_SEVERE


def test_spo2_at_the_limit_does_not_flap(readings):
    found = breathe(readings, 0, [91] * 8 + [92] * 8 + [91] * 8 + [93] * 8)
    assert found[4:24] == [SPO2_SEVERE] * 20
    assert found[-1] == [("spo2_low", 1)]


def test_taking_the_finger_out_clears_only_what_a_person_has_seen(readings):
    breathe(readings, 0, [85] * 10)
    assert readings.findings(DAY_S) == SPO2_SEVERE
    assert readings.vitals(DAY_S, None, None)["spo2_percent"] is None
    readings.dismiss("spo2_severe")
    assert readings.findings(30) == SPO2_SEVERE
    assert readings.findings(DAY_S) == []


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
def test_the_ultrasonic_sensor_gives_notes_and_no_finding(readings, distance_m, notes, present):
    for ping in range(100):
        readings.add(Distance(ping / 5, distance_m(ping / 5)))
    assert (readings.notes(20), readings.findings(20)) == (notes, [])
    assert readings.vitals(20, None, None)["present"] is present
    assert readings.vitals(60, None, None)["present"] is None


def test_limits_out_of_order_are_refused():
    with pytest.raises(ValueError, match=r"heart_rate_high_bpm \(150\) is above tachycardia_bpm"):
        Limits(heart_rate_high_bpm=150)
