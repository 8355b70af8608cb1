"""Stacked RBM layers whose units can be switched off, under a softmax head: the paper defines none."""

from itertools import pairwise

import numpy as np
from scipy.optimize import minimize

from pulsegate.common.arrays import Floats
from pulsegate.models.lab.export import GraphBuilder
from pulsegate.models.lab.networks.population import Layout, Rows


class GatedNetwork:
    """The arithmetic only: weights come as flat vectors, which a swarm can move and sites can average.

    A unit gives tanh(z) = 2 sig(2z) - 1, its RBM probability centred on zero, so that closing its gate
    (a value under 0.5) leaves the next layer's bias as it is.
    """

    def __init__(self, columns: int, hidden: tuple[int, ...], classes: int) -> None:
        self.depth = len(hidden)
        self.width = max((*hidden, classes))
        shapes: dict[str, tuple[int, ...]] = {}
        for layer, (inputs, units) in enumerate(pairwise((columns, *hidden, classes))):
            shapes |= {f"weights{layer}": (units, inputs), f"bias{layer}": (units,)}
        self.layout = Layout(shapes | {f"gates{layer}": (units,) for layer, units in enumerate(hidden)})
        self.is_weight, self.is_gate = self.layout.mask("weights"), self.layout.mask("gates")

    def random_weights(self, seed: int | None) -> Floats:
        """Small weights, with every gate open."""
        return np.random.default_rng(seed).normal(0, 0.2, self.layout.size) * self.is_weight + self.is_gate

    def logits(self, population: Floats, features: Floats) -> Floats:
        return self._activations(self._layers(population), features)[-1]

    def penalty(self, population: Floats) -> Floats:
        """Half the sum of squared weights."""
        return np.asarray(population**2 @ self.is_weight / 2)

    def open_share(self, population: Floats) -> Floats:
        return np.asarray((population > 0.5) @ self.is_gate / max(1.0, self.is_gate.sum()))

    def loss_and_gradient(self, weights: Floats, rows: Rows) -> tuple[float, Floats]:
        """The weighted log loss and its gradient, both summed over the rows."""
        layers = self._layers(weights.astype(np.float32))
        loss, gradient = 0.0, np.zeros(self.layout.size)
        parts, gates = self.layout.split(gradient), self.layout.split(weights > 0.5)
        for first in range(0, len(rows), 2048):
            block = rows[first : first + 2048]
            *inputs, logits = self._activations(layers, block.features)
            logits -= logits.max(axis=0)
            logits -= np.log(np.exp(logits).sum(axis=0))
            truth = block.labels == np.arange(len(logits))[:, None]
            loss -= float((logits * truth * block.weights).sum(dtype=np.float64))
            error = (np.exp(logits) - truth) * block.weights
            for layer in range(self.depth, -1, -1):
                parts[f"weights{layer}"] += error @ inputs[layer].T * gates.get(f"gates{layer - 1}", 1)
                parts[f"bias{layer}"] += error.sum(axis=1)
                if layer:
                    error = layers[layer][0].T @ error * (1 - inputs[layer] ** 2)
        return loss, gradient

    def descend(self, weights: Floats, rows: Rows, l2: float, iterations: int, tether: float = 0.0) -> Floats:
        """L-BFGS on the summed log loss plus `l2` times the penalty. The gates stay as they are.

        `tether` weighs half the squared distance from the starting `weights`, to hold a site near the rest.
        """

        def cost(trial: Floats) -> tuple[float, Floats]:
            loss, gradient = self.loss_and_gradient(trial, rows)
            loss += l2 * float(self.penalty(trial)) + tether / 2 * float(((trial - weights) ** 2).sum())
            gradient += tether * (trial - weights)
            return loss / len(rows), (gradient + l2 * trial * self.is_weight) / len(rows)

        options = {"maxiter": iterations, "ftol": 1e-7}
        return np.asarray(minimize(cost, weights, jac=True, method="L-BFGS-B", options=options).x)

    def write_onnx(self, graph: GraphBuilder, rows: str, weights: Floats) -> str:
        *hidden, head = self._layers(weights)
        for layer in hidden:
            rows = graph("Tanh", graph.dense(rows, *layer))
        return graph("Softmax", graph.dense(rows, *head))

    def _layers(self, weights: Floats) -> list[tuple[Floats, Floats]]:
        """Each layer's matrix and bias, with the connections from closed units at zero."""
        parts = self.layout.split(weights)
        for layer in range(self.depth):
            is_open = parts[f"gates{layer}"][..., None, :] > 0.5
            parts[f"weights{layer + 1}"] = parts[f"weights{layer + 1}"] * is_open
        return [(parts[f"weights{layer}"], parts[f"bias{layer}"]) for layer in range(self.depth + 1)]

    def _activations(self, layers: list[tuple[Floats, Floats]], features: Floats) -> list[Floats]:
        activations = [features.T]
        for layer, (matrix, bias) in enumerate(layers):
            sums = matrix @ activations[-1]
            sums += bias[..., None]
            activations.append(np.tanh(sums, out=sums) if layer < self.depth else sums)
        return activations
