"""Tells systemd that a `Type=notify` service is ready, alive or stopping. Outside systemd it does nothing."""

import logging
import math
import os
import socket
import time
from collections.abc import Callable, Mapping

log = logging.getLogger(__name__)


class Notifier:
    def __init__(
        self, environment: Mapping[str, str] = os.environ, clock: Callable[[], float] = time.monotonic
    ) -> None:
        address = environment.get("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        # A quarter of the watchdog's time, so that one late feed is not yet a miss.
        self._feed_interval_s = float(environment.get("WATCHDOG_USEC", "inf")) / 4e6
        self._fed_at_s = -math.inf
        self._clock = clock

    def ready(self) -> None:
        self._send("READY=1", wait_s=5.0)

    def stopping(self) -> None:
        self._send("STOPPING=1", wait_s=0.4)

    def status(self, text: str) -> None:
        """One line for `systemctl status`, which every local user can read: no health values."""
        self._send("STATUS=" + " ".join(text.split()))

    def feed_watchdog(self) -> None:
        """Call this each time that real work was done. It is cheap, and sends only as often as needed."""
        now_s = self._clock()
        if now_s >= self._fed_at_s + self._feed_interval_s:
            self._fed_at_s = now_s
            self._send("WATCHDOG=1")

    def _send(self, line: str, wait_s: float = 0.0) -> None:
        """The queue holds as few as ten lines, so what is said only once waits for room."""
        if not self._address:
            return
        try:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify_socket:
                notify_socket.settimeout(wait_s)
                notify_socket.connect(self._address)
                notify_socket.send(line.encode())
        except OSError as error:
            log.warning("cannot reach systemd: %s", error)
