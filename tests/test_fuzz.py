"""Every parser but those of recordings, which have a file of their own, on seeded damage and under a cap.

Each input is used, or refused in the parser's own way. Both must happen, or the damage proves nothing.
"""

import base64
import json
import os
import random
import re
from contextlib import closing

import msgspec
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from pulsegate.common.errors import InputError
from pulsegate.gateway.config import load_config
from pulsegate.gateway.config_template import render_config
from pulsegate.gateway.control.gate import CommandGate
from pulsegate.gateway.journal import Journal
from pulsegate.gateway.lora.config import RadioConfig
from pulsegate.gateway.lora.drivers import make_transceiver
from pulsegate.gateway.lora.packets import DeviceKey, PacketError, read_header
from pulsegate.gateway.lora.radios.base import NotSent, Outcome, RadioContext, RadioError
from pulsegate.gateway.monitor import Models, Monitor, MonitorSettings, load_models
from pulsegate.gateway.protocol.commands import ChangeSettings, Resend, StreamLive
from pulsegate.gateway.protocol.lora_frame import FrameError, StatusFrame, decode_frame, encode_frame
from pulsegate.gateway.protocol.signing import SIGNATURE_CONTEXT, Order, SignedOrder, public_key_text
from pulsegate.gateway.risk import Profile
from pulsegate.gateway.risk.rules import DEFAULT_RULES_FILE, load_rules
from pulsegate.gateway.service import monitor_settings
from pulsegate.hub.config import load_config as load_hub_config
from pulsegate.hub.ingest.arrivals import Delivery, Refusal, read_delivery
from pulsegate.models.tables.dataset import load_dataset
from pulsegate.sensors.buses import SensorError
from pulsegate.sensors.chunks import Pressure, Tick, Waveform
from pulsegate.sensors.config import SerialEcgConfig
from pulsegate.sensors.drivers import reports
from pulsegate.sensors.drivers.cuff import SerialCuff, why_impossible
from pulsegate.sensors.drivers.serial_ecg import SerialEcg
from pulsegate.sensors.typed_pressure import parse_pressure
from pulsegate.sensors.wiring import devices
from pulsegate.simulators.board import VirtualClock
from pulsegate.simulators.chips.serial import SerialDevice
from pulsegate.simulators.patient import VirtualPatient
from pulsegate.simulators.radios.air import Air
from pulsegate.simulators.radios.rylr import EmulatedRylr
from tests.support import bundles, drafts
from tests.support.fuzz import capped, damaged, spoiled
from tests.support.lora import DEV_EUI, KEY, MODEMS, lorawan_device
from tests.support.tables import patients

EFFORT = int(os.environ.get("PULSEGATE_FUZZ", "1"))
"""How many times as many inputs to try."""
FRAME = encode_frame(StatusFrame(level=1, reason="af", heart_rate_bpm=112))


def fuzz(attempt, count, refusal=InputError):
    """`attempt` takes a seeded generator. It refuses by raising `refusal`, or by returning False."""
    outcomes = set()
    for seed in range(count * EFFORT):
        try:
            with capped():
                outcomes.add(attempt(random.Random(seed)) is not False)
        except refusal as error:
            assert str(error)
            outcomes.add(False)
        except Exception as error:
            error.add_note(f"with seed {seed}")
            raise
    assert outcomes == {True, False}


def written(path, data):
    path.write_bytes(data)
    return path


def run_monitor(settings, models=None, signals=(), chunks=(), seconds=50):
    monitor = Monitor(frozenset(signals), models or Models(), settings)
    for chunk in (Pressure(1.0, 150.0, 95.0), *chunks, Tick(seconds)):
        msgspec.json.encode(monitor.push(chunk))


def test_gateway_config(tmp_path):
    sensors = {"ecg": "ad8232", "pulse": "max30102", "pressure": "mpx5050"}
    parts = render_config("bed-1", "mqtts://127.0.0.1", False, "mcp3008", sensors, False).split("\n\n")
    text = "\n\n".join(part for part in parts if not re.search(r"# \[sensors\.(ecg|pulse|pressure)", part))
    sound = re.sub(r"^# (?=\[|\w+ = )", "", text, flags=re.MULTILINE).encode()

    def attempt(rng):
        config = load_config(written(tmp_path / "gateway.toml", spoiled(sound, rng)))
        devices(config.sensors)
        run_monitor(monitor_settings(msgspec.structs.replace(config, rules_file=None)), seconds=10)

    fuzz(attempt, 200)


def test_hub_config(tmp_path):
    sound = b"""listen = "127.0.0.1:8080"\npublic_url = "https://hub.example"\nretention_days = 30
        [mqtt]\nurl = "mqtt://127.0.0.1:1"\n[[lorawan]]\nurl = "mqtts://127.0.0.1:2"\nusername = "pilot"
        [notify]\nurls = ["json://127.0.0.1:3"]\nescalate_after_s = 60\n[enrol]\nca_file = "ca.crt"\n"""
    path = tmp_path / "hub.toml"
    fuzz(lambda rng: load_hub_config(written(path, spoiled(sound, rng)), None, None, None).page_url, 150)


def test_rules(tmp_path):
    sound = re.sub(rb'(?<=value = )"\w+"', b'"systolic_mmhg"', DEFAULT_RULES_FILE.read_bytes())

    def attempt(rng):
        rules = load_rules(written(tmp_path / "rules.toml", spoiled(sound, rng)))
        run_monitor(MonitorSettings(rules=rules), seconds=200)

    fuzz(attempt, 200)


@pytest.mark.parametrize("name", ["mfo-tcnn", "eho-rbm", "background"])
def test_bundles(tmp_path, name):
    sound, settings = bundles.shipped(name), MonitorSettings(profile=Profile(age_years=60, sex="male"))
    ecg = Waveform("ecg", 0.0, 250.0, VirtualPatient().take(7).ecg_mv)
    (tmp_path / name).mkdir()

    def attempt(rng):
        victim = rng.choice(["manifest.json", rng.choice(sorted(sound))])
        files = sound | {victim: (spoiled if victim == "manifest.json" else damaged)(sound[victim], rng)}
        if rng.random() < 0.1:  # A control, since hardly any damage leaves a bundle usable.
            files = sound
        for file_name, data in files.items():
            written(tmp_path / name / file_name, data)
        run_monitor(settings, load_models(tmp_path), ["ecg"], [ecg], seconds=7)

    fuzz(attempt, 40)


def test_tables(tmp_path):
    sound = patients(40).to_csv(index=False).encode()
    fuzz(lambda rng: load_dataset([written(tmp_path / "t.csv", damaged(sound, rng, (60, 10**6)))]), 80)


def test_commands_open_and_signed():
    key = Ed25519PrivateKey.from_private_bytes(bytes(32))
    commands = [Resend("s", 1, 5), StreamLive(30), ChangeSettings(1, {"tachycardia_bpm": 150}, {})]

    def attempt(rng):
        gate, command = CommandGate("bed-1", public_key_text(key), lambda: 0.0), rng.choice(commands)
        payload = spoiled(msgspec.json.encode(command), rng)
        if rng.random() < 0.5:  # Signed after the damage, so that it reaches the parser.
            order = Order(id="1", device="bed-1", challenge="CHALLENGE", body=command)
            text = spoiled(msgspec.json.encode(order), rng).replace(b"CHALLENGE", gate.challenge.encode())
            payload = msgspec.json.encode(SignedOrder(key.sign(SIGNATURE_CONTEXT + text), msgspec.Raw(text)))
        return gate.admit(payload) is not None

    fuzz(attempt, 400, refusal=())


def test_what_the_hub_hears(tmp_path):
    with Journal(tmp_path, "bed-1", "live") as journal:
        journal.append(drafts.drafts(drafts.risk(), drafts.vitals(), drafts.alarm(), drafts.strip()))
        sound = [(f"pulsegate/v1/bed-1/{entry.topic}", entry.payload) for entry in journal.pending(4)]
    data, time = base64.b64encode(FRAME).decode(), drafts.START.isoformat()
    things = {"end_device_ids": {"dev_eui": DEV_EUI}, "received_at": time}
    things["uplink_message"] = {"f_port": 2, "frm_payload": data, "rx_metadata": [{"rssi": -90}]}
    chirp = {"deviceInfo": {"devEui": DEV_EUI}, "time": time, "fPort": 2, "data": data}
    sound.append(("v3/pilot/devices/x/up", json.dumps(things).encode()))
    sound.append(("application/1/device/x/event/up", json.dumps(chirp).encode()))

    def attempt(rng):
        topic, payload = rng.choice(sound)
        arrival = read_delivery(Delivery(topic, spoiled(payload, rng), False, 0.0))
        return arrival is not None and not isinstance(arrival.content, Refusal)

    fuzz(attempt, 600, refusal=())


def test_lora_frames_and_packets():
    key = DeviceKey("bed-1", KEY)

    def attempt(rng):
        packet = key.seal(
            rng.choice([rng.randbytes(len(FRAME)), damaged(FRAME, rng)[:200]]), 7, confirmed=True
        )
        packet = rng.choice([packet, damaged(packet, rng)])
        read_header(packet)
        frame = decode_frame(key.unseal(packet))
        assert decode_frame(encode_frame(frame)) == frame

    fuzz(attempt, 400, refusal=(PacketError, FrameError))


@pytest.mark.parametrize("radio", MODEMS)
def test_lines_from_a_lorawan_modem(tmp_path, radio):
    with lorawan_device(tmp_path, radio) as device:
        device.run(60)

        def attempt(rng):
            # Each line is also followed by its sound form, so that nothing waits for a timeout.
            device.modem.garble = lambda line: damaged(line, rng)[:700] + b"\r\n" + line
            device.network.answers = rng.random() < 0.5
            device.clock.now_s += rng.choice([0, 600])
            return device.uplink.send(FRAME, confirmed=True) is Outcome.DONE

        fuzz(attempt, 60, refusal=(RadioError, NotSent))


def test_lines_from_a_point_to_point_modem():
    with EmulatedRylr(Air(), "rylr896") as modem:
        config = RadioConfig(radio="rylr896", region="EU868", port=modem.port)
        with closing(make_transceiver(config, None, RadioContext())) as radio:
            radio.open()

            def attempt(rng):
                modem.say(
                    damaged(b"+RCV=0,8,cHVsc2Uh,-80,9", rng)[:700].decode("latin-1"), "+RCV=0,4,ZW5k,0,0"
                )
                packets = list(iter(lambda: radio.receive(30).packet, b"end"))
                return any(packets)

            fuzz(attempt, 200, refusal=())


def polled(driver_for, lines):
    """The reports of a serial driver that gets these lines, one each 40 ms."""
    clock = VirtualClock()
    port = SerialDevice(((0.04 * number, line) for number, line in enumerate(lines, 1)), 9600, clock)
    driver, found = driver_for(port), []
    while clock.now_s() < 0.04 * len(lines) + 1.5:
        clock.sleep(driver.due_s - clock.now_s())
        found += driver.poll(clock.now_s())
    return found


def test_lines_from_an_arduino():
    def attempt(rng):
        lines = [b"512\r\n" * 10] * 40
        for at in rng.sample(range(len(lines)), rng.choice([1, 5, 40])):
            lines[at] = damaged(lines[at], rng)
        config = SerialEcgConfig(port="port", adc_bits=10)
        found = polled(lambda port: SerialEcg(port, config, 250, 0.0), lines)
        blocks = [report for report in found if not isinstance(report, reports.Note)]
        for block in blocks:
            assert all(
                fault or 0 <= count <= 1024 for count, fault in zip(block.samples, block.faults, strict=True)
            )
        return not any(any(block.faults) for block in blocks)

    fuzz(attempt, 100, refusal=SensorError)


def test_lines_from_a_cuff():
    def attempt(rng):
        found = polled(lambda port: SerialCuff(port, 0.0), [damaged(b"129, 081, 072\r\n", rng)])
        readings = [each for each in found if not isinstance(each, reports.Refusal)]
        assert not any(why_impossible(each.systolic_mmhg, each.diastolic_mmhg) for each in readings)
        return bool(readings)

    fuzz(attempt, 300, refusal=())


def test_a_typed_pressure():
    fuzz(lambda rng: parse_pressure(damaged(b"120/80 mmHg", rng).decode(errors="replace")), 300)
