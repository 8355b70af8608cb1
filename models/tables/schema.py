"""How a table's columns become a model's features. A bundle carries this, so training and use agree."""

import math
from collections.abc import Mapping, Sequence

import msgspec
import numpy as np

from pulsegate.common.arrays import Floats, Ints
from pulsegate.common.errors import InputError
from pulsegate.models.tables.cells import category_key, name_key, parse_number, split_unit, tidy

FLAG_WORDS = {"yes": 1.0, "y": 1.0, "true": 1.0, "no": 0.0, "n": 0.0, "false": 0.0}
SEX_WORDS = {"male": 1.0, "m": 1.0, "female": 0.0, "f": 0.0}
LARGEST = 1e30
"""Within float32, which the graphs compute in."""


class Column(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str
    categories: tuple[str, ...] = ()
    """Each becomes a feature of its own. Empty for a column of numbers."""
    coded: bool = False
    """The categories are a fixed list of codes, so another code means another coding, and is refused."""
    flag: bool = False
    """A column of 0 and 1, which may also be written as words."""
    unit: str = ""
    """What may follow the number in a cell."""
    possible: tuple[float, float] = (-LARGEST, LARGEST)
    """A number outside this range, such as a cholesterol of 0, counts as missing."""

    def value(self, cell: object) -> float:
        """The cell's number, or the position of its category. NaN if missing, impossible or never seen."""
        number = parse_number(cell)
        if number is None and self.unit and (quantity := split_unit(cell)) and quantity[1] == self.unit:
            number = quantity[0]
        impossible = number is not None and not self.possible[0] <= number <= self.possible[1]
        if self.categories:
            key = category_key(cell)
            if key in self.categories:
                return self.categories.index(key)
            if self.coded and not impossible:
                codes = ", ".join(self.categories)
                raise InputError(f"{self.name} is '{tidy(cell)}', but its codes are {codes}. Recode it")
            return math.nan
        if number is None and self.flag:
            words = FLAG_WORDS | (SEX_WORDS if name_key(self.name) in ("sex", "gender", "male") else {})
            number = words.get(tidy(cell).casefold())
        if number is None:
            wanted = f"a number in {self.unit}" if self.unit else "a number"
            raise InputError(f"{self.name} is '{tidy(cell)}', which is not {wanted}. Correct or empty it")
        return math.nan if impossible else number


class Schema(msgspec.Struct, frozen=True):
    columns: tuple[Column, ...]
    target: str

    @property
    def feature_names(self) -> list[str]:
        return [
            name
            for column in self.columns
            for name in [f"{column.name} = {category}" for category in column.categories] or [column.name]
        ]

    @property
    def sources(self) -> Ints:
        """For each feature, the position of the column that it comes from."""
        return np.repeat(np.arange(len(self.columns)), [len(c.categories) or 1 for c in self.columns])

    def expand(self, values: Floats) -> Floats:
        """From [rows, columns] of `Column.value` to [rows, features]."""
        features = values[:, self.sources]
        for position, column in enumerate(self.columns):
            if column.categories:
                codes = values[:, position, None]
                one_hot = codes == np.arange(len(column.categories))
                features[:, self.sources == position] = np.where(np.isnan(codes), np.nan, one_hot)
        return features

    def find(self, names: Sequence[str]) -> list[str | None]:
        """For each column, its spelling among `names`."""
        spellings = {name_key(name): name for name in names}
        return [spellings.get(name_key(column.name)) for column in self.columns]

    def row_values(self, row: Mapping[str, object]) -> Floats:
        cells = [None if name is None else row[name] for name in self.find(list(row))]
        return np.array([column.value(cell) for column, cell in zip(self.columns, cells, strict=True)], float)
