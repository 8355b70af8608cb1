import contextlib
import json
import random
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pulsegate.gateway.control import trial
from pulsegate.gateway.control.control import PROBATION_S
from pulsegate.gateway.control.models import RECORD_NAME
from pulsegate.gateway.monitor import load_models
from pulsegate.gateway.protocol.commands import ResetModel, UpdateModel
from pulsegate.gateway.protocol.messages import Risk
from pulsegate.models.bundle import BundleError
from tests.support import bundles
from tests.support.mosquitto import wait_until

SHIPPED = json.loads(bundles.shipped("eho-rbm")["manifest.json"])["version"]
FAILED = Risk(level=None, label="unknown", reasons=["model_failed"])


def update(version, name="eho-rbm"):
    return UpdateModel.from_files(bundles.shipped(name, version=version))


def version_on(device):
    device.turn()
    return device.control.models.versions["eho-rbm"]


def stored(device):
    return list((device.state_dir / "models").glob("*/"))


def write(folder, files):
    folder.mkdir(parents=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)


def test_a_bundle_is_swapped_in_once_outlasts_restarts_and_can_be_reset(device):
    assert [device.send(update("2")).outcome for _ in range(2)] == ["done", "done"]
    assert [models.versions["eho-rbm"] for models in device.requests] == ["2"]
    for _ in range(3):
        device.control.close()
        device.start()
    assert version_on(device) == "2"
    assert device.send(ResetModel("eho-rbm")).outcome == "done"
    assert version_on(device) == SHIPPED


def test_an_update_leaves_the_users_other_bundles_in_force(device, tmp_path):
    write(tmp_path / "own/background", bundles.shipped("background", version="own"))
    device.start(tmp_path / "own")
    device.send(update("2", "mfo-tcnn"))
    assert device.control.models.versions == {"mfo-tcnn": "2", "eho-rbm": SHIPPED, "background": "own"}


def with_name_reference(**arrays):
    files = bundles.shipped("eho-rbm")
    return bundles.with_reference(files, "name", bundles.reference_of(files, "name") | arrays)


linux_only = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the memory limit")


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: with_name_reference(probabilities=np.zeros((1, 6))), "for its reference input"),
        (lambda: with_name_reference(features=np.array([print])), "allow_pickle"),
        (lambda: with_name_reference(padding=np.zeros(2**25, np.uint8)), "unpack to more than"),
        (lambda: bundles.shipped("background", name="eho-rbm"), "for the task table"),
        (bundles.blind, "finds 0 beats"),
        (bundles.endless, "more than 2 s of CPU"),
        pytest.param(bundles.greedy, "alloc", marks=linux_only),
        (lambda: bundles.reading("secret"), "/dev/null"),
    ],
    ids=["wrong-reference", "pickle", "zip-bomb", "other-task", "blind", "endless", "greedy", "reads-a-file"],
)
def test_a_bad_bundle_is_refused_and_leaves_nothing_behind(device, monkeypatch, tmp_path, make, cause):
    if make is bundles.endless:
        monkeypatch.setattr(trial, "MAX_CPU_S", 2)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "secret").write_bytes(bytes(4000))
    result = device.send(UpdateModel.from_files(make()))
    assert result.outcome == "refused" and cause in result.detail
    assert (device.requests, stored(device)) == ([], [])


def test_stopping_does_not_wait_for_a_trial(device):
    device.submit(UpdateModel.from_files(bundles.endless()))
    assert device.turn().results[0].outcome == "working"
    wait_until(lambda: stored(device))
    device.control.close()
    assert "did not finish" in device.turn().results[0].detail


def test_a_model_that_fails_in_use_is_rolled_back_one_step(device):
    for version in "123":
        device.send(update(version))
    assert len(stored(device)) == 2
    device.control.observe(FAILED)
    wait_until(lambda: version_on(device) == "2")
    device.control.observe(FAILED)
    device.control.close()
    device.start()
    assert version_on(device) == "2" and "rolled back" in device.turn().problems[0]


def test_two_deaths_soon_after_an_update_roll_it_back(device):
    device.send(update("2"))
    device.start()
    assert version_on(device) == "2"
    device.start()
    assert version_on(device) == SHIPPED and "died 2 times" in device.turn().problems[0]


def test_power_cuts_do_not_roll_back_a_model_that_has_lasted(device):
    device.send(update("2"))
    device.now_s += PROBATION_S
    device.turn()
    wait_until(
        lambda: json.loads((device.state_dir / "models" / RECORD_NAME).read_text())["unproven_runs"] is None
    )
    for _ in range(3):
        device.start()
    assert version_on(device) == "2"


@pytest.mark.parametrize("damaged", ["*/name.onnx", RECORD_NAME])
def test_after_damage_on_the_card_the_installed_models_run(device, damaged):
    device.send(update("2"))
    next((device.state_dir / "models").glob(damaged)).write_bytes(bytes(9))
    device.start()
    assert version_on(device) == SHIPPED and device.turn().problems
    assert device.send(update("2")).outcome == "done"
    assert version_on(device) == "2" and not device.turn().problems


def test_no_damage_to_a_graph_hurts_the_gateway(device):
    chance, files = random.Random(1), bundles.shipped("eho-rbm")
    for _ in range(3):
        graph = bytearray(files["name.onnx"])
        for _ in range(20):
            graph[chance.randrange(len(graph))] = chance.randrange(256)
        command = UpdateModel.from_files(bundles.with_graph(files, "name", bytes(graph)))
        assert "failed its trial" in device.send(command).detail
    assert not device.requests


JSON = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(max_size=3),
    lambda values: st.lists(values, max_size=2) | st.dictionaries(st.text(max_size=3), values, max_size=2),
    max_leaves=3,
)


@settings(max_examples=40)
@given(st.sampled_from(["eho-rbm", "background"]), st.data())
def test_a_damaged_file_loads_or_raises_a_bundle_error(name, data):
    files = bundles.shipped(name)
    if data.draw(st.booleans()):
        key = data.draw(st.sampled_from(sorted(json.loads(files["manifest.json"]))))
        files = bundles.shipped(name, **{key: data.draw(JSON)})
    else:
        file_name = data.draw(st.sampled_from(sorted(files)))
        position = data.draw(st.integers(0, len(files[file_name])))
        files[file_name] = (
            files[file_name][:position] + data.draw(st.binary(max_size=2)) + files[file_name][position + 1 :]
        )
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(BundleError):
        write(Path(folder, name), files)
        assert name in load_models(Path(folder)).versions
