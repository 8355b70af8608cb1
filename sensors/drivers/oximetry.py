"""SpO2 from red and infrared light, by Maxim's reference curve. It is uncalibrated."""

import math
from collections import deque
from typing import NamedTuple

from pulsegate.sensors.chunks import Oxygen
from pulsegate.sensors.config import Led
from pulsegate.sensors.drivers.reports import Note, Report

_WINDOW_S = 3
_AGREEING_WINDOWS = 6
_QUICK_S, _SLOW_S = 0.07, 0.3
_PEAK_RATIO = 0.337
"""Where the curve is highest."""
_RATIOS = (0.2, 1.4)
"""1.4 is 49%. Nobody who puts a sensor on has less."""
_ORDERS: tuple[Led, Led] = ("red", "infrared")
_DOUBT = (
    "SpO2 is under 94%, but its value depends on which LED comes first on this board. "
    "Let a healthy person hold the sensor for 30 s, or set first_led."
)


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
        self._product = self._first_2 = self._first_3 = self._second_2 = self._second_3 = 0.0

    def add(self, first: int, second: int) -> None:
        self._recent.append((first, second))
        old_first, old_second = self._recent[0]
        first_drop, second_drop = (old_first - first) / (first + 1), (old_second - second) / (second + 1)
        self._product += first_drop * second_drop
        self._first_2 += first_drop**2
        self._first_3 += first_drop**3
        self._second_2 += second_drop**2
        self._second_3 += second_drop**3

    def end_window(self, samples: int) -> dict[Led, _Window]:
        """What the window shows, for each colour that the first may be."""
        correlation = self._product / math.sqrt(self._first_2 * self._second_2 or 1e-30)

        def with_infrared(squares: float, cubes: float) -> _Window:
            rms = math.sqrt((squares := squares or 1e-30) / samples)
            return _Window(self._product / squares, correlation, cubes / samples / rms**3, rms)

        windows: dict[Led, _Window] = {
            "red": with_infrared(self._second_2, self._second_3),
            "infrared": with_infrared(self._first_2, self._first_3),
        }
        self._product = self._first_2 = self._first_3 = self._second_2 = self._second_3 = 0.0
        return windows


class Oximeter:
    """Fits changes of red against changes of infrared, which leaves out slow drift.

    Movement changes both colours alike, and that reads as 80%. So a value needs several windows in a row
    with a pulse's shape (light that drops fast and returns slowly) and a steady size. Slow changes, where
    movement shows most, must also give the same ratio as quick ones.

    With the colours swapped, 93% reads as 52% and 52% as 93%. So where `first_led` is not known, there is
    no value until one order gives a ratio that no person has.
    """

    def __init__(self, rate_hz: int, first_led: Led | None) -> None:
        self._rate_hz, self._first_led = rate_hz, first_led
        self.restart()

    def restart(self) -> None:
        self._quick, self._slow = (_Drops(round(lag_s * self._rate_hz)) for lag_s in (_QUICK_S, _SLOW_S))
        self._windows: deque[tuple[dict[Led, _Window], dict[Led, _Window]]] = deque(maxlen=_AGREEING_WINDOWS)
        self._count = 0

    def add(self, reports: list[Report], now_s: float, first: int, second: int) -> None:
        """Take one sample of each colour, and append what a trustworthy window shows to `reports`."""
        self._quick.add(first, second)
        self._slow.add(first, second)
        self._count += 1
        if self._count < _WINDOW_S * self._rate_hz:
            return
        self._windows.append((self._quick.end_window(self._count), self._slow.end_window(self._count)))
        self._count = 0
        orders = [self._first_led] if self._first_led else _ORDERS
        ratios = {
            order: sum(quick[order].ratio for quick, _ in self._windows) / len(self._windows)
            for order in orders
        }
        order = min(ratios, key=ratios.__getitem__)
        if not (_RATIOS[0] < ratios[order] < _RATIOS[1] and self._is_pulse(order)):
            return
        if not self._first_led:
            if max(ratios.values()) < _RATIOS[1]:
                reports.append(Note(_DOUBT))
                return
            self._first_led = order
            reports.append(Note(f'Set first_led = "{order}", so that a low SpO2 shows from the start too.'))
        reports.append(Oxygen(now_s, round(spo2_percent(ratios[order]), 1)))

    def _is_pulse(self, order: Led) -> bool:
        windows = [quick[order] for quick, _ in self._windows]
        sizes = [window.rms for window in windows]
        mismatch = sum(slow[order].ratio - quick[order].ratio for quick, slow in self._windows)
        return (
            len(windows) == _AGREEING_WINDOWS
            and all(window.correlation > 0.9 and window.skewness > 0.5 for window in windows)
            and 0.0002 < min(sizes) <= max(sizes) < min(0.03, 1.5 * min(sizes))
            and abs(mismatch) / len(windows) < 0.04
        )
