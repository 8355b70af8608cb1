"""Tables in which a row is not one sample: several sensors take turns, or a row holds a run of samples."""

import re
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from pulsegate.common.arrays import Floats
from pulsegate.recordings.channels import Channel
from pulsegate.recordings.rows import Rows
from pulsegate.sensors.text.names import words

_SELECTOR_NAME = re.compile(r"(sensor|channel|ch|device|type|source)( (id|no|name|type))?")
_JUDGED_ROWS = 4000


class Arrangement(NamedTuple):
    apply: Callable[[Rows], Rows]
    columns: list[int]
    note: str


def find_turns(channels: list[Channel], rows: Rows) -> Arrangement | None:
    """A column that says which sensor each row is from. The rows of the busiest are read."""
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
            note = f"Column {index + 1} shows several sensors taking turns; read the rows of one."
            return Arrangement(partial(_one_sensor, index, level), [index], note)
    return None


def find_runs(signals: list[Channel], rows: Rows) -> Arrangement | None:
    """In runs, a row's last value lies closer to the next row's first than that one's neighbour above."""
    columns = [channel.index for channel in signals]
    if len(columns) < 2:
        return None
    table = np.column_stack([rows.columns[index][:_JUDGED_ROWS] for index in columns])
    table = table[np.isfinite(table).all(axis=1)]
    if len(table) < 30:
        return None
    onward = np.abs(table[1:, 0] - table[:-1, -1]).mean()
    across, down = (np.abs(np.diff(table, axis=axis)).mean() for axis in (1, 0))
    runs = Arrangement(
        partial(_in_runs, columns), columns, f"Each row holds {len(columns)} samples of one signal."
    )
    return runs if onward < 1.5 * across and max(onward, across) < 0.8 * down else None


def _one_sensor(index: int, level: float, rows: Rows) -> Rows:
    return rows.where(rows.columns[index] == level)


def _in_runs(columns: list[int], rows: Rows) -> Rows:
    """The cells of these columns are one signal's samples, from left to right and then down."""
    repeated = {n: np.repeat(column, len(columns)) for n, column in rows.columns.items() if n not in columns}
    samples = np.column_stack([rows.columns[index] for index in columns]).ravel()
    return Rows({**repeated, columns[0]: samples}, np.repeat(rows.leads_off, len(columns)))


def _roughness(values: Floats) -> float:
    steps = np.abs(np.diff(values[np.isfinite(values)]))
    return float(steps.mean()) if len(steps) else 0.0
