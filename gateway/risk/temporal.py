"""The temporal agent: it follows each rule from window to window."""

import math
from collections import deque
from collections.abc import Mapping
from statistics import linear_regression

from pulsegate.gateway.protocol.messages import RISK_INTERVAL_S
from pulsegate.gateway.risk.finding import Finding
from pulsegate.gateway.risk.rules import Clause, Rule, RuleBase

Values = Mapping[str, float | None]

STALE_WINDOWS = 12
"""After this many windows in a row without its inputs, a rule forgets what it has counted."""


class TemporalAgent:
    """Call `step` once in each 10 s window, with or without a usable signal."""

    def __init__(self, rules: RuleBase) -> None:
        self._tracks = [_RuleTrack(rule) for rule in rules.rules]

    def step(self, values: Values) -> list[Finding]:
        """The conditions that hold, the most severe first. A missing name counts as not measured."""
        firing = [track.finding for track in self._tracks if track.step(values)]
        strongest: dict[str, Finding] = {}
        for finding in sorted(firing, key=lambda finding: -finding.level):
            strongest.setdefault(finding.reason, finding)
        return list(strongest.values())

    def dismiss(self, reason: str) -> None:
        """A person has seen this finding, so it no longer outlasts its inputs."""
        for track in self._tracks:
            if track.finding.reason == reason:
                track.latched = False

    def restore(self, reason: str) -> None:
        """Take over a high finding that was open before a restart or a change of rules."""
        for track in self._tracks:
            if track.finding == (reason, 2):
                track.raise_finding()


class _RuleTrack:
    """Windows without the rule's inputs are skipped, so that noise cannot dilute the count."""

    def __init__(self, rule: Rule) -> None:
        self._rule = rule
        self.finding = Finding(rule.condition, 2 if rule.severity == "high" else 1)
        self.latched = False
        self._clauses = [_ClauseTrack(clause) for clause in rule.when]
        self._strengths: deque[float] = deque(maxlen=rule.of_last)
        self._unmeasured_windows = 0
        self._windows_left = 0

    def step(self, values: Values) -> bool:
        degrees = [clause.step(values) for clause in self._clauses]
        strength = min((degree for degree in degrees if degree is not None), default=1.0)
        if None in degrees and strength > 0:
            self._unmeasured_windows += 1
            if self._unmeasured_windows >= STALE_WINDOWS:
                self._strengths.clear()
            if self.latched:
                return True
        else:
            self._unmeasured_windows = 0
            self._strengths.append(strength)
            if sum(self._strengths) >= self._rule.at_least:
                self.raise_finding()
        if self._windows_left == 0:
            self.latched = False
            return False
        self._windows_left -= 1
        return True

    def raise_finding(self) -> None:
        if self._windows_left == 0:
            self.latched = self.finding.level == 2
        self._windows_left = self._rule.hold_windows + 1


class _ClauseTrack:
    def __init__(self, clause: Clause) -> None:
        self._clause = clause
        self._recent: deque[float] = deque(maxlen=clause.trend_windows or 1)

    def step(self, values: Values) -> float | None:
        value = _number(values, self._clause.value)
        if self._clause.minus is not None:
            value -= _number(values, self._clause.minus)
        if self._clause.trend_windows is not None:
            self._recent.append(value)
            value = self._change_per_min() if len(self._recent) == self._recent.maxlen else math.nan
        return self._clause.membership(value) if math.isfinite(value) else None

    def _change_per_min(self) -> float:
        """The least-squares slope, where over half of the windows were measured."""
        measured = {index: value for index, value in enumerate(self._recent) if math.isfinite(value)}
        if 2 * len(measured) <= len(self._recent):
            return math.nan
        return linear_regression(list(measured), list(measured.values())).slope * 60 / RISK_INTERVAL_S


def _number(values: Values, name: str) -> float:
    value = values.get(name)
    return math.nan if value is None else float(value)
