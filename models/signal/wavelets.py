"""Wavelet denoising with the compromise threshold, which lies between the soft and the hard one."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pywt

from pulsegate.common.arrays import Floats
from pulsegate.models.signal.buffer import History, sliding

WAVELET = "db4"
SOFT, COMPROMISE, HARD = 1.0, 2.0, math.inf


def noise_level(details: Floats) -> Floats:
    """The deviation of Gaussian noise, from the median size of the coefficients along the last axis."""
    ordered, count = np.abs(details), details.shape[-1]
    ordered.sort()
    middle: Floats = (ordered[..., (count - 1) // 2, None] + ordered[..., count // 2, None]) / 2
    return middle / 0.6745


def shrink(details: Floats, threshold: Floats | float, hardness: float) -> Floats:
    """Zero what is under the threshold, and take `hardness ** (threshold - |d|)` of it off the rest."""
    size = np.abs(details)
    taken = np.exp(np.minimum(threshold - size, 0) * math.log(min(hardness, 1e300))) * threshold
    shrunk: Floats = np.copysign(size - taken, details) * (size >= threshold)
    return shrunk


def threshold_details(details: Floats, sigma: Floats, length: int, hardness: float) -> Floats:
    """Shrink by the universal threshold, in units of sigma so that the signal's gain does not matter."""
    sigma = np.maximum(sigma, 1e-30)
    shrunk: Floats = shrink(details / sigma, math.sqrt(2 * math.log(length)), hardness) * sigma
    return shrunk


def denoise(samples: Floats, levels: int = 4, hardness: float = COMPROMISE) -> Floats:
    """Denoise a finished array of finite samples. The noise level comes from the finest details."""
    levels = min(levels, pywt.dwt_max_level(len(samples), WAVELET))
    if levels < 1:
        return samples
    approximation, *details = pywt.wavedec(np.array(samples, float), WAVELET, level=levels)
    sigma = noise_level(details[-1])
    kept = [threshold_details(band, sigma, len(samples), hardness) for band in details]
    restored: Floats = pywt.waverec([approximation, *kept], WAVELET)
    return restored[: len(samples)]


class Denoised(NamedTuple):
    """One row for each block."""

    kept: Floats
    removed: Floats
    band_energy: Floats
    """The mean square of the coefficients in each band, lowest first."""


class BlockDenoiser:
    """Denoises a stream a block at a time, each in a window that reaches `delay` samples past it."""

    LEVELS = 3

    def __init__(self, block: int, delay: int, hardness: float) -> None:
        self._block, self._hardness = block, hardness
        self._width = 2 * block + delay
        self._own = slice(block, 2 * block)
        self._history = History.filled(self._width - block)
        self._analysis, self._synthesis, self._band_means, self._edges = _transform(
            self._width, block, self.LEVELS
        )

    def push(self, blocks: Floats) -> Denoised:
        windows = sliding(self._history.extend(blocks.ravel()), self._width, self._block).copy()
        coefficients = windows @ self._analysis
        details = coefficients[:, self._edges[1] :]
        sigma = noise_level(coefficients[:, self._edges[-2] :])
        removed = (details - threshold_details(details, sigma, self._width, self._hardness)) @ self._synthesis
        return Denoised(windows[:, self._own] - removed, removed, coefficients**2 @ self._band_means)


@lru_cache
def _transform(width: int, block: int, levels: int) -> tuple[Floats, Floats, Floats, list[int]]:
    """As matrices, which are quicker on many short windows.

    The transform, what its details give in the second block, the mean of each band, and the bands' edges.
    """
    bands = pywt.wavedec(np.eye(width), WAVELET, level=levels)
    edges = np.cumsum([0] + [band.shape[1] for band in bands]).tolist()
    synthesis = pywt.waverec(np.split(np.eye(edges[-1]), edges[1:-1], axis=1), WAVELET)
    members = np.repeat(np.eye(levels + 1), np.diff(edges), axis=0)
    return (
        np.hstack(bands),
        synthesis[edges[1] :, block : 2 * block].copy(),
        members / members.sum(axis=0),
        edges,
    )
