"""Lines that differ only in their digits have one shape, so a pattern needs to read only one of them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pulsegate.common.arrays import Floats, Ints

Span = tuple[int, int]
_ZERO = np.uint8(ord("0"))


@dataclass(frozen=True)
class Shape:
    """The lines of one shape. A span counts the characters of the example."""

    line_numbers: Ints
    _lines: NDArray[np.bytes_]

    @cached_property
    def example(self) -> str:
        return bytes(self._lines[0]).decode()[:-1]

    @property
    def text(self) -> str:
        return self._lines.tobytes().decode()

    def cells(self, span: Span) -> NDArray[np.bytes_]:
        characters = np.ascontiguousarray(self._characters(span))
        return characters.view(f"S{characters.shape[1]}").ravel()

    def is_fixed(self, span: Span) -> bool:
        characters = self._characters(span)
        return bool((characters == characters[0]).all())

    def numbers(self, span: Span) -> Floats:
        """Of digits, with one mark at most before the fraction. An empty span gives 0."""
        whole, decimals = np.zeros(len(self._lines)), 0
        characters = self._characters(span)
        for position, character in enumerate(characters[0].tobytes()):
            if character in b".,:":
                decimals = characters.shape[1] - 1 - position
            else:
                whole *= 10
                whole += characters[:, position] - _ZERO
        return whole / 10.0**decimals

    def _characters(self, span: Span) -> NDArray[np.uint8]:
        start, stop = (len(self.example[: max(end, 0)].encode()) for end in span)
        return self._lines.view(np.uint8).reshape(len(self._lines), -1)[:, start:stop]


def shapes_in(text: str) -> list[Shape]:
    data = np.frombuffer(f"{text}\n".encode(), np.uint8)
    ends = np.flatnonzero(data == ord("\n")) + 1
    lengths = np.diff(ends, prepend=0)
    shapes = []
    for alike in _groups(lengths):
        length = int(lengths[alike[0]])
        from_each_byte: Any = np.ndarray(len(data) - length + 1, f"S{length}", data, strides=(1,))
        lines = from_each_byte[ends[alike] - length]
        digits = lines.view(np.uint8) - _ZERO
        with_zeros = lines.view(np.uint8) - digits * (digits < 10).view(np.uint8)
        shapes += [Shape(alike[same], lines[same]) for same in _groups(with_zeros.view(lines.dtype))]
    return shapes


def _groups(keys: NDArray[Any]) -> list[Ints]:
    """The positions of each key. Neighbours are mostly equal, so only the first of a run is sorted."""
    starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
    if len(starts) == 1:
        return [np.arange(len(keys))]
    distinct, codes = np.unique(keys[starts], return_inverse=True)
    codes = np.repeat(codes.astype(np.min_scalar_type(len(distinct))), np.diff(starts, append=len(keys)))
    return np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
