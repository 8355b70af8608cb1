"""Draws signals as sums of lopsided bell curves, a page at a time."""

from collections import deque
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from pulsegate.common.arrays import Floats

PAGE_SAMPLES = 4096
REACH_S = 3.0
"""No wave may extend further than this from the time of its group."""
_WIDTHS = 4.0

Wave = tuple[float, float, float, float]
"""Peak time in s, height, and the standard deviation in s before and after the peak."""


class Group(NamedTuple):
    """Waves that belong together, such as those of one heartbeat."""

    time_s: float
    waves: list[Wave]


def page_times_s(rate_hz: float) -> Iterator[Floats]:
    """The sample times of each page. Pages have a fixed size, so no reader can change the samples."""
    for first in count(0, PAGE_SAMPLES):
        yield np.arange(first, first + PAGE_SAMPLES) / rate_hz


def draw(groups: Iterator[Group], rate_hz: float) -> Iterator[Floats]:
    """Endless pages of the sum of all waves. Groups come in order of time."""
    near: deque[Group] = deque()
    coming = next(groups, None)
    for first in count(0, PAGE_SAMPLES):
        while coming and coming.time_s < (first + PAGE_SAMPLES) / rate_hz + REACH_S:
            near.append(coming)
            coming = next(groups, None)
        while near and near[0].time_s < first / rate_hz - REACH_S:
            near.popleft()
        waves = [wave for group in near for wave in group.waves]
        yield _sum_waves(np.array(waves), first, rate_hz) if waves else np.zeros(PAGE_SAMPLES)


def _sum_waves(waves: Floats, first: int, rate_hz: float) -> Floats:
    peak, height = waves[:, 0] * rate_hz - first, waves[:, 1]
    rise, fall = waves[:, 2] * rate_hz, waves[:, 3] * rate_hz
    start = np.ceil(peak - _WIDTHS * rise).clip(0, PAGE_SAMPLES).astype(int)
    lengths = np.ceil(peak + _WIDTHS * fall).clip(0, PAGE_SAMPLES).astype(int) - start
    owner = np.repeat(np.arange(len(waves)), lengths)
    index = np.arange(len(owner)) + (start - lengths.cumsum() + lengths)[owner]
    offset = index - peak[owner]
    widths = offset / np.where(offset < 0, rise[owner], fall[owner])
    return np.bincount(index, height[owner] * np.exp(-0.5 * widths**2), PAGE_SAMPLES).astype(float)
