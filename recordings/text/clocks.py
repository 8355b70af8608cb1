"""Time stamps as seconds.

ISO dates count in full. Other spellings give the time of day, as day and month are ambiguous.
"""

import re
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from pulsegate.common.arrays import Floats
from pulsegate.recordings.text.shapes import Shape, Span, shapes_in

_TIME_OF_DAY = re.compile(
    r"(?P<date>.{0,30}?)(?:(?P<hours>\d{1,4}):)?(?P<minutes>\d{1,4}):"
    r"(?P<seconds>\d\d(?P<fraction>[.,:]\d{1,13})?)\d*(?: ?(?P<half>[AaPp])[Mm])?",
    re.ASCII,
)
_PLAIN_ISO = re.compile(r"\[?(\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(?:\.\d{1,6})?)Z?\]?", re.ASCII)


class Clock:
    """Reads one column. Its first stamps settle whether they have ISO dates."""

    def __init__(self) -> None:
        self._has_iso_dates: bool | None = None

    def read(self, stamps: Any) -> Floats:
        """Of a pandas Index. NaN for what is no time."""
        seconds = np.full(len(stamps), np.nan)
        if not len(stamps):
            return seconds
        if self._has_iso_dates is not False:
            dates = pd.to_datetime(stamps.str.strip("[] "), format="ISO8601", errors="coerce", utc=True)
            self._has_iso_dates = self._has_iso_dates or bool(dates.notna().mean() > 0.5)
            if self._has_iso_dates:
                return _since_1970_s(dates.tz_localize(None).to_numpy())
        for shape in shapes_in("\n".join(stamps.str.replace("\n", " ").tolist())):
            if time := _TIME_OF_DAY.match(shape.example):
                seconds[shape.line_numbers] = _time_of_day_s(shape, time)
        return seconds

    def read_shape(self, shape: Shape, span: Span) -> Floats | None:
        """None where it takes `read` to judge the stamps."""
        if self._has_iso_dates is False and (time := _TIME_OF_DAY.match(shape.example, *span)):
            return _time_of_day_s(shape, time)
        if self._has_iso_dates and (stamp := _PLAIN_ISO.fullmatch(shape.example, *span)):
            with suppress(ValueError):
                return _since_1970_s(shape.cells(stamp.span(1)))
        return None


def _since_1970_s(dates: Any) -> Floats:
    return np.asarray((dates.astype("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s"))


def _time_of_day_s(shape: Shape, time: re.Match[str]) -> Floats:
    hours, minutes, seconds = (shape.numbers(time.span(part)) for part in ("hours", "minutes", "seconds"))
    if time["date"].strip("[ ") and not time["hours"] and not time["fraction"]:
        hours, minutes, seconds = minutes, seconds, hours
    if time["half"]:
        hours = hours % 12 + 12 * (time["half"] in "Pp")
    return hours * 3600 + minutes * 60 + seconds
