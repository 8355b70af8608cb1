"""`import pulsegate`, as a student uses it."""

import json
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import wfdb
from matplotlib import pyplot
from typer.testing import CliRunner

import pulsegate
from pulsegate.cli import build_app
from pulsegate.simulators.patient import VirtualPatient

TAKE = VirtualPatient("pvc", seed=2).take(60, 250)
ECG = TAKE.ecg_mv


@pytest.fixture(scope="module")
def result():
    return pulsegate.analyze(ECG, rate_hz=250)


def python(code, *arguments):
    run = subprocess.run([sys.executable, *code, *map(str, arguments)], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return run.stdout


@pytest.mark.parametrize(
    "form",
    [list, pd.Series, pd.DataFrame, lambda x: x[:, None], lambda x: x[None], lambda x: {"ECG": x}],
)
def test_any_array_like_gives_the_same(result, form):
    assert pulsegate.analyze(form(ECG), rate_hz=250).to_dict() == result.to_dict()


def test_every_mark_for_a_missing_sample_is_a_gap():
    lost = (np.arange(len(ECG)) // 2500) == 2
    holed = np.where(lost, np.nan, ECG)
    expected = pulsegate.analyze(holed, 250)
    assert list(expected.episodes.kind).count("unusable") == 1
    for form in (
        np.ma.array(ECG, mask=lost),
        pd.Series(holed, dtype="Float64"),
        list(np.where(lost, None, ECG)),
    ):
        assert pulsegate.analyze(form, 250).to_dict() == expected.to_dict()


def test_a_file_gives_what_the_command_prints(tmp_path):
    np.save(tmp_path / "a.npy", ECG)
    printed = CliRunner().invoke(build_app(), ["analyze", str(tmp_path / "a.npy"), "--rate", "250", "--json"])
    found = pulsegate.analyze(tmp_path / "a.npy", 250)
    assert found.to_dict() == json.loads(printed.stdout)
    assert found.summary == found.to_dict()["summary"] and found.summary.v_beats > 5


@pytest.mark.parametrize("size", [37, 4000])
def test_a_stream_gives_each_beat_once_and_ends_as_analyze_does(result, size):
    stream, buffer, beats = pulsegate.Stream(rate_hz=250), np.empty(size), []
    assert not stream.push([]).beats and stream.level == "unknown"
    for first in range(0, len(ECG), size):
        chunk = buffer[: len(ECG[first : first + size])]
        chunk[:] = ECG[first : first + size]
        beats += stream.push(chunk).beats
    assert stream.level == "average" and not stream.push([])
    assert beats == list(result.beats.itertuples(index=False))[: len(beats)] and beats[-1].time_s > 56
    assert stream.finish().to_dict() == result.to_dict() and stream.finish() is stream.finish()
    with pytest.raises(pulsegate.InputError, match="finished"):
        stream.push([0])


def test_several_signals_at_their_own_rates():
    rates, ppg = {"ppg": 125, "ecg": 250}, TAKE.ppg[::2]
    together = pulsegate.analyze({"ppg": ppg, "ecg": ECG}, rates)
    stream, vitals = pulsegate.Stream(rates, keep_samples=False), []
    for ecg_chunk, ppg_chunk in zip(np.split(ECG, 60), np.split(ppg, 60), strict=True):
        vitals += stream.push({"ecg": ecg_chunk, "ppg": ppg_chunk}).vitals
    assert any(one.pulse_rate_bpm for one in vitals)
    assert stream.finish().to_dict() == together.to_dict()
    with pytest.raises(pulsegate.InputError, match="push a dict"):
        pulsegate.Stream(rates).push(ECG)


@pytest.mark.parametrize(
    ("source", "options", "cause"),
    [
        (ECG, {"rate_hz": None}, "need `rate_hz=`"),
        (ECG, {"rate_hz": "250"}, "positive number"),
        (ECG, {"rate_hz": 10}, "too few"),
        (ECG, {"kind": "eeg"}, "one of ecg"),
        (ECG, {"unit": "volts"}, "V, mV or uV"),
        (ECG, {"channel": 1}, "for files"),
        (ECG[:100], {}, "too short"),
        (ECG * 1j, {}, "real numbers"),
        (np.column_stack([ECG, ECG]), {}, "several signals"),
        ({"ecg": ECG, "eeg": ECG}, {}, "name the signals"),
        (pd.DataFrame({"a": ECG, "b": ECG}), {}, "name the signals"),
        ([], {}, "no samples"),
        (["a", "b"], {}, "real numbers"),
        (None, {}, "not NoneType"),
        ("gone.csv", {}, "No such file"),
    ],
)
def test_bad_input_names_its_cause(source, options, cause):
    with pytest.raises(pulsegate.InputError, match=cause):
        pulsegate.analyze(source, **{"rate_hz": 250, **options})


def test_beats_are_compared_with_annotations(result, tmp_path):
    times_s, symbols = result.beats.time_s.to_numpy(), result.beats.label.replace("S", "A").tolist()
    v_count = symbols.count("V")
    symbols[symbols.index("V")] = "N"
    symbols[symbols.index("N")] = "+"
    wfdb.wrann("a", "atr", np.round(times_s * 250).astype(int) + 5, symbols, fs=250, write_dir=tmp_path)
    table = result.compare(tmp_path / "a.atr")
    assert table.loc["all"].tolist()[:3] == [len(times_s) - 1, len(times_s), 0]
    assert table.loc["V"].tolist()[:6] == [v_count - 1, v_count, 0, 1, 1, (v_count - 1) / v_count]
    assert result.compare(times_s + 0.2).sensitivity["all"] == 0
    with pytest.raises(pulsegate.InputError, match="sample numbers"):
        result.compare(times_s * 250)


def test_the_plot_and_the_notebook_view(result):
    signal, rate, _ = result.plot(10, 15).axes
    np.testing.assert_allclose(signal.lines[0].get_ydata(), ECG[2500:3750], atol=1e-6)
    assert [text.get_text() for text in signal.texts] == list(result.beats.query("10 <= time_s < 15").label)
    assert rate.get_xlim() == (0, 60)
    pyplot.close("all")
    assert "Ventricular" in result._repr_html_()


def test_the_import_loads_nothing_and_every_public_name_is_explained():
    loaded = python(
        ["-c", "import sys; known = {*sys.modules}; import pulsegate; print(*{*sys.modules} - known)"]
    )
    assert {name.split(".")[0] for name in loaded.split()} <= {"pulsegate", *sys.stdlib_module_names}
    assert pulsegate.__version__ == version("pulsegate")
    for name in ("analyze", "Stream", "Result", "News"):
        assert ">>>" in getattr(pulsegate, name).__doc__


def test_nothing_of_ours_needs_a_module_that_windows_lacks(tmp_path):
    np.save(tmp_path / "a.npy", ECG)
    code = """
import builtins, os, pkgutil, sys
real = builtins.__import__
def guarded(name, scope=None, *rest, **options):
    is_ours = (scope or {}).get("__name__", "").startswith("pulsegate")
    assert not (is_ours and name in "fcntl grp posix pty pwd resource syslog termios tty".split()), name
    return real(name, scope, *rest, **options)
builtins.__import__ = guarded
import pulsegate.analysis, pulsegate.models.lab
from pulsegate.cli import build_app
for package in (pulsegate.analysis, pulsegate.models.lab):
    for module in pkgutil.walk_packages(package.__path__, package.__name__ + "."):
        if ".federated." not in module.name and ".spark." not in module.name:
            __import__(module.name)
os.chdir(sys.argv[1])
build_app()("analyze a.npy --rate 250 --report a.html --csv out".split())
"""
    assert "Heart rate" in python(["-c", code], tmp_path)


def test_the_example_runs(tmp_path):
    printed = python([Path(__file__).parents[2] / "examples/holter.py"], "--out", tmp_path)
    assert "Atrial fibrillation or flutter, raised" in printed
    assert {path.name for path in tmp_path.iterdir()} == {"plot.png", "report.html"}


def test_a_plot_that_a_notebook_has_shown_as_a_value_is_not_left_to_be_shown_again(result):
    figure = result.plot()
    assert pyplot.fignum_exists(figure.number)
    assert figure._repr_html_() is None
    assert not pyplot.fignum_exists(figure.number)
