"""Proof of delivery under MQTT 3.1.1, where a broker acknowledges even what its ACL makes it throw away.

The publisher subscribes to its own topics, and believes only what it hears come back.
"""

import math
import time
from collections.abc import Callable, Sequence

from paho.mqtt.client import topic_matches_sub

ECHO_WITHIN_S = 1.5
"""After the broker's acknowledgement, which leaves it together with the echo."""
NO_ECHO = 'not heard back: under MQTT 3.1.1 the ACL must allow writing and reading, or set protocol = "3.1.1"'


class Echoes:
    """Of one connection."""

    def __init__(self, topic_filters: Sequence[str], confirm: Callable[[int, str | None], None]) -> None:
        self._topic_filters = topic_filters
        self._confirm = confirm
        self._published: dict[int, tuple[str, bytes]] = {}
        self._deadlines_s: dict[int, float] = {}

    def expect(self, message_id: int, topic: str, payload: bytes) -> None:
        if self._is_own(topic):
            self._published[message_id] = topic, payload

    def start_waiting(self, message_id: int) -> bool:
        """The broker has acknowledged this. Returns whether the echo is still to come."""
        if message_id in self._published:
            self._deadlines_s[message_id] = time.monotonic() + ECHO_WITHIN_S
        return message_id in self._published

    def take(self, topic: str, payload: bytes) -> bool:
        """Returns whether this is a message on an own topic, which nobody else needs to see."""
        for message_id, published in list(self._published.items()):
            if published == (topic, payload):
                del self._published[message_id]
                if self._deadlines_s.pop(message_id, None):  # Otherwise the acknowledgement confirms it.
                    self._confirm(message_id, None)
        return self._is_own(topic)

    def give_up_on_overdue(self) -> None:
        now_s = time.monotonic()
        for message_id in list(self._published):
            if self._deadlines_s.get(message_id, math.inf) < now_s:
                del self._published[message_id], self._deadlines_s[message_id]
                self._confirm(message_id, NO_ECHO)

    def _is_own(self, topic: str) -> bool:
        return any(topic_matches_sub(topic_filter, topic) for topic_filter in self._topic_filters)
