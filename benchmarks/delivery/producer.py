"""The gateway of the fault run: the real journal and link, with numbered messages in place of a Monitor.

Once a message is committed, its number goes into a ledger. SIGUSR1 steps the wall clock, and SIGUSR2
ends the numbered messages.
"""

import itertools
import signal
import sys
import threading
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from msgspec.structs import replace

from pulsegate.gateway.journal import Draft, Journal
from pulsegate.gateway.mqtt.config import MqttConfig
from pulsegate.gateway.mqtt.link import MqttLink
from pulsegate.gateway.protocol.messages import Body
from tests.support.drafts import alarm, risk, strip, vitals

BATCH = 20
CLOCK_STEPS = (timedelta(hours=-1), timedelta(days=14))


def marked(mark: str, position: int) -> Body:
    body: Body
    match position % 200:
        case 0:
            body = alarm(mark, "cleared")
        case 1:
            body = strip(mark)
        case _:
            body = replace(risk() if position % 2 else vitals(), reasons=[mark])
    return body


def main(folder: Path, url: str, run: str, messages_per_s: float) -> None:
    steps: list[timedelta] = []
    signal.signal(signal.SIGUSR1, lambda *_: steps.append(CLOCK_STEPS[len(steps) % 2]))
    done = threading.Event()
    signal.signal(signal.SIGUSR2, lambda *_: done.set())
    journal = Journal(folder, "bed-1", "simulated")
    link = MqttLink(MqttConfig(url=url, messages_per_s=4 * messages_per_s), journal)
    link.connect()
    with (folder / "ledger").open("a") as ledger:
        for first in itertools.count(0, BATCH):
            marks = {
                number: f"#{run}.{number}" for number in range(first, first + BATCH) if not done.is_set()
            }
            bodies = [marked(mark, number) for number, mark in marks.items()] or [vitals()]
            now = datetime.now(UTC) + sum(steps, timedelta())
            journal.append([Draft(body, now, time_synced=not steps) for body in bodies])
            link.connection.wake()
            ledger.write("".join(f"{mark}\n" for mark in marks.values()))
            ledger.flush()
            time.sleep(BATCH / messages_per_s if marks else 0.2)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], sys.argv[3], float(sys.argv[4]))
