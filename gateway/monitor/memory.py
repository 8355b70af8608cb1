"""What a Monitor has learnt, for the one that follows it after a restart."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from pulsegate.gateway.monitor.episodes import Run
from pulsegate.gateway.monitor.events import Episode
from pulsegate.gateway.protocol.messages import Alarm
from pulsegate.gateway.risk.pressure import PressureMemory


class Memory(Struct, frozen=True, kw_only=True):
    """Times are those of the Monitor that gave it. It is stored, so a new field needs a default."""

    format_version: Literal[1] = 1
    stopped_s: float = 0.0
    onsets_s: dict[str, float] = {}
    """Of the open alarms, by id."""
    runs: list[Run] = []
    episodes: list[Episode] = []
    windows: list[dict[str, float]] = []
    """The values that the rules have seen."""
    names: list[dict[str, float]] = []
    pressure: PressureMemory | None = None
    signal_debt_s: float = 0.0
    usual_qrs: list[float] = []


class Past(NamedTuple):
    """Open alarms stay open with or without a memory, until there is evidence against them."""

    open_alarms: Sequence[Alarm] = ()
    memory: Memory = Memory()
    away_s: float = 0.0
    is_away_known: bool = True
    """False where the clock cannot be trusted, and more time may have passed."""
