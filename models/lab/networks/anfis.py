"""ANFIS (Jang 1993): Gaussian rules with a linear consequent for each class."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve
from scipy.optimize import minimize, minimize_scalar
from scipy.special import log_softmax, softmax

from pulsegate.common.arrays import Floats, Ints
from pulsegate.models.lab.base import Classifier, sample_rows
from pulsegate.models.lab.export import GraphBuilder
from pulsegate.models.lab.networks.population import Layout
from pulsegate.models.lab.optimisers import BeetleSwarm, Optimiser
from pulsegate.models.lab.stages.kernel_clusters import KernelClusters

BEETLES = BeetleSwarm(population=20, iterations=40)
NARROWEST = 1.0
"""In standard deviations. A yes/no column has no width inside a cluster, and would veto the rule."""
PREMISE_PENALTY = 10.0
RULE_PENALTY = 10.0
"""How much more a rule's departure from the common consequent costs than that consequent itself."""


@dataclass(frozen=True)
class Rules:
    """Any axes in front of these are a population."""

    centres: Floats
    """[rules, columns]"""
    log_widths: Floats
    consequents: Floats
    """[rules, classes, columns + 1], the constant last."""

    def log_firing(self, features: Floats) -> Floats:
        """[rules, rows]: the log of the product of the memberships."""
        sharpness = np.exp(-2 * self.log_widths)
        offset = (sharpness * self.centres**2).sum(axis=-1, keepdims=True)
        return np.asarray((sharpness * self.centres) @ features.T - (sharpness @ features.T**2 + offset) / 2)

    def shares(self, features: Floats) -> Floats:
        return np.asarray(softmax(self.log_firing(features), axis=-2))

    def proposals(self, features: Floats) -> Floats:
        """[rules, classes, rows]: what each rule would answer alone."""
        stacked = self.consequents.reshape(-1, self.consequents.shape[-1])
        answers = stacked[:, :-1] @ features.T + stacked[:, -1:]
        return answers.reshape(*self.consequents.shape[:-1], -1)

    def outputs(self, features: Floats) -> Floats:
        """[classes, rows]"""
        return np.asarray(np.einsum("...kn,...kcn->...cn", self.shares(features), self.proposals(features)))


class ANFIS(Classifier):
    """One rule for each kernel cluster of standardised rows, fitted to one-hot labels by squared error.

    With `hybrid`, least squares for the consequents alternates with gradient descent for the memberships,
    and the swarm then tunes all of them. Without it the swarm works alone. A softmax with one fitted
    temperature turns the outputs into probabilities.
    """

    def __init__(
        self,
        rules: int = 5,
        *,
        optimiser: Optimiser | None = BEETLES,
        hybrid: bool = True,
        l2: float = 20.0,
        swarm_rows: int | None = 2000,
        random_state: int | None = 0,
    ) -> None:
        self.rules = rules
        self.optimiser = optimiser
        self.hybrid = hybrid
        self.l2 = l2
        self.swarm_rows = swarm_rows
        self.random_state = random_state

    @property
    def rules_(self) -> Rules:
        return Rules(**self.layout_.split(self.weights_))

    def write_onnx(self, graph: GraphBuilder, rows: str) -> str:
        rules = self.rules_
        count, classes, inputs = rules.consequents.shape
        gaps = graph(
            "Div", graph("Sub", graph("Unsqueeze", rows, [1]), rules.centres), np.exp(rules.log_widths)
        )
        shares = graph("Softmax", graph("Mul", graph("ReduceSumSquare", gaps, [2]), -0.5), axis=1)
        stacked = self.sharpness_ * rules.consequents.reshape(-1, inputs)
        proposals = graph("Reshape", graph.dense(rows, stacked[:, :-1], stacked[:, -1]), [-1, count, classes])
        return graph("Softmax", graph("ReduceSum", graph("Mul", shares, proposals), [1], keepdims=0))

    def _fit(self, features: Floats, labels: Ints) -> None:
        if self.optimiser is None and not self.hybrid:
            raise ValueError("nothing would learn from the labels: give an optimiser, or hybrid=True")
        clusters = KernelClusters(self.rules, random_state=self.random_state).fit(features)
        count, columns = clusters.centres_.shape
        premise = (count, columns)
        self.layout_ = Layout(
            {
                "centres": premise,
                "log_widths": premise,
                "consequents": (count, len(self.classes_), columns + 1),
            }
        )
        self.weights_: Floats = np.zeros(self.layout_.size)
        self.rules_.centres[:] = clusters.centres_
        self.rules_.log_widths[:] = np.log(np.maximum(clusters.widths_, NARROWEST))
        self.rules_.consequents[..., -1] = self.class_share_
        self.start_ = self.weights_.copy()
        self.history_: Floats = np.empty(0)
        targets = np.eye(len(self.classes_))[labels].T

        if self.hybrid:
            self._solve_consequents(features, targets)
            for _ in range(3):
                self._descend_premises(features, targets)
                self._solve_consequents(features, targets)
        if self.optimiser is not None:
            self._tune(self.optimiser, features, targets)
        self._fit_temperature(features, targets)

    def _penalty(self, weights: Floats) -> Floats:
        moved = Rules(**self.layout_.split(weights - self.start_))
        common = moved.consequents.mean(axis=-3, keepdims=True)
        own = ((moved.consequents - common) ** 2).sum(axis=(-3, -2, -1))
        premises = (moved.centres**2 + moved.log_widths**2).sum(axis=(-2, -1))
        return np.asarray(
            self.l2 * ((common**2).sum(axis=(-3, -2, -1)) + RULE_PENALTY * own) + PREMISE_PENALTY * premises
        )

    def _cost(self, weights: Floats, features: Floats, targets: Floats, all_rows: int) -> Floats:
        errors = Rules(**self.layout_.split(weights)).outputs(features) - targets
        penalty = (
            self._penalty(weights) / all_rows if self.hybrid else 0
        )  # A lone swarm is held by its bounds.
        return np.asarray((errors**2).sum(axis=-2).mean(axis=-1) + penalty)

    def _solve_consequents(self, features: Floats, targets: Floats) -> None:
        rules = self.rules_
        count, classes, inputs = rules.consequents.shape
        mean = np.full((count, count), 1 / count)
        normal = self.l2 * np.kron(mean / count + RULE_PENALTY * (np.eye(count) - mean), np.eye(inputs))
        right = np.zeros((count * inputs, classes))
        for first in range(0, len(features), 4096):
            block = features[first : first + 4096]
            extended = np.column_stack([block, np.ones(len(block))])
            design = (rules.shares(block).T[:, :, None] * extended[:, None]).reshape(len(block), -1)
            normal += design.T @ design
            right += design.T @ (targets[:, first : first + 4096].T - self.class_share_)
        rules.consequents[:] = solve(normal, right, assume_a="pos").reshape(count, inputs, -1).swapaxes(1, 2)
        rules.consequents[..., -1] += self.class_share_

    def _descend_premises(self, features: Floats, targets: Floats) -> None:
        rules, proposals = self.rules_, self.rules_.proposals(features)
        premises = slice(self.layout_.places["log_widths"].stop)

        def cost(trial: Floats) -> tuple[float, Floats]:
            self.weights_[premises] = trial
            shares = rules.shares(features)
            outputs = np.einsum("kn,kcn->cn", shares, proposals)
            errors = outputs - targets
            by_firing = 2 * shares * np.einsum("cn,kcn->kn", errors, proposals - outputs)
            total, first, second = (
                by_firing.sum(axis=1)[:, None],
                by_firing @ features,
                by_firing @ features**2,
            )
            by_centre = first - total * rules.centres
            by_width = second - 2 * first * rules.centres + total * rules.centres**2
            gradient = (np.stack([by_centre, by_width]) * np.exp(-2 * rules.log_widths)).ravel()
            moved = trial - self.start_[premises]
            loss = (errors**2).sum() + PREMISE_PENALTY * moved @ moved
            return float(loss), gradient + 2 * PREMISE_PENALTY * moved

        found = minimize(
            cost, self.weights_[premises].copy(), jac=True, method="L-BFGS-B", options={"maxiter": 8}
        )
        self.weights_[premises] = found.x

    def _tune(self, optimiser: Optimiser, features: Floats, targets: Floats) -> None:
        rows = sample_rows(len(features), self.swarm_rows, self.random_state)
        sample, truth = features[rows].astype(np.float32), targets[:, rows].astype(np.float32)
        reach = np.where(self.layout_.mask("consequents"), 0.3, 1.0) * (0.1 if self.hybrid else 1)
        result = optimiser.minimise(
            lambda swarm: self._cost(swarm.astype(np.float32), sample, truth, len(features)),
            self.weights_ - reach,
            self.weights_ + reach,
            start=self.weights_,
            seed=self.random_state,
        )
        self.history_ = result.history
        # What the swarm gained on its sample must hold on all rows.
        finalists = np.stack([self.weights_, result.position])
        self.weights_ = finalists[self._cost(finalists, features, targets, len(features)).argmin()]

    def _fit_temperature(self, features: Floats, targets: Floats) -> None:
        outputs = self.rules_.outputs(features)
        # Platt's softened targets: rows that were all fitted right do not prove certainty.
        softened = (len(features) * targets + 1) / (len(features) + len(targets))

        def loss(log_sharpness: float) -> float:
            return -float((softened * log_softmax(np.exp(log_sharpness) * outputs, axis=0)).sum())

        self.sharpness_ = float(np.exp(minimize_scalar(loss, bounds=(-2, 4), method="bounded").x))

    def _probabilities(self, features: Floats) -> Floats:
        return np.asarray(softmax(self.sharpness_ * self.rules_.outputs(features).T, axis=1))
