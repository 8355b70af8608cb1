"""A thread that repeats one step, and outlives its errors."""

import logging
import threading
import time
from collections.abc import Callable

from pulsegate.hub.store.database import describe_failure

log = logging.getLogger(__name__)

RETRY_S = 1.0


class Loop:
    def __init__(
        self, name: str, step: Callable[[], object], interval_s: float, stop: threading.Event
    ) -> None:
        self.name = name
        self.failure: Exception | None = None
        self.turned_s = time.monotonic()
        """When a step last ended, well or badly."""
        self._step, self._interval_s, self._stop = step, interval_s, stop
        self.thread = threading.Thread(target=self._repeat, name=name, daemon=True)

    def _repeat(self) -> None:
        while not self._stop.is_set():
            try:
                self._step()
                self.failure = None
            except Exception as error:
                cause = describe_failure(error)
                log.error("%s failed, and will try again: %s: %s", self.name, type(error).__name__, cause)
                self.failure = error
            self.turned_s = time.monotonic()
            self._stop.wait(RETRY_S if self.failure else self._interval_s)
