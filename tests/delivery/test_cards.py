"""A card that is put back, damaged, full or new."""

import json
import shutil
import subprocess
import sys
from collections import defaultdict

import pytest
from sqlalchemy import select

from pulsegate.gateway.journal import Journal
from pulsegate.hub.store.schema import messages, streams
from tests.support.command import started
from tests.support.drafts import routine
from tests.support.mosquitto import Subscriber, wait_until
from tests.support.relay import Relay
from tests.support.small_disk import SmallDisk


def put_back_a_copy(state_dir, copy):
    shutil.rmtree(state_dir)
    shutil.copytree(copy, state_dir)


def flip_a_bit_in_the_log(state_dir, _copy):
    (log,) = state_dir.rglob("*-wal")
    content = bytearray(log.read_bytes())
    content[100] ^= 1
    log.write_bytes(content)


@pytest.mark.parametrize("rewind", [put_back_a_copy, flip_a_bit_in_the_log])
def test_a_rewound_journal_gives_no_identity_to_two_messages(pilot, tmp_path, rewind):
    state_dir, copy, at_power_cut = tmp_path / "home-1", tmp_path / "copy", tmp_path / "at-power-cut"
    with Journal(state_dir, "home-1", "live") as journal:
        journal.append(routine(2))
    shutil.copytree(state_dir, copy)
    with pilot.hub(), Subscriber(pilot.broker.config) as heard:
        with pilot.scripted() as device:
            device.set_rate(200)
            wait_until(lambda: len(heard.on("risk")) > 50)
            device.set_rate(0)
            shutil.copytree(state_dir, at_power_cut)
        put_back_a_copy(state_dir, at_power_cut)
        rewind(state_dir, copy)
        with pilot.gateway("asystole"):
            assert "home-1" in pilot.pages(1)[0]
    payloads = defaultdict(set)
    for message in heard.received:
        if "seq" in (body := json.loads(message.payload)):
            payloads[body["stream"], body["seq"]].add(message.payload)
    assert {len(each) for each in payloads.values()} == {1}


def test_the_hub_stores_and_pages_a_repeat_that_differs(pilot, either_database):
    before, rewound = pilot.speaker(), pilot.speaker()
    first = [before.alarm(ago_s=100), before.alarm("cleared", ago_s=90)]
    first += [before.risk(0, ago_s=20) for _ in range(18)]
    with pilot.hub(), Subscriber(pilot.broker.config, "pulsegate/v1/+/command") as commands:
        pilot.publish(*first)
        wait_until(lambda: len(pilot.rows(select(messages))) == 20)
        second = [rewound.alarm(), rewound.risk(2, "vt_vf"), rewound.vitals(), rewound.risk(2, "vt_vf")]
        pilot.publish(*second[:2])
        wait_until(lambda: len(pilot.rows(select(messages))) == 22)
        pilot.publish(second[3])
        assert commands.wait_for("command", last_seq=3)["first_seq"] <= 3
        pilot.publish(*second, *first)
        assert len(pilot.settled_pages()) == 2
        assert [alarm["cleared"] is None for alarm in pilot.alarms()] == [False, True]
        wait_until(lambda: len(pilot.rows(select(messages))) == 20 + 4 + 1)
        assert pilot.person()["state"] == "high"


def test_an_alarm_outlives_its_stream_and_pages_once(pilot):
    with pilot.hub():
        with pilot.scripted() as device:
            device.raise_alarm()
            pilot.pages(1)
        with pilot.scripted() as device:
            wait_until(lambda: device.journal.position[1] > 2 * 8)  # Longer than the hub waits for an alarm.
            assert [alarm["cleared"] for alarm in pilot.alarms()] == [None]
            device.clear_alarms()
            wait_until(lambda: pilot.alarms()[0]["cleared"])
        assert (len(pilot.settled_pages()), len(pilot.alarms())) == (1, 1)


def test_the_lost_end_of_an_earlier_stream_is_fetched_by_the_hub_and_by_a_plain_subscriber(pilot, tmp_path):
    with pilot.scripted() as device:  # Nobody is listening.
        device.raise_alarm()
        device.clear_alarms()
        wait_until(lambda: device.journal.position[1] > 4 and not device.journal.backlog)
    command = [sys.executable, "examples/subscriber.py"]
    with (
        started(tmp_path, "127.0.0.1", pilot.broker.port, command=command) as subscriber,
        pilot.scripted() as device,
    ):
        wait_until(lambda: subscriber.output().count("alarm {") == 2)
    with pilot.scripted() as device, pilot.hub():
        pilot.wait_until_whole(device.journal)
        assert len(pilot.rows(select(streams))) == 3
        assert len(pilot.settled_pages()) == 1


def test_a_new_card_ends_the_old_alarm_and_leaves_the_fall_back_on(pilot, tmp_path):
    with pilot.hub():
        with pilot.gateway("asystole"):
            pilot.pages(1)
        shutil.rmtree(tmp_path / "home-1")
        with pilot.gateway("normal") as gateway:
            wait_until(lambda: all(alarm["cleared"] for alarm in pilot.alarms()))
            stream, last_seq = gateway.mqtt.journal.position
        paged = len(pilot.settled_pages())
        same_card = pilot.speaker(stream=stream)
        same_card.seq = last_seq + 1000
        pilot.publish(same_card.risk(2, "vt_vf"))  # Its alarm message is lost.
        wait_until(lambda: pilot.alarms(kind="vt_vf", origin="hub"))
        assert len(pilot.settled_pages()) == paged + 1


def test_a_new_card_that_is_high_from_its_first_word_is_paged_without_its_alarm(pilot):
    with pilot.hub():
        old_card, new_card = pilot.speaker(), pilot.speaker(stream="new card")
        pilot.publish(old_card.alarm(kind="asystole"), old_card.risk(2, "asystole"))
        pilot.pages(1)
        pilot.publish(new_card.status(), new_card.risk(2, "asystole"))
        assert len(pilot.pages(2)) == 2


def test_a_restart_on_a_full_card_loses_no_alarm(pilot, tmp_path):
    with SmallDisk(tmp_path / "card", 24) as card, Relay(pilot.broker.port) as link, pilot.hub():
        config, ledger = tmp_path / "gateway.toml", tmp_path / "ledger"
        config.write_text(f'device = "home-1"\nstate_dir = "{card.folder}"\n[mqtt]\nurl = "{link.url}"\n')
        ledger.touch()
        command = [*card.inside, sys.executable, "-m", "tests.support.scripted_gateway"]
        link.state = "cut"
        with (
            started(tmp_path, config, ledger, command=command, stdin=subprocess.PIPE) as gateway,
            gateway.stdin,
        ):
            wait_until(ledger.read_text)
            card.fill()
            wait_until(lambda: "false" in ledger.read_text())
            gateway.stdin.write(b'["raise_alarm", "vt_vf"]\n["clear_alarms"]\n["raise_alarm", "asystole"]\n')
            gateway.stdin.flush()
            wait_until(lambda: "asystole" in ledger.read_text())
            gateway.kill()
        link.state = "open"
        with (
            started(tmp_path, config, ledger, command=command, stdin=subprocess.PIPE) as gateway,
            gateway.stdin,
        ):
            pilot.pages(2)
            wait_until(lambda: pilot.alarms(kind="vt_vf") and pilot.alarms(kind="vt_vf")[0]["cleared"])
            wait_until(lambda: pilot.api.get("people/home-1/device").json()["status"])
            assert pilot.api.get("people/home-1/device").json()["status"]["open_alarms"]
            assert len(pilot.settled_pages()) == 2
