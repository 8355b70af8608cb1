"""Puts a device's times on the hub's clock. Either clock may be wrong, and either may be set."""

from typing import Literal, NamedTuple

from pulsegate.gateway.protocol.messages import Envelope
from pulsegate.gateway.protocol.status import Status

TOLERANCE_S = 5.0
DATED_AGAIN_WITHIN_S = 120.0
LONGEST_DELAY_S = 60.0
"""That a status can meet on a link that stays up: the keep-alive ends a slower one."""

Dating = Literal["exact", "estimated", "unknown"]


class DeviceClock(NamedTuple):
    """What the latest `status` has shown. These are the `clock_` columns of `devices`."""

    stream: str | None = None
    offset_s: float | None = None
    """What to add to the device's time."""
    began_s: float | None = None
    """When that stream's `elapsed_s` was 0."""

    def date(self, envelope: Envelope) -> tuple[float, Dating]:
        stated_s, is_running = envelope.time.timestamp(), envelope.stream == self.stream
        if envelope.source != "live" or (envelope.time_synced and not (is_running and self.offset_s)):
            return stated_s, "exact"
        if is_running and self.began_s is not None and envelope.elapsed_s is not None:
            time_s = self.began_s + envelope.elapsed_s
            return stated_s if abs(time_s - stated_s) <= TOLERANCE_S else time_s, "exact"
        return stated_s + (self.offset_s or 0), "estimated" if is_running else "unknown"

    def date_again(self, envelope: Envelope, dated_s: float, received_s: float) -> tuple[float, Dating]:
        """For a message that came just before this reading. The clock may have been set in between."""
        time_s, dating = self.date(envelope)
        is_better = envelope.elapsed_s is not None or abs(time_s - received_s) < abs(dated_s - received_s)
        return max(0, min(time_s, received_s + TOLERANCE_S)) if is_better else dated_s, dating


class ClockReader:
    """Give it only statuses that no queue has held back."""

    def __init__(self) -> None:
        self._doubted: tuple[float, float] | None = None
        """When a reading was not believed, and its offset."""

    def read(self, clock: DeviceClock, status: Status, received_s: float) -> DeviceClock:
        if status.time is None:
            return clock
        stated_s, held_s = status.time.timestamp(), clock.offset_s or 0
        offset_s = received_s - stated_s
        if abs(offset_s - held_s) <= TOLERANCE_S:
            offset_s, self._doubted = held_s, None
        elif self._may_be_delay(offset_s, held_s, received_s):
            return clock if status.stream == clock.stream else DeviceClock(status.stream, held_s)
        elif abs(offset_s) <= TOLERANCE_S:
            offset_s = 0
        began_s = None if status.elapsed_s is None else stated_s + offset_s - status.elapsed_s
        if began_s and clock.began_s and abs(began_s - clock.began_s) <= TOLERANCE_S / 5:
            began_s = clock.began_s
        return DeviceClock(status.stream, offset_s, began_s)

    def _may_be_delay(self, offset_s: float, held_s: float, received_s: float) -> bool:
        """Delay makes a clock look slow, never fast. So a small lag counts only if two readings agree."""
        if not 0 < offset_s - held_s <= LONGEST_DELAY_S:
            return False
        if self._doubted is None or abs(offset_s - self._doubted[1]) > TOLERANCE_S:
            self._doubted = received_s, offset_s
        return received_s - self._doubted[0] <= 3 * TOLERANCE_S
