"""The temporal agent: it follows each rule from window to window."""

import math
from collections import deque
from collections.abc import Iterable, Mapping
from statistics import linear_regression

from pulsegate.gateway.protocol.messages import RISK_INTERVAL_S, Level
from pulsegate.gateway.risk.finding import Finding, Sight
from pulsegate.gateway.risk.limits import Limits
from pulsegate.gateway.risk.rules import Clause, Rule, RuleBase
from pulsegate.gateway.risk.thresholds import STALE_S

Values = Mapping[str, float | None]

STALE_WINDOWS = round(STALE_S / RISK_INTERVAL_S)


class TemporalAgent:
    """Call `step` once in each 10 s window, with or without a usable signal.

    It keeps the windows and not their verdicts, so new rules and limits judge the same past.
    """

    def __init__(self, rules: RuleBase, limits: Limits) -> None:
        self._windows: deque[Values] = deque()
        self.findings: list[Finding] = []
        self.reconfigure(rules, limits, 0.0)

    def step(self, values: Values, now_s: float) -> None:
        """A missing name counts as not measured."""
        self._windows.append(values)
        known = {**values, **self._limits}
        firing = [counter for counter in self._counters if counter.step(known)]
        self.findings = [Finding(one.rule.condition, one.level, now_s, now_s) for one in firing]

    def sights(self, reason: str, level: Level | None) -> list[Sight]:
        """Of each rule that could give this reason at this level."""
        return [one.sight for one in self._counters if one.rule.condition == reason and one.level == level]

    def reconfigure(self, rules: RuleBase, limits: Limits, now_s: float) -> None:
        self._rules, self._limits = rules.rules, limits.as_numbers()
        self._judge_again(self._windows, now_s)

    def remember(self) -> list[dict[str, float]]:
        names = {
            name for rule in self._rules for clause in rule.when for name in (clause.value, clause.minus)
        }
        return [
            {
                name: number
                for name in window
                if name in names and math.isfinite(number := _number(window, name))
            }
            for window in self._windows
        ]

    def recall(self, windows: Iterable[Values], away_s: float) -> None:
        missed = min(int(away_s / RISK_INTERVAL_S), self._windows.maxlen or 0)
        self._judge_again([*windows, *[{}] * missed], 0.0)

    def _judge_again(self, windows: Iterable[Values], now_s: float) -> None:
        self._counters = [_RuleCounter(rule) for rule in self._rules]
        depth = max((rule.windows_needed for rule in self._rules), default=0)
        self._windows, self.findings = deque(maxlen=depth + STALE_WINDOWS), []
        for values in windows:
            self.step(values, now_s)


class _RuleCounter:
    """Windows without the rule's inputs are skipped, so that noise cannot dilute the count."""

    def __init__(self, rule: Rule) -> None:
        self.rule, self.level = rule, Level[rule.severity.upper()]
        self.sight = Sight.NONE
        self._clauses = [_ClauseTester(clause) for clause in rule.when]
        self._strengths: deque[float] = deque(maxlen=rule.of_last)
        self._unmeasured_windows = self._windows_left = 0

    def step(self, values: Values) -> bool:
        rule, degrees = self.rule, [clause.step(values) for clause in self._clauses]
        strength = min((degree for degree in degrees if degree is not None), default=1.0)
        self._windows_left = max(0, self._windows_left - 1)
        if None in degrees and strength > 0:
            self.sight = Sight.NONE
            self._unmeasured_windows += 1
            if self._unmeasured_windows >= STALE_WINDOWS:
                self._strengths.clear()
        else:
            self._unmeasured_windows = 0
            self._strengths.append(strength)
            truth, uncounted = sum(self._strengths), rule.of_last - len(self._strengths)
            # A count that has only begun proves nothing while the windows that it lacks could complete it.
            self.sight = Sight.RULED_OUT if truth + uncounted < rule.at_least else Sight.ABSENT
            if truth >= rule.at_least:
                self._windows_left = rule.hold_windows + 1
        return self._windows_left > 0


class _ClauseTester:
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
