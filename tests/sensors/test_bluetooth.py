import math
import random
from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pulsegate
from pulsegate.gateway.monitor import Beat, Monitor, load_models
from pulsegate.gateway.protocol.messages import Alarm, Risk, Vitals
from pulsegate.recordings.raw_writer import RawWriter, make_frame
from pulsegate.sensors.bluetooth import profiles
from pulsegate.sensors.chunks import Fault, Heartbeat, Movement, Oxygen, Pressure
from pulsegate.sensors.config import (
    Ad8232Config,
    BluetoothCuffConfig,
    BluetoothPulseConfig,
    PolarH10Config,
    SensorsConfig,
)
from pulsegate.simulators.chips.bluetooth import PolarH10Strap, PulseOximeter, uuid
from pulsegate.simulators.patient import VirtualPatient
from pulsegate.simulators.rig import Rig
from pulsegate.simulators.scenarios import Phase, Scenario
from pulsegate.simulators.subjects import PatientSubject
from tests.support.chunks import health, laid_out, of_type, subject

ADDRESS = "A0:9E:1A:12:34:56"
H10 = SensorsConfig(ecg=PolarH10Config(address=ADDRESS))
PULSE = SensorsConfig(pulse=BluetoothPulseConfig(address=ADDRESS))
CUFF = SensorsConfig(pressure=BluetoothCuffConfig(address=ADDRESS))
MODELS = load_models()


def rig_for(config, *phases, device=None, state_dir=None):
    rig = Rig(config, PatientSubject(VirtualPatient(Scenario(phases or (Phase(),)))), state_dir)
    rig.device = rig.board.peripherals[ADDRESS] = device or rig.board.peripherals[ADDRESS]
    return rig


def run(rig, start_s, end_s):
    """With a tick every 0.2 s, as when live."""
    return [chunk for step in range(5 * start_s, 5 * end_s) for chunk in rig.run_until((step + 1) / 5)]


def monitored(config, chunks, kind):
    monitor = Monitor(config.signals, MODELS)
    return [event for chunk in chunks for event in monitor.push(chunk) if isinstance(event.body, kind)]


def pressures(chunks):
    return [(round(one.time_s), round(one.systolic_mmhg)) for one in of_type(chunks, Pressure)]


@pytest.mark.parametrize(
    ("packet", "values"),
    [
        ("04 78 00 50 00 5D 00 48 00", (120, 80, 93, None, 72, None)),
        ("01 A0 F0 6B F0 7C F0", (120, 80.3, 93, None, math.nan, None)),
        ("08 FF 07 00 08 FE 07 02", (math.nan, math.nan, math.nan, None, math.nan, 2)),
        ("0A 0C 10 02 08 01 08 00 00 00 00 00 00 00 FF", (120, math.nan, math.nan, None, math.nan, None)),
    ],
)
def test_a_cuffs_units_and_special_values(packet, values):
    np.testing.assert_equal(tuple(profiles.parse_cuff_record(bytes.fromhex(packet))), values)


@pytest.mark.parametrize(
    ("packet", "values"),
    [
        ("00 48", (72, True, [])),
        ("04 48", (72, False, [])),
        ("1F 2C 01 10 00 00 04 00 02", (300, True, [1, 0.5])),
    ],
)
def test_a_heart_rates_optional_fields(packet, values):
    assert profiles.parse_heart_rate(bytes.fromhex(packet)) == values


@pytest.mark.parametrize(
    ("number", "packet", "spo2_percent"),
    [
        (0x2A5F, "00 61 00 40 00", 97),
        (0x2A5F, "07 61 00 40 00 50 00 50 00 51 00 51 00 80 00", 97),
        (0x2A5F, "05 61 00 40 00 50 00 50 00 00 40", math.nan),
        (0x2A5F, "08 61 00 40 00 00 08 00", math.nan),
        (0x2A5E, "03 CF F3 40 00 EA 07 03 01 08 00 00 00 01", 97.5),
        (0x2A5E, "03 61 00 40 00 EA 07 03 01 08 00 00 00 02", math.nan),
    ],
)
def test_an_oximeters_value_counts_unless_it_is_doubted_or_stored(number, packet, spo2_percent):
    np.testing.assert_equal(profiles.parse_oximetry(uuid(number), bytes.fromhex(packet))[0], spo2_percent)


@given(st.lists(st.binary(max_size=24), max_size=12), st.sampled_from([H10, PULSE, CUFF]))
def test_no_packet_crashes_a_driver(packets, config):
    rig = rig_for(config)
    if config is CUFF:
        rig.device.measure(0, 120, 80)
    rig.run_until(1)
    for packet in packets:
        for characteristic in sorted(rig.device.subscribed):
            rig.device.notify(characteristic, packet)
    assert not [chunk for chunk in rig.run_until(4) if "crashed" in getattr(chunk, "detail", "")]


def test_late_packets_bend_no_interval_and_leave_no_gap():
    rig, jitter = rig_for(H10), random.Random(0)
    rig.board.air = lambda _: jitter.choice([0.01, 0.05, 0.3, 0.9])
    chunks = run(rig, 0, 90)
    assert not laid_out(chunks, "ecg")[2][500:].any()
    found_s = np.array([event.time_s for event in monitored(H10, chunks, Beat) if event.time_s > 10])
    true_s = VirtualPatient(Phase()).take(90).beat_times_s
    first = np.searchsorted(true_s, found_s[0] + 0.05) - 1
    assert np.diff(found_s) == pytest.approx(np.diff(true_s[first : first + len(found_s)]), abs=0.012)
    assert len(found_s) > 85 and health(chunks, "ecg")[-1].detail == "Its battery is at 80%."


def test_the_strap_stays_on_our_clock():
    rig = Rig(H10, subject(skin_mv=lambda time_s: time_s / 1000))
    times_s, microvolts, _ = laid_out(rig.run_until(1500), "ecg")
    assert np.abs(microvolts - times_s)[500:].max() < 0.7  # Its own would be 1.5 s ahead.


def test_lost_packets_and_lost_contact_are_marked():
    rig = rig_for(H10, Phase(), Phase(start_s=20, leads_off=True), Phase(start_s=25))
    rig.board.air = lambda time_s: None if 10 < time_s < 12 else 0
    chunks = run(rig, 0, 32)
    faults = laid_out(chunks, "ecg")[2]
    assert [faults[250 * second] for second in (8, 11, 14, 22, 28)] == [0, Fault.GAP, 0, Fault.LEADS_OFF, 0]
    assert not monitored(H10, chunks, Alarm)


def test_a_strap_that_goes_away_is_never_asystole_and_may_return_with_another_clock():
    rig = rig_for(H10)
    chunks = run(rig, 0, 15)
    rig.device.in_reach = False
    chunks += run(rig, 15, 35)
    assert {one.state for one in health(chunks, "ecg") if one.time_s > 16} == {"failed"}
    rig.device.in_reach, rig.device.epoch_ns = True, 0
    chunks += run(rig, 35, 60)
    labels = [event.body.label for event in monitored(H10, chunks, Risk)]
    assert "high" not in labels and labels[:3] == ["unknown", "low", "unknown"] and labels[-1] == "low"


@pytest.mark.parametrize(("rhythm", "kind"), [("vf", "vt_vf"), ("asystole", "asystole")])
def test_an_arrest_on_the_strap_is_an_alarm_within_ten_seconds(rhythm, kind):
    chunks = run(rig_for(H10, Phase(), Phase(start_s=20, rhythm=rhythm)), 0, 30)
    assert kind in [event.body.kind for event in monitored(H10, chunks, Alarm)]


@pytest.mark.parametrize(("sway_g", "speed_m_per_s"), [(0, 0), (0.2, 0.11)])
def test_the_accelerometer_gives_movement(sway_g, speed_m_per_s):
    strap = PolarH10Strap(
        lambda _: 0, lambda _: False, lambda time_s: sway_g * math.sin(math.tau * 2.083 * time_s)
    )
    chunks = run(rig_for(H10, device=strap), 0, 12)
    assert of_type(chunks, Movement)[-1].speed_m_per_s == pytest.approx(speed_m_per_s, abs=0.015)
    assert ("movement" in monitored(H10, chunks, Risk)[-1].body.reasons) == bool(sway_g)


@pytest.mark.parametrize(
    ("change", "advice"),
    [
        ({"mtu_bytes": 23}, "too small"),
        ({"characteristics": {uuid(0x2A37)}}, "no Polar H10"),
        ({"battery_percent": 9}, "Change it"),
    ],
)
def test_what_is_wrong_with_a_strap_is_named(change, advice):
    rig = rig_for(H10)
    vars(rig.device).update(change)
    assert advice in health(rig.run_until(8), "ecg")[-1].detail


@pytest.mark.parametrize("sends_intervals", [True, False])
@pytest.mark.parametrize(("rate_bpm", "label"), [(72, "low"), (27, "high")])
def test_a_heart_rate_strap_gives_the_rate_and_the_level(sends_intervals, rate_bpm, label):
    rig = rig_for(PULSE, Phase(rate_bpm=rate_bpm))
    rig.device.sends_intervals = sends_intervals
    chunks = run(rig, 0, 60)
    assert {beat.is_averaged for beat in of_type(chunks, Heartbeat)} == {not sends_intervals}
    assert monitored(PULSE, chunks, Vitals)[-1].body.heart_rate_bpm == pytest.approx(rate_bpm, abs=4)
    assert monitored(PULSE, chunks, Risk)[-1].body.label == label


def test_a_strap_that_only_repeats_its_last_rate_is_unknown():
    chunks = run(rig_for(PULSE, Phase(), Phase(start_s=20, rhythm="asystole")), 0, 40)
    assert monitored(PULSE, chunks, Risk)[-1].body.label == "unknown"


@pytest.mark.parametrize("sends_intervals", [True, False])
def test_a_recording_keeps_a_straps_beats_and_only_true_intervals_give_hrv(tmp_path, sends_intervals):
    rig = rig_for(PULSE)
    rig.device.sends_intervals = sends_intervals
    RawWriter(tmp_path, 10**6, 0).write(make_frame(rig.run_until(60), 60, datetime.now().astimezone()))
    result = pulsegate.analyze(next(tmp_path.iterdir()))
    result.report(tmp_path / "report.html")
    assert result.to_dict()["heart_rate_bpm"] == pytest.approx(72, abs=3)
    assert (result.hrv is not None) == sends_intervals


def test_an_oximeter_alone_gives_rate_and_oxygen_and_nothing_without_a_finger():
    rig = rig_for(
        PULSE, device=PulseOximeter(lambda time_s: (96, 64) if time_s < 30 else (math.nan, math.nan))
    )
    chunks = run(rig, 0, 45)
    vitals = [event.body for event in monitored(PULSE, chunks, Vitals)]
    assert (vitals[2].heart_rate_bpm, vitals[2].spo2_percent, vitals[-1].heart_rate_bpm) == (64, 96, None)


def test_an_oximeter_that_holds_its_rate_neither_delays_nor_overrules_the_ecg():
    config = SensorsConfig(ecg=Ad8232Config(), pulse=PULSE.pulse)
    rig = rig_for(
        config, Phase(), Phase(start_s=20, rhythm="asystole"), device=PulseOximeter(lambda _: (97, 72))
    )
    chunks = run(rig, 0, 28)
    assert config.signals == {"ecg"} and of_type(chunks, Oxygen) and not of_type(chunks, Heartbeat)
    assert "asystole" in [event.body.kind for event in monitored(config, chunks, Alarm)]


@pytest.mark.parametrize("uses_kpa", [False, True])
def test_stored_readings_count_once_and_at_their_own_time_also_after_a_restart(tmp_path, uses_kpa):
    rig = rig_for(CUFF, state_dir=tmp_path)
    cuff = rig.device
    cuff.uses_kpa, cuff.date_at_zero = uses_kpa, datetime.fromisoformat("2015-01-01T00:00")
    for time_s, systolic in ((-7200, 150), (5, 120), (40, 135)):
        cuff.measure(time_s, systolic, 80)
    assert pressures(rig.run_until(60)) == [(-7200, 150), (5, 120), (40, 135)]
    cuff.measure(45, 105, 70)
    assert pressures(rig_for(CUFF, device=cuff, state_dir=tmp_path).run_until(60)) == [(45, 105)]


def without_a_clock(rig, days_behind=0):
    rig.device.characteristics.remove(uuid(0x2A2B))
    rig.device.date_at_zero -= timedelta(days=days_behind)
    return rig


def test_a_cuff_whose_clock_cannot_be_read_is_taken_to_show_local_time():
    rig = without_a_clock(rig_for(CUFF))
    rig.device.measure(-600, 150, 90)
    rig.device.measure(0, 120, 80)
    (earlier_s, _), (later_s, _) = pressures(rig.run_until(5))
    assert later_s - earlier_s == 600 and abs(later_s) < 10


@pytest.mark.parametrize("days_behind", [90, 4000, -400])
def test_doubtful_dates_count_as_old_until_the_cuff_brings_a_new_reading(tmp_path, days_behind):
    rig = without_a_clock(rig_for(CUFF, state_dir=tmp_path), days_behind)
    cuff = rig.device
    cuff.measure(0, 120, 80)
    cuff.measure(20, 125, 80)
    (old_s, _), (new_s, _) = pressures(rig.run_until(40))
    assert old_s == pytest.approx(-86400 * abs(days_behind), abs=60) and 20 <= new_s < 25

    cuff.measure(50, 130, 80)
    ((after_restart_s, _),) = pressures(rig_for(CUFF, device=cuff, state_dir=tmp_path).run_until(60))
    assert 50 <= after_restart_s < 55

    cuff.measure(-7, 110, 70, user=2)
    another = SensorsConfig(pressure=BluetoothCuffConfig(address=ADDRESS, user=2))
    ((other_s, _),) = pressures(rig_for(another, device=cuff, state_dir=tmp_path).run_until(5))
    assert other_s < -86400


@pytest.mark.parametrize(("systolic", "level"), [(120, None), (210, 2)])
def test_a_reading_of_doubtful_age_can_alarm_but_not_reassure(systolic, level):
    rig = without_a_clock(rig_for(CUFF), days_behind=90)
    rig.device.measure(0, systolic, 80)
    assert monitored(CUFF, run(rig, 0, 15), Risk)[-1].body.level == level


def test_a_clock_that_can_be_read_is_believed_however_old_the_reading():
    rig = rig_for(CUFF)
    rig.device.measure(-90 * 86400, 120, 80)
    rig.device.is_awake = lambda _: True
    assert pressures(rig.run_until(5)) == [(pytest.approx(-90 * 86400, abs=1), 120)]


def test_new_batteries_do_not_make_an_old_reading_the_newest():
    rig = rig_for(CUFF)
    rig.device.measure(-600, 120, 80)
    rig.device.date_at_zero -= timedelta(days=4000)
    rig.device.measure(0, 210, 125)
    old, new = pressures(rig.run_until(5))
    assert old[0] < -86400 and new == (pytest.approx(0, abs=1), 210)


def test_an_old_severe_reading_does_not_displace_a_newer_one():
    monitor = Monitor(frozenset(), MODELS)
    rig = rig_for(CUFF)
    rig.device.measure(0, 120, 80)
    chunks = [*run(rig, 0, 5), Pressure(-900, 210, 125), *run(rig, 5, 10)]
    bodies = [event.body for chunk in chunks for event in monitor.push(chunk)]
    assert not of_type(bodies, Alarm) and of_type(bodies, Vitals)[-1].systolic_mmhg == 120


@pytest.mark.parametrize(("user", "taken", "advice"), [(None, [], "Set `user`"), (2, [(1, 140)], "")])
def test_a_shared_cuff_never_gives_the_other_persons_pressure(user, taken, advice):
    rig = rig_for(SensorsConfig(pressure=BluetoothCuffConfig(address=ADDRESS, user=user)))
    rig.device.measure(0, 120, 80, user=1)
    rig.device.measure(1, 140, 90, user=2)
    chunks = rig.run_until(5)
    assert pressures(chunks) == taken and advice in health(chunks, "pressure")[-1].detail


def test_a_sleeping_cuff_is_no_failure_and_a_failed_reading_is_named():
    rig = rig_for(CUFF)
    rig.device.measure(30, math.nan, math.nan)
    chunks = rig.run_until(60)
    assert {one.state for one in health(chunks, "pressure")} == {"ok"} and not pressures(chunks)
    assert "could not measure" in health(chunks, "pressure")[-1].detail


def test_a_bad_or_doubled_address_is_refused():
    with pytest.raises(ValueError, match="no Bluetooth address"):
        PolarH10Config(address="Polar H10")
    with pytest.raises(ValueError, match="used twice"):
        SensorsConfig(ecg=H10.ecg, pulse=BluetoothPulseConfig(address=ADDRESS.lower()))
