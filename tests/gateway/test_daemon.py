"""The daemon in this process: emulated chips, the real Monitor, journal and link, and a real broker."""

import json
import math
import threading
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime, timedelta
from itertools import groupby, pairwise

import pytest
from msgspec.structs import replace

from pulsegate.gateway.config import Config
from pulsegate.gateway.control.config import ControlConfig
from pulsegate.gateway.journal import Journal, JournalConfig
from pulsegate.gateway.mqtt.config import MqttConfig
from pulsegate.gateway.part import Part
from pulsegate.gateway.protocol import wire
from pulsegate.gateway.protocol.commands import Acknowledge, ChangeSettings
from pulsegate.gateway.protocol.messages import Alarm, Risk, Vitals
from pulsegate.gateway.protocol.signing import create_signing_key, public_key_text, sign_command
from pulsegate.gateway.service import open_gateway
from pulsegate.gateway.timeline import LiveTimeline
from pulsegate.simulators.rig import open_simulated
from pulsegate.simulators.scenarios import Phase, Scenario
from tests.support.drafts import START, routine
from tests.support.mosquitto import Subscriber, wait_until

COMMAND_TOPIC = "pulsegate/v1/bed-1/command"


@pytest.fixture
def offline(tmp_path):
    return Config(device="bed-1", state_dir=tmp_path / "state")


@pytest.fixture
def heard(broker):
    with Subscriber(broker.config, "#") as heard:
        yield heard


@pytest.fixture
def key(tmp_path):
    return create_signing_key(tmp_path / "hub.key")


@pytest.fixture
def online(offline, broker, key):
    return replace(offline, mqtt=MqttConfig(url=broker.url), control=ControlConfig(public_key_text(key)))


@pytest.fixture
def order(heard, key):
    def order(command, id):
        challenge = heard.wait_for("status", state="online")["control"]["challenge"]
        heard.connection.publish(
            COMMAND_TOPIC, sign_command(key, command, device="bed-1", challenge=challenge, id=id)
        )

    return order


@contextmanager
def running(config, scenario):
    with ExitStack() as stack:
        source = stack.enter_context(closing(open_simulated(scenario, speed=30)))
        gateway = stack.enter_context(open_gateway(config, source.signals, "live", LiveTimeline(30)))
        thread = threading.Thread(target=gateway.daemon.run, args=[source])
        thread.start()
        stack.callback(thread.join)
        stack.callback(gateway.daemon.stop)
        yield gateway


def run_through(config, scenario, seconds, timeline=None, parts=()):
    with (
        closing(open_simulated(scenario, speed=math.inf, seconds=seconds)) as source,
        open_gateway(config, source.signals, "live", timeline or LiveTimeline(), parts) as gateway,
    ):
        gateway.daemon.run(source)
    return gateway.daemon


def take_journalled(config):
    with Journal(config.state_dir, config.device, "live") as journal:
        entries = sorted(journal.pending(10_000), key=lambda entry: entry.seq)
        journal.mark_delivered(entries)
    return [wire.decode(entry.topic, entry.payload) for entry in entries]


def bodies(messages, kind):
    return [body for _, body in messages if isinstance(body, kind)]


def test_a_restart_never_clears_an_alarm_and_a_usable_signal_does(offline):
    run_through(offline, "asystole", 30)
    (raised,) = [alarm for alarm in bodies(take_journalled(offline), Alarm) if alarm.kind == "asystole"]

    run_through(offline, Phase(leads_off=True, finger_on=False), 30)
    blind = take_journalled(offline)
    assert {risk.level for risk in bodies(blind, Risk)} == {2}
    assert (raised.id, "cleared") not in {(alarm.id, alarm.state) for alarm in bodies(blind, Alarm)}

    run_through(offline, Scenario((Phase(), Phase(start_s=60, rhythm="asystole"))), 70)
    alarms = [alarm for alarm in bodies(take_journalled(offline), Alarm) if alarm.kind == "asystole"]
    assert [(alarm.id == raised.id, alarm.state) for alarm in alarms] == [
        (True, "cleared"),
        (False, "raised"),
    ]


def test_clock_steps_change_only_the_dates_and_unsynced_ones_are_flagged(offline):
    class SteppingClock(Part):
        def start(self, daemon):
            self.daemon = daemon

        def now(self):
            signal_s = self.daemon.signal_s
            return START + timedelta(seconds=signal_s, hours=-(signal_s > 25), days=14 * (signal_s > 45))

    config, clock = replace(offline, journal=JournalConfig(max_age_days=1)), SteppingClock()
    run_through(config, "af", 80, LiveTimeline(1, clock.now, lambda: clock.daemon.signal_s > 45), [clock])
    stepped = take_journalled(config)
    run_through(config := replace(config, device="steady"), "af", 80)
    steady = take_journalled(config)

    assert (bodies(stepped, Risk), bodies(stepped, Vitals)) == (bodies(steady, Risk), bodies(steady, Vitals))
    envelopes = [envelope for envelope, _ in stepped]
    jumps = [
        round((later.time - earlier.time) / timedelta(hours=1)) for earlier, later in pairwise(envelopes)
    ]
    assert [jump for jump in jumps if jump] == [-1, 14 * 24]
    assert all(envelope.time_synced == (envelope.time > START + timedelta(days=1)) for envelope in envelopes)


def test_a_failing_part_stops_no_alarm_and_is_reported_once(offline, caplog):
    class Broken(Part):
        def on_chunk(self, chunk):
            raise OSError("the LED has fallen out")

    daemon = run_through(offline, "asystole", 30, parts=[Broken()])
    assert "asystole" in {alarm.kind for alarm in bodies(take_journalled(offline), Alarm)}
    assert "OSError" in daemon.status().problems["Broken"]
    assert caplog.text.count("Broken failed") == 1


def test_a_failure_that_has_passed_leaves_the_status(offline):
    class Stumbling(Part):
        def start(self, daemon):
            self.daemon, self.has_stumbled = daemon, False

        def on_chunk(self, chunk):
            if not self.has_stumbled:
                self.has_stumbled = True
                raise OSError("the card is busy")

    assert "Stumbling" in run_through(offline, "normal", 20, parts=[Stumbling()]).status().problems
    assert run_through(offline, "normal", 125, parts=[Stumbling()]).status().problems == {}


@pytest.mark.parametrize("stored", ["whole", "absent", "damaged", "newer"])
def test_a_restart_carries_on_with_whatever_the_state_folder_holds(offline, stored):
    fast = Phase(rate_bpm=130)
    run_through(offline, fast, 50)
    (raised,) = [
        alarm for alarm in bodies(take_journalled(offline), Alarm) if alarm.kind == "heart_rate_high"
    ]
    (path,) = offline.state_dir.glob("monitor-*.json")
    if stored == "absent":
        path.unlink()
    elif stored != "whole":
        text = path.read_text()
        path.write_text(text[:40] if stored == "damaged" else text.replace('version":1', 'version":2'))

    run_through(offline, Scenario((fast, Phase(start_s=40))), 110)
    after = take_journalled(offline)
    (cleared,) = [alarm for alarm in bodies(after, Alarm) if alarm.kind == "heart_rate_high"]
    assert (cleared.id, cleared.state) == (raised.id, "cleared")
    assert [level for level, _ in groupby(risk.level for risk in bodies(after, Risk))] == [1, 0]
    assert (cleared.onset_offset_s < -100) == (stored == "whole")


def test_status_names_sensors_and_versions_and_ends_offline(online, broker, heard):
    with running(online, "normal"):
        heard.wait_for("risk", level=0)
    last = heard.wait_for("status", state="offline")
    assert last["last_seq"] - last["backlog"] <= max(
        message["seq"] for message in heard.on("risk") + heard.on("vitals")
    )
    assert {"pulsegate", "mfo-tcnn", "eho-rbm"} <= last["versions"].keys()
    assert {last["sensors"][name]["state"] for name in ("ecg", "pulse", "pressure", "ultrasonic")} == {"ok"}
    assert abs(datetime.fromisoformat(last["time"]) - datetime.now(UTC)) < timedelta(minutes=5)
    with Subscriber(broker.config) as late:
        assert late.wait_for("status") == last


def test_a_signed_acknowledgement_is_journalled_and_other_payloads_are_counted(online, heard, order):
    with running(online, "asystole"):
        alarm_id = heard.wait_for("alarm", kind="asystole")["id"]
        unsigned = json.dumps({"command": "acknowledge", "alarm_id": alarm_id}).encode()
        for payload in (unsigned, b"\xff", b" " * 2**22):
            heard.connection.publish(COMMAND_TOPIC, payload)
        counts = {"unsigned": 1, "malformed": 1, "oversized": 1}
        wait_until(lambda: heard.on("status")[-1]["control"]["dropped_commands"] == counts)
        assert "acknowledged" not in {alarm["state"] for alarm in heard.on("alarm")}
        order(Acknowledge(alarm_id=alarm_id), "one")
        assert heard.wait_for("alarm", state="acknowledged")["id"] == alarm_id


def test_the_same_settings_ten_times_change_nothing_more_and_spare_the_backlog(online, heard, order):
    with Journal(online.state_dir, "bed-1", "live") as journal:
        journal.append(routine(500))
        stream, _ = journal.position
    with running(online, "normal") as gateway:
        for repeat in range(10):
            order(ChangeSettings(revision=1, limits={"heart_rate_high_bpm": 55}), f"repeat-{repeat}")
        wait_until(lambda: len(heard.on("status")[-1]["control"]["results"]) == 10)
        heard.wait_for("risk", reasons=["heart_rate_high"])
        wait_until(lambda: gateway.mqtt.journal.backlog == 0)
    heard.wait_for("status", state="offline")
    seqs = [each["seq"] for each in heard.on("risk") + heard.on("vitals") if each["stream"] == stream]
    assert sorted(seqs)[:500] == list(range(1, 501))  # The last one may come again, to mark the stream's end.
    assert [alarm["state"] for alarm in heard.on("alarm")] in ([], ["raised"])
    assert {result["outcome"] for result in heard.on("status")[-1]["control"]["results"]} == {"done"}


def test_the_ecg_streams_only_on_request_and_for_the_time_asked(online, heard):
    with running(online, "normal"):
        heard.wait_for("risk", level=0)
        assert not heard.on("live")
        heard.connection.publish(COMMAND_TOPIC, b'{"command": "live", "seconds": 1}')
        first = heard.wait_for("live")
        wait_until(lambda: 10 * len(heard.on("vitals")) > heard.on("live")[-1]["start_s"] + 40)
    assert first["rate_hz"] == 250
    millivolts = [sample * first["mv_per_unit"] for live in heard.on("live") for sample in live["samples"]]
    assert 0.5 < max(millivolts) - min(millivolts) < 3


def test_home_assistant_finds_the_device_again_and_each_entity_has_its_value(online, heard):
    with running(replace(online, mqtt=replace(online.mqtt, home_assistant=True)), "normal"):
        discovery = heard.wait_for("device/pulsegate_bed-1/config")
        state = heard.wait_for("home_assistant", risk="low")
        heard.connection.publish("homeassistant/status", b'"online"')
        wait_until(lambda: len(heard.on("config")) == 2)
    assert discovery["state_topic"] == "pulsegate/v1/bed-1/home_assistant"
    assert heard.on("home_assistant")[0]["risk"] is None
    templates = {entity["value_template"] for entity in discovery["components"].values()}
    assert templates == {"{{ value_json." + name + " }}" for name in state}
