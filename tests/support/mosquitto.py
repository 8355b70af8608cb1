"""A real Mosquitto on loopback, and a subscriber that keeps what it hears."""

import getpass
import json
import os
import shutil
import socket
import subprocess
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self, TypeVar

import pytest

from pulsegate.gateway.protocol.broker import BrokerConfig
from pulsegate.gateway.protocol.connection import Connection, Listener, Received

T = TypeVar("T")


def wait_until(condition: Callable[[], T], timeout_s: float = 60) -> T:
    """The condition's first true value."""
    deadline_s = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline_s, "waited in vain"
        time.sleep(0.02)
    return value


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


class Mosquitto:
    """`with Mosquitto(tmp_path) as broker`. It has no persistence, and keeps its port across `kill`."""

    def __init__(self, folder: Path, settings: str = "allow_anonymous true") -> None:
        program = shutil.which("mosquitto", path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin"]))
        if program is None:
            pytest.skip("mosquitto is not installed")
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.config = BrokerConfig(url=self.url)
        self.log_file = folder / f"mosquitto-{self.port}.log"
        config_file = self.log_file.with_suffix(".conf")
        config_file.write_text(f"user {getpass.getuser()}\nlistener {self.port} 127.0.0.1\n{settings}\n")
        self._command = [program, "-c", str(config_file)]
        self.process: subprocess.Popen[bytes] | None = None

    def start(self) -> Self:
        with self.log_file.open("ab") as log:
            self.process = subprocess.Popen(self._command, stdout=log, stderr=log)
        wait_until(self._listens)
        return self

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()

    __enter__ = start

    def __exit__(self, *_: object) -> None:
        self.kill()

    def _listens(self) -> bool:
        assert self.process and self.process.poll() is None, self.log_file.read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


class Subscriber(Listener):
    """`with Subscriber(broker.config) as heard`, which returns once it is subscribed."""

    def __init__(self, config: BrokerConfig, topic_filter: str = "pulsegate/#") -> None:
        self.received: list[Received] = []
        self.connection = Connection(config, f"test-{uuid.uuid4().hex}", self, subscriptions=[topic_filter])

    def on_message(self, message: Received) -> None:
        self.received.append(message)

    def on(self, leaf: str) -> list[dict[str, Any]]:
        """The JSON heard so far on topics that end in `leaf`."""
        return [json.loads(each.payload) for each in self.received[:] if each.topic.endswith(f"/{leaf}")]

    def wait_for(self, leaf: str, **fields: object) -> dict[str, Any]:
        """The first message on `leaf` that has these values."""
        return wait_until(lambda: [each for each in self.on(leaf) if fields.items() <= each.items()])[0]

    def __enter__(self) -> Self:
        wait_until(self.connection.start().connected.is_set)
        return self

    def __exit__(self, *_: object) -> None:
        self.connection.close()
