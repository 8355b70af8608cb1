"""`pulsegate wrap`, with small models whose answers are known."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import pulsegate
from pulsegate.common.errors import InputError
from pulsegate.models.bundle import SHIPPED_DIR, load_bundle
from pulsegate.models.ecg.window_model import RHYTHMS
from pulsegate.models.lab.wrapping.bundles import Wrapping, contracts
from pulsegate.simulators.patient import VirtualPatient
from tests.support.command import finished

ECG = VirtualPatient().take(50).ecg_mv


def saved(folder, shape, steps, opset=13):
    """Each step is an operator, its constant inputs and its attributes, and takes the step before."""
    nodes, constants = [], []
    for number, (operator, inputs, attributes) in enumerate(steps):
        names = [f"w{number}_{position}" for position in range(len(inputs))]
        for name, value in zip(names, map(np.array, inputs), strict=True):
            constants.append(
                numpy_helper.from_array(value.astype("f4" if value.dtype.kind == "f" else "i8"), name)
            )
        nodes.append(helper.make_node(operator, [f"x{number}", *names], [f"x{number + 1}"], **attributes))
    ends = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, own)
        for name, own in (("x0", shape), (f"x{len(steps)}", None))
    )
    graph = helper.make_graph(nodes, "own", *([end] for end in ends), constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8)
    (folder / "own.onnx").write_bytes(model.SerializeToString())
    return folder / "own.onnx"


def dense(weights, bias):
    return [("MatMul", [weights], {}), ("Add", [bias], {})]


def analysed(folder, samples=ECG, **options):
    Wrapping(**options).write(folder / "models")
    return pulsegate.analyze(samples, rate_hz=250, models=folder / "models")


def test_a_beat_classifier_sees_each_beat_upright_at_its_own_rate_and_place(tmp_path):
    """It says S only where sample 100 is near the top of its window."""
    weights = np.zeros((300, 4))
    weights[100, 0] = 100
    steps = [("Flatten", [], {}), *dense(weights, [-80.0, 0, -50, 0]), ("Softmax", [], {})]
    path = saved(tmp_path, ["batch", 300, 1], steps)
    options = ["--as", "beat-classifier", "--rate", 360, "--scale", "minmax", "--labels", "s,n,v,q"]
    for beat_at, label in ((100, "S"), (130, "N")):
        out = tmp_path / label
        status, output = finished(tmp_path, "wrap", path, *options, "--beat-at", beat_at, "--out", out)
        assert status == 0, output
        for samples in (ECG, 512 - 300 * ECG):
            assert set(pulsegate.analyze(samples, rate_hz=250, models=out).beats.label[2:-2]) == {label}


def test_a_strip_classifier_names_af_and_says_the_same_on_a_stream(tmp_path):
    path = saved(tmp_path, [None, 1250], [*dense(np.zeros((1250, 1)), [6.0]), ("Sigmoid", [], {})], opset=21)
    options = {"role": "strip-classifier", "rate_hz": 125, "scale": "zscore", "labels": ["AF"]}
    result = analysed(tmp_path, path=path, **options)
    assert "af" in set(result.episodes.kind) and "af" not in set(
        pulsegate.analyze(ECG, rate_hz=250).episodes.kind
    )
    stream = pulsegate.Stream(rate_hz=250, models=tmp_path / "models")
    for chunk in np.array_split(ECG, 40):
        stream.push(chunk)
    assert stream.finish().episodes.equals(result.episodes)


@pytest.mark.parametrize("shape", [["beats", 4], [1, "beats", 4]])
def test_a_beats_graph_may_have_any_usual_layout_and_fewer_features(tmp_path, shape):
    path = saved(tmp_path, shape, dense(np.diag([0.0, 0, 4, 4]), [9.0, -9, 0, 0]))
    beats = analysed(tmp_path, path=path, role="beats").beats
    assert set(beats.label[1:]) == {"S"} and len(beats) == len(pulsegate.analyze(ECG, rate_hz=250).beats)


def detector(folder, before, after):
    """A beat is where the signal is large, 0.72 s before the frame."""
    weights = np.zeros((5, 3, 76))
    weights[0, 0, :4] = 4
    convolution = ("Conv", [weights, [-11.0, 0, 5, 0, 0]], {"strides": [4], "pads": [before, after]})
    return saved(folder, [1, 3, "time"], [("Abs", [], {}), convolution])


def test_a_frames_graph_of_ones_own_finds_the_beats_at_the_documented_delay(tmp_path):
    found_s = analysed(tmp_path, path=detector(tmp_path, 72, 0), role="frames").beats.time_s.to_numpy()
    true_s = pulsegate.analyze(ECG, rate_hz=250).beats.time_s.to_numpy()
    assert np.abs(found_s[:, None] - true_s[5:-2]).min(axis=0).max() < 0.04


def test_a_rhythm_graph_reads_the_statistics_that_it_names(tmp_path):
    path = saved(tmp_path, [None, 1], [("Mul", [0.0], {}), *dense(np.zeros((1, 4)), [0.0, 0, 0, 5])])
    options = {"path": path, "role": "rhythm", "columns": ["span_s"], "labels": sorted(RHYTHMS, reverse=True)}
    with pytest.raises(InputError, match="gives NaN"):
        analysed(tmp_path, **options)
    fill = (
        helper.make_node("IsNaN", ["x0"], ["gap"]),
        helper.make_node("Where", ["gap", "w0_0", "x0"], ["x1"]),
    )
    model = onnx.load(path)
    rest = list(model.graph.node[1:])
    model.graph.ClearField("node")
    model.graph.node.extend([*fill, *rest])
    onnx.save(model, path)
    assert analysed(tmp_path, **options).rhythm == "af"


def test_what_cannot_work_is_refused_with_the_cause(tmp_path):
    def refusal(path, **options):
        with pytest.raises(InputError) as error:
            Wrapping(path=path, **options).write(tmp_path / "models")
        assert not (tmp_path / "models").exists()
        return str(error.value)

    backwards = ("Conv", [np.ones((4, 4, 3))], {"pads": [1, 1]})
    assert "looks ahead" in refusal(saved(tmp_path, [1, 4, "n"], [backwards]), role="beats")
    assert "remembers more" in refusal(saved(tmp_path, [1, 4, "n"], [("CumSum", [2], {})]), role="beats")
    assert "of the shape" in refusal(detector(tmp_path, 0, 0), role="frames")
    path, options = (
        saved(tmp_path, [None, 300], dense(np.ones((300, 5)), [0.0] * 5)),
        {"role": "beat-classifier"},
    )
    assert "`scale=`" in refusal(path, **options)
    options |= {"scale": "none", "labels": "NSV"}
    assert "Name its outputs" in refusal(path, rate_hz=360, **options)
    assert "within 0.66 s" in refusal(path, rate_hz=100, **options)
    assert "can't be read as ONNX" in refusal(Path(__file__), role="name")


def test_the_listed_names_and_the_manuals_example_fit_the_shipped_graphs():
    listed = contracts()
    graphs = load_bundle(SHIPPED_DIR / "mfo-tcnn").graphs | load_bundle(SHIPPED_DIR / "eho-rbm").graphs
    for name, graph in graphs.items():
        assert list(listed[name]) == graph.input_names + graph.output_names
        assert graph.input_shape[1] <= len(listed[name][graph.input_names[0]])
    page = (Path(__file__).parents[3] / "docs/lab/bundles.md").read_text()
    names = {"samples": ECG, "rate_hz": 250}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    assert len(names["ecg"]) == len(listed["frames"]["ecg"]) and len(names["statistics"]["rate_bpm"]) == 5
    assert names["features"].shape == (len(listed["beats"]["features"]), len(names["times_s"]))
