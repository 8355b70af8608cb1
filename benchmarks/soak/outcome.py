"""What reached the hub's database, held against the truth."""

from collections import Counter
from itertools import pairwise
from typing import NamedTuple

from sqlalchemy import func, select

from benchmarks.soak.story import AFTERMATH_S, EVENT_AT_S, HOUR_S, event_of
from pulsegate.gateway.protocol.messages import RISK_INTERVAL_S
from pulsegate.hub.store.database import Database
from pulsegate.hub.store.schema import alarms, messages, streams


class Outcome(NamedTuple):
    journalled: int
    lost: int
    silences: int
    """Breaks in the row of vitals, which would show a message that was never journalled."""
    missed_events: Counter[str]
    false_alarms: Counter[str]


def whole_up_to(database: Database) -> int:
    """For how many messages the hub has stopped waiting, up to the first gap of each stream."""
    with database.read() as connection:
        rows = connection.execute(select(streams.c.last_seq, streams.c.gaps)).all()
    return sum(row.gaps[0][0] - 1 if row.gaps else row.last_seq for row in rows)


def judge(database: Database, journalled: int, start_s: float, hours: int) -> Outcome:
    with database.read() as connection:
        stored = connection.scalars(select(func.count()).select_from(messages)).one()
        vitals = select(messages.c.time_s).where(messages.c.topic == "vitals").order_by(messages.c.time_s)
        vitals_s = [start_s, *connection.scalars(vitals), start_s + hours * HOUR_S]
        raised = connection.execute(select(alarms.c.kind, alarms.c.raised_s)).all()
    caught, false_alarms = set(), Counter[str]()
    for kind, raised_s in raised:
        hour, within_s = divmod(round(raised_s - start_s), HOUR_S)
        event = event_of(hour)
        if not 0 <= within_s - EVENT_AT_S <= event.duration_s + AFTERMATH_S:
            false_alarms[kind] += 1
        elif kind == event.alarm_kind:
            caught.add(hour)
    return Outcome(
        journalled=journalled,
        lost=journalled - stored,
        silences=sum(after_s - before_s > RISK_INTERVAL_S + 0.1 for before_s, after_s in pairwise(vitals_s)),
        missed_events=Counter(event_of(hour).alarm_kind for hour in range(hours) if hour not in caught),
        false_alarms=false_alarms,
    )
