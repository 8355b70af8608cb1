"""A device and a LoRa bridge that are upgraded while they hold undelivered messages."""

import sys
from contextlib import ExitStack

import pytest

from pulsegate.simulators.radios.air import Air
from pulsegate.simulators.radios.rylr import EmulatedRylr
from tests.support.command import finished, started
from tests.support.mosquitto import Mosquitto, Subscriber, wait_until
from tests.support.released import copy_released, cut_to, released_json

GATEWAY = [sys.executable, "-m", "tests.support.emulated_gateway"]
UNDELIVERED = released_json("undelivered")
OPEN_ALARMS = {alarm["kind"]: alarm["id"] for alarm in UNDELIVERED["alarm"] if alarm["state"] == "raised"}


@pytest.fixture
def heard(broker):
    with Subscriber(broker.config) as subscriber:
        yield subscriber


@pytest.fixture
def installed(tmp_path):
    """Copies a released folder, and points its config at a broker and an emulated radio."""
    air = Air()

    def install(name, url):
        config = copy_released(name, tmp_path) / f"{name}.toml"
        port = radios.enter_context(EmulatedRylr(air)).port
        config.write_text(
            config.read_text().replace("mqtt://127.0.0.1:1883", url).replace("/dev/serial0", port)
        )
        return config

    with ExitStack() as radios:
        yield install


def test_the_journal_delivers_every_message(tmp_path, broker, heard):
    state = copy_released("gateway", tmp_path) / "state"
    status, output = finished(tmp_path, "flush", "--state", state, "--broker", broker.url)
    assert status == 0, output
    for leaf in ("risk", "vitals", "alarm", "strip"):
        released = {message["seq"]: message for message in UNDELIVERED[leaf]}
        for seq, message in released.items():
            assert cut_to(heard.wait_for(leaf, seq=seq), message) == message
        assert {message["seq"] for message in heard.on(leaf)} == set(released)


def test_the_daemon_carries_on_with_alarms_history_settings_and_models(tmp_path, broker, heard, installed):
    last = max(UNDELIVERED["risk"] + UNDELIVERED["vitals"], key=lambda message: message["seq"])
    with started(tmp_path, installed("gateway", broker.url), command=GATEWAY):
        status = heard.wait_for("status", state="online")
        risks = wait_until(lambda: [risk for risk in heard.on("risk") if risk["stream"] == status["stream"]])
    assert set(OPEN_ALARMS) == {"asystole", "pressure_severe", "pressure_far_over_limit"}
    assert (status["earlier_streams"], risks[0]["level"]) == ({last["stream"]: last["seq"]}, 2)
    assert set(risks[0]["reasons"]) >= set(OPEN_ALARMS)
    assert all(
        OPEN_ALARMS[alarm["kind"]] == alarm["id"] for alarm in heard.on("alarm") if alarm["level"] == 2
    )

    control = status["control"]
    limits = {
        "heart_rate_high_bpm": 130,
        "bradycardia_bpm": 40,
        "tachycardia_bpm": 140,
        "spo2_severe_percent": 90,
    }
    assert control["limits"].items() >= limits.items()
    assert control["profile"].items() >= {"age_years": 67, "sex": "female", "smoker": False}.items()
    assert (control["settings_revision"], status["versions"]["eho-rbm"]) == (2, "rolled-out")
    assert "journal" not in status["problems"]


def test_the_bridge_delivers_its_reports_and_takes_the_alarm_that_waited(tmp_path, broker, heard, installed):
    with started(tmp_path, "lora-bridge", "--config", installed("bridge", broker.url)):
        for report in UNDELIVERED["lora"]:
            assert cut_to(heard.wait_for("lora", counter=report["counter"]), report) == report
        absent_broker = Mosquitto(tmp_path)
        with started(tmp_path, installed("gateway", absent_broker.url), command=GATEWAY):
            # The bridge would drop it as a replay if the device had forgotten its packet counter.
            waited = heard.wait_for("lora", counter=3)
    assert (waited["reason"], waited["alarm"], waited["systolic_mmhg"]) == ("asystole", True, 195)
