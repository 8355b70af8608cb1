"""One person's trends, pressure readings and episodes over a span of time."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import groupby, product
from operator import itemgetter
from typing import Any, Literal

from pydantic import BaseModel, Field
from sqlalchemy import Connection, func, select

from pulsegate.gateway.protocol.messages import Label
from pulsegate.hub.store.people import AnyRow
from pulsegate.hub.store.schema import TREND_COLUMNS, alarms, messages, pressures, trends
from pulsegate.hub.views.alarms import Episode, read_episodes
from pulsegate.hub.wording import utc

Span = Literal["hour", "6h", "day", "week", "month"]
SPANS_S: dict[Span, tuple[int, int]] = {
    "hour": (3600, 60),
    "6h": (6 * 3600, 120),
    "day": (86_400, 600),
    "week": (7 * 86_400, 3600),
    "month": (30 * 86_400, 4 * 3600),
}
"""The length of each span, and of its steps."""
SAME_READING_S = 5

Sums = dict[str, Any]
_WORST_FIRST: tuple[Label, ...] = ("high", "average", "low", "unknown")


class Range(BaseModel):
    mean: float
    min: float
    max: float


class TrendPeriod(BaseModel):
    """One `step_s` of the trends. A period with no data at all is left out."""

    time: datetime
    minutes: dict[Label, int] = Field(
        description="Each minute counts once, under the worst level seen in it."
    )
    lora: bool = Field(description="Some of it is known only from LoRa reports.")
    measures: dict[str, Range]


class Pressure(BaseModel):
    time: datetime
    systolic_mmhg: float
    diastolic_mmhg: float
    link: str


class History(BaseModel):
    start: datetime
    end: datetime
    step_s: int
    steps: list[TrendPeriod]
    pressures: list[Pressure]
    episodes: list[Episode] = Field(description="The newest, up to the number asked for.")
    episode_count: int


def read_history(
    connection: Connection, person: AnyRow, span: Span, now_s: float, episodes: int = 100
) -> History:
    length_s, step_s = SPANS_S[span]
    until_s = now_s
    if person.source != "live":  # A recording has its own dates.
        until_s = (
            connection.scalar(select(func.max(messages.c.time_s)).where(messages.c.device_id == person.id))
            or now_s
        )
    end_s = (int(until_s) // step_s + 1) * step_s
    start_s = end_s - length_s
    query = select(trends).where(
        trends.c.device_id == person.id,
        trends.c.width_s == (3600 if step_s >= 3600 else 60),
        trends.c.start_s.between(start_s, end_s - 1),
        trends.c.source == person.source,
    )
    names = trends.c.keys()
    rows = [
        dict(zip(names, row, strict=True))
        for row in connection.execute(query.order_by(trends.c.start_s)).all()
    ]
    in_span = (alarms.c.device_id == person.id) & (func.coalesce(alarms.c.cleared_s, end_s) >= start_s)
    return History(
        start=utc(max(0, start_s)),
        end=utc(end_s),
        step_s=step_s,
        steps=[
            _trend_period(index * step_s, some)
            for index, some in groupby(rows, lambda row: row["start_s"] // step_s)
        ],
        pressures=list(read_pressures(connection, person, start_s, end_s)),
        episodes=read_episodes(connection, in_span, limit=episodes),
        episode_count=connection.execute(
            select(func.count()).select_from(alarms).where(in_span)
        ).scalar_one(),
    )


def read_pressures(
    connection: Connection, person: AnyRow, start_s: float, end_s: float
) -> Iterator[Pressure]:
    """Each reading once: rounding can give one reading two times, and LoRa a rough one."""
    query = select(pressures).where(
        pressures.c.device_id == person.id,
        pressures.c.time_s.between(int(start_s), int(end_s)),
        pressures.c.source == person.source,
    )
    rows = connection.execute(query.order_by(pressures.c.time_s)).all()
    for _, group in groupby(rows, lambda row: (round(row.systolic_mmhg), round(row.diastolic_mmhg))):
        equal, last_s = list(group), -SAME_READING_S - 1
        for row in [each for each in equal if each.link == "mqtt"] or equal:
            if row.time_s - last_s > SAME_READING_S:
                yield Pressure(
                    time=utc(row.time_s),
                    systolic_mmhg=row.systolic_mmhg,
                    diastolic_mmhg=row.diastolic_mmhg,
                    link=row.link,
                )
            last_s = row.time_s


def _trend_period(start_s: int, rows: Iterable[Sums]) -> TrendPeriod:
    """LoRa reports fill in only what the full history does not cover yet."""
    minutes = dict.fromkeys(_WORST_FIRST, 0)
    shows_lora, sources = False, []
    for _, group in groupby(rows, itemgetter("start_s")):
        by_link = sorted(group, key=lambda row: row["link"] != "mqtt")
        sources.append(by_link[0])
        counted = 0
        for row, label in product(by_link, _WORST_FIRST):
            if seen := row[f"{label}_minutes"] & ~counted:
                minutes[label] += seen.bit_count()
                shows_lora |= row["link"] == "lora"
                counted |= seen
    measures = {}
    for measure, (count, total, lowest, highest) in TREND_COLUMNS.items():
        if filled := [row for row in sources if row[count]]:
            measures[measure] = Range(
                mean=round(sum(row[total] for row in filled) / sum(row[count] for row in filled), 3),
                min=min(row[lowest] for row in filled),
                max=max(row[highest] for row in filled),
            )
    return TrendPeriod(time=utc(start_s), minutes=minutes, lora=shows_lora, measures=measures)
