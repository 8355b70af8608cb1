import numpy as np
import pytest

from pulsegate.sensors.chunks import Fault, Oxygen
from pulsegate.sensors.config import Max30102Config, SensorsConfig
from pulsegate.sensors.drivers.oximetry import Oximeter, spo2_percent
from pulsegate.simulators.chips.max30102 import Max30102Chip
from pulsegate.simulators.patient import VirtualPatient
from pulsegate.simulators.rig import Rig
from pulsegate.simulators.scenarios import Phase, Scenario
from pulsegate.simulators.subjects import PatientSubject
from tests.support.chunks import health, laid_out, of_type

CONFIG = SensorsConfig(pulse=Max30102Config())
either_board = pytest.mark.parametrize("is_clone", [False, True])


def rig_for(*later, is_clone=False, first_led=None, **phase):
    config = SensorsConfig(pulse=Max30102Config(first_led=first_led))
    rig = Rig(config, PatientSubject(VirtualPatient(Scenario((Phase(**phase), *later)))))
    rig.board.max30102.is_clone = is_clone
    return rig


def readings(chunks):
    return np.array([oxygen.spo2_percent for oxygen in of_type(chunks, Oxygen)])


def test_the_reference_curve():
    assert [spo2_percent(0.5), spo2_percent(1.0)] == pytest.approx([98.76, 80.14], abs=0.01)


@pytest.mark.parametrize(
    "phase",
    [
        {"spo2_percent": 97},
        {"spo2_percent": 85, "rate_bpm": 40},
        {"spo2_percent": 70, "rate_bpm": 150},
        {"spo2_percent": 90, "rhythm": "af", "rate_bpm": 100},
    ],
)
@either_board
def test_spo2_follows_the_patient_where_the_config_names_the_first_led(phase, is_clone):
    rig = rig_for(is_clone=is_clone, first_led="infrared" if is_clone else "red", **phase)
    seen = readings(rig.run_until(40))
    assert len(seen) >= 6 and np.abs(seen - phase["spo2_percent"]).max() < 1


@either_board
@pytest.mark.parametrize("later_percent", [93, 85, 60])
def test_a_healthy_start_shows_which_led_is_first(is_clone, later_percent):
    rig = rig_for(Phase(start_s=30, spo2_percent=later_percent), is_clone=is_clone, spo2_percent=98)
    chunks = rig.run_until(30)
    assert readings(chunks) == pytest.approx([98] * 5, abs=1)
    assert ("infrared" if is_clone else "red") in health(chunks, "pulse")[-1].detail.split('"')
    assert readings(rig.run_until(70))[-5:] == pytest.approx([later_percent] * 5, abs=1)


@either_board
@pytest.mark.parametrize("percent", [92, 85, 70, 52])
def test_a_low_start_could_be_either_of_two_values_and_gives_no_number(is_clone, percent):
    chunks = rig_for(is_clone=is_clone, spo2_percent=percent).run_until(40)
    assert not readings(chunks).size and "first_led" in health(chunks, "pulse")[-1].detail


@pytest.mark.parametrize("motion_mv", [0.1, 0.2, 0.4, 1.6])
@either_board
def test_movement_never_reads_as_low_oxygen(motion_mv, is_clone):
    assert (readings(rig_for(is_clone=is_clone, motion_mv=motion_mv).run_until(240)) > 94).all()


def test_no_pulse_gives_no_spo2():
    assert not readings(rig_for(rhythm="asystole").run_until(60)).size


def test_no_finger_and_sunlight_are_faults():
    chunks = rig_for(finger_on=False).run_until(15)
    assert (laid_out(chunks, "ppg")[2][100:] == Fault.LEADS_OFF).all() and not readings(chunks).size
    rig = rig_for()
    rig.board.max30102.sunlit = True
    assert (laid_out(rig.run_until(3), "ppg")[2][100:] == Fault.SATURATED).all()


@pytest.mark.parametrize("clock_error", [-0.02, 0.02])
def test_the_chips_clock_error_does_not_add_up(clock_error):
    rig = Rig(CONFIG)
    rig.board.max30102 = Max30102Chip(
        lambda time_s: (9e4, 2**18 - 1 - 500 * (time_s + 1)), rig.clock, clock_error
    )
    times_s, samples, faults = laid_out(rig.run_until(300), "ppg")
    assert not faults[100:].any()
    assert np.abs(samples / 500 - 1 - times_s)[100:].max() < 0.025


def test_an_overflow_leaves_a_counted_gap():
    rig = rig_for()
    chunks = rig.run_until(3)
    rig.clock.sleep(0.4)
    chunks += rig.run_until(12)
    gaps = (laid_out(chunks, "ppg")[2][100:] == Fault.GAP).sum()
    assert 8 <= gaps < 120 and health(chunks, "pulse")[-1].missed_samples == gaps


def test_it_is_set_up_again_after_a_dip_in_its_power():
    rig = rig_for()
    rig.run_until(3)
    rig.board.max30102.lose_power()
    chunks = rig.run_until(10)
    assert [(told.state, "power" in told.detail) for told in health(chunks, "pulse")][:2] == [
        ("failed", True),
        ("ok", False),
    ]
    assert not laid_out(chunks, "ppg")[2][700:].any()


def test_a_max30100_is_named():
    rig = rig_for()
    rig.board.max30102.part_id = 0x11
    told = health(rig.run_until(1), "pulse")[-1]
    assert told.state == "failed" and "part 0x11" in told.detail


def test_a_real_clone_gives_a_healthy_value_by_default(data_dir):
    oximeter, reports = Oximeter(100, first_led=None), []
    for time_s, first, second in np.loadtxt(
        data_dir / "captures/max30102_esp32_red_ir.csv", delimiter=",", skiprows=1
    ):
        oximeter.add(reports, time_s, first, second)
    assert len(readings(reports)) > 10 and readings(reports).min() > 95
