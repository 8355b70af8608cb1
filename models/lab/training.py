"""Writes a fitted classifier as a bundle that `predict` and the daemon can load."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec
import numpy as np

from pulsegate.models.bundle import Manifest, save_bundle
from pulsegate.models.lab.base import Classifier
from pulsegate.models.tables.dataset import Dataset
from pulsegate.models.tables.schema import Schema
from pulsegate.models.tables.scorer import GRAPH_NAME


def write_table_bundle(
    folder: Path,
    estimator: Classifier,
    dataset: Dataset,
    *,
    name: str,
    version: str | None = None,
    training_data: Sequence[str],
    scores: Mapping[str, float] | None = None,
) -> Manifest:
    """Write an estimator that was fitted to this dataset. By default its version is a hash of its graph."""
    return write_graph_bundle(
        folder,
        estimator.to_onnx(),
        dataset.schema,
        [dataset.class_names[label] for label in estimator.classes_],
        name=name,
        version=version,
        training_data=training_data,
        scores=scores,
    )


def write_graph_bundle(
    folder: Path,
    onnx_bytes: bytes,
    schema: Schema,
    labels: Sequence[str],
    *,
    name: str,
    version: str | None = None,
    training_data: Sequence[str],
    scores: Mapping[str, float] | None = None,
) -> Manifest:
    """The same for a caller that holds no rows."""
    manifest = Manifest(
        name=name,
        version=version or hashlib.sha256(onnx_bytes).hexdigest()[:12],
        task="table",
        preprocessing=msgspec.to_builtins(schema),
        labels=list(labels),
        training_data=list(training_data),
        scores=dict(scores or {}),
    )
    # Made-up rows, from small to large and with gaps: a bundle gets passed on, and must not carry a person's.
    rng = np.random.default_rng(0)
    reference = rng.random((16, len(schema.sources))) * np.geomspace(1, 300, 16)[:, None]
    reference[rng.random(reference.shape) < 0.3] = np.nan
    save_bundle(folder, manifest, {GRAPH_NAME: (onnx_bytes, {"features": reference.astype(np.float32)})})
    return manifest
