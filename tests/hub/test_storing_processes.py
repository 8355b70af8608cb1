"""On PostgreSQL, the hub stores routine messages in processes of its own."""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path

import pytest
from sqlalchemy import func, select

from pulsegate.hub.config import HubConfig, NotifyConfig
from pulsegate.hub.ingest import storing_process
from pulsegate.hub.ingest.arrivals import Delivery
from pulsegate.hub.ingest.worker import Ingest
from pulsegate.hub.state import HubState
from pulsegate.hub.store.schema import messages
from tests.support.command import started
from tests.support.hub import Phone
from tests.support.mosquitto import Subscriber, wait_until
from tests.support.speaker import Speaker


def count_stored(state):
    with state.database.read() as connection:
        return connection.scalar(select(func.count()).select_from(messages))


def is_running(pid):
    with suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    return False


@pytest.fixture
def publish(broker, stack):
    link = stack.enter_context(Subscriber(broker.config, "nothing"))
    return lambda *said: [link.connection.publish(*each) for each in said]


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP])
def test_one_that_dies_or_hangs_loses_nothing_and_holds_up_no_page(
    start_hub, postgres, publish, stack, monkeypatch, blow
):
    monkeypatch.setattr(storing_process, "FIRST_PATIENCE_S", 2)
    phone = stack.enter_context(Phone())
    hub = start_hub(database=postgres.new_database(), notify=NotifyConfig(urls=[phone.url], digest_urls=[]))
    struck = [each.process for each in hub.processes]
    for process in struck:
        process.send_signal(blow)
    devices = [Speaker(f"home-{number}", time.time) for number in range(30)]  # They resend nothing.
    publish(*(device.risk(0) for _ in range(20) for device in devices), devices[0].alarm(kind="asystole"))
    assert wait_until(lambda: phone.titles)[0] == "HIGH home-0: No heartbeat for 4 s"
    wait_until(lambda: count_stored(hub.state) == 601 and not hub.problems())
    assert any(process.returncode == -signal.SIGKILL for process in struck)
    stack.close()
    assert not any(is_running(each.process.pid) for each in hub.processes)


def test_none_outlives_a_hub_that_is_killed_while_it_waits_for_the_database(
    tmp_path, broker, postgres, publish, stack
):
    url = postgres.new_database()
    state = stack.enter_context(HubState(tmp_path / "state", HubConfig(database=url)))
    options = ["--broker", broker.url, "--listen", "127.0.0.1:0", "--state", state.folder, "--database", url]
    hub, device = stack.enter_context(started(tmp_path, "hub", *options)), Speaker("home-1", time.time)
    wait_until(lambda: publish(device.risk(0)) and count_stored(state))
    children = Path(f"/proc/{hub.pid}/task/{hub.pid}/children").read_text().split()
    assert children and url not in Path(f"/proc/{children[0]}/cmdline").read_text()
    with state.database.write() as connection:
        connection.exec_driver_sql("LOCK TABLE messages")
        publish(device.risk(0))
        blocked = "SELECT count(*) FROM pg_locks WHERE NOT granted AND mode = 'RowExclusiveLock'"
        wait_until(lambda: connection.exec_driver_sql(blocked).scalar())
        os.kill(hub.pid, signal.SIGKILL)
        wait_until(lambda: not any(map(is_running, children)), storing_process.LOCK_WAIT_S / 2)


def test_a_device_is_in_one_batch_at_a_time_and_its_flood_leaves_room_for_others():
    ingest, acknowledged = Ingest(time.time, [lambda _: 0] * 2), []

    def put(name, count):
        for number in range(count):
            delivery = Delivery(f"pulsegate/v1/{name}/risk", b"%d" % number, False, 0)
            ingest.inbox.put(delivery, lambda: acknowledged.append(name))

    put("flood", 800)
    put("early", 1)
    first = ingest.next_batch(0)
    put("late", 1)
    second = ingest.next_batch(1)
    assert len(first) == 500 and "pulsegate/v1/early/risk" in {each.topic for each in first}
    assert [each.topic for each in second] == ["pulsegate/v1/late/risk"]
    ingest.store(second, 1)
    assert acknowledged == []
    ingest.store(first, 0)
    assert [int(each.payload) for each in ingest.next_batch(1)] == list(range(499, 800))
    assert acknowledged == ["flood"] * 499
