"""Tables in which a row is not one sample: several sensors take turns, or a row holds a run of samples."""

import re
from dataclasses import dataclass

import numpy as np

from pulsegate.common.arrays import Floats
from pulsegate.recordings.channels import Channel, words
from pulsegate.recordings.text.table import Rows

_SELECTOR_NAME = re.compile(r"(sensor|channel|ch|device|type|source)( (id|no|name|type))?")
_JUDGED_ROWS = 4000


@dataclass(frozen=True)
class Turns:
    """A column says which sensor each row is from, and `level` is its value for the one that is read."""

    index: int
    level: float

    @property
    def columns(self) -> list[int]:
        return [self.index]

    @property
    def note(self) -> str:
        return f"Column {self.index + 1} shows several sensors taking turns; read the rows of one."

    def __call__(self, rows: Rows) -> Rows:
        return rows.where(rows.columns[self.index] == self.level)


@dataclass(frozen=True)
class Runs:
    """The cells of `columns` are one signal's samples, from left to right and then down."""

    columns: list[int]

    @property
    def note(self) -> str:
        return f"Each row holds {len(self.columns)} samples of one signal."

    def __call__(self, rows: Rows) -> Rows:
        count = len(self.columns)
        repeated = {
            index: np.repeat(column, count)
            for index, column in rows.columns.items()
            if index not in self.columns
        }
        samples = np.column_stack([rows.columns[index] for index in self.columns]).ravel()
        return Rows({**repeated, self.columns[0]: samples}, np.repeat(rows.leads_off, count))


def find_turns(channels: list[Channel], rows: Rows) -> Turns | None:
    for index, whole in rows.columns.items():
        column = whole[:_JUDGED_ROWS]
        levels, counts = np.unique(column[np.isfinite(column)], return_counts=True)
        if not 2 <= len(levels) <= 8 or np.mean(np.diff(column) != 0) < 0.05:
            continue
        level = float(levels[np.argmax(counts > 0.8 * counts.max())])
        others = (other[:_JUDGED_ROWS] for other in rows.columns.values())
        if _SELECTOR_NAME.fullmatch(words(channels[index].name)) or any(
            0 < _roughness(other[column == level]) < 0.3 * _roughness(other) for other in others
        ):
            return Turns(index, level)
    return None


def find_runs(signals: list[Channel], rows: Rows) -> Runs | None:
    """In runs, a row's last value lies closer to the next row's first than that one's neighbour above."""
    columns = [channel.number - 1 for channel in signals]
    if len(columns) < 2:
        return None
    table = np.column_stack([rows.columns[index][:_JUDGED_ROWS] for index in columns])
    table = table[np.isfinite(table).all(axis=1)]
    if len(table) < 30:
        return None
    onward = np.abs(table[1:, 0] - table[:-1, -1]).mean()
    across, down = (np.abs(np.diff(table, axis=axis)).mean() for axis in (1, 0))
    return Runs(columns) if onward < 1.5 * across and max(onward, across) < 0.8 * down else None


def _roughness(values: Floats) -> float:
    steps = np.abs(np.diff(values[np.isfinite(values)]))
    return float(steps.mean()) if len(steps) else 0.0
