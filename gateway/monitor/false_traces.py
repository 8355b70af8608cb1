"""Finds, in the raw samples, a trace that no heart could make: constant, repeating, or mains hum."""

import numpy as np
from numpy.typing import NDArray

from pulsegate.common.arrays import Floats, Ints
from pulsegate.gateway.monitor.feed import STEP_S
from pulsegate.gateway.protocol.reasons import MAINS_HUM, REPEATING, SATURATED, Unreadable
from pulsegate.gateway.risk import thresholds
from pulsegate.models.signal.buffer import sliding
from pulsegate.models.signal.resample import LOW_PASS_HZ, MAINS_HZ
from pulsegate.sensors.chunks import Fault

_HARMONICS = np.array([1, 3, 5, 2, 4])
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)


class FalseTraces:
    """Gives one verdict for each step, on the samples that end with it."""

    def __init__(self, rate_hz: float) -> None:
        self._rate_hz, self._per_step = rate_hz, rate_hz * STEP_S
        self._copy_length = max(round(thresholds.COPY_S * rate_hz), thresholds.COPY_SAMPLES)
        self._hum_length = round(thresholds.HUM_S * rate_hz)
        self._reach = round(thresholds.LONGEST_REPEAT_S * rate_hz) + self._copy_length
        self._mains_hz = [abs(hertz - rate_hz * round(hertz / rate_hz)) for hertz in MAINS_HZ]
        """Where sampling folds them to."""
        self._is_folded = min(self._mains_hz) < LOW_PASS_HZ
        self._samples: Floats = np.empty(0)
        self._digest = b""
        """One byte for each sample, in which a search is quick."""
        self._first_index = self._steps_done = 0

    def push(self, samples: Floats, faults: NDArray[np.uint8]) -> list[Unreadable | None]:
        # A missing sample equals no other. One at a rail is judged like the rest.
        new = np.where((faults == Fault.NONE) | (faults == Fault.SATURATED), samples, np.nan).astype(float)
        self._samples = np.concatenate([self._samples, new])
        self._digest += (new.view(np.uint64) * _SCRAMBLE >> np.uint64(56)).astype(np.uint8).tobytes()
        # A step ends a sample early, so its verdict is there whenever the model's own step is.
        last = int((self._first_index + len(self._samples) + 1) / self._per_step)
        ends = (
            (np.arange(self._steps_done + 1, last + 1) * self._per_step).astype(int) - 1 - self._first_index
        )
        self._steps_done = last
        verdicts = [
            self._copied(end) or (self._hum(end, is_clipped) if self._is_folded or is_clipped else None)
            for end, is_clipped in zip(ends.tolist(), self._clipped(ends), strict=True)
        ]
        spent = max(0, len(self._samples) - self._reach - 2)
        self._samples, self._digest = self._samples[spent:].copy(), self._digest[spent:]
        self._first_index += spent
        return verdicts

    def _clipped(self, ends: Ints) -> list[bool]:
        length = int(self._per_step) - 1
        if not len(ends):
            return []
        steps = sliding(self._samples, length)[ends - length]
        at_rails = (steps == steps.max(axis=1, keepdims=True)) | (steps == steps.min(axis=1, keepdims=True))
        is_clipped: list[bool] = (
            np.count_nonzero(at_rails, axis=1) > thresholds.CLIPPED_SHARE * length + 2
        ).tolist()
        return is_clipped

    def _copied(self, end: int) -> Unreadable | None:
        """Whether the latest samples have come before, exactly. A constant is a copy of itself."""
        start = end - self._copy_length
        if start < 1:
            return None
        at = self._digest.find(self._digest[start:end], max(0, end - self._reach), end - 1)
        latest = self._samples[start:end]
        if at < 0 or np.isnan(latest).any():
            return None
        if not np.ptp(latest):
            return SATURATED
        return REPEATING if np.array_equal(self._samples[at : at + len(latest)], latest) else None

    def _hum(self, end: int, is_clipped: bool) -> Unreadable | None:
        """No filter removes hum that is folded or clipped. It is purer than flutter, and symmetric."""
        latest = self._samples[max(0, end - self._hum_length) : end]
        if len(latest) < self._hum_length or not np.ptp(latest) > 0:
            return None
        time_s = np.arange(len(latest)) / self._rate_hz
        drift = np.linalg.qr(np.vander(time_s, 3))[0]
        wave = latest - drift @ (latest @ drift)
        size = 32 * len(wave)
        hertz = int(np.abs(np.fft.rfft(wave, size)).argmax()) * self._rate_hz / size
        is_mains = any(abs(hertz - mains_hz) < thresholds.MAINS_WITHIN_HZ for mains_hz in self._mains_hz)
        if not (is_mains and hertz > 1 and (is_clipped or hertz < LOW_PASS_HZ)):
            return None
        angles = 2 * np.pi * hertz * np.outer(time_s, _HARMONICS)
        tones = np.stack([np.cos(angles), np.sin(angles)], axis=2).reshape(len(wave), -1)
        shares = (wave @ np.linalg.qr(np.hstack([drift, tones]))[0][:, 3:]) ** 2 / (wave @ wave)
        odd, even = shares[:6].sum(), shares[6:].sum()
        if is_clipped or hertz > thresholds.FASTEST_HEART_HZ:
            odd, even = odd + even, 0.0
        if odd < thresholds.HUM_SHARE or even > thresholds.HUM_EVEN_SHARE:
            return None
        # Hum that is small beside the beats before it hides none, and must not hide an asystole either.
        earlier = sliding(self._samples[max(0, end - self._reach) : end], len(latest))[:: len(latest)]
        usual_swing = np.median(np.nan_to_num(np.ptp(earlier, axis=1)))
        return MAINS_HUM if np.ptp(latest) > thresholds.QUIET_SHARE * usual_swing else None
