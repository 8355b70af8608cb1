"""Turns the window model's probabilities into a level, after its hold times."""

from collections import deque

from pulsegate.gateway.monitor.ecg_channel import Window
from pulsegate.gateway.protocol.messages import Level
from pulsegate.gateway.protocol.reasons import WINDOW_MODEL
from pulsegate.gateway.risk import Finding, Limits, Sight
from pulsegate.gateway.risk.thresholds import WINDOW_AVERAGE_FROM, WINDOW_HIGH_FROM

_LEARNT_ECTOPY_PERCENT = Limits().ectopy_percent


class WindowVote:
    """Average takes two of the last three windows, and high takes two in a row that no rule explains."""

    def __init__(self) -> None:
        self._votes = deque([Level.LOW] * 3, maxlen=3)
        self.level, self.sight = Level.LOW, Sight.ABSENT
        self.findings: list[Finding] = []
        """Only high raises an alarm."""

    def add(self, window: Window | None, limits: Limits, rule_is_high: bool, now_s: float) -> None:
        """`window` is None where the ECG was not usable."""
        vote = Level.LOW
        if window and window.levels:
            low, _, high = window.levels
            # The model learnt the default limit for ectopy, and must not overrule a person's own.
            ectopic_percent, own_percent = window.values.get("ectopic_percent", 0), limits.ectopy_percent
            is_allowed = 0.8 * _LEARNT_ECTOPY_PERCENT < ectopic_percent < own_percent
            if high >= WINDOW_HIGH_FROM and not rule_is_high:
                vote = Level.HIGH
            elif 1 - low >= WINDOW_AVERAGE_FROM and not (is_allowed and own_percent > _LEARNT_ECTOPY_PERCENT):
                vote = Level.AVERAGE
        self._votes.append(vote)
        if self._votes[-1] == self._votes[-2] == Level.HIGH:
            self.level = Level.HIGH
        else:
            self.level = Level.AVERAGE if window and self._votes.count(Level.LOW) <= 1 else Level.LOW
        self.sight = Sight.RULED_OUT if window and vote != Level.HIGH else Sight.ABSENT
        self.findings = [Finding.of(WINDOW_MODEL, now_s, now_s)] if self.level == Level.HIGH else []

    def remember(self) -> list[Level]:
        return list(self._votes)

    def recall(self, votes: list[Level]) -> None:
        self._votes.extend(votes)
