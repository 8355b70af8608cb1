import pytest

from pulsegate.sensors.chunks import Distance
from pulsegate.sensors.config import Ad8232Config, SensorsConfig, UltrasonicConfig
from pulsegate.simulators.rig import Rig
from tests.support.chunks import health, laid_out, of_type, subject

CONFIG = SensorsConfig(ecg=Ad8232Config(), ultrasonic=UltrasonicConfig())


@pytest.mark.parametrize(("true_m", "seen_m"), [(0.03, 0.03), (1, 1), (3.9, 3.9), (5, None), (None, None)])
def test_distance(true_m, seen_m):
    pings = of_type(Rig(CONFIG, subject(distance_m=lambda _: true_m)).run_until(1), Distance)
    assert [ping.distance_m for ping in pings] == [pytest.approx(seen_m, abs=0.001)] * 5


def test_the_air_temperature_sets_the_speed_of_sound():
    chunks = Rig(SensorsConfig(ultrasonic=UltrasonicConfig(air_celsius=0))).run_until(0.1)
    assert of_type(chunks, Distance)[0].distance_m == pytest.approx(331.5 / 343.5)


@pytest.mark.parametrize(
    ("fault", "first", "advice"),
    [("never rises", [], "does not answer"), ("never falls", [None], "stays high")],
)
def test_a_broken_echo_gives_no_reading_and_costs_no_ecg_sample(fault, first, advice):
    rig = Rig(CONFIG)
    rig.board.hcsr04.fault = fault
    chunks = rig.run_until(0.1)
    assert [ping.distance_m for ping in of_type(chunks, Distance)] == first
    chunks += rig.run_until(20)
    assert len(of_type(chunks, Distance)) == len(first)
    assert all(told.state == "failed" and advice in told.detail for told in health(chunks, "ultrasonic")[1:])
    assert health(chunks, "ultrasonic")[-1].state == "failed"
    assert not laid_out(chunks, "ecg")[2].any()

    rig.board.hcsr04.fault = None
    chunks = rig.run_until(23)
    assert of_type(chunks, Distance)[-1].distance_m == pytest.approx(1)
    assert health(chunks, "ultrasonic")[-1].state == "ok"
