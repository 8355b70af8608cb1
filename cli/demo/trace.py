"""A waveform in Braille characters, each of which holds two by four dots."""

import numpy as np

from pulsegate.common.arrays import Floats

_DOT_BITS = np.array([[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]])
_BLANK = 0x2800


def draw_trace(samples: Floats, columns: int, rows: int, min_span: float) -> list[str]:
    """NaN stays blank. Less than `min_span` never fills the height, so that a flat line looks flat."""
    dots = np.zeros((4 * rows, 2 * columns), bool)
    if np.isfinite(samples).any():
        low, high = float(np.nanmin(samples)), float(np.nanmax(samples))
        span = max(high - low, min_span) or 1.0
        depths = np.round((0.5 - (samples - (low + high) / 2) / span) * (len(dots) - 1))
        starts = np.arange(2 * columns) * len(samples) // (2 * columns)
        joined = np.stack([depths, np.append(depths[1:], depths[-1])])  # So that steep strokes have no holes.
        top, bottom = np.fmin.reduceat(joined.min(0), starts), np.fmax.reduceat(joined.max(0), starts)
        depth = np.arange(len(dots))[:, None]
        dots = (top <= depth) & (depth <= bottom)
    cells = (dots.reshape(rows, 4, columns, 2) * _DOT_BITS[:, None]).sum(axis=(1, 3))
    return ["".join(map(chr, _BLANK + row)) for row in cells]
