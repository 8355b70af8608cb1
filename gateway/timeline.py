"""Turns seconds of signal into dates. No rate, timer or cap depends on the wall clock."""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Protocol

TIMESYNCD_FLAG = Path("/run/systemd/timesync/synchronized")
_TIME_ERROR = 5
_TIMEX_BYTES = 256


def clock_is_synced() -> bool:
    """Whether a time service vouches for the clock. A Pi boots with a stale date, and jumps later."""
    if TIMESYNCD_FLAG.exists():
        return True
    query = ctypes.create_string_buffer(_TIMEX_BYTES)  # All zeros: read the state, change nothing.
    return bool(0 <= ctypes.CDLL(None).ntp_adjtime(query) < _TIME_ERROR)


class Timeline(Protocol):
    def time_of(self, time_s: float, newest_s: float) -> datetime:
        """The date of `time_s`, when the signal has reached `newest_s`."""

    def is_synced(self) -> bool: ...


@dataclass(frozen=True)
class LiveTimeline:
    """The newest sample is from now, so dates follow a clock that is set while the daemon runs."""

    speed: float = 1.0
    now: Callable[[], datetime] = lambda: datetime.now(UTC)
    is_synced: Callable[[], bool] = clock_is_synced

    def time_of(self, time_s: float, newest_s: float) -> datetime:
        return self.now() - timedelta(seconds=max(newest_s - time_s, 0) / self.speed)


@dataclass(frozen=True)
class ReplayTimeline:
    start: datetime
    is_synced: Callable[[], bool] = clock_is_synced

    def time_of(self, time_s: float, newest_s: float) -> datetime:
        return self.start + timedelta(seconds=time_s)
