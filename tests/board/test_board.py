"""For a Raspberry Pi with real sensors, worn by a healthy person at rest, on battery power only.

    PULSEGATE_CONFIG=gateway.toml pytest -m board -s

Take one cuff reading during the 90 s, and sit 0.3 to 2 m in front of the ultrasonic sensor.
"""

import os
from contextlib import closing
from itertools import takewhile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from pulsegate.gateway.config import load_config
from pulsegate.gateway.monitor import Monitor, load_models
from pulsegate.gateway.protocol.messages import Vitals
from pulsegate.sensors.chunks import Distance, Fault, Oxygen, SensorHealth, Tick
from pulsegate.sensors.config import Max30102Config
from pulsegate.sensors.sampler import open_source
from pulsegate.simulators.rig import ALL_SENSORS, open_simulated
from tests.support.chunks import laid_out, of_type

SECONDS = 90


@pytest.fixture(scope="module", params=[pytest.param("board", marks=pytest.mark.board), "emulated"])
def run(request):
    """The emulated run keeps these checks themselves working."""
    if request.param == "emulated":
        config, source = ALL_SENSORS, open_simulated("normal", speed=float("inf"))
    else:
        if "PULSEGATE_CONFIG" not in os.environ:
            pytest.fail("Set PULSEGATE_CONFIG to your gateway.toml", pytrace=False)
        config = load_config(Path(os.environ["PULSEGATE_CONFIG"])).sensors
        source = open_source(config)
        print(f"\nReading for {SECONDS} s. Keep still, and start the cuff now.")
    with closing(source):
        chunks = list(takewhile(lambda chunk: not isinstance(chunk, Tick) or chunk.time_s < SECONDS, source))
    monitor = Monitor(config.signals, load_models())
    vitals = of_type([event.body for chunk in chunks for event in monitor.push(chunk)], Vitals)
    return SimpleNamespace(config=config, chunks=chunks, vitals=vitals)


def need(fitted, what):
    if not fitted:
        pytest.skip(f"the config has no {what}")


def median_of(run, field):
    values = [value for vitals in run.vitals if (value := getattr(vitals, field)) is not None]
    assert values, f"no {field} was measured"
    return np.median(values)


def test_no_sensor_failed(run):
    assert [told for told in of_type(run.chunks, SensorHealth) if told.state == "failed"] == []


def test_samples_keep_coming_and_are_measurements(run):
    for kind in run.config.signals:
        times_s, _, faults = laid_out(run.chunks, kind)
        settled = faults[times_s > 5]
        assert times_s[-1] > SECONDS - 1, kind
        assert (settled == Fault.GAP).mean() < 0.001 and (settled == Fault.NONE).mean() > 0.95, kind


def test_the_ecg_shows_a_resting_heart(run):
    need(run.config.ecg, "ECG")
    assert 40 <= median_of(run, "heart_rate_bpm") <= 120


def test_the_pulse_agrees_with_the_ecg(run):
    need(run.config.pulse, "pulse sensor")
    assert 40 <= median_of(run, "pulse_rate_bpm") <= 120
    if run.config.ecg:
        assert median_of(run, "pulse_rate_bpm") == pytest.approx(median_of(run, "heart_rate_bpm"), abs=3)


def test_spo2_is_that_of_a_healthy_person(run):
    need(isinstance(run.config.pulse, Max30102Config), "MAX30102")
    readings = [oxygen.spo2_percent for oxygen in of_type(run.chunks, Oxygen)]
    assert readings and np.median(readings) > 92


def test_the_cuff_gives_a_pressure(run):
    need(run.config.pressure, "cuff")
    assert 80 <= median_of(run, "systolic_mmhg") <= 180


def test_the_ultrasonic_sensor_finds_the_person(run):
    need(run.config.ultrasonic, "ultrasonic sensor")
    assert np.mean([0.3 <= (ping.distance_m or 0) <= 2 for ping in of_type(run.chunks, Distance)]) > 0.8
