"""Columns of numbers as lines of CSV, several times as fast as pandas or the csv module write them."""

from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from pulsegate.common.arrays import Floats

_FLOAT32_DIGITS = range(6, 10)


def csv_rows(columns: Iterable[NDArray[Any]]) -> bytes:
    """Each number has the fewest digits that read back as it. NaN is an empty cell."""
    cells = ((_shortest(column) if column.dtype == np.float32 else column).tolist() for column in columns)
    # A line of JSON is one of CSV, but for its brackets and `null`.
    return msgspec.json.Encoder().encode_lines(zip(*cells, strict=True)).translate(None, b"[]null")


def _shortest(values: Floats) -> Floats:
    """As doubles, so that 0.1 is not written 0.10000000149011612."""
    doubles = values.astype(np.float64)
    left = np.flatnonzero(np.isfinite(values) & (values != 0))
    for digits in _FLOAT32_DIGITS:
        exact = doubles[left]
        scale = 10 ** np.maximum(digits - 1 - np.floor(np.log10(np.abs(exact))), 0)
        rounded = np.round(exact * scale) / scale
        fits = rounded.astype(np.float32) == values[left]
        doubles[left[fits]] = rounded[fits]
        left = left[~fits]
    return doubles
