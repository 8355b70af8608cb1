"""Looks for the faults of a table that make a score better than the model is."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.tree import DecisionTreeClassifier

from pulsegate.common.arrays import Floats, Ints
from pulsegate.common.errors import InputError
from pulsegate.models.lab.base import sample_rows
from pulsegate.models.tables.cells import listed, name_key
from pulsegate.models.tables.dataset import Dataset

FEWEST_ROWS = 20
FEWEST_IN_A_CLASS = 3
GIVEAWAY_RECALL = 0.95


@dataclass(frozen=True)
class Audit:
    dataset: Dataset
    """Without copies of a row."""
    families: Ints
    """Rows with the same number must share a fold: they have the same features, or are of one person."""
    rows_read: int
    warnings: tuple[str, ...]


def audit(dataset: Dataset) -> Audit:
    """Drop copied rows, tie related ones together, and refuse a table too small to learn from."""
    warnings, rows_read = list(dataset.warnings), len(dataset.labels)
    patterns = _same_rows(dataset.features)
    repeats = rows_read - len(np.unique(patterns))
    if repeats and _repeats_by_chance(dataset, patterns):
        patterns = np.arange(rows_read)
        warnings.append(
            f"{repeats:,} duplicate rows were taken as different people: "
            "the columns allow so few combinations that chance explains them."
        )
    elif repeats:
        pairs = _same_rows(np.column_stack([patterns, dataset.labels]))
        kept = np.sort(np.unique(pairs, return_index=True)[1])
        dataset, patterns = dataset.take(kept), patterns[kept]
        warnings.append(
            f"{repeats:,} of {rows_read:,} rows duplicate the features of another. Exact copies count once, "
            f"which leaves {len(kept):,} rows; copies with another label stay in one fold."
        )
    if len(np.unique(dataset.people)) < len(dataset.people):
        warnings.append("Some rows share an identifier. Each person's rows stay in one fold.")

    families = _linked(patterns, dataset.people)
    _check_size(dataset, families)
    warnings += [
        f"The column {name} alone gives the label away ({recall:.0%} right): a likely leak. "
        "If it is not known before the diagnosis, drop it."
        for name, recall in _giveaways(dataset)
    ]
    if {"stslope", "chestpaintype", "exerciseangina"} <= {name_key(c.name) for c in dataset.schema.columns}:
        warnings.append(
            "In the 918-row Kaggle table with these columns, missing ST_Slope values were filled in from the "
            "label. That leak raises every score; drop the column."
        )
    return Audit(dataset, families, rows_read, tuple(warnings))


def _same_rows(values: Floats | Ints) -> Ints:
    hashes = pd.util.hash_pandas_object(pd.DataFrame(values + 0), index=False)  # + 0 makes -0.0 equal 0.0.
    return np.asarray(pd.factorize(hashes)[0])


def _repeats_by_chance(dataset: Dataset, patterns: Ints) -> bool:
    """Whether independent columns would make two rows equal at least a third as often as they are."""

    def chance_of_a_match(codes: Ints) -> float:
        counts = np.bincount(codes)
        return float((counts * (counts - 1)).sum() / (len(codes) * (len(codes) - 1)))

    sources = dataset.schema.sources
    by_column = [chance_of_a_match(_same_rows(dataset.features[:, sources == s])) for s in np.unique(sources)]
    return bool(3 * np.prod(by_column) > chance_of_a_match(patterns))


def _linked(first: Ints, second: Ints) -> Ints:
    """Numbers for the sets of rows that are joined by sharing either value."""
    second = second + first.max() + 1
    size = int(second.max()) + 1
    links = coo_array((np.ones(len(first)), (first, second)), shape=(size, size))
    return np.asarray(pd.factorize(connected_components(links, directed=False)[1][first])[0])


def _check_size(dataset: Dataset, families: Ints) -> None:
    if (count := int(families.max()) + 1) < FEWEST_ROWS // 2 or len(families) < FEWEST_ROWS:
        raise InputError(
            f"too few rows: the table has {len(families)} distinct rows, of {count} people, and at least "
            f"{FEWEST_ROWS} rows of {FEWEST_ROWS // 2} people are needed. Add rows"
        )
    sizes = pd.Series(families).groupby(dataset.labels).nunique()
    if rare := [
        f"'{dataset.class_names[c]}' has {size}" for c, size in sizes.items() if size < FEWEST_IN_A_CLASS
    ]:
        raise InputError(
            f"too few rows in a class of {dataset.schema.target}: {listed(rare, 5)}, and each needs "
            f"{FEWEST_IN_A_CLASS} of different people. Correct, merge or remove those classes"
        )


def _giveaways(dataset: Dataset) -> list[tuple[str, float]]:
    """Columns from which a small tree, fitted to half of each class, recalls nearly all of the other half."""
    classes = range(len(dataset.class_names))
    members = [np.flatnonzero(dataset.labels == label) for label in classes]
    members = [rows[sample_rows(len(rows), 2000, 0)] for rows in members]
    train, test = (np.concatenate([rows[half::2] for rows in members]) for half in (0, 1))
    tree = DecisionTreeClassifier(
        max_leaf_nodes=2 * len(classes) + 2, class_weight="balanced", random_state=0
    )
    found = []
    for position, column in enumerate(dataset.schema.columns):
        values = dataset.features[:, dataset.schema.sources == position]
        values = np.nan_to_num(values, nan=float(np.nanmin(values, initial=0)) - 1)  # A gap can leak too.
        if len(np.unique(values[train], axis=0)) >= len(classes):
            right = (
                tree.fit(values[train], dataset.labels[train]).predict(values[test]) == dataset.labels[test]
            )
            recall = float(pd.Series(right).groupby(dataset.labels[test]).mean().mean())
            found += [(column.name, recall)] * (recall >= GIVEAWAY_RECALL)
    return found
