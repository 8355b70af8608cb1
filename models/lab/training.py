"""Trains a system on a table, and writes it as a bundle that `predict` and the daemon can load."""

import hashlib
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
from threadpoolctl import threadpool_limits

from pulsegate.common.errors import InputError
from pulsegate.models.bundle import MANIFEST_NAME, Manifest, save_bundle
from pulsegate.models.lab.base import Classifier
from pulsegate.models.lab.device import HOW_TO_LINK, describe, link_dataset, only_columns, with_main_columns
from pulsegate.models.lab.evaluation.audit import audit
from pulsegate.models.lab.evaluation.folds import stratified_folds
from pulsegate.models.lab.evaluation.runner import Progress, cross_validate
from pulsegate.models.lab.federated.privacy import FEWEST_ALIKE
from pulsegate.models.lab.systems import System
from pulsegate.models.tables.cells import listed
from pulsegate.models.tables.dataset import Dataset
from pulsegate.models.tables.feeding import Feeding
from pulsegate.models.tables.schema import Schema
from pulsegate.models.tables.scorer import GRAPH_NAME

LARGE_TABLE_ROWS = 5000
"""From here on, one held-out fifth is enough to estimate the scores."""


@dataclass(frozen=True)
class Trained:
    manifest: Manifest
    notes: list[str]
    warnings: tuple[str, ...]


def check_bundle_folder(folder: Path, *, replace: bool) -> None:
    """Refuse, before any time goes into training, a place where a bundle cannot or should not be written."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.access(path, os.F_OK))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"cannot write {folder}: {nearest} is not a folder that you may write in")
    if (folder / MANIFEST_NAME).exists() and not replace:
        raise InputError(f"{folder} holds a bundle already. Choose another folder, or add `replace=True`")


def train(
    dataset: Dataset,
    system: System,
    folder: Path,
    *,
    name: str,
    training_data: Sequence[str],
    seed: int = 0,
    jobs: int | None = None,
    progress: Progress | None = None,
    inputs: Sequence[str] = (),
    for_device: bool = False,
) -> Trained:
    """Audit the table, estimate the scores on held-out rows, then fit to all rows and write the bundle.

    `inputs` says what columns hold, as `link_columns` takes it. `for_device` leaves out all that a device
    cannot fill.
    """
    feeding, left_out = link_dataset(dataset, inputs), []
    if for_device and feeding.unfed:
        if not feeding.links:
            raise InputError(f"a device can fill none of the columns: {feeding.lacks()}. {HOW_TO_LINK}")
        left_out = [f"Left out, as a device cannot fill them: {feeding.lacks()}. {HOW_TO_LINK}."]
        dataset, feeding = only_columns(dataset, feeding.links), msgspec.structs.replace(feeding, unfed={})
    audited = audit(dataset)
    dataset = audited.dataset
    sizes = np.bincount(dataset.labels)
    if system.get_params().get("grouped") and sizes.min() < FEWEST_ALIKE:
        raise InputError(
            f"'{dataset.class_names[sizes.argmin()]}' has only {sizes.min()} rows, too few for a group of "
            f"{FEWEST_ALIKE}, so it would never be predicted. Add rows, or choose another model"
        )
    folds = stratified_folds(audited, 5, 1, seed)[: 1 if len(dataset.labels) >= LARGE_TABLE_ROWS else None]
    report = progress and (lambda done, total: progress(done, total + 1))
    (outcome,) = cross_validate([system], dataset, folds, jobs, report)
    scores = {metric: round(outcome.mean(metric), 4) for metric in ("accuracy", "auc", "log_loss")}
    with threadpool_limits(1):
        system.fit(dataset.features, dataset.labels)
    manifest = write_table_bundle(
        folder,
        system,
        dataset,
        name=name,
        training_data=training_data,
        scores={metric: value for metric, value in scores.items() if not math.isnan(value)},
        feeding=(feeding := with_main_columns(feeding, system, dataset)),
    )
    notes = system.describe(dataset.schema.feature_names, dataset.class_names)
    if for_device:
        notes += describe(feeding)
    elif feeding.unfed and feeding.links:
        notes.insert(0, f"A device would refuse it, as it cannot fill {listed(feeding.unfed)}.")
    return Trained(manifest, notes, (*audited.warnings, *left_out))


def write_table_bundle(
    folder: Path,
    estimator: Classifier,
    dataset: Dataset,
    *,
    name: str,
    version: str | None = None,
    training_data: Sequence[str],
    scores: Mapping[str, float] | None = None,
    feeding: Feeding | None = None,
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
        feeding=feeding or with_main_columns(link_dataset(dataset), estimator, dataset),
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
    feeding: Feeding | None = None,
) -> Manifest:
    """The same for a caller that holds no rows."""
    manifest = Manifest(
        name=name,
        version=version or hashlib.sha256(onnx_bytes).hexdigest()[:12],
        task="table",
        preprocessing=msgspec.to_builtins(schema) | (feeding.stored() if feeding else {}),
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
