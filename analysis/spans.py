"""Sets of times."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import accumulate

import numpy as np
from numpy.typing import ArrayLike

from pulsegate.common.arrays import Bools, Floats
from pulsegate.models.signal.rows import steps

Span = tuple[float, float]


class Spans:
    """All the time that any of the given spans covers."""

    def __init__(self, spans: Iterable[Span]) -> None:
        self._edges_s = edges_s = list[float]()
        for start_s, end_s in sorted(spans):
            if edges_s and start_s <= edges_s[-1]:
                edges_s[-1] = max(edges_s[-1], float(end_s))
            elif end_s > start_s:
                edges_s += (float(start_s), float(end_s))

    def __iter__(self) -> Iterator[Span]:
        """In order, with those that touch as one."""
        return zip(self._edges_s[::2], self._edges_s[1::2], strict=True)

    def meets(self, span: Span, reach_s: float = 0.0) -> bool:
        return self.seconds(span[0] - reach_s, span[1] + reach_s) > 0

    def seconds(self, start_s: float, end_s: float) -> float:
        return float(self.seconds_between([start_s, end_s])[0])

    def seconds_between(self, times_s: ArrayLike) -> Floats:
        """How much it covers from each time to the next."""
        return steps(np.interp(np.asarray(times_s, float), *self._covered))

    def holds(self, times_s: Floats) -> Bools:
        """A span holds both of its ends."""
        if not self._edges_s:
            return np.zeros(np.shape(times_s), bool)
        edges_s, _ = self._covered
        inside: Bools = (edges_s.searchsorted(times_s) | edges_s.searchsorted(times_s, "right")) & 1 == 1
        return inside

    def without(self, other: "Spans") -> "Spans":
        return self._within([-math.inf, *other._edges_s, math.inf])

    def within(self, other: "Spans") -> "Spans":
        return self._within(other._edges_s)

    def _within(self, edges_s: list[float]) -> "Spans":
        return Spans(
            (max(start_s, edges_s[at]), min(end_s, edges_s[at + 1]))
            for start_s, end_s in self
            for at in range(bisect_right(edges_s, start_s) // 2 * 2, bisect_left(edges_s, end_s), 2)
        )

    @cached_property
    def _covered(self) -> tuple[Floats, Floats]:
        """The edges, and the time that is covered before each."""
        gained_s = (gain_s for start_s, end_s in self for gain_s in (0.0, end_s - start_s))
        return np.array(self._edges_s or [0.0]), np.array(list(accumulate(gained_s)) or [0.0])
