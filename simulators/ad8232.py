"""The analog side of a SparkFun-style AD8232 board: gain, pass band and rails."""

import math

import numpy as np
from scipy import signal

from pulsegate.common.arrays import Floats

GAIN = 1100.0
_HIGH_PASS = ([13.94, 6.6, 0.0], [13.94, 52.8, 100.0])
_LOW_PASS_HZ, _LOW_PASS_Q = 41.1, 0.775


class Ad8232Board:
    """Turns millivolts at the skin into volts at the output pin, block after block."""

    def __init__(self, rate_hz: float, supply_v: float = 3.3) -> None:
        stages = [_HIGH_PASS]
        if rate_hz > 2.2 * _LOW_PASS_HZ:
            corner = 2 * rate_hz * math.tan(math.pi * _LOW_PASS_HZ / rate_hz)  # Undoes the bilinear warp.
            stages.append(([corner**2], [1.0, corner / _LOW_PASS_Q, corner**2]))
        self._sections = np.array([np.concatenate(signal.bilinear(*stage, rate_hz)) for stage in stages])
        self._state: Floats | None = None
        self._supply_v = supply_v

    def amplify(self, ecg_mv: Floats) -> Floats:
        if not len(ecg_mv):
            return np.empty(0)
        if self._state is None:
            self._state = signal.sosfilt_zi(self._sections) * ecg_mv[0]
        passed_mv, self._state = signal.sosfilt(self._sections, ecg_mv, zi=self._state)
        output_v: Floats = np.clip(self._supply_v / 2 + passed_mv * GAIN / 1000, 0, self._supply_v)
        return output_v


def through_ad8232(ecg_mv: Floats, rate_hz: float, bits: int = 10, supply_v: float = 3.3) -> Floats:
    """A whole ECG as the board and an ADC would deliver it, scaled back to millivolts at the skin."""
    step_v = supply_v / 2**bits
    codes = np.minimum(Ad8232Board(rate_hz, supply_v).amplify(ecg_mv) // step_v, 2**bits - 1)
    seen_mv: Floats = (codes * step_v - supply_v / 2) * 1000 / GAIN
    return seen_mv
