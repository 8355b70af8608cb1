"""A restricted Boltzmann machine, learnt by one-step contrastive divergence."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit

from pulsegate.common.arrays import Floats
from pulsegate.models.lab.base import Transformer
from pulsegate.models.lab.export import GraphBuilder

BATCH_ROWS = 64
MOST_UPDATES = 2000


@dataclass
class Machine:
    weights: Floats
    """A row for each visible unit."""
    visible_bias: Floats
    hidden_bias: Floats

    def hidden(self, visible: Floats) -> Floats:
        """P(h = 1 | v)."""
        return np.asarray(expit(visible @ self.weights + self.hidden_bias))

    def visible(self, hidden: Floats) -> Floats:
        """P(v = 1 | h)."""
        return np.asarray(expit(hidden @ self.weights.T + self.visible_bias))

    def energy(self, visible: Floats, hidden: Floats) -> Floats:
        coupling = ((visible @ self.weights + self.hidden_bias) * hidden).sum(axis=-1)
        return np.asarray(-coupling - visible @ self.visible_bias)

    def free_energy(self, visible: Floats) -> Floats:
        softplus = np.logaddexp(0, visible @ self.weights + self.hidden_bias).sum(axis=-1)
        return np.asarray(-softplus - visible @ self.visible_bias)

    def contrast(self, visible: Floats, learning_rate: float, rng: np.random.Generator) -> None:
        """One CD-1 update from a batch."""
        hidden = self.hidden(visible)
        dreamt = self.visible((rng.random(hidden.shape) < hidden).astype(np.float64))
        dreamt_hidden = self.hidden(dreamt)
        self.weights += learning_rate * (visible.T @ hidden - dreamt.T @ dreamt_hidden) / len(visible)
        self.visible_bias += learning_rate * (visible - dreamt).mean(axis=0)
        self.hidden_bias += learning_rate * (hidden - dreamt_hidden).mean(axis=0)


class RBM(Transformer):
    """Turns columns in 0..1 into hidden-unit probabilities, without labels. Stack several in a pipeline.

    Learning ends after `epochs`, or when an epoch leaves every row's hidden state as it was.
    """

    def __init__(
        self, units: int = 16, epochs: int = 30, learning_rate: float = 0.3, random_state: int | None = 0
    ) -> None:
        self.units = units
        self.epochs = epochs
        self.learning_rate = learning_rate
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        visible = self._validated(X)
        rng = np.random.default_rng(self.random_state)
        self.machine_ = Machine(
            rng.normal(0, 0.3, (visible.shape[1], self.units)),
            logit(visible.mean(axis=0).clip(0.01, 0.99)),
            np.zeros(self.units),
        )
        state = None
        for _ in range(self.epochs):
            order = rng.permutation(len(visible))[: BATCH_ROWS * MOST_UPDATES // self.epochs]
            for first in range(0, len(order), BATCH_ROWS):
                self.machine_.contrast(visible[order[first : first + BATCH_ROWS]], self.learning_rate, rng)
            previous, state = state, self.machine_.hidden(visible[:2000]) > 0.5
            if previous is not None and np.array_equal(previous, state):
                break
        return self

    def score_samples(self, X: ArrayLike) -> Floats:
        """Each row's log pseudo-likelihood: the sum over columns of log P(this cell | the others)."""
        visible = self._validated(X, reset=False).round()
        energy = self.machine_.free_energy(visible)
        flipped = (np.abs(visible - flip) for flip in np.eye(visible.shape[1]))
        return -np.asarray(sum(np.logaddexp(0, energy - self.machine_.free_energy(rows)) for rows in flipped))

    def write_onnx(self, graph: GraphBuilder, rows: str) -> str:
        return graph("Sigmoid", graph.dense(rows, self.machine_.weights.T, self.machine_.hidden_bias))

    def _transform(self, features: Floats) -> Floats:
        return self.machine_.hidden(features)
