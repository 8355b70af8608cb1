"""The desk's two ears. Each has a connection of its own, so that no backlog of routine data is in its way."""

import time
from collections import Counter
from collections.abc import Callable

from pulsegate.gateway.protocol.broker import BrokerConfig
from pulsegate.gateway.protocol.connection import Connection, Listener, Received
from pulsegate.gateway.protocol.status import Live
from pulsegate.gateway.protocol.topics import PREFIX, topic_for
from pulsegate.hub.alarms.desk import Desk
from pulsegate.hub.alarms.recorder import Recorder
from pulsegate.hub.ingest.arrivals import Delivery, read_delivery
from pulsegate.hub.ingest.inbox import Inbox
from pulsegate.hub.ingest.live import LiveFeeds
from pulsegate.hub.ingest.lorawan import TOPIC_FILTERS, Uplink, receipt_for
from pulsegate.hub.ingest.worker import (
    IDLE_WAIT_S,
    IN_FLIGHT_MESSAGES,
    Ingest,
    delivery_of,
    store_in_this_process,
    subscriptions,
)
from pulsegate.hub.state import HubState

UNACKNOWLEDGED_AT_MOST = IN_FLIGHT_MESSAGES // 2
STALLED_AFTER_S = 1.0
LOOK_EVERY_S = 0.05
FLOOD_PER_LOOK = 50
READ_FIRST_LOOKS = 60


class LevelListener(Listener):
    """Levels and statuses at QoS 0 and without a session: no broker queues these, so they are never stale."""

    def __init__(self, state: HubState, desk: Desk, live: LiveFeeds) -> None:
        self._desk, self._live, self._clock = desk, live, state.database.clock
        filters = [topic_for("+", leaf) for leaf in ("status", "risk", Live.topic)]
        self.connection = Connection(
            state.broker, f"_hub-{state.id}-levels", self, subscriptions=filters, subscription_qos=0
        )

    def on_message(self, message: Received) -> None:
        if message.topic.endswith(f"/{Live.topic}"):
            self._live.take(message.topic, message.payload)
        else:
            self._desk.hear(delivery_of(message, self._clock()), is_prompt=self.connection.is_prompt)


class AlarmListener(Ingest):
    """Hands each message to the desk at once, and stores it afterwards.

    A broker sends only so much that is unacknowledged. So when storing lags or stalls, messages are
    acknowledged before their commit, and the journal makes good any that are lost then.
    """

    def __init__(self, state: HubState, desk: Desk, is_stalled: Callable[[], bool]) -> None:
        super().__init__(
            state.database.clock, [store_in_this_process(state.database, state.config.silent_after_s)]
        )
        self._desk, self._is_stalled = desk, is_stalled
        self._hearings: dict[str, Counter[int]] = {}
        self.connection: Connection

    def on_message(self, message: Received) -> None:
        delivery = delivery_of(message, self._clock())
        try:
            self._desk.hear(delivery)
        finally:
            self.inbox.put(delivery, message.ack)

    def on_turn(self) -> float:
        self.inbox.acknowledge_early(all_but=0 if self._is_stalled() else UNACKNOWLEDGED_AT_MOST)
        return STALLED_AFTER_S / 4

    def store(self, batch: list[Delivery], lane: int = 0) -> None:
        super().store(batch, lane)
        for delivery in batch:
            arrival = None if delivery.topic.startswith(PREFIX) else read_delivery(delivery)
            if arrival and isinstance(arrival.content, Uplink) and self._is_due_a_receipt(arrival.content):
                self.connection.publish(*receipt_for(delivery.topic, arrival.content), qos=0)

    def _is_due_a_receipt(self, uplink: Uplink) -> bool:
        """Each repeat fetches the receipt for the frame before it, so only every other one needs its own."""
        report = uplink.report
        if not (report.alarm and report.level == 2 and self._desk.is_enrolled(uplink.dev_eui)):
            return False
        hearings = self._hearings.setdefault(uplink.dev_eui, Counter())
        hearings[report.counter] += 1
        return hearings[report.counter] % 2 == 1


class AlarmIngest:
    """The alarm connections to the hub's broker and to each network server, and the storing of their news."""

    def __init__(self, state: HubState, desk: Desk, session_expiry_s: int) -> None:
        self.recorder = Recorder(state, desk)
        self.listeners: list[AlarmListener] = []
        self._storing_since_s: float | None = None
        self._store_until_s = 0.0

        def listen(broker: BrokerConfig, suffix: str, filters: list[str], others: list[str]) -> None:
            listener = AlarmListener(state, desk, self._is_stalled)
            listener.connection = Connection(
                broker,
                f"_hub-{state.id}{suffix}",
                listener,
                subscriptions=filters,
                unsubscriptions=others,
                session_expiry_s=session_expiry_s,
                manual_ack=True,
                receive_maximum=IN_FLIGHT_MESSAGES,
            )
            self.listeners.append(listener)

        # Under release 0.1.0 this session took everything, and alarms may be waiting in it.
        routine = [
            *subscriptions(shared=not state.database.is_sqlite, first_worker=True),
            topic_for("+", "live"),
        ]
        listen(state.broker, "", [topic_for("+", "alarm"), topic_for("+", "lora"), *TOPIC_FILTERS], routine)
        for number, server in enumerate(state.config.lorawan):
            listen(server, f"-lorawan{number}", list(TOPIC_FILTERS), [])

    def step(self) -> None:
        self._let_reading_go_first(self.listeners[0].inbox)
        self._storing_since_s = self._storing_since_s or time.monotonic()
        batches = [listener.next_batch() for listener in self.listeners]
        self.recorder.step()  # After taking the batches, so that all the alarms in them are recorded.
        for listener, batch in zip(self.listeners, batches, strict=True):
            listener.store(batch)
        self._storing_since_s = None

    def _let_reading_go_first(self, inbox: Inbox) -> None:
        """Behind a flood there may be another person's alarm. Storing gets an equal time afterwards."""
        inbox.wait(IDLE_WAIT_S)
        if time.monotonic() < self._store_until_s:
            return
        for looks in range(READ_FIRST_LOOKS):
            size = inbox.size
            time.sleep(LOOK_EVERY_S)  # Which also lets messages gather for one commit.
            self._store_until_s = time.monotonic() + looks * LOOK_EVERY_S
            if inbox.size < size + FLOOD_PER_LOOK:
                return

    def _is_stalled(self) -> bool:
        since_s = self._storing_since_s
        return since_s is not None and time.monotonic() - since_s > STALLED_AFTER_S
