import numpy as np
import pytest

from pulsegate.sensors.chunks import Fault, Oxygen
from pulsegate.sensors.config import Max30102Config, SensorsConfig
from pulsegate.sensors.drivers.oximetry import spo2_percent
from pulsegate.simulators.chips.max30102 import Max30102Chip
from pulsegate.simulators.patient import VirtualPatient
from pulsegate.simulators.rig import Rig
from pulsegate.simulators.scenarios import Phase
from pulsegate.simulators.subjects import PatientSubject
from tests.support.chunks import health, laid_out, of_type

CONFIG = SensorsConfig(pulse=Max30102Config())


def rig_for(seed=0, **phase):
    return Rig(CONFIG, PatientSubject(VirtualPatient(Phase(**phase), seed)))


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
def test_spo2_follows_the_patient(phase):
    seen = readings(rig_for(**phase).run_until(40))
    assert len(seen) >= 6 and np.abs(seen - phase["spo2_percent"]).max() < 1


@pytest.mark.parametrize("motion_mv", [0.1, 0.2, 0.4, 1.6])
def test_movement_never_reads_as_low_oxygen(motion_mv):
    assert (readings(rig_for(motion_mv=motion_mv).run_until(240)) > 94).all()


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
