"""The hub's clock or a device's is wrong, or is set, or the daemon falls behind."""

import signal
import sys
import time
from datetime import datetime
from itertools import pairwise

import pytest
from sqlalchemy import select

from pulsegate.gateway.protocol.messages import RISK_INTERVAL_S
from pulsegate.hub.ingest.arrivals import Delivery
from pulsegate.hub.store.schema import devices, messages
from tests.support.command import started
from tests.support.mosquitto import Subscriber, wait_until

HOUR_S = 3600


def seconds_of(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.mark.parametrize("is_running", [True, False])
def test_a_dead_device_never_reads_low_after_the_hubs_clock_is_set_back(pilot, is_running):
    def set_back():
        pilot.clock_error_s = -HOUR_S

    def check():
        wait_until(lambda: pilot.rows(select(devices.c.measured_s))[0][0] < time.time() - HOUR_S / 2)
        pilot.clock_error_s = -600  # Fifty minutes later.
        assert pilot.person()["state"] == "silent"
        assert pilot.pages(1, "silent") == ["home-1: The device has gone silent"]

    pilot.set(silent_after_s=10)
    with pilot.hub():
        pilot.publish(pilot.speaker().risk(0))
        wait_until(lambda: pilot.rows(select(devices.c.level)) == [(0,)])
        if is_running:
            set_back()
            check()
    if not is_running:
        set_back()
        with pilot.hub():
            check()


def test_a_low_that_waited_to_be_stored_while_the_clock_was_set_back_does_not_turn_fresh_later(pilot):
    with pilot.hub() as hub:
        pilot.clock_error_s = -HOUR_S
        hub.ingest.inbox.put(Delivery(*pilot.speaker().risk(0), False, time.time()), lambda: None)
        wait_until(lambda: pilot.rows(select(devices.c.measured_s < time.time() - HOUR_S / 2)) == [(True,)])
        pilot.clock_error_s = 0
        assert pilot.person()["state"] == "silent"


def test_a_living_device_stays_low_and_an_escalation_stays_on_time_when_the_hubs_clock_is_set_back(pilot):
    pilot.set(notify=type(pilot.config.notify)(urls=[pilot.phone.url], escalate_after_s=4))
    with pilot.hub(), pilot.scripted() as device:
        device.raise_alarm()
        pilot.pages(1)
        pilot.clock_error_s = -HOUR_S
        device.clear_alarms()
        pilot.pages(1, "NOT ACKNOWLEDGED")
        wait_until(lambda: pilot.person()["state"] == "low")
        assert pilot.settled_pages("silent") == []


@pytest.mark.parametrize("is_synced", [False, True])
def test_a_fresh_alarm_from_a_slow_clock_is_not_old_and_gets_its_true_time(pilot, is_synced):
    began_s = time.time()
    with pilot.hub(), pilot.scripted(clock_error_s=-HOUR_S, is_synced=is_synced) as device:
        device.raise_alarm()
        assert pilot.pages(1) == ["HIGH home-1: No heartbeat for 4 s"]
        wait_until(lambda: pilot.person().get("state") == "high")
        wait_until(lambda: seconds_of(pilot.alarms()[0]["raised"]) > began_s - 5)
        wait_until(lambda: min(pilot.rows(select(messages.c.time_s)))[0] > began_s - 5)
        assert pilot.settled_pages("silent") == []


def test_an_alarm_from_a_clock_that_is_unread_is_paged_as_maybe_now_and_dated_later(pilot):
    device, began_s = pilot.speaker(clock_error_s=-HOUR_S, synced=False), time.time()
    with pilot.hub():
        pilot.publish(device.alarm(kind="asystole"), device.risk(2, "asystole"))
        assert pilot.pages(1) == ["HIGH home-1: No heartbeat for 4 s"]
        assert "may be happening now" in pilot.phone.received[0]["message"]

        def is_dated():
            pilot.publish(device.status())
            return seconds_of(pilot.alarms()[0]["raised"]) > began_s - 5

        wait_until(pilot.alarms)
        wait_until(is_dated)
        assert len(pilot.settled_pages("")) == 1


def test_messages_keep_their_true_times_through_a_freeze_of_the_daemon(pilot, tmp_path):
    (config := tmp_path / "gateway.toml").write_text(
        f'device = "home-1"\nstate_dir = "state"\n[mqtt]\nurl = "{pilot.broker.url}"\n'
        '[sensors.ecg]\ntype = "ad8232"\n'
    )
    emulated = [sys.executable, "-m", "tests.support.emulated_gateway"]
    with Subscriber(pilot.broker.config) as heard, started(tmp_path, config, command=emulated) as daemon:
        heard.wait_for("vitals")
        daemon.send_signal(signal.SIGSTOP)  # The sampler is a process of its own, and goes on.
        time.sleep(2.4 * RISK_INTERVAL_S)
        daemon.send_signal(signal.SIGCONT)
        wait_until(lambda: len({each["seq"] for each in heard.on("vitals")}) >= 3)
    times_s = sorted({seconds_of(each["time"]) for each in heard.on("vitals")})[:3]
    assert [later - earlier for earlier, later in pairwise(times_s)] == pytest.approx(
        [RISK_INTERVAL_S] * 2, abs=1
    )


def test_a_starved_daemons_low_is_not_fresh_anywhere(pilot):
    with pilot.hub(), pilot.scripted(lag_s=40) as device:
        wait_until(lambda: pilot.person().get("last_label") == "low")
        assert pilot.person()["state"] == "unknown"
        wait_until(lambda: "behind" in str(pilot.api.get("people/home-1/device").json()["status"]))
        device.raise_alarm()
        raised_s = time.time()
        pilot.pages(1)
        assert seconds_of(wait_until(pilot.alarms)[0]["raised"]) < raised_s - 20


def test_a_resent_low_from_a_clock_that_was_fast_is_not_the_present(pilot):
    earlier, running = pilot.speaker(clock_error_s=14 * 86_400), pilot.speaker(stream="second")
    with pilot.hub():
        pilot.publish(running.status(), running.risk(1, "af"))
        wait_until(lambda: pilot.rows(select(devices.c.clock_stream, devices.c.level)) == [("second", 1)])
        pilot.publish(earlier.risk(0))
        wait_until(lambda: len(pilot.rows(select(messages))) == 2)
        assert pilot.person()["state"] == "average"
