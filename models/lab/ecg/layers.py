"""Temporal convolutions, their optimiser and their export. Tensors are (batch, channel, 1, time)."""

import io
import math
import warnings
from collections.abc import Sequence

import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional


class Convolution(nn.Module):
    """Causal unless `centred`. The weights are kept as a matrix, which is what Muon updates."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        taps: int,
        *,
        stride: int = 1,
        dilation: int = 1,
        centred: bool = False,
        scale: float = 1.0,
    ) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(outputs, taps * inputs) * scale / math.sqrt(taps * inputs))
        self.bias = nn.Parameter(torch.zeros(outputs))
        self.shape = (outputs, 1, taps, inputs)
        self.stride, self.dilation = stride, dilation
        self.before = 0 if centred else (taps - 1) * dilation + 1 - stride
        self.around = dilation if centred else 0

    def forward(self, rows: Tensor) -> Tensor:
        rows = functional.pad(rows, (self.before, 0)) if self.before else rows
        weight = self.weight.view(self.shape).permute(0, 3, 1, 2)
        return functional.conv2d(
            rows, weight, self.bias, (1, self.stride), (0, self.around), (1, self.dilation)
        )


class Residuals(nn.Module):
    """Three-tap residual layers with the given dilations."""

    def __init__(self, width: int, *, centred: Sequence[int] = (), causal: Sequence[int] = ()) -> None:
        super().__init__()
        self.look_ahead = sum(centred)
        self.layers = nn.ModuleList(
            Convolution(width, width, 3, dilation=dilation, centred=bool(centred), scale=0.5)
            for dilation in centred or causal
        )

    def forward(self, rows: Tensor) -> Tensor:
        for layer in self.layers:
            rows = (rows + layer(rows)).relu_()
        return rows


def delayed(rows: Tensor, steps: int) -> Tensor:
    """Shift later in time, which drops the outputs that saw past the end."""
    return functional.pad(rows[..., :-steps], (steps, 0))


def binary_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """The cross-entropy of each element, to be masked by the caller."""
    return functional.softplus(logits) - logits * targets


def quick_arithmetic() -> torch.autocast:
    """Half precision where the processor has it, which saves 40% of the time. Elsewhere it is far slower."""
    return torch.autocast("cpu", torch.bfloat16, enabled=torch.cpu._is_avx512_bf16_supported())


class Trainer:
    """Muon for the hidden matrices and Adam for the rest, with a warm-up and a decay to `last_share`."""

    def __init__(
        self, network: nn.Module, steps: int, rate: float, weight_decay: float, last_share: float = 0.0
    ) -> None:
        self._network, self._steps, self._rate, self._last_share = network, steps, rate, last_share
        hidden = [weight for weight in network.parameters() if weight.ndim == 2 and len(weight) > 16]
        rest = [weight for weight in network.parameters() if weight.ndim != 2 or len(weight) <= 16]
        self.optimisers = [
            torch.optim.Muon(hidden, weight_decay=weight_decay, adjust_lr_fn="match_rms_adamw"),
            torch.optim.AdamW(rest, weight_decay=0, fused=True),
        ]

    def step(self, number: int, loss: Tensor) -> None:
        self._network.zero_grad()
        torch.autograd.backward(loss)
        nn.utils.clip_grad_norm_(self._network.parameters(), 2.0)
        share = min((number + 1) / 60, 1 - (1 - self._last_share) * number / self._steps)
        for optimiser in self.optimisers:
            optimiser.param_groups[0]["lr"] = self._rate * share
            optimiser.step()


def export(network: nn.Module, name: str, example: Tensor, outputs: Sequence[str]) -> bytes:
    """ONNX for any length of input."""
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # The newer exporter needs a further library.
        torch.onnx.export(
            network,
            (example,),
            file,  # type: ignore[arg-type]
            input_names=[name],
            output_names=list(outputs),
            dynamic_axes={tensor: {3: f"{tensor}_length"} for tensor in (name, *outputs)},
            opset_version=17,
            dynamo=False,
        )
    return file.getvalue()


def load_weights(network: nn.Module, onnx_bytes: bytes) -> None:
    """Take over what `export` wrote, into layers that may have grown since. Old outputs stay as they were."""
    graph = onnx.load_from_string(onnx_bytes).graph
    stored = {array.name: torch.tensor(onnx.numpy_helper.to_array(array)) for array in graph.initializer}
    with torch.no_grad():
        for _, weight, bias in (node.input for node in graph.node if node.op_type == "Conv"):
            layer = network.get_submodule(bias.removesuffix(".bias"))
            assert isinstance(layer, Convolution)
            outputs, inputs = stored[weight].shape[:2]
            old = stored[weight].permute(0, 2, 3, 1)
            layer.weight.view(layer.shape)[:outputs] = functional.pad(old, (0, layer.shape[-1] - inputs))
            layer.bias[:outputs] = stored[bias]
