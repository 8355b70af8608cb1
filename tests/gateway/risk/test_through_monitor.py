"""Emulated chips, real drivers and the Monitor."""

from contextlib import closing

import pytest

from pulsegate.gateway.monitor import Monitor, load_models
from pulsegate.gateway.protocol.messages import Risk, Vitals
from pulsegate.sensors.config import Mpx5050Config, SensorsConfig
from pulsegate.simulators.rig import ALL_SENSORS, open_simulated
from pulsegate.simulators.scenarios import Phase, Scenario


def watch(*phases, config=ALL_SENSORS, seconds=60):
    """The last risk and the last vitals."""
    with closing(open_simulated(Scenario(phases), speed=1e6, seconds=seconds, config=config)) as source:
        monitor = Monitor(source.signals, load_models())
        bodies = [event.body for chunk in source for event in monitor.push(chunk)]
    latest = {type(body): body for body in bodies}
    return latest[Risk], latest[Vitals]


def test_a_healthy_person_is_low_with_every_vital_measured():
    risk, vitals = watch(Phase())
    assert (risk.level, vitals.news2_at_least, vitals.present) == (0, 0, True)
    measured = (vitals.pulse_rate_bpm, vitals.spo2_percent, vitals.systolic_mmhg)
    assert measured == pytest.approx((72, 98, 116), abs=3)


def test_low_oxygen_stays_high_when_the_finger_is_taken_out():
    phases = Phase(), Phase(start_s=25, spo2_percent=80), Phase(start_s=120, finger_on=False)
    risk, vitals = watch(*phases, seconds=160)
    assert (risk.level, risk.reasons[0], vitals.spo2_percent) == (2, "spo2_severe", None)


@pytest.mark.parametrize(
    ("systolic", "diastolic", "level"), [(116, 74, 0), (155, 95, 1), (200, 115, 2), (80, 50, 2)]
)
def test_a_hand_pumped_cuff_sets_the_level(systolic, diastolic, level):
    phase, config = (
        Phase(systolic_mmhg=systolic, diastolic_mmhg=diastolic),
        SensorsConfig(pressure=Mpx5050Config()),
    )
    risk, vitals = watch(phase, config=config, seconds=110)
    assert (vitals.systolic_mmhg, vitals.diastolic_mmhg) == pytest.approx((systolic, diastolic), abs=6)
    assert risk.level == level
