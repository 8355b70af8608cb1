"""Scores a whole population of weight vectors on rows that may lie in shards."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np

from pulsegate.common.arrays import Floats, Ints
from pulsegate.models.lab.base import normalised, sample_rows
from pulsegate.models.lab.optimisers import Objective

BLOCK_ROWS = 1024
CACHE_FLOATS = 200_000
"""Activations computed at once: they then stay in the processor's cache."""


class Network(Protocol):
    @property
    def width(self) -> int:
        """About how many activations one candidate needs for one row."""

    def logits(self, population: Floats, features: Floats) -> Floats:
        """From [candidates, weights] and [rows, columns] to a new array of [candidates, classes, rows]."""


@dataclass(frozen=True)
class Rows:
    features: Floats
    labels: Ints
    weights: Floats

    @classmethod
    def of(cls, features: Floats, labels: Ints, weights: Floats | None = None) -> Self:
        weights = np.ones(len(labels)) if weights is None else weights
        return cls(np.asfortranarray(features, dtype=np.float32), labels, weights.astype(np.float32))

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: slice | Ints) -> Self:
        return type(self)(self.features[index], self.labels[index], self.weights[index])

    def sample(self, most: int | None, seed: int | None) -> Self:
        chosen = sample_rows(len(self), most, seed)
        return self.of(self.features[chosen], self.labels[chosen], self.weights[chosen])


Scorer = Callable[[Network, Rows], Objective]
"""Makes the objective of a swarm. `mean_loss` works in this process; another may add up shards."""


def loss_sums(network: Network, population: Floats, rows: Rows) -> Floats:
    """Each candidate's weighted log loss, summed over the rows, so that shards add up."""
    population = population.astype(np.float32)
    sums = np.zeros(len(population))
    for first_row in range(0, len(rows), BLOCK_ROWS):
        block = rows[first_row : first_row + BLOCK_ROWS]
        together = max(1, CACHE_FLOATS // (network.width * len(block)))
        for first in range(0, len(population), together):
            logits = network.logits(population[first : first + together], block.features)
            logits -= logits.max(axis=1, keepdims=True)
            truth = (block.labels == np.arange(logits.shape[1])[:, None]) * block.weights
            chosen = logits.reshape(len(logits), -1) @ truth.ravel()
            normaliser = np.log(np.exp(logits, out=logits).sum(axis=1)) @ block.weights
            sums[first : first + together] += normaliser - chosen
    return sums


def mean_loss(network: Network, rows: Rows) -> Objective:
    total_weight = float(rows.weights.sum())
    return lambda population: loss_sums(network, population, rows) / total_weight


def probabilities(network: Network, weights: Floats, features: Floats) -> Floats:
    """[rows, classes] for one weight vector."""
    candidate = weights.astype(np.float32)[None]
    blocks = np.array_split(features.astype(np.float32), math.ceil(len(features) / 4096))
    logits = np.concatenate([network.logits(candidate, block)[0].T for block in blocks], dtype=np.float64)
    return normalised(np.exp(logits - logits.max(axis=1, keepdims=True)))


class Layout:
    """Where each named array lies in a flat weight vector."""

    def __init__(self, shapes: Mapping[str, tuple[int, ...]]) -> None:
        self.shapes = dict(shapes)
        self.places: dict[str, slice] = {}
        self.size = 0
        for name, shape in shapes.items():
            self.places[name] = slice(self.size, self.size + math.prod(shape))
            self.size = self.places[name].stop

    def split(self, flat: Any) -> dict[str, Any]:
        """Views into a numpy or torch vector, or into a population of them."""
        return {
            name: flat[..., place].reshape(*flat.shape[:-1], *self.shapes[name])
            for name, place in self.places.items()
        }

    def mask(self, prefix: str) -> Floats:
        """1 in the arrays whose name starts with `prefix`, and 0 elsewhere."""
        chosen = [name.startswith(prefix) for name in self.shapes]
        return np.repeat(chosen, [math.prod(shape) for shape in self.shapes.values()]).astype(np.float64)
