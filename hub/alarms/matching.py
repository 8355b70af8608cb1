"""Whether two pieces of news are about one event. In doubt they are not: two pages beat none."""

from collections.abc import Iterable
from typing import get_args

from pulsegate.hub.alarms.known import LASTING_UNKNOWN, KnownAlarm, Witness

SAME_ALARM_S = 15.0
"""Room for the Monitor's look-ahead, a radio's airtime, and clocks that differ a little."""
CROSSING_S = 60.0
"""A device stops repeating an alarm by LoRa once a broker has taken it, but the two can cross."""

_EXACTNESS = {witness: rank for rank, witness in enumerate(get_args(Witness))}


def find_raised(same_key: Iterable[KnownAlarm], new: KnownAlarm) -> KnownAlarm | None:
    """The record that this `raised` message repeats, or that a later state of its alarm has begun.

    An id alone proves nothing: a card that was put back may give it to another alarm.
    """
    for known in same_key:
        if known.kind != new.kind:
            continue
        if known.raised_seq is not None:
            if (known.stream, known.raised_seq, known.stated_s) == (new.stream, new.raised_seq, new.stated_s):
                return known
        elif known.stream == new.stream or (known.stated_s and new.raised_s <= known.stated_s):
            return known
    return None


def find_continued(
    same_key: Iterable[KnownAlarm], told: KnownAlarm, seq: int | None = None
) -> KnownAlarm | None:
    """The record that a `cleared` or `acknowledged` message is about. An alarm outlives its stream."""

    def closeness(known: KnownAlarm) -> tuple[bool, bool, float]:
        return known.stream == told.stream, (known.stated_s or 0) <= (told.stated_s or 0), known.raised_s

    earlier = [
        known
        for known in same_key
        if known.kind == told.kind
        and not (seq and known.stream == told.stream and (known.raised_seq or 0) > seq)
    ]
    return max(earlier, key=closeness, default=None)


def is_told_by_radio(known: KnownAlarm, heard: KnownAlarm, on_air_s: float) -> bool:
    """Whether a LoRa frame tells of an alarm that is known from the journal or from an earlier frame."""
    if known.origin == "hub" or known.lora_counter not in (None, heard.lora_counter):
        return False
    overlaps = (
        known.raised_s <= heard.raised_s + heard.slack_s + SAME_ALARM_S
        and heard.raised_s <= known.raised_s + known.slack_s + SAME_ALARM_S
    )
    if not (overlaps and _is_alike(known, heard)):
        return False
    if known.lora_counter is not None:
        return True
    # An age of an hour is rounded by ten minutes, which is room for another alarm of the same kind.
    is_unmistakable = heard.slack_s <= SAME_ALARM_S or known.received_s >= on_air_s - CROSSING_S
    return is_unmistakable and (known.cleared_s is None or known.cleared_s >= heard.raised_s)


def may_stand_for(stand_in: KnownAlarm, alarm: KnownAlarm) -> bool:
    """By all but their times."""
    is_less_exact = _EXACTNESS[stand_in.origin] < _EXACTNESS[alarm.origin]
    return is_less_exact and stand_in.received_s <= alarm.received_s and _is_alike(stand_in, alarm)


def was_open_at(alarm: KnownAlarm, stand_in: KnownAlarm) -> bool:
    """A stand-in can be raised at any moment of its alarm's life, not only at the start."""
    return alarm.raised_s <= stand_in.raised_s + stand_in.slack_s + SAME_ALARM_S and (
        alarm.cleared_s is None or alarm.cleared_s >= stand_in.raised_s - SAME_ALARM_S / 3
    )


def is_same_kind(first: str, second: str) -> bool:
    kinds = {first, second}
    return len(kinds) == 1 or "other" in kinds or kinds == {LASTING_UNKNOWN, "no_signal"}


def _is_alike(known: KnownAlarm, new: KnownAlarm) -> bool:
    return is_same_kind(known.kind, new.kind) and (known.source, known.level) == (new.source, new.level)
