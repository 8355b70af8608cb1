"""Messages from a gateway to `examples/subscriber.py`, through seeded faults.

python -m benchmarks.delivery.faults [--messages AT_LEAST] [--faults N] [--seed N]
"""

import argparse
import itertools
import random
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.support.mosquitto import Mosquitto, wait_until
from tests.support.relay import Relay, State

ROOT = Path(__file__).parents[2]
MESSAGES_PER_S = 1000
FAULTS = (
    "gateway killed",
    "broker killed",
    "receiver away",
    "receiver frozen",
    "link cut",
    "link swallows data",
    "clock stepped",
)


@dataclass(frozen=True)
class Outcome:
    committed: int
    faults: Counter[str]
    lost: int
    twice: int
    seconds: float


class Trial:
    def __init__(self, folder: Path, broker: Mosquitto, uplink: Relay, downlink: Relay) -> None:
        self._folder, self._broker, self._uplink, self._downlink = folder, broker, uplink, downlink
        self._runs = itertools.count()
        (folder / "ledger").touch()
        with (folder / "received").open("w") as received:
            command = [sys.executable, "examples/subscriber.py", "127.0.0.1", str(downlink.port)]
            self._receiver = subprocess.Popen(command, cwd=ROOT, stdout=received)
        self._start_gateway()

    def committed(self) -> list[str]:
        return (self._folder / "ledger").read_text().split("\n")[:-1]

    def received(self) -> Counter[str]:
        return Counter(re.findall(r'"(#\d+\.\d+)"', (self._folder / "received").read_text()))

    @contextmanager
    def suffering(self, fault: str) -> Iterator[None]:
        match fault:
            case "gateway killed":
                self._gateway.kill()
                self._gateway.wait()
                yield
                self._start_gateway()
            case "broker killed":
                self._broker.kill()
                yield
                self._broker.start()
            case "receiver frozen":
                self._receiver.send_signal(signal.SIGSTOP)
                yield
                self._receiver.send_signal(signal.SIGCONT)
            case "clock stepped":
                self._gateway.send_signal(signal.SIGUSR1)
                yield
            case _:
                relay = self._downlink if fault == "receiver away" else self._uplink
                state: State = "swallowing" if fault == "link swallows data" else "cut"
                relay.state = state
                yield
                relay.state = "open"

    def wait_for_traffic(self) -> None:
        """A fault proves little while the last one still blocks the way."""
        received = self._folder / "received"
        size_before = received.stat().st_size
        wait_until(lambda: received.stat().st_size > size_before)

    def end_numbering(self) -> None:
        """The gateway goes on at a normal rate, as a real one would."""
        self._gateway.send_signal(signal.SIGUSR2)
        time.sleep(0.5)

    def close(self) -> None:
        for process in (self._gateway, self._receiver):
            process.kill()
            process.wait()

    def _start_gateway(self) -> None:
        arguments = [self._folder, self._uplink.url, next(self._runs), MESSAGES_PER_S]
        command = [sys.executable, "-m", "benchmarks.delivery.producer", *map(str, arguments)]
        ledger = self._folder / "ledger"
        size_before = ledger.stat().st_size
        self._gateway = subprocess.Popen(command, cwd=ROOT, stderr=subprocess.DEVNULL)
        wait_until(lambda: ledger.stat().st_size > size_before)


def run(folder: Path, messages: int, faults: int, seed: int, patience_s: float = 120) -> Outcome:
    """The broker is a stock one: it keeps nothing across a kill, and queues 1,000 messages a subscriber."""
    chance, began_s = random.Random(seed), time.monotonic()
    plan = list(itertools.islice(itertools.cycle(FAULTS), faults))
    chance.shuffle(plan)
    share_s = messages / MESSAGES_PER_S / faults
    with Mosquitto(folder) as broker, Relay(broker.port) as uplink, Relay(broker.port) as downlink:
        trial = Trial(folder, broker, uplink, downlink)
        try:
            for fault in plan:
                trial.wait_for_traffic()
                time.sleep(chance.uniform(0.1, 0.5) * share_s)
                with trial.suffering(fault):
                    time.sleep(chance.uniform(0.1, 0.9) * share_s)
            wait_until(lambda: len(trial.committed()) >= messages, 600)
            trial.end_numbering()
            committed = set(trial.committed())
            deadline_s = time.monotonic() + patience_s
            while (lost := committed - trial.received().keys()) and time.monotonic() < deadline_s:
                time.sleep(1)
            twice = sum(count > 1 for count in trial.received().values())
        finally:
            trial.close()
    return Outcome(len(committed), Counter(plan), len(lost), twice, round(time.monotonic() - began_s))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("--messages", 100_000), ("--faults", 56), ("--seed", 1)):
        parser.add_argument(name, type=int, default=default)
    with tempfile.TemporaryDirectory() as scratch:
        print(outcome := run(Path(scratch), **vars(parser.parse_args())))
    sys.exit(bool(outcome.lost or outcome.twice))
