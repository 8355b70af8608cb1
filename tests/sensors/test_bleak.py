"""The real sampler process, bleak and D-Bus, in front of emulated devices."""

import math
import shutil
from contextlib import closing
from datetime import datetime

import pytest

from pulsegate.gateway.config import load_config
from pulsegate.sensors.chunks import Oxygen, Pressure, SensorHealth, Tick, Waveform
from pulsegate.sensors.config import BluetoothCuffConfig, BluetoothPulseConfig, PolarH10Config, SensorsConfig
from pulsegate.sensors.sampler import open_source
from pulsegate.simulators.chips.bluetooth import BloodPressureCuff, PolarH10Strap, PulseOximeter
from tests.support.bluez import Bluez
from tests.support.command import finished

pytestmark = pytest.mark.skipif(not shutil.which("dbus-daemon"), reason="dbus-daemon is not installed")

STRAP, NEIGHBOUR, CUFF, OXIMETER = (f"A0:9E:1A:00:00:0{number}" for number in range(4))
STRAP_ONLY = SensorsConfig(ecg=PolarH10Config(address=STRAP.lower()))


@pytest.fixture
def bluez(tmp_path, monkeypatch):
    cuff = BloodPressureCuff(datetime.fromisoformat("2026-03-01T08:00"))
    cuff.AWAKE_S, cuff.needs_bond = math.inf, True
    cuff.measure(-3600, 131, 84)
    devices = {
        NEIGHBOUR: PolarH10Strap(lambda _: -1.0, lambda _: False),
        STRAP: PolarH10Strap(lambda _: 0.5, lambda _: False),
        CUFF: cuff,
        OXIMETER: PulseOximeter(lambda _: (96, 64)),
    }
    with Bluez(tmp_path, devices) as running:
        for name, value in (running.environment | {"XDG_STATE_HOME": str(tmp_path)}).items():
            monkeypatch.setenv(name, value)
        yield running


def first(chunks, kind, wanted=lambda chunk: True):
    for chunk in chunks:
        assert not (isinstance(chunk, Tick) and chunk.time_s > 90), f"no {kind.__name__} came"
        if isinstance(chunk, kind) and wanted(chunk):
            return chunk
    return None


def trouble(chunks):
    return first(chunks, SensorHealth, lambda health: health.state == "failed").detail


def test_only_the_chosen_strap_is_read_and_it_comes_back_by_itself(bluez):
    with closing(open_source(STRAP_ONLY)) as source, closing(iter(source)) as chunks:
        assert set(first(chunks, Waveform).samples) == {500}
        bluez.devices[STRAP].in_reach = False
        assert "not in reach" in trouble(chunks)
        bluez.devices[STRAP].in_reach = True
        assert set(first(chunks, Waveform).samples) == {500}
    assert bluez.connections == [STRAP, STRAP]


def test_a_strap_that_a_killed_sampler_left_connected_is_taken_over(bluez):
    for _ in range(2):
        with closing(open_source(STRAP_ONLY)) as source, closing(iter(source)) as chunks:
            assert first(chunks, Waveform)
    assert bluez.connections == [STRAP]


def test_an_adapter_that_is_off_is_named_until_it_is_on(bluez):
    bluez.powered = False
    with closing(open_source(STRAP_ONLY)) as source, closing(iter(source)) as chunks:
        assert "rfkill" in trouble(chunks)
        bluez.powered = True
        assert first(chunks, Waveform)


def test_three_devices_share_the_adapter_and_a_cuff_needs_its_pairing(bluez, tmp_path):
    config = SensorsConfig(
        ecg=STRAP_ONLY.ecg,
        pulse=BluetoothPulseConfig(address=OXIMETER),
        pressure=BluetoothCuffConfig(address=CUFF),
    )
    with closing(open_source(config)) as source, closing(iter(source)) as chunks:
        assert f"pulsegate bluetooth pair {CUFF}" in trouble(chunks)
        assert first(chunks, Waveform) and first(chunks, Oxygen).spo2_percent == 96
    assert finished(tmp_path, "bluetooth", "pair", CUFF)[0] == 0
    with closing(open_source(config)) as source, closing(iter(source)) as chunks:
        pressure = first(chunks, Pressure)
        assert pressure.systolic_mmhg == 131
        assert source.clock.now_s() - pressure.time_s == pytest.approx(bluez.now_s() + 3600, abs=3)


def test_scan_pair_and_init_lead_to_a_config(bluez, tmp_path):
    init = "init", tmp_path / "gateway.toml", "--ecg", "polar-h10"
    status, output = finished(tmp_path, *init)
    assert status == 2 and "bluetooth scan" in output
    status, output = finished(tmp_path, "bluetooth", "scan", "--seconds", "2")
    assert status == 0 and all(address in output for address in bluez.devices) and not bluez.connections
    assert 'type = "polar-h10"' in finished(tmp_path, "bluetooth", "pair", STRAP.lower())[1]
    assert finished(tmp_path, *init)[0] == 0
    assert load_config(tmp_path / "gateway.toml").sensors.ecg == PolarH10Config(address=STRAP)
    assert finished(tmp_path, "bluetooth", "forget", STRAP)[0] == 0
    assert finished(tmp_path, *init, "--force")[0] == 2


def test_a_machine_without_bluetooth_says_so(tmp_path, monkeypatch):
    monkeypatch.setenv("DBUS_SYSTEM_BUS_ADDRESS", f"unix:path={tmp_path / 'absent'}")
    status, output = finished(tmp_path, "bluetooth", "scan")
    assert status == 2 and "apt install bluez" in output
