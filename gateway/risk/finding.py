"""What every source says about a condition: that it holds, or how well it can tell that it does not."""

from enum import IntEnum
from typing import Self

from msgspec import Struct

from pulsegate.gateway.protocol.messages import Level
from pulsegate.gateway.protocol.reasons import TABLE


class Finding(Struct, frozen=True, gc=False):
    """A condition that holds now. Several may share a reason, each with a level and a hold of its own."""

    reason: str
    level: Level | None
    start_s: float
    seen_s: float
    hold_s: float = 0

    @classmethod
    def of(cls, reason: str, start_s: float, seen_s: float) -> Self:
        """With the table's level and hold time."""
        row = TABLE[reason]
        return cls(reason, row.level, start_s, seen_s, row.hold_s)


class Sight(IntEnum):
    """What it means that a source gives no finding."""

    NONE = 0
    """It cannot see. An alarm stays if it is high and unacknowledged."""
    UNSURE = 1
    """This step says nothing either way."""
    ABSENT = 2
    """The condition does not show. That ends its episode, but not its alarm."""
    RULED_OUT = 3
    """There is positive evidence of something better, which clears the alarm too."""
