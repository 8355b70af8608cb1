"""What a rule or a reading adds to the risk."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    reason: str
    level: Literal[1, 2]
