import json
import math
from contextlib import closing
from datetime import datetime
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from pulsegate.gateway.config import Config
from pulsegate.gateway.doctor import examine
from pulsegate.gateway.doctor.links import check_broker, check_links
from pulsegate.gateway.doctor.system import check_clock, check_state_folder
from pulsegate.gateway.lora.config import LoraConfig
from pulsegate.gateway.mqtt.config import MqttConfig
from pulsegate.sensors.config import (
    Ad8232Config,
    AnalogPulseConfig,
    BluetoothCuffConfig,
    BluetoothPulseConfig,
    Mpx5050Config,
    PolarH10Config,
    SensorsConfig,
)
from pulsegate.sensors.sampler import open_source
from pulsegate.sensors.typed_pressure import TypedPressures
from pulsegate.simulators.board import EmulatedBoard
from pulsegate.simulators.chips.bluetooth import BloodPressureCuff
from pulsegate.simulators.patient import VirtualPatient
from pulsegate.simulators.radios.air import Air
from pulsegate.simulators.radios.sx1276 import EmulatedSx1276
from pulsegate.simulators.rig import ALL_SENSORS, SimulatedSource
from pulsegate.simulators.scenarios import Phase
from pulsegate.simulators.subjects import PatientSubject
from tests.support.chunks import subject
from tests.support.command import finished
from tests.support.lora import board_with, write_key
from tests.support.mosquitto import Mosquitto, free_port

ANALOG = SensorsConfig(ecg=Ad8232Config(), pulse=AnalogPulseConfig(), pressure=Mpx5050Config())
STRAP = SensorsConfig(ecg=PolarH10Config(address="A0:9E:1A:00:00:01"))


def patient(**phase):
    return PatientSubject(VirtualPatient(Phase(**phase)))


def checks_for(
    tmp_path, wearer, sensors=ALL_SENSORS, open_board=EmulatedBoard, thin=lambda source: source, **config
):
    def open_sensors(working):
        return thin(SimulatedSource(working, wearer, math.inf, 60))

    config = Config(device="bed-1", state_dir=tmp_path / "state", sensors=sensors, **config)
    return {check.name: check for check in examine(config, 20, open_board, open_sensors)}


@pytest.mark.parametrize("sensors", [ALL_SENSORS, ANALOG])
def test_a_sound_set_up_passes_and_nothing_is_written(tmp_path, sensors):
    with Mosquitto(tmp_path) as broker:
        checks = checks_for(tmp_path, patient(), sensors, mqtt=MqttConfig(url=broker.url))
    assert {"state", "models", "broker", "ecg rate", "ecg", "pulse", "pressure"} <= set(checks)
    assert [check for check in checks.values() if check.result != "ok" and check.name != "clock"] == []
    assert abs(int(checks["ecg"].detail.split()[4]) - 72) <= 3
    assert not (tmp_path / "state").exists()


def test_bluetooth_sensors_are_judged_each_in_its_own_way(tmp_path):
    cuff = BluetoothCuffConfig(address="A0:9E:1A:00:00:02")
    checks = checks_for(tmp_path, patient(), SensorsConfig(ecg=STRAP.ecg, pressure=cuff))
    assert [checks[name].result for name in ("ecg rate", "ecg", "pressure")] == ["ok", "ok", "warn"]
    assert "battery is at 80%" in checks["ecg"].detail and "left alone" in checks["pressure"].detail
    heart_rate = SensorsConfig(pulse=BluetoothPulseConfig(address=cuff.address))
    assert checks_for(tmp_path, patient(), heart_rate)["pulse"].result == "ok"


def test_a_bluetooth_cuff_keeps_its_reading_for_the_daemon(tmp_path):
    config = BluetoothCuffConfig(address="A0:9E:1A:00:00:02")
    cuff = BloodPressureCuff(datetime.fromisoformat("2027-01-01T08:00"))
    cuff.measure(2, 210, 125)
    cuff.connect = Mock(wraps=cuff.connect)

    def beside_the_cuff(source):
        source._rig.board.peripherals[config.address] = cuff
        return source

    checks = checks_for(tmp_path, patient(), SensorsConfig(pressure=config), thin=beside_the_cuff)
    assert checks["pressure"].result == "warn"
    cuff.connect.assert_not_called()


@pytest.mark.parametrize(
    ("wearer", "sensors", "name", "advice"),
    [
        (lambda: patient(leads_off=True), ALL_SENSORS, "ecg", "LO+ and LO-"),
        (lambda: patient(leads_off=True), STRAP, "ecg", "Wet the strap"),
        (lambda: subject(ecg_v=lambda _: 0), ALL_SENSORS, "ecg", "VREF"),
        (lambda: patient(rhythm="asystole", mains_mv=1), ALL_SENSORS, "ecg", "mains cables"),
        (lambda: patient(rhythm="asystole"), ALL_SENSORS, "ecg", "No heartbeat"),
        (lambda: patient(finger_on=False), ALL_SENSORS, "pulse", "fingertip"),
        (lambda: patient(finger_on=False), ANALOG, "pulse", "fingertip"),
        (lambda: subject(pulse_v=lambda _: 0), ANALOG, "pulse", "saturated"),
        (lambda: subject(cuff_mmhg=lambda _: 60), ANALOG, "pressure", "Empty the cuff"),
        (lambda: subject(cuff_lines=lambda: iter([(3, b"0, 0, 0\n")])), ALL_SENSORS, "pressure", "Refused"),
    ],
)
def test_a_bad_signal_fails_with_its_fix(tmp_path, wearer, sensors, name, advice):
    check = checks_for(tmp_path, wearer(), sensors)[name]
    assert check.result == "fail" and advice in check.detail


def test_an_absent_chip_is_named_and_the_others_are_still_checked(tmp_path):
    def open_board(config, clock):
        board = EmulatedBoard(config, clock)
        board.max30102.connected = False
        return board

    checks = checks_for(tmp_path, patient(), open_board=open_board)
    assert checks["pulse"].result == "fail" and "MAX30102 does not answer" in checks["pulse"].detail
    assert checks["ecg"].result == checks["ultrasonic"].result == "ok"


def test_missed_samples_show_in_the_rate(tmp_path):
    class Thinned:
        def __init__(self, source):
            self.signals, self.close, self.source = source.signals, source.close, source

        def __iter__(self):
            return (chunk for chunk in self.source if not 5 <= getattr(chunk, "start_s", 0) < 9)

    check = checks_for(tmp_path, patient(), thin=Thinned)["ecg rate"]
    assert check.result == "fail" and float(check.detail.split()[0]) == pytest.approx(201, abs=2)


def test_a_real_sampler_without_priority_is_a_warning(tmp_path):
    config = Config(device="a", state_dir=tmp_path, sensors=SensorsConfig(ecg=Ad8232Config(), realtime=False))
    checks = examine(config, 0.5, EmulatedBoard, lambda sensors: open_source(sensors, None, EmulatedBoard))
    assert [(check.result, "rtprio" in check.detail) for check in checks if check.name == "sampler"] == [
        ("warn", True)
    ]


def test_a_running_daemon_keeps_its_sensors_and_its_login(tmp_path):
    with closing(TypedPressures(tmp_path / "state")):
        checks = checks_for(tmp_path, patient(), mqtt=MqttConfig(url=f"mqtt://127.0.0.1:{free_port()}"))
    assert checks["daemon"].result == "warn" and not {"ecg", "broker"} & set(checks)


def test_bad_models_rules_and_links_each_fail(tmp_path):
    checks = checks_for(
        tmp_path, patient(), SensorsConfig(), models_dir=tmp_path, rules_file=tmp_path / "no.toml"
    )
    assert {name for name, check in checks.items() if check.result == "fail"} == {
        "models",
        "rules",
        "links",
        "sensors",
    }


def test_state_folder_and_clock(tmp_path):
    (tmp_path / "file").touch()
    assert check_state_folder(tmp_path / "file/state").result == "fail"
    assert (check_clock(lambda: True).result, check_clock(lambda: False).result) == ("ok", "warn")


def test_a_refused_login_and_a_denied_topic_are_told_apart(tmp_path):
    with Mosquitto(tmp_path, "allow_anonymous false") as broker:
        assert "password_file" in check_broker(broker.config, "bed-1").detail
    (tmp_path / "acl").write_text("topic write pulsegate/v1/bed-2/#\n")
    with Mosquitto(tmp_path, f"allow_anonymous true\nacl_file {tmp_path / 'acl'}") as broker:
        assert "write pulsegate/v1/bed-1/#" in check_broker(broker.config, "bed-1").detail
        assert check_broker(broker.config, "bed-2").result == "ok"


def test_the_radio_is_probed(tmp_path):
    lora = LoraConfig(radio="sx1276", region="EU868", key_file=write_key(tmp_path))
    silent = SimpleNamespace(transfer=lambda data: bytes(len(data)), close=lambda: None)
    results = [
        next(check_links(Config(device="a", lora=lora), board_with(chip))).result
        for chip in (EmulatedSx1276(Air()), silent)
    ]
    assert results == ["ok", "fail"]


def test_the_command_lists_every_fault_at_once_and_exits_with_1(tmp_path):
    (tmp_path / "gateway.toml").write_text(
        f'device = "a"\n[mqtt]\nurl = "mqtt://127.0.0.1:{free_port()}"\n'
        '[sensors.adc]\nspi_bus = 99\n[sensors.ecg]\ntype = "ad8232"\n'
        f'[sensors.pressure]\ntype = "serial"\nport = "{tmp_path}/tty"\n'
    )
    status, output = finished(tmp_path, "doctor", "--json", cwd=tmp_path)
    checks = [json.loads(line) for line in output.splitlines()[1:]]
    assert status == 1
    assert [check["name"] for check in checks if check["result"] == "fail"] == ["broker", "ecg", "pressure"]
