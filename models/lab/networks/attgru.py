"""The attention GRU of Rao et al. 2024, with one step for each column."""

import numpy as np
import torch
from torch import Tensor

from pulsegate.common.arrays import Floats
from pulsegate.models.lab.export import GraphBuilder
from pulsegate.models.lab.networks.population import Layout, Scorer, mean_loss
from pulsegate.models.lab.networks.tuned import TorchNetwork, TunedClassifier
from pulsegate.models.lab.optimisers import Optimiser, WhiteShark

SHARKS = WhiteShark(population=10, iterations=12)
EMBEDDING = 8
LAYERS = 2


class AttentionNetwork(TorchNetwork):
    """A dense embedding of each column, two GRU layers that each weigh their steps, and a dense head.

    Attention weights are scaled to a mean of 1, not a sum of 1, so that the inputs do not fade as columns are
    added. Gates are stacked in ONNX's order: update, reset, new.
    """

    def __init__(
        self, columns: int, units: int, attention: bool, class_share: Floats, rng: np.random.Generator
    ) -> None:
        self.columns, self.units, self.attention = columns, units, attention
        self.width = 4 * units
        shapes: dict[str, tuple[int, ...]] = {
            "embedding": (columns, EMBEDDING),
            "position": (columns, EMBEDDING),
        }
        for layer in range(LAYERS):
            inputs = units if layer else EMBEDDING
            shapes |= {
                f"key{layer}": (EMBEDDING, inputs),
                f"key_bias{layer}": (EMBEDDING,),
                f"query{layer}": (1, EMBEDDING),
                f"input{layer}": (3 * units, inputs),
                f"recurrent{layer}": (3 * units, units),
                f"bias{layer}": (3 * units,),
            }
        self.layout = Layout(shapes | {"head": (len(class_share), units), "prior": (len(class_share),)})
        self.start = np.zeros(self.layout.size)
        parts = self.layout.split(self.start)
        parts["prior"][:] = np.log(class_share)
        parts["head"][:] = rng.normal(0, 4 / np.sqrt(units), parts["head"].shape)
        for layer in range(LAYERS):
            for name in f"key{layer}", f"input{layer}":
                parts[name][:] = rng.normal(0, 1 / np.sqrt(parts[name].shape[1]), parts[name].shape)
            # The first layer starts with a memory as long as the row, so that its first column still counts.
            parts[f"bias{layer}"][:units] = np.log(2 * columns) if layer == 0 else -1
        parts["input0"][2 * units :] *= np.sqrt(columns)
        self.decay = 1 - self.layout.mask("prior")
        self.tunable = np.ones(self.layout.size)

    def forward(self, parts: dict[str, Tensor], features: Tensor) -> Tensor:
        units, rows = self.units, features.shape[1]
        embedding, position = (parts[name].transpose(1, 2)[..., None] for name in ("embedding", "position"))
        steps = (embedding * features + position).flatten(2)  # [candidates, channels, steps * rows]
        for layer in range(LAYERS):
            if self.attention:
                keys = torch.baddbmm(parts[f"key_bias{layer}"][..., None], parts[f"key{layer}"], steps).tanh()
                scores = (parts[f"query{layer}"] @ keys).reshape(len(keys), 1, -1, rows)
                steps = steps * (self.columns * scores.softmax(2)).flatten(2)
            sizes = [2 * units, units]
            biases, inputs = (
                parts[f"bias{layer}"][..., None].split_with_sizes(sizes, 1),
                parts[f"input{layer}"].split_with_sizes(sizes, 1),
            )
            drives = (
                torch.baddbmm(*pair, steps).chunk(self.columns, 2)
                for pair in zip(biases, inputs, strict=True)
            )
            to_gates, to_new = parts[f"recurrent{layer}"].split_with_sizes(sizes, 1)
            state, states = torch.zeros(len(steps), units, rows), []
            for gate_drive, new_drive in zip(*drives, strict=True):
                update, reset = torch.baddbmm(gate_drive, to_gates, state).sigmoid_().chunk(2, 1)
                state = torch.lerp(torch.baddbmm(new_drive, to_new, reset * state).tanh_(), state, update)
                states.append(state)
            steps = torch.cat(states, 2)
        return torch.baddbmm(parts["prior"][..., None], parts["head"], state)

    def write_onnx(self, graph: GraphBuilder, rows: str, weights: Floats) -> str:
        parts = self.layout.split(weights)
        values = graph("Unsqueeze", graph("Transpose", rows), [2])
        steps = graph("Add", graph("Mul", values, parts["embedding"][:, None]), parts["position"][:, None])
        for layer in range(LAYERS):
            if self.attention:
                keys = graph("Tanh", graph.dense(steps, parts[f"key{layer}"], parts[f"key_bias{layer}"]))
                shares = graph("Softmax", graph("MatMul", keys, parts[f"query{layer}"].T), axis=0)
                steps = graph("Mul", steps, graph("Mul", shares, float(self.columns)))
            matrices = parts[f"input{layer}"][None], parts[f"recurrent{layer}"][None]
            biases = np.pad(parts[f"bias{layer}"], (0, 3 * self.units))[None]
            states, last = graph.outputs(2, "GRU", steps, *matrices, biases, hidden_size=self.units)
            steps = graph("Squeeze", states, [1])
        return graph("Softmax", graph.dense(graph("Squeeze", last, [0]), parts["head"], parts["prior"]))


class AttentionGRU(TunedClassifier):
    """For standardised columns. The swarm tunes every weight and bias.

    The cost is the log loss, because the paper's fitness divides by zero for label 0.
    """

    fewest_steps = 60

    def __init__(
        self,
        units: int = 16,
        *,
        attention: bool = True,
        optimiser: Optimiser | None = SHARKS,
        gradient: bool = True,
        epochs: int = 12,
        learning_rate: float = 0.01,
        l2: float = 10.0,
        swarm_rows: int | None = 1000,
        scorer: Scorer = mean_loss,
        random_state: int | None = 0,
    ) -> None:
        self.units = units
        self.attention = attention
        self.optimiser = optimiser
        self.gradient = gradient
        self.epochs = epochs
        self.learning_rate = learning_rate
        self.l2 = l2
        self.swarm_rows = swarm_rows
        self.scorer = scorer
        self.random_state = random_state

    def _build(self, features: Floats, rng: np.random.Generator) -> TorchNetwork:
        return AttentionNetwork(features.shape[1], self.units, self.attention, self.class_share_, rng)
