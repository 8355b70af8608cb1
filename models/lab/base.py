"""What the lab's scikit-learn classifiers and transformers have in common."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from pulsegate.common.arrays import Floats, Ints
from pulsegate.models.lab.export import GraphBuilder, to_onnx
from pulsegate.models.tables.cells import listed


class Stage(BaseEstimator):  # type: ignore[misc]
    accepts_missing = False

    @abstractmethod
    def write_onnx(self, graph: GraphBuilder, rows: str) -> str:
        """Add this fitted stage after the tensor named `rows`, and give the name of its output."""

    def notes(self, feature_names: Sequence[str]) -> list[str]:
        """What this fitted stage did that a reader would want to know. The names are the table's features."""
        return []

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.accepts_missing
        return tags

    def _validated(self, *arrays: ArrayLike | None, reset: bool = True) -> Any:
        if not reset:
            check_is_fitted(self)
        finite = "allow-nan" if self.accepts_missing else True
        return validate_data(self, *arrays, reset=reset, dtype=np.float64, ensure_all_finite=finite)

    def _labelled(self, X: ArrayLike, y: ArrayLike | None) -> tuple[Floats, Ints]:
        """The rows, and each label as its position in `classes_`."""
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        features, labels = self._validated(X, y)
        check_classification_targets(labels)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("the labels hold only one class, and at least two are needed")
        self.class_share_: Floats = np.bincount(codes) / len(codes)
        return features, codes


class Transformer(TransformerMixin, Stage):  # type: ignore[misc]
    def transform(self, X: ArrayLike) -> Floats:
        return self._transform(self._validated(X, reset=False))

    @abstractmethod
    def _transform(self, features: Floats) -> Floats: ...


class Selector(Transformer):
    """Keeps the columns marked in `support_`. A higher value in `scores_` means a more useful column."""

    support_: NDArray[np.bool_]
    scores_: Floats

    def get_support(self) -> NDArray[np.bool_]:
        return self.support_

    def notes(self, feature_names: Sequence[str]) -> list[str]:
        return [f"Selection {describe_support(self.support_, feature_names)}"]

    def write_onnx(self, graph: GraphBuilder, rows: str) -> str:
        return graph("Gather", rows, np.flatnonzero(self.support_), axis=1)

    def _transform(self, features: Floats) -> Floats:
        return features[:, self.support_]


class Classifier(ClassifierMixin, Stage):  # type: ignore[misc]
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        self._fit(*self._labelled(X, y))
        return self

    def predict_proba(self, X: ArrayLike) -> Floats:
        return self._probabilities(self._validated(X, reset=False))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        winners = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[winners])

    def to_onnx(self) -> bytes:
        """A graph from `features` [rows, columns] to `probabilities` [rows, classes], both float32."""
        check_is_fitted(self)
        return to_onnx([self], self.n_features_in_, len(self.classes_))

    @abstractmethod
    def _fit(self, features: Floats, labels: Ints) -> None: ...

    @abstractmethod
    def _probabilities(self, features: Floats) -> Floats: ...


def relative_weights(sample_weight: ArrayLike | None, rows: int) -> Floats:
    """Row weights with a mean of 1, so that their unit never changes the strength of a penalty."""
    weights = np.ones(rows) if sample_weight is None else np.asarray(sample_weight, dtype=np.float64)
    if weights.shape != (rows,) or not (np.isfinite(weights) & (weights >= 0)).all() or not weights.any():
        raise ValueError("sample_weight needs one weight for each row: none negative, and not all zero")
    relative: Floats = weights / weights.mean()
    return relative


def sample_rows(rows: int, most: int | None, seed: int | None) -> Ints:
    """The positions of all rows, or of `most` of them at random, in order."""
    if most is None or rows <= most:
        return np.arange(rows)
    return np.sort(np.random.default_rng(seed).choice(rows, most, replace=False))


def describe_support(support: NDArray[np.bool_], feature_names: Sequence[str]) -> str:
    dropped = [name for name, kept in zip(feature_names, support, strict=True) if not kept]
    return f"kept {support.sum()} of {len(support)} features" + (
        f", and dropped {listed(dropped)}." if dropped else "."
    )


def normalised(scores: Floats) -> Floats:
    """Each row divided by its sum."""
    shares: Floats = scores / scores.sum(axis=1, keepdims=True)
    return shares
