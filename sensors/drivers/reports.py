"""What drivers hand over."""

from array import array
from dataclasses import dataclass
from datetime import datetime
from typing import Protocol

from pulsegate.sensors.chunks import Fault, Pressure, Reading, SignalKind

BLOCKS_PER_S = 5
"""Every second block ends with a step of the Monitor, so shorter ones would raise no alarm sooner."""
SETTLE_S = 0.5
"""How long a fault outlasts its cause: contacts chatter, and amplifiers need time to recover."""


@dataclass(frozen=True, slots=True)
class Block:
    """Samples without a gap. Slot n lies at n / rate_hz seconds."""

    kind: SignalKind
    first_slot: int
    rate_hz: int
    samples: "array[float]"
    faults: bytearray
    mv_per_unit: float | None


@dataclass(frozen=True, slots=True)
class Refusal:
    """A working sensor sent something that can't be a reading."""

    reason: str


@dataclass(frozen=True, slots=True)
class Note:
    """What the user should know about a working sensor. It stands until the next one, which may be empty."""

    text: str


@dataclass(frozen=True, slots=True)
class Away:
    """A sensor is out of reach, and its driver is waiting for it."""

    reason: str


@dataclass(frozen=True, slots=True)
class StoredPressure:
    """A reading from a cuff's memory. The cuff may have sent it before."""

    pressure: Pressure
    stamp: datetime
    """By the cuff's own clock."""
    sent_s: float
    """The same for all that came together."""
    doubt_s: float = 0.0
    """It is this much older if the cuff woke without a new reading, as it does for pairing."""


Report = Block | Reading | StoredPressure | Refusal | Note | Away


class Driver(Protocol):
    due_s: float
    """When `poll` should next be called."""

    def poll(self, now_s: float) -> list[Report]:
        """Do what is due, without waiting for the sensor. Raises `SensorError` or `OSError` if it failed."""


class BlockWriter:
    """Gathers samples into blocks, and flags those that are no measurement.

    A value at or beyond one of the `rails` is a clipped peak at first, and saturation after `stuck_s`.
    """

    def __init__(
        self,
        kind: SignalKind,
        rate_hz: int,
        rails: tuple[float, float],
        stuck_s: float,
        mv_per_unit: float | None = None,
    ) -> None:
        self._kind, self._rate_hz, self._mv_per_unit = kind, rate_hz, mv_per_unit
        self.rails = rails
        self._stuck_slots = round(stuck_s * rate_hz)
        self._settle_slots = round(SETTLE_S * rate_hz)
        self._on_rail = 0
        self._held, self._held_until = Fault.NONE, -1
        self._next_slot = 0
        self._samples, self._faults = array("f"), bytearray()

    def add(self, reports: list[Report], slot: int, value: float, fault: Fault = Fault.NONE) -> None:
        """Take one sample, and append any finished block to `reports`."""
        low, high = self.rails
        if value <= low or value >= high:
            self._on_rail += 1
            if not fault and self._on_rail > self._stuck_slots:
                fault = Fault.SATURATED
        else:
            self._on_rail = 0
        if fault and fault > Fault.GAP:
            self._held, self._held_until = fault, slot + self._settle_slots
        elif slot <= self._held_until:
            fault = self._held

        if slot != self._next_slot:
            self._flush(reports)
        self._samples.append(value)
        self._faults.append(fault)
        self._next_slot = slot + 1
        if self._next_slot * BLOCKS_PER_S % self._rate_hz < BLOCKS_PER_S:
            self._flush(reports)

    def _flush(self, reports: list[Report]) -> None:
        if self._samples:
            first = self._next_slot - len(self._samples)
            reports.append(
                Block(self._kind, first, self._rate_hz, self._samples, self._faults, self._mv_per_unit)
            )
            self._samples, self._faults = array("f"), bytearray()
