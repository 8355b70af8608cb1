"""A labelled table, ready to train on."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from pulsegate.common.arrays import Floats, Ints
from pulsegate.common.errors import InputError
from pulsegate.models.tables.cells import category_key, listed, name_key
from pulsegate.models.tables.inference import heart_columns, infer_column
from pulsegate.models.tables.layouts import names_an_identifier
from pulsegate.models.tables.reading import column_values, explained, read_table
from pulsegate.models.tables.schema import Column, Schema
from pulsegate.models.tables.target import choose_target, find_column, read_classes

_SIGNS_OF_DISEASE = {"oldpeak": 1, "exang": 1, "thalach": -1}


@dataclass(frozen=True)
class Dataset:
    schema: Schema
    features: Floats
    """[rows, features], with NaN for a missing value."""
    labels: Ints
    """Positions in `class_names`."""
    class_names: tuple[str, ...]
    """The last is the positive class, or the highest risk."""
    groups: Ints
    """Each row's value in the group column, or else its file, as a position in `group_names`."""
    group_names: tuple[str, ...]
    people: Ints
    """The same number for rows that share an identifier."""
    warnings: tuple[str, ...] = ()

    def take(self, rows: Ints) -> Self:
        return replace(
            self,
            features=self.features[rows],
            labels=self.labels[rows],
            groups=self.groups[rows],
            people=self.people[rows],
        )


def load_dataset(
    paths: Sequence[Path],
    *,
    target: str | None = None,
    levels: int | None = None,
    group: str | None = None,
    drop: Sequence[str] = (),
) -> Dataset:
    """Read one table, or several with the same columns. Nothing here is fitted to the labels."""
    tables = [read_table(Path(path)) for path in paths]
    for path, table in zip(paths[1:], tables[1:], strict=True):
        if odd := set(map(name_key, table.columns)) ^ set(map(name_key, tables[0].columns)):
            raise InputError(f"{paths[0]} and {path} have different columns: {listed(sorted(odd))}")
        table.columns = [find_column(name, tables[0].columns) for name in table.columns]
    files = np.repeat([str(path) for path in paths], [len(table) for table in tables])
    with explained(Path(" + ".join(map(str, paths)))):
        return from_frame(pd.concat(tables), files, target=target, levels=levels, group=group, drop=drop)


def from_frame(
    table: pd.DataFrame,
    files: np.ndarray | None = None,
    *,
    target: str | None = None,
    levels: int | None = None,
    group: str | None = None,
    drop: Sequence[str] = (),
    agreed: Schema | None = None,
) -> Dataset:
    """The same for a table in memory. `files` names each row's source; `agreed` says how to read columns."""
    whole, table = table, table.drop(columns=[find_column(name, table.columns) for name in drop])
    target = find_column(target, table.columns) if target else choose_target(table)
    labels, class_names = read_classes(whole, target, levels)
    if len(class_names) < 2:
        held = f"only one class, {class_names[0]}" if class_names else "no values"
        raise InputError(f"the target {target} has {held}. A model needs rows of at least two classes")
    labelled = labels >= 0
    warnings = [] if labelled.all() else [f"{(~labelled).sum():,} rows have no {target}, and were left out."]
    whole, table, labels = whole[labelled], table[labelled].drop(columns=target), labels[labelled]

    sources = pd.Series("table" if files is None else files[labelled], table.index)
    if group:
        sources = table.pop(find_column(group, table.columns)).map(category_key).fillna("none")
    groups, group_names = pd.factorize(sources)

    columns, identifiers = _describe(table, heart_columns(whole, table.columns))
    if agreed:
        table = table.rename(columns={find_column(c.name, table.columns): c.name for c in agreed.columns})
        columns, identifiers = list(agreed.columns), [name for name in identifiers if name in table.columns]
    if identifiers:
        warnings.append(f"Left out as identifier columns or free text: {listed(identifiers)}.")
    if not columns:
        raise InputError(f"it has no column to learn from, beside the target {target} and any identifiers")
    values = {column.name: column_values(column, table[column.name]) for column in columns}
    warnings += _impossible_values(table, columns, values)
    if _is_inverted_kaggle_copy(whole, labels, class_names):
        labels, class_names = 1 - labels, class_names[::-1]
        warnings.append(
            f"This is the Kaggle copy of Cleveland, whose target is inverted: {target} = 0 means disease. "
            "0 is taken as the positive class."
        )
    schema = Schema(tuple(columns), target)
    features = schema.expand(np.column_stack(list(values.values())))
    people = _people(table, identifiers)
    return Dataset(schema, features, labels, class_names, groups, tuple(group_names), people, tuple(warnings))


def _describe(table: pd.DataFrame, known: dict[str, Column]) -> tuple[list[Column], list[str]]:
    columns, identifiers = [], []
    for name in table.columns:
        if names_an_identifier(name) and table[name].nunique() > 2:
            identifiers.append(name)
        elif column := known.get(name) or infer_column(name, table[name]):
            columns.append(column)
        else:
            identifiers.append(name)
    return columns, identifiers


def _people(table: pd.DataFrame, identifiers: list[str]) -> Ints:
    """Rows of one person, by the named identifier that joins the most rows and still leaves ten people."""
    people = np.arange(len(table))
    for name in filter(names_an_identifier, identifiers):
        codes = pd.factorize(table[name].map(category_key))[0]
        codes = np.where(codes >= 0, codes, len(table) + np.arange(len(table)))
        if 10 <= len(np.unique(codes)) < len(np.unique(people)):
            people = codes
    return people


def _impossible_values(table: pd.DataFrame, columns: list[Column], values: dict[str, Floats]) -> list[str]:
    counts = {}
    for column in columns:
        if column.possible != Column("").possible:
            as_written = column_values(
                Column(column.name, flag=column.flag, unit=column.unit), table[column.name]
            )
            # -9 is UCI's own mark for a missing value.
            counts[column.name] = (
                np.isnan(values[column.name]) & np.isfinite(as_written) & (as_written != -9)
            ).sum()
    found = [f"{count:,} in {name}" for name, count in counts.items() if count]
    return [f"Impossible values were treated as missing: {listed(found)}."] if found else []


def _is_inverted_kaggle_copy(table: pd.DataFrame, labels: Ints, class_names: tuple[str, ...]) -> bool:
    """In these columns disease goes with ST depression and exercise angina. In that copy class 0 does."""
    names = {name_key(name): name for name in table.columns}
    if not _SIGNS_OF_DISEASE.keys() <= names.keys() or class_names != ("0", "1"):
        return False
    signs = {key: sign * _numbers_in(table[names[key]]) for key, sign in _SIGNS_OF_DISEASE.items()}
    return bool((pd.DataFrame(signs).assign(label=labels).corr()["label"].drop("label") < -0.2).all())


def _numbers_in(cells: pd.Series) -> Floats:
    """NaN for a cell that can't be read: a column that was dropped may hold anything."""
    column, values = infer_column(cells.name, cells) or Column(cells.name), {}
    for cell in cells.dropna().unique():
        with suppress(InputError):
            values[cell] = column.value(cell)
    return np.asarray(cells.map(values), float)
