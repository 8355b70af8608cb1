"""Scores a table of any length, one batch at a time."""

from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from pulsegate.common.arrays import Floats
from pulsegate.common.errors import InputError
from pulsegate.models.tables.cells import category_key, listed, name_key
from pulsegate.models.tables.layouts import names_an_identifier
from pulsegate.models.tables.linking import feeding_of
from pulsegate.models.tables.reading import column_values, explained, read_batches
from pulsegate.models.tables.schema import LARGEST
from pulsegate.models.tables.scorer import TableScorer
from pulsegate.models.tables.target import is_ranked


class Predictor:
    """A row's result depends on that row alone, so batches and partitions may be cut anywhere."""

    def __init__(self, scorer: TableScorer, *, allow_absent_columns: bool = False) -> None:
        self.on_batch: Callable[[pd.DataFrame, Floats], None] | None = None
        """Is given each batch's results, and its values as `Column.value` reads them."""
        self._scorer, self._feeding = scorer, feeding_of(scorer.manifest, scorer.schema)
        self.allow_absent_columns = allow_absent_columns
        self.missing_cells: Counter[str] = Counter()
        """So far, by column."""
        self.unseen_categories: dict[str, str] = {}
        """For each column that had a category that training never saw, the first such."""

    def score_file(
        self, path: Path, piece: range | None = None, rows_before: int = 0
    ) -> Iterator[pd.DataFrame]:
        """Results as from `score_frame`, after a `row` column that counts the rows of data from 1."""
        for batch in read_batches(path, piece, rows_before):
            with explained(path):
                results = self.score_frame(batch)
            results.insert(0, "row", batch.index)
            yield results

    def score_frame(self, table: pd.DataFrame) -> pd.DataFrame:
        """The table's identifier columns, `prediction`, `p_LABEL` for each label, and `missing_inputs`."""
        schema, labels = self._scorer.schema, self._scorer.labels
        spellings = schema.find(list(table.columns))
        absent = [column.name for column, name in zip(schema.columns, spellings, strict=True) if name is None]
        if len(absent) == len(spellings):
            raise InputError(f"it has none of the model's columns, which are: {listed(absent)}")
        if absent and not self.allow_absent_columns:
            raise InputError(
                f"it lacks the columns {listed(absent)}. Add them, or give `allow_absent_columns=True`"
            )

        values = np.full((len(table), len(spellings)), np.nan, order="F")
        too_large = np.zeros(len(table), int)
        for position, (column, name) in enumerate(zip(schema.columns, spellings, strict=True)):
            if name is not None:
                values[:, position] = column_values(column, table[name])
                if column.possible[1] < LARGEST and not column.flag:
                    too_large += (
                        pd.to_numeric(table[name], errors="coerce").to_numpy(float) > column.possible[1]
                    )
                if column.categories and not column.coded:
                    unused = table[name][np.isnan(values[:, position])].dropna().unique()
                    if unseen := next(filter(None, map(category_key, unused)), None):
                        self.unseen_categories.setdefault(column.name, unseen)
        missing = np.isnan(values)
        self.missing_cells += dict(zip(self._scorer.columns, missing.sum(axis=0).tolist(), strict=True))

        scores = self._scorer.score_values(values)
        # The training mean alone would often read as healthy, and a row of sums is nobody.
        is_blank = missing.all(axis=1) | (too_large > 1)
        scores[is_blank] = np.nan
        identifiers = [name for name in table.columns if names_an_identifier(name) and name not in spellings]
        results = {
            f"input {name}" if name_key(name) == "row" else name: table[name].astype("string")
            for name in identifiers
        }
        likeliest = scores.argmax(axis=1)
        if is_ranked(labels):
            is_blank |= (likeliest == 0) & self._feeding.knows_too_little(self._scorer.columns, missing)
        results["prediction"] = pd.Categorical.from_codes(np.where(is_blank, -1, likeliest), labels)
        results |= {f"p_{label}": column for label, column in zip(labels, scores.T, strict=True)}
        frame = pd.DataFrame(results | {"missing_inputs": missing.sum(axis=1)}, table.index)
        if self.on_batch:
            self.on_batch(frame, values)
        return frame

    def warnings(self) -> list[str]:
        gaps = [
            f"{count:,} in {name}" for name in self._scorer.columns if (count := self.missing_cells[name])
        ]
        return [
            f"Missing or impossible values were filled in from the training rows: {listed(gaps)}."
        ] * bool(gaps) + [
            f"{name} has categories that the model never saw, such as '{example}'. They count as missing."
            for name, example in sorted(self.unseen_categories.items())
        ]
