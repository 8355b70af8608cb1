"""Sums by minute and by hour, kept up as messages arrive, so that a month's trend reads 720 rows."""

from functools import cache
from typing import Any

from sqlalchemy import Connection, case, func

from pulsegate.gateway.protocol.messages import LABELS, Level
from pulsegate.hub.store.bulk import insert_rows
from pulsegate.hub.store.database import Upsert, upsert
from pulsegate.hub.store.schema import TREND_COLUMNS, TREND_LEVELS, trends

WIDTHS_S = (60, 3600)

Track = tuple[int, str, str]
"""A device's id, a source and a link."""

_EMPTY: dict[str, Any] = {
    column.name: None if column.nullable else 0 for column in trends.c if not column.primary_key
}


class TrendSums:
    """What one batch adds."""

    def __init__(self) -> None:
        self._rows: dict[tuple[Track, int, int], dict[str, Any]] = {}

    def add_level(self, track: Track, time_s: float, level: Level | None) -> None:
        for row in self._rows_at(track, time_s):
            row[f"{LABELS[level]}_minutes"] |= 1 << int(time_s // 60 % 60)

    def add_measures(self, track: Track, time_s: float, **measures: float | None) -> None:
        for row in self._rows_at(track, time_s):
            for measure, value in measures.items():
                if value is not None:
                    count, total, lowest, highest = TREND_COLUMNS[measure]
                    row[lowest] = min(row[lowest], value) if row[count] else value
                    row[highest] = max(row[highest], value) if row[count] else value
                    row[count] += 1
                    row[total] += value

    def store(self, connection: Connection) -> None:
        if self._rows:
            insert_rows(connection, _merging(upsert(connection, trends)), list(self._rows.values()))

    def _rows_at(self, track: Track, time_s: float) -> list[dict[str, Any]]:
        rows = []
        for width_s in WIDTHS_S:
            start_s = int(time_s // width_s * width_s)
            if (track, width_s, start_s) not in self._rows:
                key = dict(zip(("device_id", "source", "link"), track, strict=True))
                self._rows[track, width_s, start_s] = _EMPTY | key | {"width_s": width_s, "start_s": start_s}
            rows.append(self._rows[track, width_s, start_s])
        return rows


@cache
def _merging(insert: Upsert) -> Upsert:
    old, new = trends.c, insert.excluded
    merged: dict[str, Any] = {
        name: old[name].bitwise_or(new[name]) for name in (f"{level}_minutes" for level in TREND_LEVELS)
    }
    for count, total, lowest, highest in TREND_COLUMNS.values():
        merged[count], merged[total] = old[count] + new[count], old[total] + new[total]
        for name, is_beyond in ((lowest, new[lowest] < old[lowest]), (highest, new[highest] > old[highest])):
            merged[name] = case((is_beyond, new[name]), else_=func.coalesce(old[name], new[name]))
    return insert.on_conflict_do_update(index_elements=trends.primary_key, set_=merged)
