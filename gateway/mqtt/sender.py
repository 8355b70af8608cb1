"""Decides which journalled message goes out next, and notes what the broker has taken."""

import logging
import time
from collections import deque
from collections.abc import Callable

from pulsegate.gateway.journal import Entry, Journal
from pulsegate.gateway.protocol.connection import Connection
from pulsegate.gateway.protocol.echoes import NO_ECHO
from pulsegate.gateway.protocol.messages import BODY_BY_TOPIC, Alarm, Risk
from pulsegate.gateway.protocol.topics import topic_for

log = logging.getLogger(__name__)

READ_AHEAD = 200
EXPRESS_ALARMS = 50
EXPRESS_SLOTS = 2
BURST_S = 0.3
PACE_STEP_S = 0.05
"""A paced backlog leaves in small bunches: a wake-up for each message would slow the Monitor's thread."""
REFUSED_RETRY_S = 5.0
CONFIRM_WITHIN_S = 10.0
GIVE_UP_AFTER_S = 60.0
WINDOW_BYTES = 16_000
"""On a slow link, an alarm has to wait for all that is already on its way."""
PACKET_OVERHEAD_BYTES = 128


class Sender:
    """A sliding window over the journal's outbox, on the connection's thread.

    New alarms and the present risk travel express: past the backlog and the pace, in slots of their own.
    """

    def __init__(
        self,
        journal: Journal,
        connection: Connection,
        messages_per_s: float,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.deliveries = 0
        self.refusals = 0
        self.refusal_by_topic: dict[str, str] = {}
        """Why the broker turned a topic down, until it takes that topic again."""
        self._journal = journal
        self._connection = connection
        self._messages_per_s = messages_per_s
        self._clock = clock
        self._allowance = 0.0
        self._allowance_at_s = clock() - BURST_S
        self._retained: Entry | None = None
        self._in_flight: dict[int, Entry] = {}
        self._confirmed: list[Entry] = []
        self._probe_at_s: dict[str, float] = {}
        """The topics with deferred messages, and when one of those is next to be tried."""
        self._recalling = set(BODY_BY_TOPIC)
        self._progress_at_s = clock()
        self.restart()

    @property
    def is_stalled(self) -> bool:
        return bool(self._in_flight) and self._clock() - self._progress_at_s > CONFIRM_WITHIN_S

    def restart(self) -> None:
        """After a new connection, everything unconfirmed is due again."""
        self._in_flight = {}
        self._in_flight_bytes = 0
        self._express: deque[Entry] = deque()
        self._ahead: deque[Entry] = deque()
        self._paused_until_s: dict[str, float] = {}
        self._seen = ("", 0)

    def on_confirm(self, message_id: int, refusal: str | None) -> None:
        if entry := self._in_flight.pop(message_id, None):
            self._in_flight_bytes -= len(entry.payload)
            self._progress_at_s = self._clock()
            if refusal == NO_ECHO:
                self._defer(entry)
                return
            if refusal:
                self._pause(entry.topic, refusal)
                return
            if self._probe_at_s.pop(entry.topic, None):
                self._recalling.add(entry.topic)
            self.deliveries += 1
            self._confirmed.append(entry)
            self.refusal_by_topic.pop(entry.topic, None)
            if entry == self._journal.present_risk:
                self._retained = entry

    def turn(self) -> float:
        """Send what the window and the pace allow. Returns the seconds until the pace allows more."""
        if self._in_flight and self._clock() - self._progress_at_s > GIVE_UP_AFTER_S:
            raise TimeoutError("it confirms nothing")
        if len(self._confirmed) >= READ_AHEAD or not self._in_flight:
            self.settle()
        self._recall_deferred()
        if self._journal.position != self._seen:
            self._find_express()
        window = self._connection.max_in_flight
        while self._express and len(self._in_flight) < window:
            self._send(self._express.popleft())
        room = max(window - EXPRESS_SLOTS, 1) - len(self._in_flight)
        for _ in range(min(room, self._refresh_allowance(window))):
            if self._in_flight_bytes >= WINDOW_BYTES or not (self._ahead or self._read_ahead()):
                return 1.0
            self._allowance -= 1
            self._send(self._ahead.popleft())
        return 1.0 if self._allowance >= 1 or not self._messages_per_s else PACE_STEP_S

    def settle(self) -> None:
        """Tell the journal what has been confirmed."""
        confirmed, self._confirmed = self._confirmed, []
        if confirmed:
            self._journal.mark_delivered(confirmed)

    def _refresh_allowance(self, window: int) -> int:
        if not self._messages_per_s:
            return window
        now_s = self._clock()
        if (elapsed_s := now_s - self._allowance_at_s) >= PACE_STEP_S:
            earned = elapsed_s * self._messages_per_s
            self._allowance = min(self._allowance + earned, 1 + BURST_S * self._messages_per_s)
            self._allowance_at_s = now_s
        return int(self._allowance)

    def _find_express(self) -> None:
        seen_stream, seen_seq = self._seen
        self._seen = stream, _ = self._journal.position
        after_seq = seen_seq if stream == seen_stream else 0
        self.settle()
        found = self._journal.newest_pending(Alarm.topic, after_seq, EXPRESS_ALARMS)
        is_short = self._journal.backlog <= min(READ_AHEAD, self._messages_per_s or READ_AHEAD)
        if self._journal.present_risk and not is_short:  # A short queue keeps its order.
            found += self._journal.newest_pending(Risk.topic, after_seq, 1)
        taken = {*self._in_flight.values(), *self._express}
        self._express.extend(entry for entry in found if entry not in taken)
        if found:
            self._ahead.clear()  # It may hold the same entries.

    def _read_ahead(self) -> bool:
        self.settle()
        if self._journal.backlog <= len(self._in_flight) and self._in_flight:
            return False
        now_s = self._clock()
        paused = [topic for topic, until_s in self._paused_until_s.items() if now_s < until_s]
        taken = {*self._in_flight.values(), *self._express}
        self._ahead.extend(entry for entry in self._journal.pending(READ_AHEAD, paused) if entry not in taken)
        return bool(self._ahead)

    def _send(self, entry: Entry) -> None:
        if len(entry.payload) + PACKET_OVERHEAD_BYTES > self._connection.max_packet_bytes:
            self._pause(entry.topic, "Packet too large")  # Sending it would only cost the connection.
            return
        retain = entry.topic == Risk.topic and self._retained != entry == self._journal.present_risk
        message_id = self._connection.publish(
            topic_for(self._journal.device, entry.topic), entry.payload, retain=retain
        )
        if message_id is not None:
            if not self._in_flight:
                self._progress_at_s = self._clock()
            self._in_flight[message_id] = entry
            self._in_flight_bytes += len(entry.payload)

    def _pause(self, topic: str, refusal: str) -> None:
        """A refused message stays in the outbox, and its topic rests so that the others get through."""
        self._note_refusal(topic, refusal)
        self._paused_until_s[topic] = self._clock() + REFUSED_RETRY_S
        self._ahead.clear()

    def _defer(self, entry: Entry) -> None:
        """It may have arrived, under an ACL that allows no reading. So it stays, but holds nothing up."""
        self._note_refusal(entry.topic, NO_ECHO)
        self._journal.defer(entry)
        self._probe_at_s[entry.topic] = self._clock() + REFUSED_RETRY_S
        self._recalling.discard(entry.topic)

    def _recall_deferred(self) -> None:
        for topic, at_s in self._probe_at_s.items():
            if self._clock() >= at_s:
                self._probe_at_s[topic] = self._clock() + REFUSED_RETRY_S
                self._journal.recall(topic, 1)
        self._recalling = {topic for topic in self._recalling if self._journal.recall(topic)}

    def _note_refusal(self, topic: str, refusal: str) -> None:
        self.refusals += 1
        if topic not in self.refusal_by_topic:
            log.warning("The broker refuses %s: %s", topic_for(self._journal.device, topic), refusal)
        self.refusal_by_topic[topic] = refusal
