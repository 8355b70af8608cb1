"""Writes fitted steps as one ONNX graph, from `features` (float32, NaN for missing) to `probabilities`."""

from collections.abc import Iterable
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike
from onnx import NodeProto, TensorProto, checker, helper, numpy_helper

from pulsegate.common.arrays import Floats

OPSET = 18
IR_VERSION = 8


class GraphBuilder:
    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def constant(self, value: ArrayLike, dtype: type[np.generic] | None = None) -> str:
        """By default whole numbers become int64, and others float32."""
        array = np.asarray(value)
        array = array.astype(dtype or (np.int64 if array.dtype.kind in "iu" else np.float32))
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def __call__(self, operator: str, *inputs: str | ArrayLike, **attributes: Any) -> str:
        """Add a node and give its output's name. An input is such a name or a constant."""
        return self.outputs(1, operator, *inputs, **attributes)[0]

    def outputs(self, count: int, operator: str, *inputs: str | ArrayLike, **attributes: Any) -> list[str]:
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        outputs = [f"n{len(self.nodes)}_{number}" for number in range(count)]
        self.nodes.append(helper.make_node(operator, names, outputs, **attributes))
        return outputs

    def dense(self, rows: str, weights: Floats, bias: Floats) -> str:
        """`weights` has a row for each output."""
        return self("Add", self("MatMul", rows, weights.T), bias)

    def normalised(self, scores: str) -> str:
        """Each row divided by its sum."""
        return self("Div", scores, self("ReduceSum", scores, [1]))


class Exportable(Protocol):
    def write_onnx(self, graph: GraphBuilder, rows: str) -> str:
        """Add this fitted step after the tensor named `rows`, and give the name of its output."""


def write_steps(steps: Iterable[Exportable], graph: GraphBuilder, rows: str) -> str:
    for step in steps:
        if not hasattr(step, "fit_resample"):  # Resamplers act on training rows only.
            rows = step.write_onnx(graph, rows)
    return rows


def to_onnx(steps: Iterable[Exportable], feature_count: int, class_count: int) -> bytes:
    """Export fitted steps that end in a classifier; a scikit-learn pipeline of the lab's steps will do."""
    graph = GraphBuilder()
    graph.nodes.append(
        helper.make_node("Identity", [write_steps(steps, graph, "features")], ["probabilities"])
    )
    body = helper.make_graph(
        graph.nodes,
        "pulsegate",
        [helper.make_tensor_value_info("features", TensorProto.FLOAT, ["rows", feature_count])],
        [helper.make_tensor_value_info("probabilities", TensorProto.FLOAT, ["rows", class_count])],
        graph.constants,
    )
    model = helper.make_model(body, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION)
    checker.check_model(model)
    return bytes(model.SerializeToString())
