"""A recording's times as people write them: by the clock where its start is known, and elapsed otherwise."""

import math
import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta

from pulsegate.analysis.result import Analysis
from pulsegate.common.errors import InputError

HOUR_S, DAY_S = 3600, 86_400
When = float | str | datetime | timedelta
_AMOUNT = r"(\d+(?:\.\d+)?) ?"
_LENGTH = re.compile(rf"\+?(?:{_AMOUNT}d ?)?(?:{_AMOUNT}h ?)?(?:{_AMOUNT}m(?:in)? ?)?(?:{_AMOUNT}s?)?")
_COLONS = re.compile(r"(\+)?(?:day (\d+),? )?(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?")


class Clock:
    def __init__(self, start: datetime | None, time_of_day: time | None = None) -> None:
        self._start = start
        first = start.time() if start else time_of_day
        self.is_elapsed = first is None
        since_midnight = datetime.combine(date.min, first or time()) - datetime.combine(date.min, time())
        self._first_s = since_midnight.total_seconds()

    @classmethod
    def of(cls, analysis: Analysis) -> "Clock":
        return cls(analysis.start, analysis.start_time_of_day)

    @property
    def meaning(self) -> str:
        if self.is_elapsed:
            return "elapsed time, as h:mm:ss"
        zone = self._start and self._start.tzname()
        return f"clock time in {zone}" if zone else "clock time"

    def time(self, time_s: float) -> str:
        minutes, seconds = divmod(int(self._first_s + time_s + 1e-6), 60)
        hours = f"{minutes // 60}" if self.is_elapsed else f"{minutes // 60 % 24:02}"
        return f"{hours}:{minutes % 60:02}:{seconds:02}"

    def day(self, time_s: float) -> str:
        if self._start:
            moment = self._start + timedelta(seconds=time_s)
            return f"{moment.day} {moment:%b}"
        return f"day {int((self._first_s + time_s + 1e-6) // DAY_S) + 1}"

    def hour(self, time_s: float) -> str:
        return self.time(time_s) if self.is_elapsed else self.moment(time_s).removesuffix(":00")

    def moment(self, time_s: float) -> str:
        return self.time(time_s) if self.is_elapsed else f"{self.day(time_s)} {self.time(time_s)}"

    def stamp(self, time_s: float) -> str:
        """In full, in a form that `parse` reads."""
        if self._start:
            return f"{self._start + timedelta(seconds=time_s):%Y-%m-%d %H:%M:%S}"
        return self.moment(time_s)

    def edges_s(self, start_s: float, end_s: float, step_s: float) -> list[float]:
        """Round times a step apart, from the last at or before `start_s` to the first at or after `end_s`."""
        first = math.floor((self._first_s + start_s) / step_s + 1e-9)
        last = max(math.ceil((self._first_s + end_s) / step_s - 1e-9), first + 1)
        return [round(number * step_s - self._first_s, 6) for number in range(first, last + 1)]

    def parse(self, when: When, after_s: float = -1.0) -> float:
        """Seconds from the first sample. A clock time with no day is its first one after `after_s`."""
        if isinstance(when, timedelta):
            return when.total_seconds()
        if isinstance(when, datetime):
            return self._since_start_s(when)
        text = str(when).strip().lower()
        if (length := _LENGTH.fullmatch(text)) and any(length.groups()):
            amounts = zip(length.groups("0"), (DAY_S, HOUR_S, 60, 1), strict=True)
            return sum(float(amount) * unit_s for amount, unit_s in amounts)
        if found := _COLONS.fullmatch(text):
            plus, day, hours, minutes, seconds = found.groups()
            time_s = (
                (int(day or 1) - 1) * DAY_S + int(hours) * HOUR_S + int(minutes) * 60 + float(seconds or 0)
            )
            if (plus or self.is_elapsed) and not seconds:
                raise InputError(f"{when} may be hours or minutes. Write it as h:mm:ss.")
            if plus or self.is_elapsed:
                return time_s
            if int(hours) < 24:
                time_s -= self._first_s
                return time_s if day else time_s + DAY_S * (math.floor((after_s - time_s) / DAY_S) + 1)
        with suppress(ValueError):
            return self._since_start_s(datetime.fromisoformat(text.upper()))
        raise InputError(
            f"{when} is no time. Write seconds, 1h30m, +1:30:00, 04:16 by the clock, or 2026-12-31 04:16."
        )

    def _since_start_s(self, moment: datetime) -> float:
        if not self._start:
            raise InputError(f"it gives no date, so {moment} can't be found. Give the time from its start.")
        return seconds_from(self._start, moment)


def seconds_from(first: datetime, later: datetime) -> float:
    """Where only one has a time zone, both are taken to be in the same."""
    if not (first.tzinfo and later.tzinfo):
        later = later.replace(tzinfo=first.tzinfo)
    return (later - first).total_seconds()
