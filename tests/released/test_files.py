"""Recordings, configs and bundles."""

import csv
import json
import tomllib
from datetime import datetime

import msgspec
import numpy as np
import pytest

from pulsegate.gateway.config import load_config
from pulsegate.recordings import open_recording
from tests.support.command import finished
from tests.support.released import RELEASED, cut_to

(RECORDING,) = (RELEASED / "gateway/state/recordings").iterdir()


def test_the_raw_recording_is_whole():
    with open_recording(RECORDING) as recording:
        ecg, pulse = (track.between(0, 200).samples for track in recording.tracks)
        readings = recording.readings(0, 200)
        assert recording.started == datetime.fromisoformat("2027-01-01T11:42:36.721431+00:00")
        assert (len(recording.marks), recording.marks[0].text) == (9, "alarm vt_vf raised")
    assert (len(ecg), ecg.sum(dtype=np.float64)) == (31_250, pytest.approx(-47.5341796875))
    assert (len(pulse), pulse.sum(dtype=np.float64)) == (12_419, 1_771_619_113.125)
    assert (len(readings), readings[0].systolic_mmhg, readings[1].spo2_percent) == (23, 128, 98.1)


def test_the_ecg_bundles_analyse(tmp_path):
    with (printed := tmp_path / "printed").open("w") as file:
        arguments = ["analyze", RECORDING, "--models", RELEASED / "bundles", "--json"]
        status, output = finished(tmp_path, *arguments, stdout=file)
    assert status == 0, output
    result = json.loads(printed.read_text())
    assert result["models"].items() >= {"mfo-tcnn": "1.0.0", "eho-rbm": "1.0.0"}.items()
    onsets_s = {episode["kind"]: episode["start_s"] for episode in result["episodes"]}
    assert (onsets_s["vt_vf"], onsets_s["asystole"]) == pytest.approx((20, 105), abs=2)
    assert [change["level"] for change in result["risk"] if change["time_s"] < 20][-1] == 0


def test_the_table_bundle_gives_the_same_scores(tmp_path):
    arguments = [
        RELEASED / "patients.csv",
        "--bundle",
        RELEASED / "bundles/table",
        "--out",
        tmp_path / "scores.csv",
    ]
    assert finished(tmp_path, "predict", *arguments)[0] == 0
    today, released = (
        list(csv.DictReader((folder / "scores.csv").read_text("utf-8-sig").splitlines()))
        for folder in (tmp_path, RELEASED)
    )
    assert [row["prediction"] for row in today] == [row["prediction"] for row in released]
    assert [float(row["p_ill"]) for row in today] == pytest.approx(
        [float(row["p_ill"]) for row in released], abs=1e-4
    )


@pytest.mark.parametrize("name", ["init", "enrolled", "installed-gateway"])
def test_a_gateway_config_keeps_every_value(name):
    path = RELEASED / f"configs/{name}.toml"
    written = tomllib.loads(path.read_text())
    loaded = json.loads(msgspec.json.encode(load_config(path), enc_hook=lambda file: file.name))
    assert cut_to(loaded, written) == written


def test_the_installed_hub_config_opens(tmp_path):
    config = RELEASED / "configs/installed-hub.toml"
    status, output = finished(tmp_path, "hub", "--config", config, "--state", tmp_path / "hub", "init")
    assert status == 0, output
