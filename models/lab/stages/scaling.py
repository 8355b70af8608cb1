"""Column statistics, and the stage that fills gaps and scales with them."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from onnx import TensorProto

from pulsegate.common.arrays import Floats, Ints
from pulsegate.models.lab.base import Transformer
from pulsegate.models.lab.export import GraphBuilder
from pulsegate.models.tables.schema import LARGEST

BLOCK_ROWS = 4096


@dataclass(frozen=True)
class ColumnStatistics:
    """Sums over the known cells of each column. Those of two shards or sites add up with `+`."""

    count: Ints
    total: Floats
    squares: Floats
    minimum: Floats
    maximum: Floats

    @classmethod
    def of(cls, features: Floats) -> Self:
        return cls(
            (~np.isnan(features)).sum(axis=0),
            np.nansum(features, axis=0),
            np.nansum(features**2, axis=0),
            np.fmin.reduce(features, axis=0, initial=np.inf),
            np.fmax.reduce(features, axis=0, initial=-np.inf),
        )

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.count + other.count,
            self.total + other.total,
            self.squares + other.squares,
            np.minimum(self.minimum, other.minimum),
            np.maximum(self.maximum, other.maximum),
        )

    @property
    def mean(self) -> Floats:
        return self.total / np.maximum(self.count, 1)

    @property
    def deviation(self) -> Floats:
        """1 for a constant or empty column, so that it is safe to divide by."""
        variance = self.squares / np.maximum(self.count, 1) - self.mean**2
        return np.sqrt(np.where(variance > 1e-12 * self.mean**2, variance, 1.0))


Summariser = Callable[[Floats], ColumnStatistics]


def block_statistics(features: Floats) -> list[ColumnStatistics]:
    """Fixed blocks, added in order, round alike however they are shared out among machines."""
    blocks = (features[first : first + BLOCK_ROWS] for first in range(0, len(features), BLOCK_ROWS))
    return [ColumnStatistics.of(np.asfortranarray(block)) for block in blocks]


def summarise(features: Floats) -> ColumnStatistics:
    return reduce(operator.add, block_statistics(features))


class ColumnScaler(Transformer):
    """Fills gaps, holds values within the range seen in training, and scales each column.

    `method` is `minmax` (to 0..1) or `standard` (z-scores); `fill` is the column's `mean` or `median`.
    A slip such as a pressure of 16,020 would squash its whole column, so that range ends one width beyond
    the 2nd and 98th percentiles.
    """

    accepts_missing = True

    def __init__(
        self,
        method: Literal["minmax", "standard"] = "standard",
        fill: Literal["mean", "median"] = "mean",
        summariser: Summariser = summarise,
    ) -> None:
        self.method = method
        self.fill = fill
        self.summariser = summariser

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        features = self._validated(X)
        features = np.where(np.isnan(features).all(axis=0), 0.0, features)
        low, median, high = np.nanquantile(features, [0.02, 0.5, 0.98], axis=0)
        width = np.where(high > low, high - low, np.inf)
        self.fit_statistics(self.summariser(np.clip(features, low - width, high + width)))
        if self.fill == "median":
            self.fill_ = median
        return self

    def fit_statistics(self, statistics: ColumnStatistics) -> Self:
        """Fit without seeing a row. Gaps then take the mean, because medians do not add up."""
        self.n_features_in_ = len(statistics.count)
        self.fill_ = statistics.mean
        self.low_, self.high_ = np.where(statistics.count > 0, [statistics.minimum, statistics.maximum], 0.0)
        if self.method == "minmax":
            self.offset_, self.scale_ = self.low_, np.where(self.high_ > self.low_, self.high_ - self.low_, 1)
        else:
            self.offset_, self.scale_ = statistics.mean, statistics.deviation
        return self

    def write_onnx(self, graph: GraphBuilder, rows: str) -> str:
        fill, low, high, offset, scale = (
            graph.constant(values, np.float64)
            for values in (self.fill_, self.low_, self.high_, self.offset_, self.scale_)
        )
        filled = graph("Where", graph("IsNaN", rows), fill, graph("Cast", rows, to=TensorProto.DOUBLE))
        held = graph("Min", graph("Max", filled, low), high)
        return graph("Cast", graph("Div", graph("Sub", held, offset), scale), to=TensorProto.FLOAT)

    def _transform(self, features: Floats) -> Floats:
        # Rounded as the graph's input is, or the two would differ on a column that lies far from zero.
        rounded = features.clip(-LARGEST, LARGEST).astype(np.float32)
        filled = np.where(np.isnan(features), self.fill_, rounded)
        scaled: Floats = (np.clip(filled, self.low_, self.high_) - self.offset_) / self.scale_
        return scaled
