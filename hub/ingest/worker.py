"""Takes messages from the brokers, and acknowledges each only once it is in the database."""

import logging
import queue
from collections.abc import Sequence
from contextlib import suppress

from sqlalchemy.exc import InterfaceError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError

from pulsegate.gateway.protocol.connection import Listener, Received
from pulsegate.gateway.protocol.status import Live
from pulsegate.gateway.protocol.topics import topic_for
from pulsegate.hub.ingest.arrivals import Arrival, Delivery, Refusal, read_delivery
from pulsegate.hub.ingest.batch import Batch
from pulsegate.hub.ingest.live import LiveFeeds
from pulsegate.hub.ingest.lorawan import TOPIC_FILTERS
from pulsegate.hub.store.database import Database

log = logging.getLogger(__name__)

BATCH_MESSAGES = 1000
IN_FLIGHT_MESSAGES = 2000
WAITING_MESSAGES = 20_000
"""The broker holds QoS 1 back long before this. It bounds only what comes at QoS 0, or retained."""
IDLE_WAIT_S = 0.2


def subscriptions(*, shared: bool, first_worker: bool) -> list[str]:
    """Every worker hears every alarm, so that a dead worker's share of the messages never delays one."""
    share = "$share/pulsegate-hub/" if shared else ""
    filters = [
        topic_for("+", "alarm"),
        *(share + topic_for("+", leaf) for leaf in ("risk", "vitals", "strip")),
    ]
    if first_worker:
        filters += [
            *(topic_for("+", leaf) for leaf in ("status", "dropped", "lora", Live.topic)),
            *TOPIC_FILTERS,
        ]
    return filters


def store_deliveries(database: Database, deliveries: Sequence[Delivery], silent_after_s: float) -> None:
    """Raises only while the database is out of order. Then call it again with the same deliveries."""

    def store(arrivals: Sequence[Arrival]) -> Exception | None:
        try:
            with database.write() as connection:
                Batch(connection, silent_after_s).store(arrivals)
        except (OperationalError, InterfaceError, PoolTimeoutError):
            raise
        except Exception as error:
            return error
        return None

    arrivals = [arrival for delivery in deliveries if (arrival := read_delivery(delivery))]
    if arrivals and store(arrivals):
        for arrival in arrivals:  # Find the one at fault, so that it does not stop the rest.
            if error := store([arrival]):
                log.error("a message could not be stored, and is set aside: %s", type(error).__name__)
                if failure := store([arrival._replace(content=Refusal("unstorable", type(error).__name__))]):
                    raise failure


class Ingest(Listener):
    def __init__(self, database: Database, silent_after_s: float) -> None:
        self.live = LiveFeeds(database.clock)
        self._database = database
        self._silent_after_s = silent_after_s
        self._waiting: queue.Queue[tuple[Received, float]] = queue.Queue(WAITING_MESSAGES)
        self._batch: list[tuple[Received, float]] = []

    @property
    def backlog(self) -> int:
        return self._waiting.qsize() + len(self._batch)

    def on_message(self, message: Received) -> None:
        if message.topic.endswith(f"/{Live.topic}"):
            self.live.take(message.topic, message.payload)
            message = message._replace(payload=b"")  # It only waits its turn: MQTT wants acks in order.
        try:
            self._waiting.put_nowait((message, self._database.clock()))
        except queue.Full:
            log.warning("the database is too far behind; what is missed now will be asked for again")
            message.ack()

    def step(self) -> None:
        """A batch stays until it is stored."""
        with suppress(queue.Empty):
            while len(self._batch) < BATCH_MESSAGES:
                self._batch.append(self._waiting.get(block=not self._batch, timeout=IDLE_WAIT_S))
        deliveries = [
            Delivery(each.topic, each.payload, each.retained, time_s) for each, time_s in self._batch
        ]
        store_deliveries(self._database, deliveries, self._silent_after_s)
        stored, self._batch = self._batch, []
        for message, _ in stored:
            message.ack()
