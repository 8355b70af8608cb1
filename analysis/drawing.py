"""What the report's figures share. Lengths are millimetres on paper."""

import msgspec
import numpy as np

from pulsegate.common.arrays import Floats

WIDTH_MM = 175
"""Of the plotted part: 7 s of ECG. With its axis and the margins, it fits A4 and Letter."""
STEPS_PER_MM = 20
Ticks = list[tuple[float, str]]


def path(x_mm: Floats, y_mm: Floats) -> str:
    """In whole, relative steps of `STEPS_PER_MM`, which are short to write. NaN lifts the pen."""
    parts = []
    for run in np.split(np.arange(len(y_mm)), np.flatnonzero(np.diff(np.isnan(y_mm))) + 1):
        if len(run) and not np.isnan(y_mm[run[0]]):
            points = np.round(np.column_stack([x_mm[run], y_mm[run]]) * STEPS_PER_MM).astype(int)
            # JSON writes numbers several times as fast as `str` does.
            listed = msgspec.json.encode(np.diff(points, axis=0).ravel().tolist()).decode()
            steps = listed[1:-1].replace(",", " ") or "0 0"
            parts.append(f"M{points[0, 0]} {points[0, 1]}l{steps.replace(' -', '-')}")
    return "".join(parts)
