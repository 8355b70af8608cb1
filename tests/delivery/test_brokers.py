"""A broker that is away, flooded, or throws messages away without saying so."""

import re
import signal
import subprocess
from contextlib import ExitStack

import pytest
from sqlalchemy import func, select

from pulsegate.hub.store.schema import alarms, messages
from tests.support.mosquitto import Mosquitto, Subscriber, wait_until
from tests.support.relay import Relay


@pytest.fixture
def acl(tmp_path):
    (path := tmp_path / "acl").write_text("topic readwrite #\n")
    return path


@pytest.fixture
def broker(tmp_path, acl):
    with Mosquitto(tmp_path, f"allow_anonymous true\nacl_file {acl}") as running:
        yield running


def count_in(title):
    return int(found[1]) if (found := re.match(r"(\d+) HIGH", title)) else 1


def test_another_persons_alarm_is_paged_before_a_flood_is_stored_and_the_flood_arrives_whole(pilot):
    count_stored = select(func.count()).select_from(messages).where(messages.c.topic == "alarm")
    flooder = pilot.speaker("faulty")
    flood = [flooder.alarm(kind="tachycardia", id=str(number)) for number in range(5000)]
    with pilot.hub() as hub, pilot.scripted() as device:
        with pilot.state.database.write():  # Storing is slower than the flood: it stands still.
            pilot.publish(*flood)
            wait_until(lambda: hub.backlog > 2500)
            device.raise_alarm("vt_vf")
            assert pilot.pages(1, "home-1") == ["HIGH home-1: Ventricular tachycardia or fibrillation"]
        wait_until(lambda: pilot.rows(count_stored)[0][0] == 5001)
        assert pilot.rows(select(func.count(alarms.c.id)))[0][0] == 5001
        wait_until(lambda: sum(map(count_in, pilot.pages(about="faulty"))) == 5000)
        assert len(pilot.pages(about="faulty")) < 12


def test_a_hub_that_returns_to_more_than_a_stock_broker_can_send_at_once_connects_and_stores(pilot):
    topic, payload = pilot.speaker("busy").vitals()
    flood = ["mosquitto_pub", "-p", str(pilot.broker.port), "-q", "1", "-t", topic, "-l"]
    with pilot.hub() as hub, pilot.state.database.write():
        subprocess.run(flood, input=(payload + b"\n") * 25_000, check=True)
        hub.connection.close()  # With nothing acknowledged.
    with pilot.hub() as hub, pilot.scripted() as device:
        wait_until(lambda: device.journal.position[1] > 4)
        pilot.wait_until_whole(device.journal)
        assert hub.problems() == []


def test_a_page_for_41_alarms_names_every_person(pilot):
    names = [f"home-{number:02}" for number in range(41)]
    pilot.phone.status = 503
    with pilot.hub() as hub:
        pilot.publish(*(pilot.speaker(name).alarm() for name in names))
        wait_until(lambda: hub.pager.count_failing() == 41)
    pilot.phone.status = 200
    with pilot.hub():
        assert pilot.settled_pages() == ["41 HIGH alarms"]
    assert sorted(re.findall(r"home-\d+", pilot.phone.received[0]["message"])) == names


def test_a_broker_outage_is_one_page_that_names_the_broker(pilot):
    pilot.set(silent_after_s=12)
    with ExitStack() as devices, pilot.hub():
        for number in range(3):
            devices.enter_context(pilot.scripted(f"home-{number}"))
        with pilot.scripted("dies"):
            wait_until(lambda: pilot.api.get("people").json()["counts"]["low"] == 4)
            pilot.broker.kill()
        assert f"broker at 127.0.0.1:{pilot.broker.port}" in pilot.pages(1, "")[0]
        assert not pilot.is_healthy()
        wait_until(lambda: pilot.api.get("people").json()["counts"]["silent"] == 4)
        pilot.broker.start()
        pilot.pages(1, "silent")
        assert pilot.settled_pages("")[1:] == ["dies: The device has gone silent"]


def test_what_an_acl_denies_under_the_fall_back_to_3_1_1_is_not_given_up(pilot, acl):
    def allow(rules):
        acl.write_text(rules)
        reloads = pilot.broker.log_file.read_text().count("Reloading")
        pilot.broker.process.send_signal(signal.SIGHUP)
        wait_until(lambda: pilot.broker.log_file.read_text().count("Reloading") > reloads)

    allow("topic readwrite #\ntopic deny pulsegate/v1/home-1/#\n")
    with Relay(pilot.broker.port, refuses_version_5=True) as old_broker, pilot.hub():
        with pilot.scripted(url=old_broker.url) as device:
            device.raise_alarm()
            device.clear_alarms()
            wait_until(lambda: "home-1/alarm" in (device.mqtt.trouble or ""))
            assert (device.mqtt.sender.deliveries, device.mqtt.has_delivered_alarms()) == (0, False)
        with pilot.scripted(url=old_broker.url) as device:
            wait_until(lambda: "home-1/alarm" in (device.mqtt.trouble or ""))
            allow("topic readwrite #\n")
            wait_until(lambda: device.journal.backlog == 0 and device.mqtt.is_up())
            pilot.wait_until_whole(device.journal)
        assert len(pilot.settled_pages()) == 1


def test_an_acl_that_allows_no_reading_holds_up_nothing_under_the_fall_back(tmp_path, pilot):
    (acl := tmp_path / "write-only").write_text("topic write #\nuser listener\ntopic read #\n")
    with (
        Mosquitto(tmp_path, f"allow_anonymous true\nacl_file {acl}") as broker,
        Relay(broker.port, refuses_version_5=True) as old_broker,
        Subscriber(type(broker.config)(url=broker.url, username="listener")) as heard,
        pilot.scripted(url=old_broker.url) as device,
    ):
        device.set_rate(100)
        wait_until(lambda: device.journal.position[1] > 60)
        device.set_rate(0)
        wait_until(
            lambda: {each["seq"] for each in heard.on("risk") + heard.on("vitals")} >= set(range(1, 61))
        )
        assert device.journal.backlog > 60
        assert 'protocol = "3.1.1"' in device.mqtt.trouble
