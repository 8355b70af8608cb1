"""Band-pass and resampling in one matrix product, from any rate, a block at a time."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pulsegate.common.arrays import Floats
from pulsegate.models.signal.buffer import sliding

BLOCK_S = 0.4
DELAY_S = 0.16
LOW_PASS_HZ = 39.0  # The stop band starts under 50 Hz, which removes mains hum.
BASELINE_TAU_S = 0.25  # A 0.64 Hz high-pass.
BASELINE_SPAN_S = 0.9
MAINS_HZ = (50.0, 60.0)
PHASES = 16  # A block may start between two input samples; its start is rounded to this many places.


class Blocks(NamedTuple):
    """One row for each block. `filtered` and `missing` are `DELAY_S` late; the rest is not."""

    filtered: Floats
    missing: NDArray[np.bool_]
    faults: NDArray[np.uint8]
    """The highest fault code in the block, if at least a quarter of its samples have one."""
    level: Floats
    swing: Floats
    """The mean and the range of the raw samples."""
    hum: Floats
    """Peak to peak, at the stronger of the mains frequencies."""


class BlockResampler:
    """Cuts a stream into blocks of `BLOCK_S`. A sample with a fault code repeats the last good one."""

    def __init__(self, input_rate_hz: float, output_rate_hz: float) -> None:
        self._rates_hz = (input_rate_hz, output_rate_hz)
        self._per_block = input_rate_hz * BLOCK_S
        self._past, self._width = _window(input_rate_hz)
        output_s = np.arange(round(output_rate_hz * BLOCK_S)) / output_rate_hz - DELAY_S
        self._nearest = self._past + np.round(output_s * input_rate_hz).astype(int)
        self._samples: Floats = np.zeros(self._past)
        self._faults = np.ones(self._past, np.uint8)
        self._first_index = -self._past
        self._blocks_done = 0
        self._offset: float | None = None

    def push(self, samples: Floats, faults: NDArray[np.uint8]) -> Blocks | None:
        """The blocks that these samples complete, if any."""
        self._samples = np.concatenate([self._samples, self._hold_over_faults(samples, faults)])
        self._faults = np.concatenate([self._faults, faults])
        end_index = self._first_index + len(self._samples)
        numbers = np.arange(self._blocks_done, int(end_index / self._per_block) + 1)
        starts, phases = np.divmod(np.round(numbers * self._per_block * PHASES).astype(int), PHASES)
        starts -= self._past + self._first_index
        count = int(np.count_nonzero(starts + self._width <= len(self._samples)))
        if not count:
            return None
        blocks = self._blocks(starts[:count], phases[:count])
        self._blocks_done += count
        spent = int(starts[count - 1])
        self._samples, self._faults = self._samples[spent:].copy(), self._faults[spent:].copy()
        self._first_index += spent
        return blocks

    def _hold_over_faults(self, samples: Floats, faults: NDArray[np.uint8]) -> Floats:
        good = faults == 0
        if self._offset is None and good.any():
            self._offset = float(samples[good.argmax()])  # So that an offset makes no step at the start.
        centred = np.subtract(samples, self._offset or 0.0, dtype=np.float64)
        if good.all():
            return centred
        last_good = np.maximum.accumulate(np.where(good, np.arange(len(good)), -1))
        return np.where(last_good < 0, self._samples[-1], centred[last_good])

    def _blocks(self, starts: NDArray[np.int_], phases: NDArray[np.int_]) -> Blocks:
        windows = sliding(self._samples, self._width)[starts]
        outputs = len(self._nearest)
        product = np.empty((len(starts), outputs + 2 * len(MAINS_HZ)))
        distinct = set(phases.tolist())
        for phase in distinct:
            rows = phases == phase if len(distinct) > 1 else slice(None)
            product[rows] = windows[rows] @ _matrix(*self._rates_hz, phase)
        own_samples = windows[:, self._past :]
        missing = np.zeros((len(starts), outputs), bool)
        faults = np.zeros(len(starts), np.uint8)
        if self._faults.any():
            codes = sliding(self._faults, self._width)[starts]
            missing = codes[:, self._nearest] > 0
            own = codes[:, self._past :]
            faults = own.max(axis=1) * (4 * np.count_nonzero(own, axis=1) >= own.shape[1])
        hum = 2 * np.hypot(product[:, outputs::2], product[:, outputs + 1 :: 2]).max(axis=1)
        return Blocks(
            product[:, :outputs], missing, faults, own_samples.mean(axis=1), np.ptp(own_samples, axis=1), hum
        )


def _window(input_rate_hz: float) -> tuple[int, int]:
    """How many input samples a block needs from before its start, and in all."""
    past = round((DELAY_S + BASELINE_SPAN_S) * input_rate_hz)
    return past, past + int(input_rate_hz * BLOCK_S)


@lru_cache(maxsize=256)
def _matrix(input_rate_hz: float, output_rate_hz: float, phase: int) -> Floats:
    """One column for each output sample, then a cosine and a sine for each mains frequency."""
    past, width = _window(input_rate_hz)
    input_s = (np.arange(width) - past - phase / PHASES) / input_rate_hz
    output_s = np.arange(round(output_rate_hz * BLOCK_S)) / output_rate_hz - DELAY_S
    age_s = output_s - input_s[:, None]
    inside = np.clip(1 - (age_s / DELAY_S) ** 2, 0, None)
    cutoff_hz = min(LOW_PASS_HZ, 0.42 * input_rate_hz, 0.42 * output_rate_hz)
    low_pass = np.sinc(2 * cutoff_hz * age_s) * (np.i0(7 * np.sqrt(inside)) - 1)
    fade = np.clip(1 - (age_s / BASELINE_SPAN_S) ** 2, 0, None) ** 2
    baseline = np.exp(-age_s / BASELINE_TAU_S) * (1 + np.tanh(age_s / 0.03)) * fade
    columns = [low_pass / low_pass.sum(axis=0) - baseline / baseline.sum(axis=0)]
    recent = int(np.count_nonzero(input_s > -BLOCK_S))
    taper = np.pad(np.hanning(recent), (width - recent, 0))
    for mains_hz in MAINS_HZ:
        angle = 2 * np.pi * mains_hz * input_s
        tone = np.stack([np.cos(angle), np.sin(angle)], axis=1)
        tone -= np.average(tone, axis=0, weights=taper)
        alias_hz = abs(mains_hz - input_rate_hz * round(mains_hz / input_rate_hz))
        # Mains that folds onto the ECG's own strongest band cannot be measured.
        columns.append(tone * (2 * taper / taper.sum())[:, None] * (alias_hz > 15))
    return np.hstack(columns)
