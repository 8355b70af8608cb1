"""Scores rows with a table bundle. It imports only numpy and onnxruntime, so the daemon can use it."""

from collections.abc import Mapping
from dataclasses import dataclass

import msgspec
import numpy as np

from pulsegate.common.arrays import Floats
from pulsegate.models.bundle import Bundle, BundleError
from pulsegate.models.tables.schema import Schema

GRAPH_NAME = "model"
BLOCK_ROWS = 256
"""Rows a call: a kNN graph holds the distance from each of them to every training row."""


@dataclass(frozen=True)
class RowScore:
    probabilities: dict[str, float]
    label: str
    missing: tuple[str, ...]
    """The model's columns for which the row had no usable value."""


class TableScorer:
    """`labels` are in the order of the probabilities; where they are levels of risk, the highest is last."""

    def __init__(self, bundle: Bundle) -> None:
        self.manifest = manifest = bundle.manifest
        if manifest.task != "table" or GRAPH_NAME not in bundle.graphs:
            raise BundleError(f"the bundle {manifest.name} does not score tables. Make one with `train`")
        try:
            self.schema = msgspec.convert(manifest.preprocessing, Schema)
        except msgspec.ValidationError as error:
            raise BundleError(f"the bundle {manifest.name} describes its columns wrongly: {error}") from error
        self.labels = tuple(manifest.labels)
        self.columns = tuple(column.name for column in self.schema.columns)
        self._graph = bundle.graphs[GRAPH_NAME]
        try:
            fits = self.score_values(np.full((1, len(self.columns)), np.nan)).shape == (1, len(self.labels))
        except Exception:  # onnxruntime's errors share no narrower base.
            fits = False
        if not fits:
            raise BundleError(f"the columns or labels of the bundle {manifest.name} do not fit its graph")

    def score_values(self, values: Floats) -> Floats:
        """From [rows, columns] of `Column.value` to [rows, labels]."""
        scores = []
        for rows in _blocks(values, 16 * BLOCK_ROWS):  # Categories can make the features 50 times as wide.
            features = np.ascontiguousarray(self.schema.expand(rows.astype(np.float32)))
            scores += [
                self._graph({"features": block})["probabilities"] for block in _blocks(features, BLOCK_ROWS)
            ]
        return np.concatenate(scores) if scores else np.empty((0, len(self.labels)), np.float32)

    def score_row(self, row: Mapping[str, object]) -> RowScore:
        """Score one row, given by column name. An absent name or None is a missing value."""
        values = self.schema.row_values(row)
        scores = self.score_values(values[None])[0]
        return RowScore(
            dict(zip(self.labels, scores.tolist(), strict=True)),
            self.labels[scores.argmax()],
            tuple(name for name, value in zip(self.columns, values, strict=True) if np.isnan(value)),
        )


def _blocks(rows: Floats, size: int) -> list[Floats]:
    return [rows[first : first + size] for first in range(0, len(rows), size)]
