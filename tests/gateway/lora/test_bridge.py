"""`pulsegate lora-bridge` as a process, between an emulated RYLR998 and a real Mosquitto."""

import base64
import os
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack, closing, contextmanager

import msgspec
import pytest

from pulsegate.gateway.config import Config
from pulsegate.gateway.lora.config import LoraConfig
from pulsegate.gateway.lora.drivers import make_uplink
from pulsegate.gateway.lora.radios.base import Outcome, RadioContext
from pulsegate.gateway.lora.state import StateFile
from pulsegate.gateway.mqtt.config import MqttConfig
from pulsegate.gateway.protocol.commands import Resend
from pulsegate.gateway.protocol.lora_frame import StatusFrame, encode_frame
from pulsegate.gateway.service import open_gateway
from pulsegate.gateway.timeline import LiveTimeline
from pulsegate.simulators.radios.air import Air
from pulsegate.simulators.radios.rylr import EmulatedRylr
from pulsegate.simulators.rig import open_simulated
from tests.support.lora import KEY, write_key
from tests.support.mosquitto import Mosquitto, Subscriber, wait_until
from tests.support.systemd import NotifySocket

COMMAND = [sys.executable, "-m", "pulsegate.cli", "lora-bridge", "--config"]
CONFIG = """
state_dir = "bridge"
[radio]
radio = "rylr998"
region = "EU868"
port = "{port}"
[mqtt]
url = "{url}"
[devices]
pi1 = "lora.key"
pi2 = "lora.key"
"""


class Site:
    def __init__(self, folder, stack, broker_settings="allow_anonymous true"):
        self.folder, self._stack, self.air = folder, stack, Air()
        self.bridge_modem = stack.enter_context(EmulatedRylr(self.air))
        self.broker = Mosquitto(folder, broker_settings)
        stack.callback(self.broker.kill)
        self.key_file = write_key(folder)
        self.config_file = folder / "bridge.toml"
        self.config_file.write_text(CONFIG.format(port=self.bridge_modem.port, url=self.broker.url))

    @contextmanager
    def bridge(self):
        with NotifySocket(watchdog_s=30) as systemd, (self.folder / "bridge.log").open("a") as log:
            process = subprocess.Popen(
                [*COMMAND, self.config_file], env=os.environ | systemd.environment, stderr=log
            )
            process.systemd = systemd
            try:
                wait_until(lambda: "READY=1" in systemd.lines() or process.poll() is not None)
                assert process.poll() is None, self.log()
                yield process
            finally:
                process.kill()
                process.wait()

    def log(self):
        return (self.folder / "bridge.log").read_text()

    def lora_config(self):
        port = self._stack.enter_context(EmulatedRylr(self.air)).port
        return LoraConfig(radio="rylr998", region="EU868", port=port, key_file=self.key_file)

    def sender(self, name):
        """A function that sends an alarm until it is acknowledged."""
        file = StateFile(self.folder / f"{name}.json")
        uplink = make_uplink(self.lora_config(), name, file, None, RadioContext())
        self._stack.enter_context(closing(uplink)).open()

        def send(counter):
            frame = encode_frame(StatusFrame(level=2, reason="asystole", alarm=True, counter=counter))
            wait_until(lambda: uplink.send(frame, confirmed=True) is Outcome.DONE)

        return send


@pytest.fixture
def site(tmp_path):
    with ExitStack() as stack:
        yield Site(tmp_path, stack)


def wait_for_status(bridge, text):
    wait_until(lambda: any(text in line for line in bridge.systemd.lines()))


def test_what_was_acknowledged_outlives_a_kill_and_an_absent_broker_and_cannot_be_replayed(site):
    send = site.sender("pi1")
    with site.bridge():
        for counter in range(5):
            send(counter)
    recorded = site.air.log[0]
    with Subscriber(site.broker.start().config) as heard, site.bridge() as bridge:
        assert heard.wait_for("lora", counter=4)["rssi_dbm"] == -87
        reports = len(heard.on("lora"))
        for payload in (recorded.payload, b"hello, world", base64.b64encode(bytes(60))):
            site.air.transmit(None, payload, recorded.tuning)
        wait_for_status(bridge, "0 waiting, 1 replayed, 1 malformed, 1 oversized")
        bridge.send_signal(signal.SIGTERM)
        assert bridge.wait(30) == 0
        assert "WATCHDOG=1" in bridge.systemd.lines()
    assert {report["counter"] for report in heard.on("lora")} == set(range(5))
    assert len(heard.on("lora")) == reports
    assert {message.topic for message in heard.received} == {"pulsegate/v1/pi1/lora"}
    assert KEY.hex() not in site.log() and "asystole" not in site.log()


def test_a_refused_report_is_kept_and_holds_up_nobody_through_a_radio_restart(tmp_path):
    (acl := tmp_path / "acl").write_text("topic read #\ntopic write pulsegate/v1/pi2/lora\n")
    with ExitStack() as stack:
        site = Site(tmp_path, stack, f"allow_anonymous true\nacl_file {acl}")
        heard = stack.enter_context(Subscriber(site.broker.start().config))
        stack.enter_context(site.bridge())
        site.sender("pi1")(1)
        site.bridge_modem.reset()
        wait_until(lambda: "radio is back" in site.log() and "refuses pulsegate/v1/pi1/lora" in site.log())
        site.sender("pi2")(2)
        heard.wait_for("lora", device="pi2")
        acl.write_text("topic readwrite #\n")
        site.broker.process.send_signal(signal.SIGHUP)
        heard.wait_for("lora", device="pi1")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"rylr998"', '"wio-e5"', "LoRaWAN modem"),
        ('pi1 = "lora.key"', 'pi1 = "missing.key"', "missing.key"),
        ("pi1 =", '"pi/1" =', "pi/1"),
        ('port = "', 'port = "/nowhere', "check `port`"),
    ],
)
def test_a_bad_config_ends_with_one_line(site, old, new, cause):
    site.config_file.write_text(site.config_file.read_text().replace(old, new))
    result = subprocess.run([*COMMAND, site.config_file], capture_output=True, text=True)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert cause in result.stderr


@contextmanager
def running_gateway(config, scenario):
    with (
        closing(open_simulated(scenario, speed=10)) as source,
        open_gateway(config, source.signals, "simulated", LiveTimeline(speed=10)) as gateway,
    ):
        thread = threading.Thread(target=gateway.daemon.run, args=[source])
        thread.start()
        try:
            yield gateway.daemon
        finally:
            gateway.daemon.stop()
            thread.join()


def test_with_mqtt_down_an_alarm_arrives_by_lora_and_then_the_journal_fills_in(site, tmp_path):
    home_broker = Mosquitto(tmp_path)
    config = Config(
        device="pi1", state_dir=tmp_path, mqtt=MqttConfig(url=home_broker.url), lora=site.lora_config()
    )
    with (
        Subscriber(site.broker.start().config) as by_lora,
        site.bridge(),
        running_gateway(config, "asystole"),
    ):
        report = by_lora.wait_for("lora", alarm=True, level=2)
        assert (report["device"], report["reason"], report["source"]) == ("pi1", "asystole", "simulated")
        with home_broker, Subscriber(home_broker.config) as by_mqtt:
            status = wait_until(lambda: [each for each in by_mqtt.on("status") if each["last_seq"]])[0]
            # The gateway may have reconnected before this subscriber did, so it asks as a hub would.
            resend = Resend(stream=status["stream"], first_seq=1, last_seq=status["last_seq"])
            by_mqtt.connection.publish("pulsegate/v1/pi1/command", msgspec.json.encode(resend))

            def seqs():
                return {
                    each["seq"] for leaf in ("risk", "vitals", "alarm", "strip") for each in by_mqtt.on(leaf)
                }

            wait_until(lambda: seqs() >= set(range(1, status["last_seq"] + 1)))
            assert by_mqtt.wait_for("alarm", kind="asystole", state="raised")["level"] == 2
            wait_until(lambda: by_mqtt.on("status")[-1]["lora"].get("sent"))


def test_lora_alone_carries_an_alarm(site, tmp_path):
    config = Config(device="pi1", state_dir=tmp_path, lora=site.lora_config())
    with (
        Subscriber(site.broker.start().config) as heard,
        site.bridge(),
        running_gateway(config, "tachycardia") as daemon,
    ):
        report = heard.wait_for("lora", alarm=True, level=2)
        wait_until(lambda: daemon.status().lora.get("sent"))
    assert report["reason"] == "tachycardia"
    assert report["heart_rate_bpm"] > 120
