"""Times `hub backup`, `restore` and `export-reviewed` on an empty database and on a large one.

python -m benchmarks.fleet.commands [--postgres]
"""

import argparse
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from sqlalchemy import select

from benchmarks.fleet.devices import name_of
from benchmarks.fleet.history import fill
from benchmarks.processes import PULSEGATE, run
from pulsegate.gateway.protocol.messages import Strip
from pulsegate.hub.config import HubConfig
from pulsegate.hub.ingest.arrivals import Delivery
from pulsegate.hub.ingest.batch import store_deliveries
from pulsegate.hub.state import HubState
from pulsegate.hub.store.database import Database
from pulsegate.hub.store.schema import episodes
from tests.support.postgres import Postgres
from tests.support.speaker import Speaker

STRIP_S, RATE_HZ = 30, 250


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", action="store_true")
    parser.add_argument("--devices", type=int, default=1000)
    parser.add_argument("--stored", type=int, default=1_000_000)
    parser.add_argument("--reviewed", type=int, default=1000)
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        url = stack.enter_context(Postgres()).new_database() if options.postgres else None
        where = ["--state", folder / "state", *(["--database", url] if url else [])]

        def measure(*words: object) -> None:
            cost = run([*PULSEGATE, "hub", *where, *words])
            print(f"  {words[0]}: {cost.cpu_s:.1f} s of CPU, {cost.wall_s:.1f} s in all", flush=True)

        with HubState(folder / "state", HubConfig(database=url)) as state:
            print("An empty hub")
            measure("backup", folder / "empty")
            measure("restore", folder / "empty")
            fill(state.database, options.devices, options.stored)
            _review(state.database, options.reviewed)
        print(f"{options.devices:,} devices, {options.stored:,} messages, {options.reviewed:,} reviews")
        measure("backup", folder / "full")
        measure("restore", folder / "full")
        measure("export-reviewed", folder / "reviewed")
        print(f"The backup has {(folder / 'full').stat().st_size / 1e6:,.0f} MB")
        print(f"The export has {len(list(folder.glob('reviewed/*/*.hea'))):,} records")


def _review(database: Database, count: int) -> None:
    """The first device's latest episodes, each with a strip."""
    latest = (
        select(episodes).where(episodes.c.device_id == 1).order_by(episodes.c.start_s.desc()).limit(count)
    )
    with database.write() as connection:
        rows = connection.execute(latest).all()
        chosen = episodes.update().where(episodes.c.id.in_([row.id for row in rows]))
        connection.execute(chosen.values(verdict="confirmed", reviewed_by="benchmark"))
    speaker, random = Speaker(name_of(0), time.time, stream="strips"), np.random.default_rng(1)
    for row in rows:
        strip = Strip(
            alarm_id=str(row.id),
            start_offset_s=-10,
            rate_hz=RATE_HZ,
            samples=random.integers(-99, 99, STRIP_S * RATE_HZ).tolist(),
            mv_per_unit=0.01,
            beat_times_s=[],
            beat_labels=[],
        )
        topic, payload = speaker.say(strip, time.time() - row.start_s)
        store_deliveries(database, [Delivery(topic, payload, False, time.time())], HubConfig().silent_after_s)


if __name__ == "__main__":
    main()
