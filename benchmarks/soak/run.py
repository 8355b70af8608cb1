"""Feeds the ward, brings on the faults, and notes what the processes use."""

import time
from collections.abc import Iterator
from contextlib import closing
from itertools import chain, cycle, islice
from pathlib import Path

from benchmarks.soak.outcome import Outcome, judge, whole_up_to
from benchmarks.soak.story import BLOCK_S, HOUR_S, blocks_of
from benchmarks.soak.ward import KILLS, OUTAGES, Usage, Ward
from pulsegate.hub.config import HubConfig
from pulsegate.hub.state import HubState
from pulsegate.hub.store.database import Database
from pulsegate.sensors.chunks import Chunk
from tests.support.mosquitto import Mosquitto
from tests.support.relay import Relay

PATIENCE_S = 90
ALLOWED_LAG = 6000
"""Messages, or about eight hours. Further ahead of the hub, the small journal would overrun it."""


def soak(folder: Path, hours: int, faults: int, seed: int) -> tuple[Outcome, list[dict[str, Usage]]]:
    """The run is cut into one spell for each fault, which lasts for its second quarter."""
    start_s = round(time.time()) - hours * HOUR_S
    blocks = chain.from_iterable(blocks_of(hour, seed) for hour in range(hours))
    quarter = hours * HOUR_S // BLOCK_S // (4 * faults)
    usages = []
    with (
        HubState(folder / "hub", HubConfig()) as state,
        Mosquitto(folder) as broker,
        Relay(broker.port) as uplink,
        closing(Ward(folder, broker, uplink, start_s)) as ward,
    ):
        for fault in islice(chain(KILLS, cycle(OUTAGES)), faults):
            _feed(ward, islice(blocks, quarter))
            _wait_for_hub(ward, state.database, ALLOWED_LAG)
            with ward.suffering(fault):
                _feed(ward, islice(blocks, quarter))
            _feed(ward, islice(blocks, 2 * quarter))
            _wait_for_hub(ward, state.database, ALLOWED_LAG)
            usages.append(ward.usage())
        _feed(ward, blocks)
        _wait_for_hub(ward, state.database, 0)
        return judge(state.database, ward.count_journalled(), start_s, hours), usages


def _feed(ward: Ward, blocks: Iterator[list[Chunk]]) -> None:
    for block in blocks:
        ward.feed(block)


def _wait_for_hub(ward: Ward, database: Database, allowed_lag: int) -> None:
    """Until the hub has something, and little is missing. What never comes is counted as lost in the end."""
    deadline_s = time.monotonic() + PATIENCE_S
    while (
        whole_up_to(database) < max(1, ward.count_journalled() - allowed_lag)
        and time.monotonic() < deadline_s
    ):
        time.sleep(0.1)
