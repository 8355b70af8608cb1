"""What a notification says."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from pulsegate.hub.alarms.known import OLD_AFTER_S, KnownAlarm
from pulsegate.hub.wording import describe, duration, utc

LINES_PER_PERSON = 30
TITLE_ROOM = 25
"""Some services put the title into the body."""

Run = Sequence[KnownAlarm]
"""One person's alarms of one kind."""


class Text(NamedTuple):
    title: str
    body: str


def of_one(alarm: KnownAlarm, now_s: float, page_url: str) -> Text:
    began = f"{utc(alarm.onset_s):%d %b %H:%M:%S} UTC"
    if alarm.dating == "unknown" and _is_old(alarm, now_s):
        when = f"It may be happening now: the device's clock is not set, and says that it began {began}."
    else:
        when = f"Began {began}, {duration(now_s - alarm.onset_s)} ago."
    ended = " It has ended." if alarm.cleared_s is not None else ""
    link = " Reported by LoRa." if alarm.origin == "lora" else ""
    return Text(_headline(alarm, now_s), f"{when}{ended}{link}\n{page_url}/#/alarms/{alarm.id}")


def of_many(people: Sequence[Sequence[Run]], now_s: float, page_url: str, room: int) -> tuple[Text, int]:
    """A message that names as many of these people as there is room for, and how many that is."""
    blocks: list[str] = []
    room -= len(page_url) + TITLE_ROOM
    for runs in people:
        block = _lines_of(runs, now_s)
        room -= len(block) + 1
        if blocks and room < 0:
            break
        blocks.append(block)
    count, first = sum(len(run) for runs in people[: len(blocks)] for run in runs), people[0][0][0]
    title = f"{count} {'HIGH' if first.level == 2 else 'technical'} alarm{'s' * (count > 1)}"
    whose = f" for {first.device}" if len(blocks) == 1 else ""
    return Text(title + whose, "\n".join([*blocks, page_url])), len(blocks)


def _lines_of(runs: Sequence[Run], now_s: float) -> str:
    lines = []
    for run in runs[:LINES_PER_PERSON]:
        newest = max(run, key=lambda alarm: alarm.raised_s)
        lines.append(_headline(newest, now_s) + (f" ({len(run)} times)" if len(run) > 1 else ""))
    if rest := sum(map(len, runs[LINES_PER_PERSON:])):
        lines.append(f"and {rest} more for {runs[0][0].device}")
    return "\n".join(lines)


def _headline(alarm: KnownAlarm, now_s: float) -> str:
    marks = ["NOT ACKNOWLEDGED"] if alarm.pages > 1 else []
    if _is_old(alarm, now_s) and alarm.dating != "unknown":
        marks.append(f"OLD ({duration(now_s - alarm.raised_s)} ago)")
    if alarm.level == 2:
        marks.append("HIGH")
    # A device chooses the kind, so nothing in it may become markup, a link or a mention.
    return f"{' '.join(marks)} {alarm.device}: {describe(re.sub(r'[^a-zA-Z0-9_]+', '_', alarm.kind))}".strip()


def _is_old(alarm: KnownAlarm, now_s: float) -> bool:
    arrived_s = alarm.received_s if alarm.pages > 1 else now_s  # An escalation is late on purpose.
    return arrived_s - alarm.raised_s > OLD_AFTER_S
