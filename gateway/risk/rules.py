"""The rule base: fuzzy IF-THEN rules over the vitals, read from TOML."""

import math
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Annotated, ClassVar, Literal

import msgspec
from msgspec import Meta

from pulsegate.common.settings import Settings
from pulsegate.common.toml import read_toml
from pulsegate.gateway.protocol.commands import ModelName
from pulsegate.gateway.protocol.messages import Level, Vitals
from pulsegate.gateway.protocol.reasons import TABLE, WINDOW_MODEL
from pulsegate.gateway.risk.limits import Limits
from pulsegate.models.tables.facts import FACTS

DEFAULT_RULES_FILE = Path(__file__).with_name("default_rules.toml")
DEFAULT_GRADES_FILE = Path(__file__).with_name("default_grades.toml")
MAX_WINDOWS = 360
VALUE_NAMES = frozenset(Vitals.__struct_fields__ + Limits.__struct_fields__) - {
    "reasons",
    "pressure_category",
    "earlier_pressures",
    "log",
}
FACT_NAMES = frozenset(
    {"probability", "framingham_10y_percent"}
    | {key for key, fact in FACTS.items() if not fact.answers}
    | {f"{key}.{answer}" for key, fact in FACTS.items() for answer in fact.answers}
)
"""What only a grade may test. A yes is 1, and so is an answer such as `st_slope.down`."""
RESERVED = frozenset(
    name for name, row in TABLE.items() if row.level in (Level.HIGH, None) and name != WINDOW_MODEL
)

Windows = Annotated[int, Meta(ge=1, le=MAX_WINDOWS)]
Edge = float | tuple[float, float]


class Clause(Settings, frozen=True, kw_only=True):
    """One test on a value. An edge is a number (crisp) or the two ends of a ramp; two make a trapezoid."""

    value: str
    minus: str | None = None
    """Another value, usually a limit, to subtract first."""
    trend_windows: Annotated[int, Meta(ge=2, le=MAX_WINDOWS)] | None = None
    """Test the change per minute over this many windows, in place of the value."""
    above: Edge | None = None
    below: Edge | None = None

    def __post_init__(self) -> None:
        edges = [_ends(edge) for edge in (self.above, self.below) if edge is not None]
        if not edges:
            raise ValueError(f"the test on {self.value} needs above, below or both")
        corners = [corner for edge in edges for corner in edge]
        if not all(map(math.isfinite, corners)) or corners != sorted(corners) or self.above == self.below:
            raise ValueError(f"the numbers for {self.value} must be finite and rise from `above` to `below`")

    def membership(self, value: float) -> float:
        """How true the test is, from 0 to 1."""
        degree = 1.0
        if self.above is not None:
            degree = _ramp(value, *_ends(self.above))
        if self.below is not None:
            full, none = _ends(self.below)
            degree = min(degree, _ramp(-value, -none, -full))
        return degree


class Premise(Settings, frozen=True, kw_only=True):
    """Whether every clause held in `at_least` `of_last` windows."""

    value_names: ClassVar[frozenset[str]] = VALUE_NAMES

    condition: Annotated[str, Meta(pattern=r"^[a-z][a-z0-9_]{0,47}$")]
    when: Annotated[tuple[Clause, ...], Meta(min_length=1, max_length=16)]
    at_least: Windows = 1
    of_last: Windows = 1
    hold_windows: Annotated[int, Meta(ge=0, le=MAX_WINDOWS)] = 1

    def __post_init__(self) -> None:
        for name in sorted(self.names - self.value_names):
            known = sorted(self.value_names)
            raise ValueError(
                f"no value is named {name!r}; try {', '.join(get_close_matches(name, known) or known)}"
            )
        if self.at_least > self.of_last:
            raise ValueError(f"{self.condition} could never fire: at_least is more than of_last")

    @property
    def names(self) -> set[str]:
        return {name for clause in self.when for name in (clause.value, clause.minus) if name is not None}

    @property
    def windows_needed(self) -> int:
        """How far back its finding can depend on."""
        return self.of_last + self.hold_windows + max(clause.trend_windows or 0 for clause in self.when)


class Rule(Premise, frozen=True, kw_only=True):
    """IF the premise holds, THEN raise the alarm `condition` at `severity`."""

    severity: Literal["average", "high"]

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.condition in RESERVED:
            raise ValueError(
                f"{self.condition} is a built-in reason that no rule may give; choose another name"
            )


class Grade(Premise, frozen=True, kw_only=True):
    """IF the premise holds, THEN `disease` is at least at `severity`. That raises no alarm."""

    value_names: ClassVar[frozenset[str]] = VALUE_NAMES | FACT_NAMES

    severity: Literal["mild", "moderate", "severe"]
    disease: ModelName | None = None
    """None for each disease that has no grades of its own."""


class RuleBase(Settings, frozen=True, kw_only=True):
    format_version: Literal[1] = 1
    keep_defaults: bool = True
    """Keep each shipped rule whose condition the file does not define."""
    rules: Annotated[tuple[Rule, ...], Meta(max_length=256)] = msgspec.field(default=(), name="rule")
    grades: Annotated[tuple[Grade, ...], Meta(max_length=256)] = msgspec.field(default=(), name="grade")

    def grades_of(self, disease: str) -> list[Grade]:
        own = [grade for grade in self.grades if grade.disease == disease]
        return own or [grade for grade in self.grades if grade.disease is None]


def load_rules(path: Path | None = None) -> RuleBase:
    """The shipped rules, or a user's file laid over them."""
    shipped = _shipped()
    if path is None:
        return shipped
    own = read_toml(path, RuleBase)
    redefined = {rule.condition for rule in own.rules}
    kept = tuple(rule for rule in shipped.rules if own.keep_defaults and rule.condition not in redefined)
    regraded = {(grade.disease, grade.condition) for grade in own.grades}
    # A file that replaces all the alarm rules, and has no grade, says nothing of severity.
    keeps_grades = own.keep_defaults or not own.grades
    grades = tuple(
        one for one in shipped.grades if keeps_grades and (one.disease, one.condition) not in regraded
    )
    return msgspec.structs.replace(own, rules=kept + own.rules, grades=grades + own.grades)


@cache
def _shipped() -> RuleBase:
    rules, grades = (read_toml(path, RuleBase) for path in (DEFAULT_RULES_FILE, DEFAULT_GRADES_FILE))
    return RuleBase(rules=rules.rules, grades=grades.grades)


def _ends(edge: Edge) -> tuple[float, float]:
    return edge if isinstance(edge, tuple) else (edge, edge)


def _ramp(value: float, none: float, full: float) -> float:
    if value <= none:
        return 0.0
    return 1.0 if value >= full else (value - none) / (full - none)
