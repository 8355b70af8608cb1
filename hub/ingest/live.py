"""The last seconds of ECG from the devices that someone is watching. Nothing of it is stored."""

import itertools
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field

import msgspec

from pulsegate.gateway.protocol.status import Live
from pulsegate.gateway.protocol.topics import split_topic
from pulsegate.hub.store.database import Clock

WATCH_S = 60
KEPT_PIECES = 500
MAX_PIECE_BYTES = 64 * 1024


@dataclass
class _Feed:
    until_s: float
    pieces: deque[tuple[int, Live]] = field(default_factory=lambda: deque(maxlen=KEPT_PIECES))


class LiveFeeds:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._feeds: dict[str, _Feed] = {}
        self._numbers = itertools.count(1)
        self._lock = threading.Lock()

    def watch(self, device: str) -> None:
        now_s = self._clock()
        with self._lock:
            self._feeds = {name: feed for name, feed in self._feeds.items() if feed.until_s > now_s}
            self._feeds.setdefault(device, _Feed(0)).until_s = now_s + WATCH_S

    def take(self, topic: str, payload: bytes) -> None:
        device, _ = split_topic(topic) or ("", "")
        with self._lock, suppress(ValueError, RecursionError):
            if (feed := self._feeds.get(device)) and len(payload) <= MAX_PIECE_BYTES:
                piece = msgspec.json.decode(payload, type=Live)
                if piece.device == device and 1 <= piece.rate_hz <= 10_000:
                    feed.pieces.append((next(self._numbers), piece))

    def after(self, device: str, number: int) -> list[tuple[int, Live]]:
        with self._lock:
            feed = self._feeds.get(device)
            is_watched = feed and feed.until_s > self._clock()
            return [each for each in feed.pieces if each[0] > number] if feed and is_watched else []
