"""Publishes the bridge's spooled reports, and removes each only once the broker has taken it."""

import logging
import os
import sqlite3
import time
from collections.abc import Callable

import msgspec

from pulsegate.gateway.lora.spool import Spool, Spooled
from pulsegate.gateway.protocol.broker import BrokerConfig
from pulsegate.gateway.protocol.connection import Connection, Listener
from pulsegate.gateway.protocol.echoes import NO_ECHO
from pulsegate.gateway.protocol.lora_frame import LoraReport
from pulsegate.gateway.protocol.topics import topic_for

log = logging.getLogger(__name__)

REFUSED_RETRY_S = 5.0
EVERY_ID = 2**62
BATCH_INTERVAL_S = 0.1
"""Paces a backlog, so that a broker need not drop what a slow subscriber has not read."""


class Forwarder(Listener):
    def __init__(
        self, config: BrokerConfig, spool: Spool, clock: Callable[[], float] = time.monotonic
    ) -> None:
        client_id = f"pulsegate-bridge-{os.urandom(3).hex()}"
        self.connection = Connection(config, client_id, self, own_topics=[topic_for("+", LoraReport.topic)])
        self._spool = spool
        self._clock = clock
        self._in_flight: dict[int, Spooled] = {}
        self._taken: list[int] = []
        self._resting: dict[str, tuple[int, float]] = {}
        """By device: up to which id its reports are not to be sent, and until when."""
        self._next_batch_s = clock()

    def publish_unstored(self, report: LoraReport) -> None:
        """One try, for a report that the disk would not take."""
        self._publish(report.device, msgspec.json.encode(report))

    def on_connect(self) -> None:
        self._in_flight.clear()

    def on_confirm(self, message_id: int, refusal: str | None) -> None:
        if (report := self._in_flight.pop(message_id, None)) is None:
            return
        if refusal:
            log.warning("The broker refuses %s: %s", topic_for(report.device, LoraReport.topic), refusal)
            # One that was not heard back may have arrived, so it must hold up nothing newer.
            tried_id = max(report.id, self._resting.get(report.device, (0, 0))[0])
            self._resting[report.device] = (
                tried_id if refusal == NO_ECHO else EVERY_ID,
                self._clock() + REFUSED_RETRY_S,
            )
        else:
            self._resting.pop(report.device, None)
            self._taken.append(report.id)

    def on_turn(self) -> float:
        now_s = self._clock()
        if self._in_flight or not self._spool.backlog:
            return 1.0
        if now_s < self._next_batch_s:
            return self._next_batch_s - now_s
        self._next_batch_s = now_s + BATCH_INTERVAL_S
        refused = {device: id for device, (id, until_s) in self._resting.items() if now_s < until_s}
        try:
            if self._taken:
                self._spool.remove(self._taken)
                self._taken = []
            batch = self._spool.next_reports(self.connection.max_in_flight, refused)
        except sqlite3.Error as error:
            log.error("cannot use the bridge's spool: %s", error)
            return 1.0
        for report in batch:
            if (message_id := self._publish(report.device, report.payload)) is not None:
                self._in_flight[message_id] = report
        return 1.0

    def _publish(self, device: str, payload: bytes) -> int | None:
        return self.connection.publish(topic_for(device, LoraReport.topic), payload)
