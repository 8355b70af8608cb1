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
        """The date of `time_s`, when the Monitor has reached `newest_s`."""

    def age_of(self, time_s: float, newest_s: float) -> float | None:
        """How many seconds ago that was. None for a recording."""

    def now(self) -> datetime: ...

    def is_synced(self) -> bool: ...


def _now() -> datetime:
    return datetime.now(UTC)


@dataclass(frozen=True)
class LiveTimeline:
    """Dates count back from now, so they follow a clock that is set while the daemon runs."""

    speed: float = 1.0
    now: Callable[[], datetime] = _now
    is_synced: Callable[[], bool] = clock_is_synced
    sampled_s: Callable[[], float] = lambda: 0.0
    """How far the sensors have come, which a daemon that was frozen or starved has not. A simulator waits."""

    def time_of(self, time_s: float, newest_s: float) -> datetime:
        return self.now() - timedelta(seconds=self.age_of(time_s, newest_s))

    def age_of(self, time_s: float, newest_s: float) -> float:
        return max(max(self.sampled_s(), newest_s) - time_s, 0) / self.speed


@dataclass(frozen=True)
class ReplayTimeline:
    start: datetime
    is_synced: Callable[[], bool] = clock_is_synced
    now: Callable[[], datetime] = _now

    def time_of(self, time_s: float, newest_s: float) -> datetime:
        return self.start + timedelta(seconds=time_s)

    def age_of(self, time_s: float, newest_s: float) -> None:
        return None
