"""The daemon of the soak. It reads pickled minutes of signal from standard input, in place of a sampler.

It answers an empty one with its journal's last seq.
"""

import pickle
import sys
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from pulsegate.common.program import as_program
from pulsegate.gateway.config import Config
from pulsegate.gateway.journal import Journal, JournalConfig
from pulsegate.gateway.mqtt.config import MqttConfig
from pulsegate.gateway.service import open_gateway
from pulsegate.gateway.timeline import ReplayTimeline
from pulsegate.sensors.chunks import Chunk, Tick, Waveform

JOURNAL_MB = 16
"""Small enough to be full after two days."""
MESSAGES_PER_S = 1500


def chunks(journal: Journal) -> Iterator[Chunk]:
    while True:
        start_s, block = pickle.load(sys.stdin.buffer)
        for chunk in block:
            if isinstance(chunk, Waveform):
                yield replace(chunk, start_s=start_s + chunk.start_s)
            else:
                yield replace(chunk, time_s=start_s + chunk.time_s)
        if not block:
            yield Tick(0.0)  # The daemon obeys commands between chunks.
            print(sum(journal.earlier_streams.values()) + journal.position[1], flush=True)


def main(state_dir: Path, url: str, start: datetime) -> None:
    config = Config(
        device="soak",
        state_dir=state_dir,
        mqtt=MqttConfig(url=url, messages_per_s=MESSAGES_PER_S),
        journal=JournalConfig(max_megabytes=JOURNAL_MB),
    )
    with open_gateway(config, frozenset({"ecg", "ppg"}), "simulated", ReplayTimeline(start)) as gateway:
        assert gateway.mqtt
        gateway.daemon.run(chunks(gateway.mqtt.journal))


if __name__ == "__main__":
    with as_program():
        main(Path(sys.argv[1]), sys.argv[2], datetime.fromtimestamp(float(sys.argv[3]), UTC))
