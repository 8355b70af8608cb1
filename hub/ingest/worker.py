"""Takes messages from a broker, and acknowledges each once it is in the database."""

import logging
import math
import time
from collections.abc import Sequence

from pulsegate.gateway.protocol.connection import Listener, Received
from pulsegate.gateway.protocol.topics import topic_for
from pulsegate.gateway.protocol.wire import MAX_PAYLOAD_BYTES
from pulsegate.hub.ingest.arrivals import Arrival, Delivery, Refusal, read_delivery
from pulsegate.hub.ingest.batch import Batch
from pulsegate.hub.ingest.inbox import Inbox, Parcel
from pulsegate.hub.store.database import Database, is_out_of_order

log = logging.getLogger(__name__)

BATCH_MESSAGES = 1000
IN_FLIGHT_MESSAGES = 900
"""Once 1,000 packets wait for a client, a stock Mosquitto drops any more, but counts them as in flight."""
IDLE_WAIT_S = 0.1


def subscriptions(*, shared: bool, first_worker: bool) -> list[str]:
    """Everything but alarms, which come to the hub by a connection of their own."""
    share = "$share/pulsegate-hub/" if shared else ""
    filters = [share + topic_for("+", leaf) for leaf in ("risk", "vitals", "strip")]
    return filters + [topic_for("+", leaf) for leaf in ("status", "dropped") if first_worker]


def store_deliveries(database: Database, deliveries: Sequence[Delivery], silent_after_s: float) -> int:
    """Returns how many could not be stored.

    Raises only while the database is out of order. Then call it again with the same deliveries.
    """

    def store(arrivals: Sequence[Arrival]) -> Exception | None:
        try:
            with database.write() as connection:
                Batch(connection, silent_after_s).store(arrivals)
        except Exception as error:
            if is_out_of_order(error):
                raise
            return error
        return None

    arrivals, unstorable = [arrival for delivery in deliveries if (arrival := read_delivery(delivery))], 0
    if arrivals and store(arrivals):
        for arrival in arrivals:  # Find the one at fault, so that it does not stop the rest.
            if error := store([arrival]):
                log.error("a message could not be stored, and is set aside: %s", type(error).__name__)
                if failure := store([arrival._replace(content=Refusal("unstorable", type(error).__name__))]):
                    raise failure
                unstorable += 1
    return unstorable


class Ingest(Listener):
    def __init__(self, database: Database, silent_after_s: float) -> None:
        self.inbox = Inbox()
        self.unstorable_s = -math.inf
        """When a valid message last could not be stored, by the monotonic clock."""
        self._database = database
        self._silent_after_s = silent_after_s
        self._batch: list[Parcel] = []

    @property
    def backlog(self) -> int:
        return self.inbox.size + len(self._batch)

    def on_message(self, message: Received) -> None:
        self.inbox.put(delivery_of(message, self._database.clock()), message.ack)

    def step(self) -> None:
        self.inbox.wait(0 if self._batch else IDLE_WAIT_S)
        self.store(self.next_batch())

    def next_batch(self) -> list[Delivery]:
        """A batch stays until it is stored."""
        self._batch += self.inbox.take(BATCH_MESSAGES - len(self._batch))
        return [parcel.delivery for parcel in self._batch if parcel.delivery]

    def store(self, batch: list[Delivery]) -> None:
        if store_deliveries(self._database, batch, self._silent_after_s):
            self.unstorable_s = time.monotonic()
        self.inbox.settle(self._batch)
        self._batch = []


def delivery_of(message: Received, now_s: float) -> Delivery:
    """Of a payload that is too large, it keeps just enough to show that."""
    return Delivery(message.topic, message.payload[: MAX_PAYLOAD_BYTES + 1], message.retained, now_s)
