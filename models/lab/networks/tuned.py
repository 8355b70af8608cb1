"""Networks that Adam trains and a swarm then tunes. One batched forward pass serves both."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from pulsegate.common.arrays import Floats, Ints
from pulsegate.models.lab.base import Classifier
from pulsegate.models.lab.export import GraphBuilder
from pulsegate.models.lab.networks.population import Layout, Rows, Scorer, probabilities
from pulsegate.models.lab.optimisers import Optimiser

BATCH_ROWS = 256
MOST_STEPS = 6000
OPEN_GATES_COST = 0.01
"""The log loss that using every column, against none, must save."""


@contextmanager
def one_thread() -> Iterator[None]:
    """Networks this small run fastest on one thread, and then give the same result for any core count."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


class TorchNetwork(ABC):
    layout: Layout
    width: int
    start: Floats
    """The first weights."""
    decay: Floats
    """How strongly each weight is drawn back to its start."""
    tunable: Floats
    """1 for the weights that the swarm tunes after Adam."""

    @abstractmethod
    def forward(self, parts: dict[str, Tensor], features: Tensor) -> Tensor:
        """From each part for a population and [columns, rows] to logits of [candidates, classes, rows]."""

    @abstractmethod
    def write_onnx(self, graph: GraphBuilder, rows: str, weights: Floats) -> str: ...

    def logits(self, population: Floats, features: Floats) -> Floats:
        with torch.inference_mode(), one_thread():
            columns = torch.tensor(np.ascontiguousarray(features.T))
            return self.forward(self.layout.split(torch.tensor(population)), columns).numpy()

    def penalty(self, population: Floats) -> Floats:
        return np.asarray((population - self.start) ** 2 @ self.decay / 2)

    def descend(self, rows: Rows, l2: float, steps: int, learning_rate: float, seed: int | None) -> Floats:
        """Adam on the mean log loss plus the penalty, with a rate that falls along a cosine."""
        weights = self.start.astype(np.float32)
        mean, square = np.zeros_like(self.start), np.zeros_like(self.start)
        parts = {
            name: part.requires_grad_()
            for name, part in self.layout.split(torch.from_numpy(weights)[None]).items()
        }
        rng, batches = np.random.default_rng(seed), math.ceil(len(rows) / BATCH_ROWS - 0.25) or 1
        with one_thread():
            for step in range(steps):
                if step % batches == 0:
                    epoch = np.array_split(rng.permutation(len(rows)), batches)
                batch = rows[epoch[step % batches]]
                logits = self.forward(parts, torch.tensor(np.ascontiguousarray(batch.features.T)))
                loss = torch.nn.functional.cross_entropy(logits, torch.tensor(batch.labels)[None])
                slopes = torch.autograd.grad(loss, list(parts.values()), materialize_grads=True)
                gradient = np.concatenate([slope.numpy().ravel() for slope in slopes])
                gradient = gradient + l2 / len(rows) * self.decay * (weights - self.start)
                # Written out because importing torch.optim takes longer than training on a small table.
                mean += 0.1 * (gradient - mean)
                square += 0.01 * (gradient**2 - square)
                rate = learning_rate * (1 + math.cos(math.pi * step / steps)) / 2 / (1 - 0.9 ** (step + 1))
                weights -= rate * mean / (np.sqrt(square / (1 - 0.99 ** (step + 1))) + 1e-8)
        return weights.astype(np.float64)


class TunedClassifier(Classifier):
    """Subclasses name the network, and take these as parameters."""

    optimiser: Optimiser | None
    gradient: bool
    epochs: int
    learning_rate: float
    l2: float
    swarm_rows: int | None
    scorer: Scorer
    random_state: int | None
    fewest_steps: int

    @abstractmethod
    def _build(self, features: Floats, rng: np.random.Generator) -> TorchNetwork: ...

    def write_onnx(self, graph: GraphBuilder, rows: str) -> str:
        return self.network_.write_onnx(graph, rows, self.weights_)

    def _fit(self, features: Floats, labels: Ints) -> None:
        if self.optimiser is None and not self.gradient:
            raise ValueError("nothing would learn from the labels: give an optimiser, or gradient=True")
        self.network_ = self._build(features, np.random.default_rng(self.random_state))
        rows = Rows.of(features, labels)
        self.weights_ = self.network_.start
        self.history_: Floats = np.empty(0)
        if self.gradient:
            fewest = round(self.fewest_steps * math.sqrt(len(self.classes_) - 1))
            steps = min(max(fewest, self.epochs * len(rows) // BATCH_ROWS), MOST_STEPS)
            self.weights_ = self.network_.descend(rows, self.l2, steps, self.learning_rate, self.random_state)
        if self.optimiser is not None:
            self._tune(self.optimiser, rows)

    def _tune(self, optimiser: Optimiser, rows: Rows) -> None:
        network, is_gate = self.network_, self.network_.layout.mask("gates")

        # Alone, a swarm is held by its bounds; any random step would cost it more in decay than it gains.
        decay = self.l2 / len(rows) if self.gradient else 0.0

        def overhead(swarm: Floats) -> Floats:
            gates = OPEN_GATES_COST * (swarm > 0.5) @ is_gate / max(1.0, is_gate.sum())
            return np.asarray(decay * network.penalty(swarm) + gates)

        loss = self.scorer(network, rows.sample(self.swarm_rows, self.random_state))
        reach = 0.05 * network.tunable if self.gradient else 1.0
        result = optimiser.minimise(
            lambda swarm: loss(swarm) + overhead(swarm),
            np.where(is_gate, 0, self.weights_ - reach),
            np.where(is_gate, 1, self.weights_ + reach),
            start=self.weights_,
            spread=np.where(is_gate, 1.0, 0.1),
            seed=self.random_state,
        )
        self.history_ = result.history
        # What the swarm gained on its sample must hold on all rows.
        finalists = np.stack([self.weights_, result.position])
        self.weights_ = finalists[(self.scorer(network, rows)(finalists) + overhead(finalists)).argmin()]

    def _probabilities(self, features: Floats) -> Floats:
        return probabilities(self.network_, self.weights_, features)
