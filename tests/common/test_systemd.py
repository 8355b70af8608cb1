import socket
import sys
import tempfile
import threading
import uuid

import pytest

from pulsegate.common.systemd import Notifier
from tests.support.systemd import NotifySocket


def test_ready_status_and_stopping_reach_the_socket():
    with NotifySocket() as systemd:
        notifier = Notifier(systemd.environment)
        notifier.ready()
        notifier.status("two\nREADY=0")
        notifier.stopping()
        assert systemd.lines() == ["READY=1", "STATUS=two READY=0", "STOPPING=1"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has abstract sockets")
def test_a_leading_at_sign_names_an_abstract_socket():
    name = f"pulsegate-test-{uuid.uuid4()}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0{name}")
        Notifier({"NOTIFY_SOCKET": f"@{name}"}).ready()
        assert systemd.recv(100, socket.MSG_DONTWAIT) == b"READY=1"


def test_the_watchdog_is_fed_four_times_in_its_period():
    with NotifySocket(watchdog_s=20) as systemd:
        notifier = Notifier(systemd.environment, iter(range(20)).__next__)
        for _ in range(20):
            notifier.feed_watchdog()
        assert systemd.lines() == ["WATCHDOG=1"] * 4


def test_without_a_watchdog_nothing_is_fed():
    with NotifySocket() as systemd:
        Notifier(systemd.environment).feed_watchdog()
        assert systemd.lines() == []


def test_a_missing_socket_is_logged_and_no_socket_is_silent(caplog):
    Notifier({}).ready()
    assert not caplog.records
    with NotifySocket() as systemd:
        gone = systemd.environment
    Notifier(gone).ready()
    assert "cannot reach systemd" in caplog.text


@pytest.mark.parametrize(("say", "line"), [(Notifier.ready, b"READY=1"), (Notifier.stopping, b"STOPPING=1")])
def test_what_is_said_only_once_waits_for_room_in_a_full_queue(say, line):
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(address := f"{folder}/notify")
        systemd.settimeout(5)
        notifier = Notifier({"NOTIFY_SOCKET": address})
        for _ in range(1000):
            notifier.status("busy")
        heard = []

        def catch_up():
            while line not in heard:
                heard.append(systemd.recv(100))

        (reader := threading.Timer(0.02, catch_up)).start()
        say(notifier)
        reader.join()
    assert heard[-1] == line and len(heard) < 1000
