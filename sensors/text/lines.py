"""Takes the ECG from a sketch's lines as they come, in any form that a recording of them may have."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import pairwise

from pulsegate.common.errors import InputError
from pulsegate.common.tabular import cells
from pulsegate.common.tabular.structure import Row, columns_of, holds_values, split_lines
from pulsegate.sensors.chunks import Fault
from pulsegate.sensors.drivers.retime import Sample
from pulsegate.sensors.text.layout import Layout, find_layout
from pulsegate.sensors.text.names import LEADS_OFF_NAME, is_no_waveform, named_kind, words

LONGEST_LINE = 400
GARBLED: Sample = (math.nan, Fault.GAP)
_OFF: Sample = (math.nan, Fault.LEADS_OFF)
_LEARNT_FROM_LINES = 60
_WORD = re.compile(r"[A-Za-z]{2}")
_BARE = Layout(("number",))


class LineReader:
    """Starts with one number a line, and learns the form anew whenever few lines fit it."""

    def __init__(self, column: int | None) -> None:
        self._wanted = column
        self._layout, self._column = _BARE, 0
        self._leads_off_columns: list[int] = []
        self._lines: list[str] = []
        self._understood = 0
        self.refused = b""
        """The last line that gave no sample."""

    @property
    def reading(self) -> str:
        if len(self._layout.types) == 1:
            return "one value a line"
        return f"value {self._column + 1} of {len(self._layout.types)}"

    def read(self, lines: Iterable[bytes]) -> list[Sample]:
        samples = []
        for line in filter(None, (line[:LONGEST_LINE].strip() for line in lines)):
            text = line.decode(errors="replace")
            is_text = "\ufffd" not in text and text.replace("\t", "").isprintable()
            if sample := self._sample(text) if is_text else GARBLED:
                samples.append(sample)
            if sample is _OFF:
                continue
            if sample and sample is not GARBLED:
                self._understood += 1
            else:
                self.refused = line
            self._lines.append(text if is_text else "")
            if len(self._lines) == _LEARNT_FROM_LINES:
                if self._understood < _LEARNT_FROM_LINES / 8:
                    with suppress(InputError):
                        self._learn(self._lines)
                self._lines, self._understood = [], 0
        return samples

    def _sample(self, text: str) -> Sample | None:
        """None for a line about something else, such as `BPM: 71`."""
        row = _row(self._layout, text)
        if holds_values(row, self._layout.types):
            if any(row[index] == "1" for index in self._leads_off_columns):
                return _OFF
            if math.isfinite(value := _number(row[self._column])):
                return value, Fault.NONE
        if any(map(cells.LEADS_OFF_CELL.fullmatch, [text, *row])):
            return _OFF
        return None if _WORD.search(text) and not cells.NO_NUMBER_CELL.fullmatch(text) else GARBLED

    def _learn(self, lines: list[str]) -> None:
        layout = find_layout(lines)
        labels = layout.labels or ("",) * len(layout.types)
        columns = columns_of([_row(layout, line) for line in lines], len(layout.types))
        values = {
            index: list(filter(math.isfinite, map(_number, columns[index])))
            for index, kind in enumerate(layout.types)
            if kind == "number"
        }
        column = self._wanted - 1 if self._wanted else _ecg_column(values, labels)
        if column is not None and column in values:
            self._layout, self._column = layout, column
            self._leads_off_columns = [
                index for index in values if LEADS_OFF_NAME.search(words(labels[index]))
            ]


def _number(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return math.nan


def _row(layout: Layout, line: str) -> Row:
    return next(iter(split_lines([layout.as_delimited(line)], layout.separator)), [])


def _ecg_column(values: dict[int, list[float]], labels: tuple[str, ...]) -> int | None:
    """The one that is labelled so, or else the first that moves and is no clock. None until one does."""
    named = {index: name for index in values if (name := named_kind(labels[index]))}
    if ecgs := [index for index, (_, kind) in named.items() if kind == "ecg"]:
        # In `>ecg:81234:512`, the label comes before a stamp.
        best = min(ecgs, key=named.__getitem__)
        return best + 1 if _is_clock(values[best]) and best + 1 in values and not labels[best + 1] else best
    moving = [index for index in values if len(set(values[index])) > 2 and not _is_clock(values[index])]
    unnamed = [index for index in moving if index not in named]
    # Sketches often call the raw wave "heart rate".
    return next((index for index in unnamed if len(values) == 1 or not is_no_waveform(labels[index])), None)


def _is_clock(values: list[float]) -> bool:
    """A clock wraps once at most, and a counter may do so often."""
    steps = [later - earlier for earlier, later in pairwise(values)]
    rises = sum(step < 0 for step in steps) <= 1 and sum(step > 0 for step in steps) > 0.4 * len(steps)
    return rises or steps.count(1) > 0.7 * len(steps)
