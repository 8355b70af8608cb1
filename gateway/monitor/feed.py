"""Joins the chunks of one waveform into an unbroken row of samples, with every gap marked."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import NDArray

from pulsegate.common.arrays import Floats
from pulsegate.models.signal.resample import BLOCK_S
from pulsegate.sensors.chunks import Fault, Waveform

STEP_S = BLOCK_S
PIECE_S = 300.0
"""Longer chunks and gaps are taken this much at a time, which bounds the memory."""
RECORDING_BATCH_STEPS = 1400
LARGEST_SAMPLE = 1e15
IDLE_RATE_HZ = 100.0


class Feed(ABC):
    """The base of the channels. Until a first chunk tells the rate, time passes as a gap.

    Samples are held until they end `batch_steps`, as each call of an analysis costs more than its samples do.
    """

    def __init__(self, batch_steps: int) -> None:
        self._batch_steps = batch_steps
        self.steps_taken = 0
        """How many steps the analysis has had."""
        self.rate_hz = IDLE_RATE_HZ
        self.mv_per_unit: float | None = None
        self.origin_s = 0.0
        self._count = 0
        self._held: list[tuple[Floats, NDArray[np.uint8]]] = []

    @property
    def end_s(self) -> float:
        return self.origin_s + self._count / self.rate_hz

    @property
    def steps_ended(self) -> int:
        return int(self.end_s / STEP_S + 1e-6)

    def has_form_of(self, chunk: Waveform) -> bool:
        return chunk.rate_hz == self.rate_hz and chunk.mv_per_unit == self.mv_per_unit

    def add(self, chunk: Waveform) -> None:
        """Samples for a time that has already passed are dropped."""
        if chunk.rate_hz != self.rate_hz:
            self.restart(chunk.rate_hz)
        self.mv_per_unit = chunk.mv_per_unit
        self.skip_to(chunk.start_s)
        piece = round(PIECE_S * self.rate_hz)
        for first in range(max(0, self._count - self._index(chunk.start_s)), len(chunk.samples), piece):
            samples = chunk.samples[first : first + piece]
            faults = (~(np.abs(samples) < LARGEST_SAMPLE)).view(np.uint8)
            if chunk.faults is not None:
                faults = np.maximum(faults, chunk.faults[first : first + piece])
            self._pass_on(samples, faults)

    def skip_to(self, time_s: float) -> None:
        while (missing := min(self._index(time_s) - self._count, round(PIECE_S * self.rate_hz))) > 0:
            self._pass_on(np.zeros(missing), np.full(missing, Fault.GAP, np.uint8))

    def release(self) -> None:
        """Analyse what is held."""
        held, self._held, self.steps_taken = self._held, [], self.steps_ended
        if held:
            samples, faults = zip(*held, strict=True)
            self._take(np.concatenate(samples), np.concatenate(faults))

    def restart(self, rate_hz: float | None = None) -> None:
        self.release()
        self.origin_s, self._count = self.end_s, 0
        self.rate_hz = rate_hz or self.rate_hz
        self._start_again()

    @abstractmethod
    def finish(self, last_step: int) -> None:
        """The signal has ended: flush the look-ahead."""

    @abstractmethod
    def _start_again(self) -> None:
        """Begin a new analysis at `rate_hz`, whose first sample is at `origin_s`."""

    @abstractmethod
    def _take(self, samples: Floats, faults: NDArray[np.uint8]) -> None: ...

    def _index(self, time_s: float) -> int:
        return round((time_s - self.origin_s) * self.rate_hz)

    def _pass_on(self, samples: Floats, faults: NDArray[np.uint8]) -> None:
        self._count += len(samples)
        self._held.append((samples, faults))
        if self.steps_ended >= self.steps_taken + self._batch_steps:
            self.release()
        else:  # The caller may fill its array anew.
            self._held[-1] = (samples.copy(), faults)
