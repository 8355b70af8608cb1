"""Asks the devices for the messages that are missing, as fast as those can be stored."""

from collections.abc import Collection, Iterable, Sequence
from itertools import islice

import msgspec
from sqlalchemy import bindparam, select

from pulsegate.gateway.protocol.commands import Resend
from pulsegate.gateway.protocol.topics import COMMAND, topic_for
from pulsegate.hub.duties.outbox import Publish
from pulsegate.hub.store.database import Database, count_up
from pulsegate.hub.store.people import AnyRow
from pulsegate.hub.store.schema import devices, streams

ASKED_PER_STEP = 500
"""A stock Mosquitto queues 1,000 for a subscriber, and the new messages need room too."""
ASKED_AT_LEAST = 50
"""While storing is behind, so that one device's flood does not stop all repair; and of a device that has not
answered, so that it takes no room from those that do."""
NEWEST_SHARE = 0.2
RANGES_PER_END = 5
JOIN_GAPS_WITHIN = 25
FIRST_RETRY_S = 5
LONGEST_RETRY_S = 60

Range = tuple[int, int]


class GapRepair:
    """A stream is asked when its `ask_at_s` has come, and for more as soon as it has answered in full."""

    def __init__(self, database: Database, publish: Publish) -> None:
        self._database, self._publish = database, publish
        self._awaited: dict[int, list[Range]] = {}
        """What has been asked for, by the id of each stream that lacks more than that."""

    def step(self, room: int = ASKED_PER_STEP, busy: Collection[str] = ()) -> bool:
        """Returns whether the next step should follow at once. `room` is what storing could take now.

        Leaves out the `busy` devices: what looks missing of theirs may only be waiting to be stored.
        """
        now_s = self._database.clock()
        allowance = min(max(room, ASKED_AT_LEAST), ASKED_PER_STEP)
        asked: list[tuple[AnyRow, list[Range]]] = []
        for stream in self._find_due(now_s, busy):
            if allowance > 0:
                ranges = _both_ends(stream.gaps, min(allowance, ASKED_AT_LEAST) if stream.asks else allowance)
                asked.append((stream, ranges))
                allowance -= sum(last - first + 1 for first, last in ranges)
        if asked:
            self._postpone([stream for stream, _ in asked], now_s)
        for stream, ranges in asked:
            for first_seq, last_seq in ranges:
                request = Resend(stream=stream.name, first_seq=first_seq, last_seq=last_seq)
                self._publish(topic_for(stream.device, COMMAND), msgspec.json.encode(request), False)
            self._awaited.pop(stream.id, None)
            if _count_within(stream.gaps, ranges) < stream.missing:
                self._awaited[stream.id] = ranges
        return room > ASKED_AT_LEAST and bool(allowance <= 0 or self._awaited)

    def _find_due(self, now_s: float, busy: Collection[str]) -> list[AnyRow]:
        # A time beyond the longest wait was noted before the hub's clock was set back.
        is_due = ~streams.c.ask_at_s.between(now_s, now_s + LONGEST_RETRY_S)
        query = (
            select(streams, devices.c.name.label("device"), is_due.label("is_due"))
            .join(devices)
            .where(streams.c.ask_at_s.is_not(None), is_due | streams.c.id.in_(self._awaited))
            .where(devices.c.online.is_not(False), ~devices.c.revoked, devices.c.name.not_in(busy))
        )
        with self._database.read() as connection:
            rows = connection.execute(query.order_by(streams.c.ask_at_s).limit(ASKED_PER_STEP)).all()
        self._awaited = {row.id: self._awaited[row.id] for row in rows if row.id in self._awaited}
        return [row for row in rows if row.is_due or not _count_within(row.gaps, self._awaited[row.id])]

    def _postpone(self, asked: Sequence[AnyRow], now_s: float) -> None:
        rows = [
            {
                "row_id": stream.id,
                "ask_at_s": now_s + min(FIRST_RETRY_S * 2 ** min(stream.asks, 20), LONGEST_RETRY_S),
                "asks": stream.asks + 1,
            }
            for stream in asked
        ]
        owners = select(devices.c.id).where(devices.c.id.in_({stream.device_id for stream in asked}))
        still_lacks = (streams.c.id == bindparam("row_id")) & streams.c.ask_at_s.is_not(None)
        with self._database.write() as connection:
            connection.execute(owners.order_by(devices.c.id).with_for_update(key_share=True))  # Like a batch.
            connection.execute(streams.update().where(still_lacks), rows)
            count_up(connection, {"resend_requests": len(rows)})


def _both_ends(gaps: list[list[int]], allowance: int) -> list[Range]:
    """An alarm that still matters is among the newest, and a full journal is about to drop the oldest."""
    joined: list[Range] = []
    for first, last in gaps:
        if joined and first - joined[-1][1] <= JOIN_GAPS_WITHIN:
            first = joined.pop()[0]
        joined.append((first, last))
    for_newest = int(allowance * NEWEST_SHARE)
    oldest = _leading(joined, allowance - for_newest)
    rest = [(max(first, oldest[-1][1] + 1), last) for first, last in joined if last > oldest[-1][1]]
    mirrored = _leading(((-last, -first) for first, last in reversed(rest)), for_newest)
    return [*((-last, -first) for first, last in mirrored), *oldest]


def _leading(ranges: Iterable[Range], count: int) -> list[Range]:
    taken = []
    for first, last in islice(ranges, RANGES_PER_END):
        if count > 0:
            taken.append((first, min(last, first + count - 1)))
            count -= last - first + 1
    return taken


def _count_within(gaps: list[list[int]], ranges: list[Range]) -> int:
    return sum(max(0, min(last, to) - max(first, since) + 1) for first, last in gaps for since, to in ranges)
