"""What sources hand to the Monitor. Every time is in seconds of signal, counted from the first sample."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING, Literal, Protocol

if TYPE_CHECKING:  # The sampler process does without numpy, which saves 15 MiB.
    import numpy as np
    from numpy.typing import NDArray

    from pulsegate.common.arrays import Floats

SignalKind = Literal["ecg", "ppg", "cuff"]
SensorState = Literal["ok", "failed"]


class Fault(IntEnum):
    """Why a sample is no measurement."""

    NONE = 0
    GAP = 1
    LEADS_OFF = 2
    SATURATED = 3


@dataclass(frozen=True, slots=True)
class Waveform:
    """Evenly spaced samples. A sample that is not finite, or time skipped between two chunks, is a gap.

    ECG and pulse may be in any unit, and cuff pressure is in mmHg. A source keeps one rate for each kind.
    """

    kind: SignalKind
    start_s: float
    rate_hz: float
    samples: Floats
    faults: NDArray[np.uint8] | None = None
    """One `Fault` for each sample; None where the source knows of none."""
    mv_per_unit: float | None = None
    """The scale of an ECG at the skin, where it is known."""

    @property
    def end_s(self) -> float:
        return self.start_s + len(self.samples) / self.rate_hz


@dataclass(frozen=True, slots=True)
class Heartbeat:
    """A beat that the sensor itself has timed, as a chest strap does. It stands in for a pulse wave."""

    time_s: float
    follows_gap: bool = False
    """Beats are missing before it, so the time since the last one is no interval."""
    is_averaged: bool = False
    """The sensor gave only a mean rate, and the beats are spaced evenly by that."""


@dataclass(frozen=True, slots=True)
class Pressure:
    """A finished blood pressure reading. One that a cuff had stored may be from before the first sample."""

    time_s: float
    systolic_mmhg: float
    diastolic_mmhg: float
    mean_mmhg: float | None = None
    pulse_bpm: float | None = None
    origin: Literal["module", "oscillometry", "typed"] = "module"


@dataclass(frozen=True, slots=True)
class Oxygen:
    """An uncalibrated SpO2 estimate."""

    time_s: float
    spo2_percent: float


@dataclass(frozen=True, slots=True)
class Distance:
    """One ultrasonic ping; None where no echo came back."""

    time_s: float
    distance_m: float | None


@dataclass(frozen=True, slots=True)
class Movement:
    """How fast a sensor on the body has swayed, over the last second or two."""

    time_s: float
    speed_m_per_s: float


@dataclass(frozen=True, slots=True)
class SensorHealth:
    """A sensor's state, sent when it changes and every few seconds."""

    time_s: float
    sensor: str
    state: SensorState
    detail: str = ""
    missed_samples: int = 0


@dataclass(frozen=True, slots=True)
class Tick:
    """Everything before this time has been handed over, so what is missing by now is a gap."""

    time_s: float


Reading = Heartbeat | Pressure | Oxygen | Distance | Movement
Chunk = Waveform | Reading | SensorHealth | Tick


class Source(Protocol):
    """Live sensors, emulated ones or a recording. A live source yields at least four times a second."""

    @property
    def signals(self) -> frozenset[SignalKind]:
        """The waveforms that it is meant to deliver."""

    def __iter__(self) -> Iterator[Chunk]: ...

    def close(self) -> None: ...
