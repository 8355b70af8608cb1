"""A cuff's history: a table with a date and a blood pressure in each row."""

import csv
import re
import warnings
from functools import partial

import pandas as pd

from pulsegate.common.errors import InputError
from pulsegate.common.tabular.cells import CLOCK_CELL, DATE_CELL
from pulsegate.common.tabular.structure import columns_of, find_separators, split_lines
from pulsegate.recordings.limits import MAX_PRESSURES
from pulsegate.recordings.recording import Opener, Recording
from pulsegate.sensors.chunks import Pressure
from pulsegate.sensors.drivers.cuff import why_impossible
from pulsegate.sensors.text.names import named_kind, words

_NAMES = {
    "systolic": re.compile(r"\b(s[iy]s(t[oó]l\w*)?|sbp|bovendruk)\b|收缩压|最高血圧"),
    "diastolic": re.compile(r"\b(dia(st[oó]l\w*)?|dbp|onderdruk)\b|舒张压|最低血圧"),
    "both": re.compile(r"\b(bp|blood pressure|pressure|blutdruck|rr)\b"),
    "pulse": re.compile(r"\b(pul(s[eo]?)?|pouls|heart ?rate|hr|bpm)\b(?! pressure)|脉搏|脈拍"),
    "user": re.compile(r"^(user|benutzer|person|patient)( (id|no|name))?$"),
}
_BOTH = r"^(\d{2,3}) ?/ ?(\d{2,3})(?: ?mm ?[Hh]g)?$"
_NAMES_OR_VALUES = re.compile(
    r"(?i)s[iy]s.*dia|dia.*s[iy]s|[sd]bp|druk|舒张压|最低血圧|(?<![\d/])\d{2,3} ?/ ?\d{2,3}(?![\d/])"
)
_SHORTEST_STEP_S = 10
"""No cuff measures this often, so rows that come faster are a waveform's."""


def holds_pressures(head: str) -> bool:
    """A quick look, which `find_pressures` confirms."""
    return any(_NAMES_OR_VALUES.search(line[:1000]) for line in head.split("\n", 40)[:40])


def find_pressures(text: str) -> list[Opener]:
    """A recording for each person in the table; none if it is no such table."""
    lines = text.split("\n", MAX_PRESSURES + 100)[: MAX_PRESSURES + 100]
    try:
        rows = [row for row in split_lines(lines, next(find_separators(lines[:200]))) if any(row)]
    except csv.Error:
        return []
    for number, row in enumerate(rows[:40]):
        table = pd.DataFrame(dict(enumerate(columns_of(rows[number + 1 :][:5], len(row)))), dtype=str)
        if _readings(row, table)["systolic"].notna().any():
            break
    else:
        return []
    table = pd.DataFrame(dict(enumerate(columns_of(rows[number + 1 :], len(row)))), dtype=str)
    readings = _readings(row, table).dropna(subset=["systolic", "diastolic"])
    readings["date"], notes = _dates(table.loc[readings.index])
    has_waveform = any(kind and kind[1] != "ppg" for kind in map(named_kind, row))
    steps_s = readings["date"].sort_values().diff().dt.total_seconds()
    if (has_waveform and not steps_s.median() >= _SHORTEST_STEP_S) or 0 < steps_s.mean() < _SHORTEST_STEP_S:
        return []
    if readings["date"].isna().all():
        raise InputError(
            "it holds blood pressures, but no dates. Add a column with dates like 2024-01-31 08:00."
        )
    if len(readings) > MAX_PRESSURES:
        raise InputError(f"it holds more blood pressures than the limit of {MAX_PRESSURES:,}. Split it.")
    return [partial(_recording, own, notes) for _, own in readings.groupby("user", sort=False)]


def _readings(names: list[str], table: pd.DataFrame) -> pd.DataFrame:
    found = {
        role: next(
            (table[n] for n, name in enumerate(names) if pattern.search(words(name))),
            pd.Series("", table.index, str),
        )
        for role, pattern in _NAMES.items()
    }
    is_joined = found["systolic"] is found["diastolic"] or found["systolic"].str.contains("/").any()
    both = (found["systolic"] if is_joined else found["both"]).str.extract(_BOTH).astype(float)
    numbers = {
        role: found[role]
        .str.extract(r"^(\d{1,3}(?:[.,]\d+)?)(?: ?[A-Za-z]+)?$")[0]
        .str.replace(",", ".")
        .astype(float)
        for role in ("systolic", "diastolic", "pulse")
    }
    numbers["systolic"], numbers["diastolic"] = (
        numbers["systolic"].fillna(both[0]),
        numbers["diastolic"].fillna(both[1]),
    )
    return pd.DataFrame(numbers | {"user": found["user"]})


def _dates(table: pd.DataFrame) -> tuple[pd.Series, list[str]]:
    """From the first column of dates, and one of times, with a note if their order was in doubt."""

    def holding(pattern: re.Pattern[str]) -> list[pd.Series]:
        return [
            cells
            for _, cells in table.items()
            if cells.map(lambda cell: bool(pattern.match(cell))).mean() > 0.5
        ]

    if not (dated := holding(DATE_CELL)):
        return pd.Series(pd.NaT, table.index, "datetime64[us, UTC]"), []
    times = [cells for cells in holding(CLOCK_CELL) if not cells.str.contains(DATE_CELL).any()]
    text = dated[0] + " " + times[0] if times and not dated[0].str.contains(":").any() else dated[0]
    text = text.str.replace(r"(?<=\d:\d\d)(:\d\d)?(?:\.\d+)? ?(?:Z|[-+]\d\d:?\d\d)$", r"\1", regex=True)
    with warnings.catch_warnings(action="ignore"):
        by_month, by_day = (
            pd.to_datetime(text, format="mixed", dayfirst=way, errors="coerce", utc=True)
            for way in (False, True)
        )
    parts = text.str.extract(r"^(\d\d?)([-/.])(\d\d?)[-/.]").dropna()
    if parts.empty or (parts[2].astype(int) > 12).any() or by_day.equals(by_month):
        return by_month, []
    if (parts[0].astype(int) > 12).any() or (parts[1] == ".").all():
        return by_day, []
    # Readings are taken days apart, not months.
    day_span, month_span = (dates.max() - dates.min() for dates in (by_day, by_month))
    dates, order = (by_day, "day") if day_span < month_span else (by_month, "month")
    return dates, [f"Its dates can be read in two ways; took the {order} to come first."]


def _recording(readings: pd.DataFrame, notes: list[str]) -> Recording:
    if undated := readings["date"].isna().sum():
        raise InputError(
            f"{undated} of its blood pressures have no date that can be read. Write it like 2024-01-31 08:00."
        )
    is_possible = [not why_impossible(row.systolic, row.diastolic) for row in readings.itertuples()]
    if not any(is_possible):
        raise InputError("it holds no possible blood pressure. The readings must be in mmHg.")
    notes = [
        "Read it as a history of blood pressures. The levels judge the pressures, not the pulse.",
        *notes,
    ]
    if left_out := is_possible.count(False):
        notes.append(f"Left out {left_out} reading{'s' * (left_out > 1)} that nobody can have.")
    readings = readings[is_possible]
    # Apps list the newest first, which must hold for readings that share a date too.
    is_newest_first = readings["date"].iloc[0] > readings["date"].iloc[-1]
    readings = readings.iloc[:: -1 if is_newest_first else 1].sort_values("date", kind="stable")
    first = readings["date"].iloc[0]
    pressures = [
        Pressure(
            (row.date - first).total_seconds(),
            row.systolic,
            row.diastolic,
            pulse_bpm=row.pulse if row.pulse > 0 else None,
        )
        for row in readings.itertuples()
    ]
    return Recording(pressures=pressures, notes=notes, started=first.to_pydatetime().replace(tzinfo=None))
