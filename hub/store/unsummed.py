"""Notes which quarters of an hour must be summed up again. study/summing.py does that."""

from functools import cache
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, Table, case

from pulsegate.gateway.protocol.messages import HeartLog
from pulsegate.gateway.protocol.reasons import UNUSABLE
from pulsegate.hub.store.bulk import insert_rows
from pulsegate.hub.store.database import Upsert, upsert
from pulsegate.hub.store.people import AnyRow
from pulsegate.hub.store.schema import unsummed

END_OF_TIME_S = 1_500_000 * 86_400
QUARTER_S = 900
"""Every time zone's days begin at a multiple of this."""
SUM_WIDTHS_S = (QUARTER_S, 4 * 3600, 86_400)
"""Each is added up from the one before."""
CONTEXT_S = 60
"""Beats this near a time still bear on its rates and patterns."""
TOLD_WITHIN_S = 360
"""An episode is first told once it has outlasted its hold time, which is 5 minutes at most."""
NEW_EPISODE_DUE_S, OPEN_EPISODE_DUE_S, ROUTINE_DUE_S = 1, 120, 900


class Heart(NamedTuple):
    """One device's data from one source. A replay under a person's name is never mixed with the person."""

    device_id: int
    source: str

    @classmethod
    def of(cls, person: AnyRow) -> "Heart":
        return cls(person.id, person.source or "live")

    def owns(self, table: Table) -> ColumnElement[bool]:
        return (table.c.device_id == self.device_id) & (table.c.source == self.source)


class Unsummed:
    """What one transaction marks. It must hold the locks of the devices."""

    def __init__(self) -> None:
        self._due_s: dict[tuple[Heart, int], float] = {}

    def add(self, heart: Heart, start_s: float, end_s: float, due_s: float) -> None:
        if start_s > end_s:
            return
        for quarter_s in range(quarter_of(max(start_s, 0)), quarter_of(end_s) + 1, QUARTER_S):
            self._due_s[heart, quarter_s] = min(due_s, self._due_s.get((heart, quarter_s), due_s))

    def add_log(self, heart: Heart, time_s: float, log: HeartLog, now_s: float) -> None:
        wait_s = OPEN_EPISODE_DUE_S if any(one.kind != UNUSABLE for one in log.episodes) else ROUTINE_DUE_S
        if any(
            one.kind != UNUSABLE and (one.start_offset_s > -CONTEXT_S or one.end_offset_s < log.end_offset_s)
            for one in log.episodes
        ):
            wait_s = NEW_EPISODE_DUE_S
        back_s = min([log.start_offset_s - CONTEXT_S, *(one.start_offset_s for one in log.episodes)])
        self.add(heart, time_s + max(back_s, -TOLD_WITHIN_S), time_s + CONTEXT_S, now_s + wait_s)

    def store(self, connection: Connection) -> None:
        if rows := [
            {**heart._asdict(), "start_s": start_s, "version": 1, "due_s": due_s}
            for (heart, start_s), due_s in self._due_s.items()
        ]:
            insert_rows(connection, _merging(upsert(connection, unsummed)), rows)


def quarter_of(time_s: float) -> int:
    return int(time_s // QUARTER_S * QUARTER_S)


@cache
def _merging(insert: Upsert) -> Upsert:
    old_s, new_s = unsummed.c.due_s, insert.excluded.due_s
    values = {"version": unsummed.c.version + 1, "due_s": case((new_s < old_s, new_s), else_=old_s)}
    return insert.on_conflict_do_update(index_elements=unsummed.primary_key, set_=values)
