"""The airtime budget: sliding windows, split into pots so that chatter cannot spend what alarms need."""

import math
from collections.abc import Iterable, Sequence

from pulsegate.gateway.lora.airtime import Limit
from pulsegate.gateway.lora.state import Pot, Spend, StateFile

SHARES: dict[Pot, float] = {"heartbeat": 0.4, "change": 0.2, "repeat": 0.2, "alarm": 0.2}
MODEM_DELAY_S = 30
"""A spend is booked before the packet leaves, so it stays in each window this much longer."""


def packets_per_window(limit: Limit, pot: Pot, airtime_s: float) -> int:
    return math.floor(SHARES[pot] * limit.airtime_s / airtime_s)


class Budget:
    def __init__(self, limits: Sequence[Limit], file: StateFile) -> None:
        self._limits = limits
        self._file = file

    def steady_interval_s(self, airtime_s: float, pot: Pot = "heartbeat") -> float:
        """The shortest interval that this pot can keep up for ever."""
        return max(
            (limit.window_s + MODEM_DELAY_S) / packets_per_window(limit, pot, airtime_s)
            for limit in self._limits
        )

    def first_with_room(self, pots: Iterable[Pot], airtime_s: float) -> Pot | None:
        return next((pot for pot in pots if self.has_room(pot, airtime_s)), None)

    def has_room(self, pot: Pot, airtime_s: float) -> bool:
        return all(
            airtime_s + sum(spend.airtime_s for spend in self._within(limit) if spend.pot == pot)
            <= SHARES[pot] * limit.airtime_s
            for limit in self._limits
        )

    def unused_for_s(self, pot: Pot) -> float:
        times_s = (spend.at_s for spend in self._file.state.spends if spend.pot == pot)
        return self._file.now_s() - max(times_s, default=-math.inf)

    def spend(self, pot: Pot, airtime_s: float) -> None:
        """Call this before transmitting, so that a power cut can only overcount."""
        longest = max(self._limits, key=lambda limit: limit.window_s)
        with self._file.changing() as state:
            state.spends = [*self._within(longest), Spend(self._file.now_s(), airtime_s, pot)]

    def refund(self) -> None:
        """Undo the last spend: the modem says that nothing was transmitted."""
        with self._file.changing() as state:
            state.spends.pop()

    def _within(self, limit: Limit) -> list[Spend]:
        start_s = self._file.now_s() - limit.window_s - MODEM_DELAY_S
        return [spend for spend in self._file.state.spends if spend.at_s > start_s]
