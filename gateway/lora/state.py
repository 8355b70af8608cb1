"""What a radio must remember across restarts and power cuts."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

import msgspec

from pulsegate.common.state_file import read_state, write_state
from pulsegate.gateway.protocol.lora_frame import StatusFrame
from pulsegate.gateway.timeline import clock_is_synced

log = logging.getLogger(__name__)

FILE_NAME = "lora.json"
CHECKPOINT_S = 600

Pot = Literal["heartbeat", "change", "repeat", "alarm"]


class Spend(msgspec.Struct, frozen=True, array_like=True):
    at_s: float
    airtime_s: float
    pot: Pot


class PendingAlarm(msgspec.Struct, eq=False):
    """Raised, and so far accepted by neither a broker, a bridge nor a hub."""

    raised_s: float
    frame: StatusFrame
    counter: int | None = None
    """Set once it has been on the air."""
    repeat_at_s: float | None = None
    """Set where it has gone to a LoRaWAN network, which does not mean that the hub has it."""
    repeats: int = 0
    raised_unix_s: float | None = None
    """Where a time service vouched for the date."""


class State(msgspec.Struct):
    version: Literal[1] = 1
    running_s: float = 0
    packet_counter: int = 0
    report_counter: int = 0
    spends: list[Spend] = []
    alarms: list[PendingAlarm] = []


def synced_unix_s() -> float | None:
    return time.time() if clock_is_synced() else None


class StateFile:
    """Holds the state, and a clock that counts running time from the first start ever.

    That clock ignores the wall clock and stands still while the program is down, so neither a clock step
    nor a restart can free airtime early.
    """

    def __init__(
        self,
        path: Path,
        clock: Callable[[], float] = time.monotonic,
        unix_s: Callable[[], float | None] = synced_unix_s,
    ) -> None:
        self.unix_s = unix_s
        self._path = path
        self._clock = clock
        self._lock = threading.RLock()
        self.state = self._load()
        self._offset_s = self.state.running_s - clock()

    def now_s(self) -> float:
        return self._clock() + self._offset_s

    @contextmanager
    def changing(self) -> Iterator[State]:
        """The change is on disk when the block ends. A failing disk is logged, and never stops an alarm."""
        with self._lock:
            yield self.state
            self.save()

    def checkpoint(self) -> None:
        """Keep most of the running time, should the power fail while waiting for airtime."""
        if self.state.spends and self.now_s() - self.state.running_s >= CHECKPOINT_S:
            self.save()

    def save(self) -> None:
        with self._lock:
            self.state.running_s = self.now_s()
            try:
                write_state(self._path, self.state)
            except OSError as error:
                log.error("cannot save the LoRa state, so a restart would forget airtime: %s", error)

    def _load(self) -> State:
        try:
            return read_state(self._path, State)
        except (OSError, ValueError, msgspec.DecodeError) as error:
            log.error("%s is damaged and is set aside: %s", self._path, error)
            with suppress(OSError):
                self._path.replace(self._path.with_suffix(".damaged"))
        return State()
