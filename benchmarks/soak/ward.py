"""The three processes of the soak, what can go wrong with them, and what they use."""

import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from benchmarks.processes import CONDITIONS, PULSEGATE, memory_mib
from benchmarks.soak.story import BLOCK_S
from pulsegate.sensors.chunks import Chunk
from tests.support.mosquitto import Mosquitto, free_port
from tests.support.relay import Relay

ROOT = Path(__file__).parents[2]
KILLS = ("gateway killed", "hub killed")
"""These come once and early, so that a leak has the rest of the run to show."""
OUTAGES = ("broker killed", "link cut", "hub frozen", "link swallows data")


class Usage(NamedTuple):
    rss_mib: float
    threads: int
    descriptors: int
    disk_mb: float


class Ward:
    def __init__(self, folder: Path, broker: Mosquitto, uplink: Relay, start_s: float) -> None:
        self._folder, self._broker, self._uplink, self._start_s = folder, broker, uplink, start_s
        self._fed_s = 0
        self._start_hub()
        self._start_gateway()

    def feed(self, block: list[Chunk]) -> None:
        self._send(block)
        self._fed_s += BLOCK_S

    def count_journalled(self) -> int:
        """Once the gateway has analysed all that it was fed."""
        self._send([])
        assert self._gateway.stdout
        return int(self._gateway.stdout.readline())

    def usage(self) -> dict[str, Usage]:
        processes = {"gateway": self._gateway, "hub": self._hub}
        return {name: _usage(process.pid, self._folder / name) for name, process in processes.items()}

    @contextmanager
    def suffering(self, fault: str) -> Iterator[None]:
        match fault:
            case "gateway killed":
                _end(self._gateway)
                self._start_gateway()
                yield
            case "hub killed":
                _end(self._hub)
                yield
                self._start_hub()
            case "hub frozen":
                self._hub.send_signal(signal.SIGSTOP)
                yield
                self._hub.send_signal(signal.SIGCONT)
            case "broker killed":
                self._broker.kill()
                yield
                self._broker.start()
            case _:
                self._uplink.state = "cut" if fault == "link cut" else "swallowing"
                yield
                self._uplink.state = "open"

    def close(self) -> None:
        _end(self._gateway)
        _end(self._hub)

    def _send(self, block: list[Chunk]) -> None:
        assert self._gateway.stdin
        self._gateway.stdin.write(pickle.dumps((self._fed_s - self._gateway_began_s, block)))
        self._gateway.stdin.flush()

    def _start_gateway(self) -> None:
        self._gateway_began_s = self._fed_s
        arguments = [self._folder / "gateway", self._uplink.url, self._start_s + self._fed_s]
        self._gateway = self._start(sys.executable, "-m", "benchmarks.soak.gateway", *arguments)

    def _start_hub(self) -> None:
        where = ["--state", self._folder / "hub", "--listen", f"127.0.0.1:{free_port()}"]
        self._hub = self._start(*PULSEGATE, "hub", "--broker", self._broker.url, *where)

    def _start(self, *command: object) -> subprocess.Popen[bytes]:
        with (self._folder / "log").open("ab") as log:
            return subprocess.Popen(
                list(map(str, command)),
                env=os.environ | CONDITIONS,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=ROOT,
            )


def _end(process: subprocess.Popen[bytes]) -> None:
    with suppress(BrokenPipeError), process:
        process.kill()


def _usage(pid: int, folder: Path) -> Usage:
    threads, descriptors = (len(list(Path(f"/proc/{pid}/{name}").iterdir())) for name in ("task", "fd"))
    disk_mb = sum(file.stat().st_size for file in folder.rglob("*")) / 1e6
    return Usage(memory_mib(pid, "Rss"), threads, descriptors, disk_mb)
