"""Messages that wait to be stored. Each device has a queue of its own, so none can crowd out another."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Container
from dataclasses import dataclass
from itertools import islice

from pulsegate.hub.ingest.arrivals import Delivery

log = logging.getLogger(__name__)

MAX_MESSAGES = 100_000
MAX_BYTES = 128 * 2**20


@dataclass(slots=True)
class Parcel:
    sender: str
    delivery: Delivery | None
    """None once it needs storing no more."""
    ack: Callable[[], object]


class Inbox:
    """Of one connection, because MQTT wants its acknowledgements in the order of arrival. Thread-safe."""

    def __init__(self) -> None:
        self.size = 0
        self._bytes = 0
        self._queues: dict[str, deque[Parcel]] = {}
        self._unacknowledged: deque[Parcel] = deque()
        self._lock = threading.Condition()

    def put(self, delivery: Delivery, ack: Callable[[], object]) -> None:
        parcel = Parcel(delivery.topic.rpartition("/")[0], delivery, ack)
        with self._lock:
            self._queues.setdefault(parcel.sender, deque()).append(parcel)
            self._unacknowledged.append(parcel)
            self.size += 1
            self._bytes += len(delivery.payload)
            if self.size == 1:
                self._lock.notify()
            elif self.size > MAX_MESSAGES or self._bytes > MAX_BYTES:
                self._make_room()

    def wait(self, timeout_s: float) -> None:
        with self._lock:
            self._lock.wait_for(lambda: self.size, timeout_s)

    def take(self, limit: int, but: Container[str] = ()) -> list[Parcel]:
        """An equal share of each device's, the oldest first, `but` none of these senders'."""
        taken: list[Parcel] = []
        with self._lock:
            while senders := list(
                islice((each for each in self._queues if each not in but), limit - len(taken))
            ):
                share = (limit - len(taken)) // len(senders)
                for sender in senders:
                    taken += self._pop(sender, share)
        return taken

    def settle(self, parcels: list[Parcel]) -> None:
        """These are stored."""
        with self._lock:
            for parcel in parcels:
                parcel.delivery = None
            while self._unacknowledged and self._unacknowledged[0].delivery is None:
                self._unacknowledged.popleft().ack()

    def acknowledge_early(self, *, all_but: int) -> None:
        """So that the broker sends on. They still wait here to be stored."""
        with self._lock:
            while len(self._unacknowledged) > all_but:
                self._unacknowledged.popleft().ack()

    def senders_with_more_than(self, count: int) -> set[str]:
        with self._lock:
            return {sender.rpartition("/")[2] for sender, queue in self._queues.items() if len(queue) > count}

    def _pop(self, sender: str, count: int) -> list[Parcel]:
        queue = self._queues.pop(sender)
        parcels = [queue.popleft() for _ in range(min(count, len(queue)))]
        if queue:
            self._queues[sender] = queue  # At the back.
        self.size -= len(parcels)
        self._bytes -= sum(len(parcel.delivery.payload) for parcel in parcels if parcel.delivery)
        return parcels

    def _make_room(self) -> None:
        """What goes here is still in its device's journal, and shows as a gap."""
        log.warning("Storing is too far behind. What the busiest device has sent will be asked for again")
        busiest = max(self._queues, key=lambda sender: len(self._queues[sender]))
        self.settle(self._pop(busiest, len(self._queues[busiest]) // 4 + 1))
