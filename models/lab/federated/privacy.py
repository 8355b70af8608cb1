"""What a site holds back, so that nothing it sends rests on fewer than a handful of people."""

import numpy as np
from msgspec.structs import replace

from pulsegate.common.arrays import Bools, Floats, Ints
from pulsegate.models.lab.federated.messages import Description, Sums
from pulsegate.models.lab.stages.scaling import ColumnScaler, ColumnStatistics
from pulsegate.models.tables.dataset import Dataset
from pulsegate.models.tables.schema import Schema

FEWEST_PEOPLE = 40
FEWEST_ALIKE = 5


def of_common_classes(labels: Ints, people: Ints) -> Ints:
    """The positions of the rows whose class has enough people."""
    common = [label for label in np.unique(labels) if _are_enough(people[labels == label])]
    return np.flatnonzero(np.isin(labels, common))


def describe(dataset: Dataset, people: Ints) -> Description:
    """The columns and classes, without any category that only a few people have."""
    columns, blank = [], []
    for position, column in enumerate(dataset.schema.columns):
        values = dataset.features[:, dataset.schema.sources == position]
        says_nothing = not _are_enough(people[~np.isnan(values[:, 0])])
        if column.categories and not column.coded:
            holders = zip(column.categories, values.T == 1, strict=True)
            column = replace(
                column, categories=tuple(name for name, rows in holders if _are_enough(people[rows]))
            )
            says_nothing = not column.categories
        columns.append(column)
        blank += [column.name] * says_nothing
    classes = tuple(dataset.class_names[label] for label in np.unique(dataset.labels))
    return Description(Schema(tuple(columns), dataset.schema.target), classes, tuple(blank))


def blurred(features: Floats, people: Ints) -> Floats:
    """Without a feature that few people have, and with a few exceptions made like everyone else."""
    features = features.copy()
    for values in features.T:
        usual, differs = _exceptions(values)
        values[differs] = values[differs] if _are_enough(people[differs]) else usual
        if not _are_enough(people[~np.isnan(values)]):
            values[:] = np.nan
    return features


def sums(features: Floats, people: Ints) -> Sums:
    """A feature is withheld where its sums would give a few people's measurements away."""
    held = ColumnScaler().fit(features)
    features = np.clip(features, held.low_, held.high_)
    for values in features.T:
        known, (_, differs) = ~np.isnan(values), _exceptions(values)
        is_a_count = np.isin(values[known], (0, 1)).all()
        if not _are_enough(people[known if is_a_count else differs]):
            values[:] = np.nan
    statistics = ColumnStatistics.of(features)
    return Sums(
        len(features), statistics.count.tolist(), statistics.total.tolist(), statistics.squares.tolist()
    )


def _exceptions(values: Floats) -> tuple[float, Bools]:
    """The commonest value, and the rows that have another."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    usual = float(distinct[counts.argmax()]) if len(distinct) else np.nan
    return usual, ~np.isnan(values) & (values != usual)


def _are_enough(people: Ints) -> bool:
    return len(np.unique(people)) >= FEWEST_ALIKE
