"""Carrying the end of one chunk over to the next."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


class History:
    """Prepends the last `length` rows of what it saw before to each new array."""

    def __init__(self, length: int, initial: NDArray[Any]) -> None:
        self._length = length
        self.tail = initial

    @classmethod
    def filled(cls, length: int, value: float = 0.0, dtype: type = np.float64) -> "History":
        return cls(length, np.full(length, value, dtype))

    def extend(self, rows: NDArray[Any]) -> NDArray[Any]:
        joined = np.concatenate([self.tail, rows])
        self.tail = joined[-self._length :].copy()
        return joined

    def delay(self, rows: NDArray[Any]) -> NDArray[Any]:
        """The stream, `length` rows late."""
        return self.extend(rows)[: len(rows)]


def sliding(values: NDArray[Any], width: int, step: int = 1) -> NDArray[Any]:
    """Windows along the last axis of a contiguous array. `sliding_window_view` costs ten times as much."""
    count, size = (values.shape[-1] - width) // step + 1, values.itemsize
    strides = (*values.strides[:-1], step * size, size)
    return np.ndarray((*values.shape[:-1], count, width), values.dtype, values, strides=strides)


def sliding_rows(rows: NDArray[Any], height: int) -> NDArray[Any]:
    """Each `height` successive rows of a contiguous table, as a view."""
    width = rows.shape[1]
    return sliding(rows.reshape(-1), height * width, width).reshape(-1, height, width)
