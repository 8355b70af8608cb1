"""SpO2 from red and infrared light, by Maxim's reference curve. It is uncalibrated."""

import math
from collections import deque
from statistics import median

_WINDOW_S = 3
_SLOPE_S = 0.08
_AGREEING_WINDOWS = 3
_PEAK_RATIO = 0.337
"""Where the curve is highest."""


def spo2_percent(ratio: float) -> float:
    """`ratio` is (AC / DC of red) / (AC / DC of infrared)."""
    ratio = max(ratio, _PEAK_RATIO)
    return -45.060 * ratio**2 + 30.354 * ratio + 94.845


class Oximeter:
    """Fits the slope of red against that of infrared, which leaves out slow drift.

    Movement changes both colours alike, and that reads as 80%. So a value needs several windows in a row
    that agree and have the shape of a pulse: light that drops fast and returns slowly.
    """

    def __init__(self, rate_hz: int) -> None:
        self._window_samples = _WINDOW_S * rate_hz
        self._recent: deque[tuple[int, int]] = deque(maxlen=round(_SLOPE_S * rate_hz))
        self._ratios: deque[float] = deque(maxlen=_AGREEING_WINDOWS)
        self._start_window()

    def _start_window(self) -> None:
        self._count = 0
        self._red_red = self._red_ir = self._ir_ir = self._ir_cubed = 0.0

    def reset(self) -> None:
        self._recent.clear()
        self._ratios.clear()
        self._start_window()

    def add(self, red: int, ir: int) -> float | None:
        """Take one sample; at the end of a trustworthy window, return SpO2 in percent."""
        self._recent.append((red, ir))
        old_red, old_ir = self._recent[0]
        red_drop, ir_drop = (old_red - red) / max(red, 1), (old_ir - ir) / max(ir, 1)
        self._red_red += red_drop * red_drop
        self._red_ir += red_drop * ir_drop
        self._ir_ir += ir_drop * ir_drop
        self._ir_cubed += ir_drop**3
        self._count += 1
        if self._count < self._window_samples:
            return None
        if self._is_pulse():
            self._ratios.append(self._red_ir / self._ir_ir)
        else:
            self._ratios.clear()
        self._start_window()
        if len(self._ratios) < _AGREEING_WINDOWS or max(self._ratios) - min(self._ratios) > 0.1:
            return None
        ratio = median(self._ratios)
        return spo2_percent(ratio) if 0.2 < ratio < 1.4 else None

    def _is_pulse(self) -> bool:
        if not self._ir_ir or not self._red_red:
            return False
        slope_rms = math.sqrt(self._ir_ir / self._count)
        correlation = self._red_ir / math.sqrt(self._red_red * self._ir_ir)
        skewness = self._ir_cubed / self._count / slope_rms**3
        return correlation > 0.9 and skewness > 0.5 and 0.0002 < slope_rms < 0.03
