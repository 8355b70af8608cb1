"""Seconds of signal."""

import time
from typing import Protocol


class Clock(Protocol):
    def now_s(self) -> float: ...

    def sleep(self, seconds: float) -> None: ...


class MonotonicClock:
    """Counts from `epoch_s` on the system's monotonic clock, which all processes share."""

    def __init__(self, epoch_s: float | None = None) -> None:
        self.epoch_s = time.monotonic() if epoch_s is None else epoch_s

    def now_s(self) -> float:
        return time.monotonic() - self.epoch_s

    def sleep(self, seconds: float) -> None:
        if seconds > 0:
            time.sleep(seconds)
