import json
import shutil

import numpy as np
import pytest

from pulsegate.gateway.monitor import load_models
from pulsegate.models.bundle import SHIPPED_DIR, BundleError


def edit_manifest(folder, **fields):
    path = folder / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


def spoil_reference(folder):
    reference = dict(np.load(folder / "beats.reference.npz"))
    np.savez(folder / "beats.reference.npz", **reference | {"logits": reference["logits"] + 0.1})


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (spoil_reference, "wrong logits for its reference input"),
        (lambda folder: (folder / "frames.onnx").write_bytes(b"x"), "checksum"),
        (lambda folder: (folder / "manifest.json").unlink(), "manifest.json"),
        (lambda folder: edit_manifest(folder, format_version=2), "format 2"),
        (lambda folder: edit_manifest(folder, graphs={"../frames": ""}), "graphs"),
        (lambda folder: edit_manifest(folder, task="table"), "task table"),
        (lambda folder: edit_manifest(folder, input_rate_hz=250), "do not fit"),
    ],
)
def test_a_spoilt_bundle_is_refused_with_the_cause(tmp_path, spoil, cause):
    spoil(shutil.copytree(SHIPPED_DIR / "mfo-tcnn", tmp_path / "mfo-tcnn"))
    with pytest.raises(BundleError, match=cause):
        load_models(tmp_path)


def test_a_folder_without_bundles_is_no_reason_to_use_the_shipped_ones(tmp_path):
    with pytest.raises(BundleError, match="holds none"):
        load_models(tmp_path)
