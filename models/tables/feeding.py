"""How a device fills a model's columns from what it knows. A table bundle carries this."""

from collections.abc import Mapping, Sequence

import msgspec
from msgspec import Struct

from pulsegate.common.arrays import Bools
from pulsegate.common.errors import InputError
from pulsegate.models.tables.cells import listed
from pulsegate.models.tables.facts import FACTS
from pulsegate.models.tables.schema import Column

MANIFEST_KEY = "feeding"
UNKNOWN_NAME = "a device knows nothing by that name"


class Link(Struct, frozen=True, omit_defaults=True):
    """From one fact to one column."""

    fact: str
    unit: str = ""
    """The column's, for a number."""
    codes: dict[str, str] = {}
    """The column's cell for each answer."""
    above: float | None = None
    """The column only says whether the fact exceeds this."""
    middle: float | None = None
    """Of the training rows, in the column's unit."""

    def __post_init__(self) -> None:
        if self.fact not in FACTS:
            raise ValueError(f"this release does not know the input {self.fact}")
        if self.unit and self.unit not in FACTS[self.fact].units:
            raise ValueError(f"{self.fact} has no unit {self.unit}")

    def fits(self, column: Column) -> bool:
        try:
            cells = list(map(column.value, self.codes.values()))
        except InputError:
            return False
        return bool(cells) or not column.categories

    def cell(self, known: Mapping[str, object]) -> object:
        """None for a fact that is not known."""
        value = known.get(self.fact)
        if self.codes:
            # The patients without pain in the heart tables were sent for angiography on other grounds, and
            # were the illest of all. Their code would make every healthy person look ill.
            return None if (self.fact, value) == ("chest_pain", "none") else self.codes.get(_answer(value))
        if not isinstance(value, int | float):
            return None
        return value / FACTS[self.fact].units.get(self.unit, 1) if self.above is None else value > self.above

    def __str__(self) -> str:
        if self.codes:
            return f"{self.fact}, as {', '.join(f'{answer}={code}' for answer, code in self.codes.items())}"
        return self.fact + (
            f", in {self.unit}" if self.unit else f" over {self.above:g}" if self.above else ""
        )


class Feeding(Struct, frozen=True, omit_defaults=True):
    links: dict[str, Link] = {}
    """By column."""
    unfed: dict[str, str] = {}
    """Why each other column has no link."""
    main_columns: tuple[str, ...] = ()
    """Those that the model does far worse without."""
    only_for: dict[str, str] = {}
    """The answers that everyone in the training table shared, such as their sex."""

    @property
    def facts(self) -> list[str]:
        return list(dict.fromkeys([*(link.fact for link in self.links.values()), *self.only_for]))

    @property
    def needs(self) -> list[str]:
        """The facts without which a device gives no number."""
        main = [self.links[column].fact for column in self.main_columns if column in self.links]
        return [fact for fact in self.facts if fact in ("age_years", "sex", *main)]

    def knows_too_little(self, columns: Sequence[str], missing: Bools) -> Bools:
        """By row. The usual values that fill such gaps would pass for good health."""
        is_main = [column in self.main_columns for column in columns]
        too_little: Bools = missing[:, is_main].any(axis=1) | (2 * missing.sum(axis=1) > len(columns))
        return too_little

    def lacks(self) -> str:
        columns: dict[str, list[str]] = {}
        for column, why in self.unfed.items():
            columns.setdefault(why, []).append(column)
        return "; ".join(f"{listed(names)} ({why})" for why, names in columns.items())

    def stored(self) -> dict[str, object]:
        return {MANIFEST_KEY: msgspec.to_builtins(self)}


def _answer(value: object) -> str:
    return ("no", "yes")[value] if isinstance(value, bool) else str(value)
