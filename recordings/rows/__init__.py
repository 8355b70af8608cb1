"""Rows of numbers, from text or from arrays, on their way to a recording.

`arrangement` makes each row one sample, `columns` gives each column its role, `repairs` undoes what logging
did to them, `timing` puts them on an even grid, `spool` holds them, and `reader` joins the steps.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from pulsegate.common.arrays import Bools, Floats
from pulsegate.common.tabular.structure import CellType
from pulsegate.recordings.channels import Channel

SECONDS_PER_UNIT = {
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds", "seg", "sek"], 1.0),
    **dict.fromkeys(["ms", "msec", "millis", "millisecond", "milliseconds"], 1e-3),
    **dict.fromkeys(["us", "μs", "usec", "micros", "microsecond", "microseconds"], 1e-6),
    **dict.fromkeys(["ns", "nanos", "nanosecond", "nanoseconds"], 1e-9),
    **dict.fromkeys(["min", "minutes"], 60.0),
}


class Header(NamedTuple):
    channels: list[Channel]
    types: Sequence[CellType]
    rate_hz: float | None
    title: str = ""
    """Only to be searched for the kind of signal. It is never shown."""
    started: datetime | None = None
    is_sparse: bool = False
    """Each row fills only some of the columns."""


class Rows(NamedTuple):
    columns: dict[int, Floats]
    """By position from 0. A clock is in seconds, a word is a code, and a cell without a value is NaN."""
    leads_off: Bools
    skipped: int = 0
    """Lines that were neither rows nor empty."""

    def where(self, keep: Bools) -> "Rows":
        return Rows({index: column[keep] for index, column in self.columns.items()}, self.leads_off[keep])
