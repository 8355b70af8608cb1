"""Takes messages from a broker, and acknowledges each once it is in the database."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial

from pulsegate.gateway.protocol.connection import Listener, Received
from pulsegate.gateway.protocol.topics import topic_for
from pulsegate.gateway.protocol.wire import MAX_PAYLOAD_BYTES
from pulsegate.hub.ingest.arrivals import Delivery
from pulsegate.hub.ingest.batch import store_deliveries
from pulsegate.hub.ingest.inbox import Inbox, Parcel
from pulsegate.hub.store.database import Clock, Database

BATCH_MESSAGES = 1000
IN_FLIGHT_MESSAGES = 900
"""Once 1,000 packets wait for a client, a stock Mosquitto drops any more, but counts them as in flight."""
IDLE_WAIT_S = 0.1
GATHER_LOOKS, GATHER_LOOK_S = 5, 0.01
"""One commit for fifty messages costs little more than one for each."""
ENOUGH_MESSAGES = IN_FLIGHT_MESSAGES // 6
"""Waiting for more would fill the window, and the broker would drop what follows."""

Store = Callable[[Sequence[Delivery]], int]
"""As `store_deliveries`."""


def subscriptions(*, shared: bool, first_worker: bool) -> list[str]:
    """Everything but alarms, which come to the hub by a connection of their own."""
    share = "$share/pulsegate-hub/" if shared else ""
    filters = [share + topic_for("+", leaf) for leaf in ("risk", "vitals", "strip")]
    return filters + [topic_for("+", leaf) for leaf in ("status", "dropped") if first_worker]


class Ingest(Listener):
    """It has a lane for each of `stores`, and each lane needs a thread that repeats `step`."""

    def __init__(self, clock: Clock, stores: Sequence[Store]) -> None:
        self.inbox = Inbox()
        self.unstorable_s = -math.inf
        """When a valid message last could not be stored, by the monotonic clock."""
        self._clock, self._stores = clock, stores
        self._batches: list[list[Parcel]] = [[] for _ in stores]
        self._batch_messages = BATCH_MESSAGES // len(stores)
        self._gathering = threading.Lock()

    @property
    def backlog(self) -> int:
        return self.inbox.size + sum(map(len, self._batches))

    def on_message(self, message: Received) -> None:
        self.inbox.put(delivery_of(message, self._clock()), message.ack)

    def step(self, lane: int) -> None:
        with self._gathering:
            self.inbox.wait(IDLE_WAIT_S)
            for _ in range(GATHER_LOOKS):
                if len(batch := self.next_batch(lane)) >= ENOUGH_MESSAGES:
                    break
                time.sleep(GATHER_LOOK_S)
        self.store(batch, lane)

    def next_batch(self, lane: int = 0) -> list[Delivery]:
        """A batch stays until it is stored. A device is in one at a time, so that its order is kept."""
        others = {each.sender for index, batch in enumerate(self._batches) if index != lane for each in batch}
        self._batches[lane] += self.inbox.take(self._batch_messages - len(self._batches[lane]), but=others)
        return [parcel.delivery for parcel in self._batches[lane] if parcel.delivery]

    def store(self, batch: list[Delivery], lane: int = 0) -> None:
        if batch and self._stores[lane](batch):
            self.unstorable_s = time.monotonic()
        self.inbox.settle(self._batches[lane])
        self._batches[lane] = []


def store_in_this_process(database: Database, silent_after_s: float) -> Store:
    return partial(store_deliveries, database, silent_after_s=silent_after_s)


def delivery_of(message: Received, now_s: float) -> Delivery:
    """Of a payload that is too large, it keeps just enough to show that."""
    return Delivery(message.topic, message.payload[: MAX_PAYLOAD_BYTES + 1], message.retained, now_s)
