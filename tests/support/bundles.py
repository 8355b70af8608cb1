"""The shipped bundles as files, and ways to change or spoil them."""

import hashlib
import io
import json

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from pulsegate.models.bundle import SHIPPED_DIR, Graph


def shipped(name, /, **manifest_changes):
    files = {path.name: path.read_bytes() for path in (SHIPPED_DIR / name).iterdir()}
    return files | {
        "manifest.json": json.dumps(json.loads(files["manifest.json"]) | manifest_changes).encode()
    }


def with_graph(files, graph, onnx_bytes):
    """Another graph with a matching checksum."""
    manifest = json.loads(files["manifest.json"])
    manifest["graphs"][graph] = hashlib.sha256(onnx_bytes).hexdigest()
    return files | {f"{graph}.onnx": onnx_bytes, "manifest.json": json.dumps(manifest).encode()}


def reference_of(files, graph):
    with np.load(io.BytesIO(files[f"{graph}.reference.npz"])) as reference:
        return dict(reference)


def with_reference(files, graph, arrays):
    np.savez_compressed(packed := io.BytesIO(), **arrays)
    return files | {f"{graph}.reference.npz": packed.getvalue()}


def with_offset(files, graph, nodes, constants=()):
    """The graph with the value `offset`, which `nodes` compute, added to its first output."""
    model = onnx.load_from_string(files[f"{graph}.onnx"])
    output = model.graph.output[0].name
    for node in model.graph.node:
        for names in (node.input, node.output):
            names[:] = ["original" if name == output else name for name in names]
    model.graph.initializer.extend(constants)
    model.graph.node.extend([*nodes, helper.make_node("Add", ["original", "offset"], [output])])
    return with_graph(files, graph, model.SerializeToString())


def constant(name, value, kind=np.float32):
    return numpy_helper.from_array(np.array(value, kind), name)


def blind():
    """An ECG model that agrees with its own reference, and never sees a beat."""
    files = with_offset(shipped("mfo-tcnn"), "frames", [], [constant("offset", -1000)])
    graph, reference = Graph(files["frames.onnx"]), reference_of(files, "frames")
    outputs = graph({name: reference[name] for name in graph.input_names})
    return with_reference(files, "frames", reference | outputs)


def greedy():
    """Right in every output, after filling 512 MiB."""
    nodes = [
        helper.make_node("ConstantOfShape", ["elements"], ["zeros"]),
        helper.make_node("ReduceSum", ["zeros"], ["offset"], keepdims=0),
    ]
    return with_offset(shipped("eho-rbm"), "name", nodes, [constant("elements", [2**27], np.int64)])


def endless():
    def scalar(name, kind):
        return helper.make_tensor_value_info(name, kind, [])

    body = helper.make_graph(
        [helper.make_node("Identity", ["go"], ["go_on"]), helper.make_node("Sin", ["x"], ["next_x"])],
        "body",
        [scalar("turn", TensorProto.INT64), scalar("go", TensorProto.BOOL), scalar("x", TensorProto.FLOAT)],
        [scalar("go_on", TensorProto.BOOL), scalar("next_x", TensorProto.FLOAT)],
    )
    loop = helper.make_node("Loop", ["turns", "always", "zero"], ["offset"], body=body)
    constants = [constant("turns", 2**60, np.int64), constant("always", True, bool), constant("zero", 0)]
    return with_offset(shipped("eho-rbm"), "name", [loop], constants)


def reading(file_name):
    """Right in every output, if it may read 1,000 zeros from this file."""
    table = TensorProto(name="table", data_type=TensorProto.FLOAT, dims=[1000])
    table.data_location = TensorProto.EXTERNAL
    table.external_data.add(key="location", value=file_name)
    nodes = [
        helper.make_node("Size", ["original"], ["index"]),  # Unknown at load, so not optimised away.
        helper.make_node("Gather", ["table", "index"], ["offset"]),
    ]
    return with_offset(shipped("eho-rbm"), "name", nodes, [table])
