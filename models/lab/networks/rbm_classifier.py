"""The classifier of EHO-RBM: contrastive divergence, elephant herding and gradient help."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from pulsegate.common.arrays import Floats, Ints
from pulsegate.models.lab.base import Classifier, relative_weights
from pulsegate.models.lab.export import GraphBuilder
from pulsegate.models.lab.networks.gated import GatedNetwork
from pulsegate.models.lab.networks.population import Rows, Scorer, mean_loss, probabilities
from pulsegate.models.lab.networks.rbm import RBM
from pulsegate.models.lab.optimisers import ElephantHerding, Optimiser
from pulsegate.models.lab.stages.scaling import ColumnStatistics

HERD = ElephantHerding()
WEIGHT_BOUND = 3.0
OPEN_GATES_COST = 0.005
"""The log loss that using every hidden unit, against none, must save."""


class RBMClassifier(Classifier):
    """For columns in 0..1. `EHORBM` puts the scaling and ranking in front, and explains the parameters."""

    def __init__(
        self,
        hidden: tuple[int, ...] = (16,),
        *,
        pretrain: bool = True,
        optimiser: Optimiser | None = HERD,
        gradient: bool = True,
        gradient_iterations: int = 150,
        l2: float = 6.0,
        swarm_rows: int | None = 2000,
        scorer: Scorer = mean_loss,
        random_state: int | None = 0,
    ) -> None:
        self.hidden = hidden
        self.pretrain = pretrain
        self.optimiser = optimiser
        self.gradient = gradient
        self.gradient_iterations = gradient_iterations
        self.l2 = l2
        self.swarm_rows = swarm_rows
        self.scorer = scorer
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        features, labels = self._labelled(X, y)
        self._fit(features, labels, relative_weights(sample_weight, len(labels)))
        return self

    def prepare(self, statistics: ColumnStatistics, classes: ArrayLike) -> Self:
        """Set up `network_` and random `weights_` without seeing a row."""
        self.classes_ = np.asarray(classes)
        self.n_features_in_ = len(statistics.count)
        self.mean_, self.deviation_ = statistics.mean, statistics.deviation
        self.network_ = GatedNetwork(self.n_features_in_, tuple(self.hidden), len(self.classes_))
        self.weights_ = self.network_.random_weights(self.random_state)
        self.history_: Floats = np.empty(0)
        return self

    def standardise(self, features: Floats) -> Floats:
        """The network's input. Centred columns make the search far better conditioned than 0..1 does."""
        return np.asarray((features - self.mean_) / self.deviation_)

    def notes(self, feature_names: Sequence[str]) -> list[str]:
        in_use = round(float(self.network_.open_share(self.weights_)) * sum(self.hidden))
        return [f"{in_use} of {sum(self.hidden)} hidden units are in use."]

    def write_onnx(self, graph: GraphBuilder, rows: str) -> str:
        centred = graph("Div", graph("Sub", rows, self.mean_), self.deviation_)
        return self.network_.write_onnx(graph, centred, self.weights_)

    def _fit(self, features: Floats, labels: Ints, weights: Floats | None = None) -> None:
        if self.optimiser is None and not self.gradient:
            raise ValueError("nothing would learn from the labels: give an optimiser, or gradient=True")
        self.prepare(ColumnStatistics.of(features), self.classes_)
        rows = Rows.of(self.standardise(features), labels, weights)
        if self.pretrain:
            self._start_from_machines(features)
        self._descend(rows)
        if self.optimiser is not None:
            self._herd(self.optimiser, rows)
            self._descend(rows)

    def _start_from_machines(self, visible: Floats) -> None:
        parts = self.network_.layout.split(self.weights_)
        mean, deviation = self.mean_, self.deviation_
        for layer, units in enumerate(self.hidden):
            machine = RBM(units, random_state=self.random_state).fit(visible).machine_
            # The same unit, written for centred inputs and a tanh.
            parts[f"weights{layer}"][:] = machine.weights.T * deviation / 2
            parts[f"bias{layer}"][:] = (machine.hidden_bias + mean @ machine.weights) / 2
            visible = machine.hidden(visible)
            mean = deviation = np.full(units, 0.5)

    def _descend(self, rows: Rows) -> None:
        if self.gradient:
            self.weights_ = self.network_.descend(self.weights_, rows, self.l2, self.gradient_iterations)

    def _herd(self, optimiser: Optimiser, rows: Rows) -> None:
        network = self.network_
        loss = self.scorer(network, rows.sample(self.swarm_rows, self.random_state))

        def cost(herd: Floats) -> Floats:
            penalty = self.l2 / len(rows) * network.penalty(herd)
            return np.asarray(loss(herd) + penalty + OPEN_GATES_COST * network.open_share(herd))

        bound = np.maximum(WEIGHT_BOUND, np.abs(self.weights_))
        result = optimiser.minimise(
            cost,
            np.where(network.is_gate, 0, -bound),
            np.where(network.is_gate, 1, bound),
            start=self.weights_,
            spread=np.where(network.is_gate, 4.0, 0.02),
            seed=self.random_state,
        )
        self.weights_, self.history_ = result.position, result.history

    def _probabilities(self, features: Floats) -> Floats:
        return probabilities(self.network_, self.weights_, self.standardise(features))
