"""A model bundle: a folder with ONNX graphs, a manifest, and a reference input and output for each graph."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from pulsegate.common.errors import InputError

FORMAT_VERSION = 1
SHIPPED_DIR = Path(__file__).parent / "bundles"
MANIFEST_NAME = "manifest.json"
REFERENCE_TOLERANCE = 2e-3

Arrays = Mapping[str, NDArray[Any]]
GraphName = Annotated[str, msgspec.Meta(pattern=r"^[a-z][a-z0-9_]{0,31}$")]


class BundleError(InputError):
    """A bundle is missing, damaged, or gives another output than when it was made."""


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    name: str
    version: str
    task: Literal["ecg", "window", "table"]
    input_rate_hz: float | None = None
    preprocessing: dict[str, Any] = {}
    labels: list[str]
    training_data: list[str]
    scores: dict[str, float] = {}
    graphs: dict[GraphName, str] = {}
    """The SHA-256 of each ONNX file."""


class Graph:
    """One ONNX graph on one thread."""

    def __init__(self, onnx_bytes: bytes) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Read once, at import.
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.enable_cpu_mem_arena = False  # An arena keeps the largest input's memory for good.
        options.log_severity_level = 4
        # Weights kept outside the graph would be read from any file that it names.
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", os.devnull)
        self._session = onnxruntime.InferenceSession(onnx_bytes, options, ["CPUExecutionProvider"])
        self.input_names: list[str] = [node.name for node in self._session.get_inputs()]
        self.input_shape: list[int | str] = self._session.get_inputs()[0].shape
        self.output_names: list[str] = [node.name for node in self._session.get_outputs()]

    def __call__(self, inputs: Arrays) -> dict[str, NDArray[Any]]:
        return dict(zip(self.output_names, self._session.run(self.output_names, inputs), strict=True))


class Bundle(msgspec.Struct, frozen=True):
    manifest: Manifest
    graphs: dict[str, Graph]


def load_bundle(folder: Path) -> Bundle:
    """Load a bundle, and check each graph against its checksum and its reference output."""
    try:
        manifest = msgspec.json.decode((folder / MANIFEST_NAME).read_bytes(), type=Manifest)
        if manifest.format_version != FORMAT_VERSION:
            raise ValueError(f"it has format {manifest.format_version}, and this release reads only 1")
        if not manifest.graphs:
            raise ValueError("its manifest lists no graph")
        graphs = {name: _load_graph(folder, name, sha256) for name, sha256 in manifest.graphs.items()}
    except Exception as error:  # onnxruntime's errors share no narrower base.
        raise BundleError(f"cannot use the model bundle {folder}: {error}") from error
    return Bundle(manifest, graphs)


def save_bundle(folder: Path, manifest: Manifest, graphs: Mapping[str, tuple[bytes, Arrays]]) -> None:
    """Write a bundle. Each graph comes as its ONNX bytes and a reference input."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, (onnx_bytes, inputs) in graphs.items():
        (folder / f"{name}.onnx").write_bytes(onnx_bytes)
        reference: dict[str, Any] = {**inputs, **Graph(onnx_bytes)(inputs)}
        np.savez_compressed(folder / f"{name}.reference.npz", **reference)
    checksums = {name: hashlib.sha256(onnx_bytes).hexdigest() for name, (onnx_bytes, _) in graphs.items()}
    encoded = msgspec.json.encode(msgspec.structs.replace(manifest, graphs=checksums))
    (folder / MANIFEST_NAME).write_bytes(msgspec.json.format(encoded) + b"\n")


def _load_graph(folder: Path, name: str, sha256: str) -> Graph:
    onnx_bytes = (folder / f"{name}.onnx").read_bytes()
    if hashlib.sha256(onnx_bytes).hexdigest() != sha256:
        raise ValueError(f"{name}.onnx does not match its checksum")
    graph = Graph(onnx_bytes)
    with (folder / f"{name}.reference.npz").open("rb") as file, np.load(file) as reference:
        outputs = graph({key: reference[key] for key in graph.input_names})
        for key, output in outputs.items():
            same_shape = output.shape == reference[key].shape
            if not (
                same_shape and np.allclose(output, reference[key], REFERENCE_TOLERANCE, REFERENCE_TOLERANCE)
            ):
                raise ValueError(f"{name}.onnx gives the wrong {key} for its reference input")
    return graph
