"""What the drivers have in common."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Protocol

from pulsegate.common.errors import PulsegateError

PROBE_INTERVAL_S = 60
BUSY_RETRY_S = 2
EXCHANGE_TIMEOUT_S = 20
"""Longer than a LoRaWAN join at SF12, with both of its receive windows."""


class RadioError(PulsegateError):
    """The radio must be closed and opened again. The message never quotes the modem, which echoes keys."""


class Stopped(PulsegateError):
    """The program is ending, so a driver gave up waiting."""


class NotSent(PulsegateError):
    """The modem refused, and used no airtime."""

    def __init__(self, why: str, retry_after_s: float) -> None:
        super().__init__(why)
        self.why = why
        self.retry_after_s = retry_after_s


class Outcome(Enum):
    """Of an attempt that used airtime."""

    DONE = auto()
    """Sent and, if that was asked for, acknowledged."""
    UNANSWERED = auto()
    TRY_AGAIN = auto()
    """The airtime went on housekeeping, which has cleared the way."""


@dataclass(frozen=True)
class Reception:
    packet: bytes
    """Empty if it arrived damaged."""
    rssi_dbm: float | None = None
    snr_db: float | None = None


@dataclass(frozen=True)
class RadioContext:
    """A driver's clock, its signal to stop waiting, and the tally of what it dropped."""

    clock: Callable[[], float] = time.monotonic
    stop: threading.Event = field(default_factory=threading.Event)
    counts: Counter[str] = field(default_factory=Counter)

    def until(self, timeout_s: float) -> Iterator[float]:
        """Yields the time left, at least once, until none is left. Raises Stopped."""
        deadline_s = self.clock() + timeout_s
        yield timeout_s
        while (left_s := deadline_s - self.clock()) > 0:
            if self.stop.is_set():
                raise Stopped
            yield left_s


class Radio(Protocol):
    """Each method but `close` may raise RadioError."""

    def open(self) -> None:
        """Set the radio up. Nothing is transmitted."""

    def probe(self) -> None:
        """Check that it is still there, and still set up."""

    def close(self) -> None:
        """Harmless when it is not open."""


class Transceiver(Radio, Protocol):
    """Raw packets. It listens whenever it is not transmitting."""

    def transmit(self, packet: bytes) -> None: ...

    def receive(self, timeout_s: float) -> Reception | None: ...


class Uplink(Radio, Protocol):
    """Carries status frames to a receiver. `join` and `send` transmit at most one packet each."""

    joined: bool

    def join(self) -> Outcome: ...

    def send(self, frame: bytes, *, confirmed: bool) -> Outcome: ...

    def take_downlinks(self) -> list[bytes]:
        """What the network has delivered since the last call. It never raises."""
