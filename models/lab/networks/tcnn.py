"""The T-CNN of Sandhiya & Palani 2020, along the columns of a row."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor

from pulsegate.common.arrays import Bools, Floats
from pulsegate.models.lab.base import sample_rows
from pulsegate.models.lab.export import GraphBuilder
from pulsegate.models.lab.networks.population import Layout, Scorer, mean_loss
from pulsegate.models.lab.networks.tuned import TorchNetwork, TunedClassifier
from pulsegate.models.lab.optimisers import MothFlame, Optimiser

MOTHS = MothFlame(population=20, iterations=40)
TAPS = 3
BEND_DECAY = 20.0


class ConvolutionalNetwork(TorchNetwork):
    """Column gates, causal convolution, batch normalisation, ReLU, max-pooling by 2, and a dense layer.

    The convolution is linear, so its batch statistics follow from the mean and covariance of the training
    windows. They are then the same for any batch, and for any candidate of a swarm.

    Filters start in pairs of opposite sign. The difference of a pair's pooled maps is nearly linear in the
    row, and their sum holds the bends. The dense layer weighs those two, and the sum decays far
    faster: a small table then gets a nearly linear model, and a large one whatever it can support.
    """

    def __init__(self, features: Floats, filters: int, class_share: Floats, rng: np.random.Generator) -> None:
        if filters % 2:
            raise ValueError("filters come in pairs, so their number must be even")
        columns = features.shape[1]
        self.padding = TAPS - 1, columns % 2
        self.width = filters * (columns + columns % 2)
        windows = sliding_window_view(np.pad(features, ((0, 0), self.padding)), TAPS, axis=1).reshape(
            -1, TAPS
        )
        self.window_mean = windows.mean(axis=0).astype(np.float32)
        self.window_covariance = np.cov(windows.T, bias=True).astype(np.float32)
        self.layout = Layout(
            {
                "gates": (columns,),
                "kernels": (filters, TAPS),
                "gain": (filters,),
                "shift": (filters,),
                "dense_differences": (len(class_share), self.width // 4),
                "dense_sums": (len(class_share), self.width // 4),
                "bias": (len(class_share),),
            }
        )
        mask = self.layout.mask
        self.start = 0.75 * mask("gates") + mask("gain") + 2 * mask("shift")
        parts, kernels = self.layout.split(self.start), rng.normal(size=(filters // 2, TAPS))
        parts["kernels"][:], parts["bias"][:] = np.vstack([kernels, -kernels]), np.log(class_share)
        self.decay = 1 - mask("gates") - mask("bias") + (BEND_DECAY - 1) * mask("dense_sums")
        self.tunable = mask("dense") + mask("bias")

    def forward(self, parts: dict[str, Tensor], features: Tensor) -> Tensor:
        kernels, offsets = self._normalised(parts)
        gated = torch.nn.functional.pad(features * (parts["gates"] > 0.5)[..., None], (0, 0, *self.padding))
        positions = gated.shape[1] - TAPS + 1
        even, odd = (
            kernels
            @ torch.stack([gated[:, first + tap : positions + tap : 2] for tap in range(TAPS)], 1).flatten(2)
            for first in (0, 1)
        )
        # Pooling before the offset and the ReLU gives the same maps for half the work.
        maps = (torch.maximum(even, odd) + offsets[..., None]).relu_()
        return self._dense(parts) @ maps.reshape(len(maps), self.width // 2, -1) + parts["bias"][..., None]

    def write_onnx(self, graph: GraphBuilder, rows: str, weights: Floats) -> str:
        parts = self.layout.split(weights)
        tensors = self.layout.split(torch.tensor(weights, dtype=torch.float32))
        (kernels, offsets), dense = self._normalised(tensors), self._dense(tensors).numpy()
        gated = graph("Unsqueeze", graph("Mul", rows, parts["gates"] > 0.5), [1])
        maps = graph("Conv", gated, kernels.numpy()[:, None], offsets.numpy(), pads=list(self.padding))
        pooled = graph("MaxPool", graph("Relu", maps), kernel_shape=[2], strides=[2])
        return graph("Softmax", graph.dense(graph("Flatten", pooled), dense, parts["bias"]))

    def _dense(self, parts: dict[str, Tensor]) -> Tensor:
        sums, differences = parts["dense_sums"], parts["dense_differences"]
        return torch.cat([sums + differences, sums - differences], -1)

    def _normalised(self, parts: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        """The kernels and offsets with batch normalisation folded in."""
        variance = (parts["kernels"] @ torch.tensor(self.window_covariance) * parts["kernels"]).sum(-1)
        kernels = parts["kernels"] * (parts["gain"] / (variance + 1e-5).sqrt())[..., None]
        return kernels, parts["shift"] - kernels @ torch.tensor(self.window_mean)


class TCNN(TunedClassifier):
    """For standardised columns. The swarm tunes the gates and the dense layer; without Adam, all."""

    fewest_steps = 150

    def __init__(
        self,
        filters: int = 16,
        *,
        optimiser: Optimiser | None = MOTHS,
        gradient: bool = True,
        epochs: int = 20,
        learning_rate: float = 0.01,
        l2: float = 100.0,
        swarm_rows: int | None = 1000,
        scorer: Scorer = mean_loss,
        random_state: int | None = 0,
    ) -> None:
        self.filters = filters
        self.optimiser = optimiser
        self.gradient = gradient
        self.epochs = epochs
        self.learning_rate = learning_rate
        self.l2 = l2
        self.swarm_rows = swarm_rows
        self.scorer = scorer
        self.random_state = random_state

    @property
    def support_(self) -> Bools:
        """Which columns' gates are open."""
        return np.asarray(self.network_.layout.split(self.weights_)["gates"] > 0.5)

    def notes(self, feature_names: Sequence[str]) -> list[str]:
        return [f"{self.support_.sum()} of the network's {len(self.support_)} input gates are open."]

    def _build(self, features: Floats, rng: np.random.Generator) -> TorchNetwork:
        sample = features[sample_rows(len(features), 10_000, self.random_state)]
        return ConvolutionalNetwork(sample, self.filters, self.class_share_, rng)
