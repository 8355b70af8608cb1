"""A signal's rows in a temporary file, so that a long recording is parsed once and needs little memory."""

from typing import IO

import numpy as np

from pulsegate.common.arrays import Bools, Floats
from pulsegate.recordings.recording import Samples
from pulsegate.recordings.rows.timing import Grid
from pulsegate.sensors.chunks import Fault

_LEADS_OFF = np.inf
_NEIGHBOURS = 2000


class Spool:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.row_count = 0
        self.has_values = False

    def add(self, values: Floats, leads_off: Bools) -> None:
        self._file.write(np.where(leads_off, _LEADS_OFF, values).astype(np.float32).tobytes())
        self.row_count += len(values)
        self.has_values |= bool(leads_off.any() or np.isfinite(values).any())

    def mend_ends(self) -> None:
        """Repeat the neighbour of a first or last value that leaps as no other does: a line was cut."""
        count, span = self.row_count, min(_NEIGHBOURS, self.row_count)
        for row, end in ((0, self._rows(0, span)), (count - 1, self._rows(count - span, count)[::-1])):
            values = end.astype(np.float64)
            others = values[1:][np.isfinite(values[1:])]
            if len(others) < 20 or not np.isfinite(values[:2]).all():
                continue
            if abs(values[0] - values[1]) > 1.2 * np.abs(np.diff(others)).max():
                self._file.seek(4 * row)
                self._file.write(np.float32(values[1]).tobytes())

    def read(self, grid: Grid, first: int, stop: int) -> Samples:
        if grid.is_even:
            values = self._rows(first, stop)
            leads_off = values == _LEADS_OFF
        else:
            values, leads_off = self._resampled(grid.rows_at(first, stop))
        if not leads_off.any():
            return values, None
        return np.where(leads_off, np.float32(np.nan), values), leads_off * np.uint8(Fault.LEADS_OFF)

    def _resampled(self, rows: Floats) -> tuple[Floats, Bools]:
        values = np.full(len(rows), np.nan, np.float32)
        leads_off = np.zeros(len(rows), bool)
        present = np.isfinite(rows)
        if present.any():
            rows = rows[present].round(6)
            first = int(rows[0])
            source = self._rows(first, min(int(rows[-1]) + 2, self.row_count))
            whole = np.floor(rows)
            below, above = whole.astype(int) - first, np.ceil(rows).astype(int) - first
            off = source == _LEADS_OFF
            source = np.where(off, np.nan, source)
            values[present] = source[below] + (source[above] - source[below]) * (rows - whole)
            leads_off[present] = off[below] | off[above]
        return values, leads_off

    def _rows(self, first: int, stop: int) -> Floats:
        self._file.seek(4 * first)
        return np.frombuffer(self._file.read(4 * (stop - first)), np.float32)
