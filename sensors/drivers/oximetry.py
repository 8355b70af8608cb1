"""SpO2 from red and infrared light, by Maxim's reference curve. It is uncalibrated."""

import math
from collections import deque
from typing import NamedTuple

_WINDOW_S = 3
_AGREEING_WINDOWS = 6
_QUICK_S, _SLOW_S = 0.07, 0.3
_PEAK_RATIO = 0.337
"""Where the curve is highest."""


def spo2_percent(ratio: float) -> float:
    """`ratio` is (AC / DC of red) / (AC / DC of infrared)."""
    ratio = max(ratio, _PEAK_RATIO)
    return -45.060 * ratio**2 + 30.354 * ratio + 94.845


class _Window(NamedTuple):
    ratio: float
    correlation: float
    skewness: float
    rms: float


class _Drops:
    """Running sums of how far each colour has dropped, as a share of its level, over a fixed lag."""

    def __init__(self, lag_samples: int) -> None:
        self._recent: deque[tuple[int, int]] = deque(maxlen=lag_samples + 1)
        self._red_red = self._red_ir = self._ir_ir = self._ir_cubed = 0.0

    def add(self, red: int, ir: int) -> None:
        self._recent.append((red, ir))
        old_red, old_ir = self._recent[0]
        red_drop, ir_drop = (old_red - red) / (red + 1), (old_ir - ir) / (ir + 1)
        self._red_red += red_drop * red_drop
        self._red_ir += red_drop * ir_drop
        self._ir_ir += ir_drop * ir_drop
        self._ir_cubed += ir_drop**3

    def end_window(self, samples: int) -> _Window:
        red_red, ir_ir = self._red_red or 1e-30, self._ir_ir or 1e-30
        rms = math.sqrt(ir_ir / samples)
        correlation = self._red_ir / math.sqrt(red_red * ir_ir)
        window = _Window(self._red_ir / ir_ir, correlation, self._ir_cubed / samples / rms**3, rms)
        self._red_red = self._red_ir = self._ir_ir = self._ir_cubed = 0.0
        return window


class Oximeter:
    """Fits changes of red against changes of infrared, which leaves out slow drift.

    Movement changes both colours alike, and that reads as 80%. So a value needs several windows in a row
    with a pulse's shape (light that drops fast and returns slowly) and a steady size. Slow changes, where
    movement shows most, must also give the same ratio as quick ones.
    """

    def __init__(self, rate_hz: int) -> None:
        self._window_samples = _WINDOW_S * rate_hz
        self._quick, self._slow = _Drops(round(_QUICK_S * rate_hz)), _Drops(round(_SLOW_S * rate_hz))
        self._windows: deque[tuple[_Window, _Window]] = deque(maxlen=_AGREEING_WINDOWS)
        self._count = 0

    def add(self, red: int, ir: int) -> float | None:
        """Take one sample; at the end of a trustworthy window, return SpO2 in percent."""
        self._quick.add(red, ir)
        self._slow.add(red, ir)
        self._count += 1
        if self._count < self._window_samples:
            return None
        self._windows.append((self._quick.end_window(self._count), self._slow.end_window(self._count)))
        self._count = 0
        ratio = sum(quick.ratio for quick, _ in self._windows) / len(self._windows)
        return spo2_percent(ratio) if 0.2 < ratio < 1.4 and self._is_pulse() else None

    def _is_pulse(self) -> bool:
        windows = [quick for quick, _ in self._windows]
        sizes = [window.rms for window in windows]
        return (
            len(windows) == _AGREEING_WINDOWS
            and all(window.correlation > 0.9 and window.skewness > 0.5 for window in windows)
            and 0.0002 < min(sizes) <= max(sizes) < min(0.03, 1.5 * min(sizes))
            and abs(sum(slow.ratio - quick.ratio for quick, slow in self._windows)) / len(windows) < 0.04
        )
