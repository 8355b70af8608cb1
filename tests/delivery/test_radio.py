"""Alarms by LoRaWAN, and one page for an event that comes by two ways."""

import pytest

from pulsegate.gateway.lora import planner
from pulsegate.gateway.lora.config import LoraConfig
from pulsegate.gateway.protocol.lora_frame import StatusFrame, decode_frame, encode_frame
from pulsegate.hub.enrolment import enrol
from pulsegate.hub.state import HubState
from tests.support.lora import DEV_EUI, write_key
from tests.support.mosquitto import wait_until
from tests.support.network_server import network_server, uplink_message
from tests.support.relay import Relay

HOUR_S = 3600


@pytest.fixture(autouse=True)
def enrolled(pilot, tmp_path, monkeypatch):
    monkeypatch.setattr(planner, "FIRST_REPEAT_S", 1)
    with HubState(pilot.state_dir, pilot.config) as state:
        enrol(state, "home-1", tmp_path / "out", "test", dev_eui=DEV_EUI)


@pytest.fixture
def broadband(pilot):
    with Relay(pilot.broker.port) as relay:
        relay.state = "cut"
        yield relay


def radio(modem, tmp_path):
    return LoraConfig(
        radio="rak3172", region="EU868", port=modem.port, key_file=write_key(tmp_path), dev_eui=DEV_EUI
    )


def alarm_frames(modem):
    return [frame for up in modem.network.uplinks if (frame := decode_frame(up.payload)).alarm]


@pytest.mark.parametrize("server", ["things", "chirpstack"])
def test_an_alarm_that_the_network_took_while_the_hub_was_away_is_paged(pilot, tmp_path, broadband, server):
    with (
        network_server(pilot.broker.config, server) as modem,
        pilot.scripted(url=broadband.url, lora=radio(modem, tmp_path)) as device,
    ):
        device.raise_alarm()
        device.clear_alarms()
        wait_until(lambda: len(alarm_frames(modem)) >= 2)
        with pilot.hub():
            assert pilot.pages(1) == ["HIGH home-1: No heartbeat for 4 s"]
            wait_until(lambda: device.daemon.status().lora.get("receipts"), 120)
            assert len(pilot.settled_pages()) == len(pilot.alarms()) == 1


@pytest.mark.parametrize("then", ["the clock stays slow", "the clock is set", "the device restarts"])
def test_alarms_by_lora_do_not_page_again_when_mqtt_returns(pilot, tmp_path, broadband, then):
    def start():
        return pilot.scripted(
            url=broadband.url, lora=radio(modem, tmp_path), clock_error_s=-HOUR_S, is_synced=False
        )

    def check(device):
        broadband.state = "open"
        wait_until(lambda: [alarm["origin"] for alarm in pilot.alarms()] == ["mqtt", "mqtt"])
        pilot.wait_until_whole(device.journal)
        assert len(pilot.settled_pages()) == 2

    with pilot.hub(), network_server(pilot.broker.config) as modem:
        with start() as device:
            for count in (1, 2):
                device.raise_alarm()
                pilot.pages(count)
                device.clear_alarms()
                wait_until(lambda: not device.journal.open_alarms)
            if then != "the device restarts":
                device.set_clock(-HOUR_S if then == "the clock stays slow" else 0)
                check(device)
        if then == "the device restarts":
            with start() as device:
                check(device)


def test_a_lora_alarm_heard_an_hour_late_is_not_taken_for_an_acknowledged_one(pilot):
    device = pilot.speaker()
    pilot.clock_error_s = -HOUR_S - 400
    with pilot.hub() as hub:
        pilot.publish(device.alarm(ago_s=HOUR_S + 400))
        pilot.pages(1)
        pilot.acknowledge(wait_until(pilot.alarms)[0])
        wait_until(lambda: hub.desk.register.by_id[1].acknowledged_by)  # Or the hour would escalate it.
        pilot.clock_error_s = 0
        frame = StatusFrame(level=2, reason="vt_vf", alarm=True, counter=5, age_s=HOUR_S + 100)
        pilot.publish(*[uplink_message("chirpstack", encode_frame(frame))] * 2)
        assert [title[:3] for title in pilot.settled_pages()] == ["HIG", "OLD"]


@pytest.mark.parametrize("stand_in_after_s", [0, 300])
def test_an_alarm_that_comes_after_its_stand_in_does_not_page_again(pilot, stand_in_after_s):
    device = pilot.speaker()
    earlier = [device.alarm(id="earlier", ago_s=2000), device.alarm("cleared", id="earlier", ago_s=1990)]
    late = device.alarm(ago_s=stand_in_after_s)
    with pilot.hub():
        pilot.publish(device.risk(2, "vt_vf"))
        pilot.pages(1)
        (stand_in,) = wait_until(pilot.alarms)
        pilot.publish(*earlier, late)
        assert [title[:3] for title in pilot.settled_pages()] == ["HIG", "OLD"]
        wait_until(lambda: len(pilot.alarms(origin="mqtt")) == len(pilot.alarms()) == 2)
        assert pilot.alarms(id=stand_in["id"])[0]["cleared"] is None


def test_a_low_by_lorawan_soon_becomes_the_last_known_level(pilot):
    with pilot.hub():
        pilot.publish(uplink_message("chirpstack", encode_frame(StatusFrame(level=0, interval_s=1500))))
        wait_until(lambda: pilot.person()["state"] == "low")
        assert pilot.person()["age_s"] < 60
        pilot.clock_error_s = 301
        person = pilot.person()
    assert (person["state"], person["level"], person["last_label"]) == ("unknown", None, "low")
    assert person["reasons"][0]["code"] == "between_reports"
