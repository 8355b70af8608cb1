"""From raw ECG in any unit, polarity and rate to the network's input. Training runs this same code."""

from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from pulsegate.common.arrays import Floats
from pulsegate.models.signal import resample, wavelets
from pulsegate.models.signal.buffer import History, sliding
from pulsegate.models.signal.resample import BLOCK_S, BlockResampler, Blocks

WAVELET_DELAY_S = 0.16
DELAY_S = resample.DELAY_S + WAVELET_DELAY_S
GAIN_BLOCKS = 30
HARDNESS = {"soft": wavelets.SOFT, "hard": wavelets.HARD, "compromise": wavelets.COMPROMISE}


class Preprocessing(Struct, frozen=True):
    """The part of conditioning that a bundle chooses."""

    rate_hz: float = 100.0
    threshold: Literal["none", "soft", "hard", "compromise"] = "compromise"


class Conditioned(NamedTuple):
    """`network_input` and `signal` are `DELAY_S` late, and have one row for each sample."""

    network_input: NDArray[np.float32]
    """The denoised signal, the removed part, and 1 where samples are missing."""
    signal: Floats
    """Band-passed, in the source's unit and polarity."""
    band_energy: Floats
    swing: Floats
    """Of the band-passed signal in each block, from peak to peak."""
    blocks: Blocks


class Conditioner:
    def __init__(self, input_rate_hz: float, preprocessing: Preprocessing) -> None:
        self._denoise = preprocessing.threshold != "none"
        block, delay = (round(preprocessing.rate_hz * span_s) for span_s in (BLOCK_S, WAVELET_DELAY_S))
        self._resampler = BlockResampler(input_rate_hz, preprocessing.rate_hz)
        self._denoiser = wavelets.BlockDenoiser(
            block, delay, HARDNESS.get(preprocessing.threshold, wavelets.HARD)
        )
        self._missing = History.filled(delay, True, bool)
        self._swings = History.filled(GAIN_BLOCKS - 1)
        self._polarity = 0.0

    def push(self, samples: Floats, faults: NDArray[np.uint8]) -> Conditioned | None:
        """Condition the blocks that these samples complete. Samples without a fault must be finite."""
        blocks = self._resampler.push(samples, faults)
        if blocks is None:
            return None
        if not self._polarity and blocks.filtered.any():
            # Any fixed choice will do: it gives a signal and its negative the same input.
            self._polarity = float(np.sign(blocks.filtered.flat[np.flatnonzero(blocks.filtered)[0]]))
        kept, removed, band_energy = self._denoiser.push(blocks.filtered * (self._polarity or 1.0))
        signal = kept + removed
        if not self._denoise:
            kept, removed = signal, np.zeros_like(removed)
        swing = np.ptp(blocks.filtered, axis=1)
        gain = self._gain(swing, blocks)[:, None]
        network_input = np.empty((signal.size, 3), np.float32)
        network_input[:, 0] = np.arcsinh((kept * gain).astype(np.float32)).ravel()
        network_input[:, 1] = np.arcsinh((removed * (2 * gain)).astype(np.float32)).ravel()
        network_input[:, 2] = self._missing.delay(blocks.missing.ravel())
        return Conditioned(network_input, signal.ravel() * self._polarity, band_energy, swing, blocks)

    def _gain(self, swing: Floats, blocks: Blocks) -> Floats:
        """From the swing that an eighth of the last 12 s reach, which no spike or pause can move."""
        swings = swing * (blocks.faults == 0)
        ordered = np.sort(sliding(self._swings.extend(swings), GAIN_BLOCKS), axis=1)
        rank = np.count_nonzero(ordered, axis=1) // 8
        typical = ordered[np.arange(len(ordered)), -1 - rank]
        # The floor keeps rounding errors on a constant input from being scaled up into a signal.
        floor = 1e-9 * np.abs(blocks.level) + 1e-30
        gain: Floats = np.where(typical > 0, 4 / np.maximum(typical, floor), 0)
        return gain
