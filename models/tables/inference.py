"""Works out what each column of a training table holds."""

import math
from collections import Counter
from collections.abc import Collection
from contextlib import suppress

import msgspec
import numpy as np
import pandas as pd

from pulsegate.common.errors import InputError
from pulsegate.models.tables.cells import category_key, name_key, parse_number, split_unit
from pulsegate.models.tables.layouts import (
    CHOLESTEROL_MG_DL,
    CHOLESTEROL_MMOL_L,
    KAGGLE_HEART,
    POSSIBLE_BY_NAME,
    UCI_HEART,
    has_heart_columns,
)
from pulsegate.models.tables.reading import column_values
from pulsegate.models.tables.schema import Column

MOST_CATEGORIES = 50
MOST_CODES = 10
"""A column with more different numbers than this is a measurement."""


def heart_columns(table: pd.DataFrame, used: Collection[str]) -> dict[str, Column]:
    """The UCI heart columns under the table's spelling, if it has them in UCI's or Kaggle's coding.

    A column that is not used still shows which table this is, but may hold anything.
    """
    names = {name_key(name): name for name in table.columns}
    if not has_heart_columns(list(names)):
        return {}
    for layout in UCI_HEART, KAGGLE_HEART:
        columns = {names[c.name]: msgspec.structs.replace(c, name=names[c.name]) for c in layout}
        if (
            chol := infer_column(names["chol"], table[names["chol"]])
        ) and chol.possible == CHOLESTEROL_MMOL_L:
            columns[chol.name] = chol
        # Files that number `thal` otherwise, or have been scaled, are read like any other table.
        with suppress(InputError):
            checked = columns.keys() & {names["age"], *used}
            values = {name: column_values(columns[name], table[name]) for name in checked}
            if np.isfinite(values[names["age"]]).mean() > 0.8:
                return columns
    return {}


def infer_column(name: str, cells: pd.Series) -> Column | None:
    """None for an identifier or free text: a column in which nearly every row has its own value."""
    counts = cells.value_counts()
    parsed = [parse_number(cell) for cell in counts.index]
    numbers = np.array([number for number in parsed if number is not None and not math.isnan(number)])
    text_rows = sum(count for count, number in zip(counts, parsed, strict=True) if number is None)

    if len(counts) <= MOST_CODES:
        flag = Column(name, flag=True)
        with suppress(InputError):
            if {value for cell in counts.index if not math.isnan(value := flag.value(cell))} <= {0, 1}:
                return flag
    quantities = [
        quantity for cell in counts.index if isinstance(cell, str) and (quantity := split_unit(cell))
    ]
    units = Counter(unit for _, unit in quantities)
    are_grades = len(units) > 1 and len(quantities) <= MOST_CODES  # Such as 1a, 1b and 2a.
    if 2 * len(quantities) > len(counts) and len(units) <= 2 and not are_grades:
        numbers = np.append(numbers, [number for number, _ in quantities])
        return msgspec.structs.replace(_measurement(name, numbers), unit=units.most_common(1)[0][0])
    # A little text among numbers is a slip, which `Column.value` then points out.
    if text_rows <= counts.sum() * (0.5 if len(numbers) > MOST_CODES else 0.02):
        return None if _counts_rows(name, cells, len(numbers)) else _measurement(name, numbers)

    categories: Counter[str] = Counter()
    for cell, count in counts.items():
        if (key := category_key(cell)) is not None:
            categories[key] += count
    if len(categories) > max(MOST_CODES, categories.total() / 2):
        return None
    commonest = sorted(categories, key=lambda key: (-categories[key], key))[:MOST_CATEGORIES]
    return Column(name, tuple(sorted(commonest)))


def _counts_rows(name: str, cells: pd.Series, distinct: int) -> bool:
    """Whether these are serial numbers: whole, all different, and in order or with hardly a gap."""
    if distinct < max(30, len(cells)):
        return False
    numbers = column_values(Column(name), cells)
    in_order = (np.diff(numbers) > 0).all() or (np.diff(numbers) < 0).all()
    return bool((numbers % 1 == 0).all() and (in_order or np.ptp(numbers) < 10 * len(numbers)))


def _measurement(name: str, numbers: np.ndarray) -> Column:
    limits = POSSIBLE_BY_NAME.get(name_key(name))
    if limits == CHOLESTEROL_MG_DL and len(numbers) and np.median(numbers) < limits[0]:
        limits = CHOLESTEROL_MMOL_L
    # The name alone is not enough: the column may hold codes, z-scores or another unit.
    if limits and len(numbers) > MOST_CODES and max(2, limits[0]) <= np.median(numbers) <= limits[1]:
        return Column(name, possible=limits)
    return Column(name)
