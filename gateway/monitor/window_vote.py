"""Turns the window model's probabilities into a level, after its hold times."""

from collections import deque

from pulsegate.gateway.monitor.ecg_channel import Window
from pulsegate.gateway.protocol.messages import Level
from pulsegate.gateway.risk import Limits

AVERAGE_FROM, HIGH_FROM = 0.8, 0.95
_DEFAULT_ECTOPY_PERCENT = Limits().ectopy_percent


class WindowVote:
    """Average takes two of the last three windows, and high takes two in a row that no rule explains."""

    def __init__(self) -> None:
        self._votes = deque([0, 0, 0], maxlen=3)
        self.level: Level = 0

    def add(self, window: Window | None, limits: Limits, rule_is_high: bool) -> None:
        """`window` is None where the ECG was not usable."""
        vote = 0
        if window and window.levels:
            low, _, high = window.levels
            # The model learnt the default limit for ectopy, and must not overrule a person's own.
            allowed = (
                0.8 * _DEFAULT_ECTOPY_PERCENT
                < window.values.get("ectopic_percent", 0)
                < limits.ectopy_percent
            )
            if high >= HIGH_FROM and not rule_is_high:
                vote = 2
            elif 1 - low >= AVERAGE_FROM and not (
                allowed and limits.ectopy_percent > _DEFAULT_ECTOPY_PERCENT
            ):
                vote = 1
        self._votes.append(vote)
        if self._votes[-1] == self._votes[-2] == 2:
            self.level = 2
        else:
            self.level = 1 if window and self._votes.count(0) <= 1 else 0
