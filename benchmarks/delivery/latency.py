"""From a sample to its alarm at a subscriber, in real time, with and without a backlog draining.

The chips are emulated; the sampler process, the daemon, the journal on disk and the broker are real. The time
counts from the last sample that the Monitor needed for its decision.

python -m benchmarks.delivery.latency [--seconds N]
"""

import argparse
import json
import os
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from benchmarks.delivery.drain import fill
from benchmarks.delivery.restless_board import restless_board
from pulsegate.gateway.config import Config
from pulsegate.gateway.monitor import Event
from pulsegate.gateway.mqtt.config import MqttConfig
from pulsegate.gateway.part import Part
from pulsegate.gateway.protocol.connection import Connection, Listener, Received
from pulsegate.gateway.protocol.messages import Alarm
from pulsegate.gateway.service import open_gateway
from pulsegate.gateway.timeline import LiveTimeline
from pulsegate.sensors.sampler import open_source
from pulsegate.simulators.rig import ALL_SENSORS
from tests.support.mosquitto import Mosquitto


class Decisions(Part):
    def __init__(self) -> None:
        self.signal_s: dict[tuple[str, str], float] = {}

    def on_events(self, events: Sequence[Event]) -> None:
        for event in events:
            if isinstance(event.body, Alarm):
                self.signal_s[event.body.id, event.body.state] = event.time_s


class Arrivals(Listener):
    def __init__(self) -> None:
        self.time_s: dict[tuple[str, str], float] = {}

    def on_message(self, message: Received) -> None:
        alarm = json.loads(message.payload)
        self.time_s[alarm["id"], alarm["state"]] = time.monotonic()


def measure(folder: Path, seconds: float, backlog_days: float) -> None:
    fill(folder, backlog_days)
    decisions, arrivals = Decisions(), Arrivals()
    with (
        Mosquitto(folder) as broker,
        Connection(broker.config, "carer", arrivals, subscriptions=["pulsegate/v1/+/alarm"]),
    ):
        config = Config(device="bed-1", state_dir=folder, mqtt=MqttConfig(url=broker.url))
        with (
            closing(open_source(ALL_SENSORS, open_board=restless_board)) as source,
            open_gateway(config, source.signals, "live", LiveTimeline(), [decisions]) as (daemon, _, link),
        ):
            threading.Timer(seconds, daemon.stop).start()
            daemon.run(source)
    assert link
    epoch_s = source.clock.epoch_s
    delays_ms = [1000 * (arrivals.time_s[key] - epoch_s - at_s) for key, at_s in decisions.signal_s.items()]
    print(
        f"backlog of {backlog_days:g} days ({link.journal.backlog} messages left), {len(delays_ms)} alarm "
        f"messages: median {np.median(delays_ms):.0f} ms, worst {max(delays_ms):.0f} ms"
    )


if __name__ == "__main__":
    os.environ["PYTHONPATH"] = str(Path(__file__).parents[2])  # The sampler process imports the board.
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=300, help="for each of the two runs")
    for days in (0, 7):
        with tempfile.TemporaryDirectory() as scratch:
            measure(Path(scratch), parser.parse_args().seconds, days)
