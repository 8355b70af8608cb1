"""`analyze` and `export` as users call them."""

import csv
import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest
import typer
import wfdb
from typer.testing import CliRunner

from pulsegate import analyze
from pulsegate.cli import build_app
from pulsegate.common.errors import InputError
from pulsegate.simulators.patient import VirtualPatient
from tests.support.command import COMMAND
from tests.support.raw_recording import write_raw
from tests.support.saved_forms import FORMS, RATE_HZ, ecg_counts

DESIGNED_KEYS = {
    "file",
    "kind",
    "rate_hz",
    "duration_s",
    "heart_rate_bpm",
    "rhythm",
    "beats",
    "episodes",
    "risk",
}


def pulsegate(*arguments):
    return CliRunner().invoke(build_app(), list(map(str, arguments)), catch_exceptions=False)


def save(path, scenario="normal", seconds=40):
    take = VirtualPatient(scenario, seed=2).take(seconds, RATE_HZ)
    table = np.column_stack([np.arange(len(take.ecg_mv)) / RATE_HZ, take.ecg_mv])
    path.parent.mkdir(exist_ok=True)
    np.savetxt(
        path, table, "%.3f", ",", header="Name,Erika Example\nBorn,1951-03-03\ntime,ecg (mV)", comments=""
    )
    return take


def test_json_holds_the_beats_and_only_changes_of_level(tmp_path):
    take = save(tmp_path / "a.csv")
    found = json.loads(pulsegate("analyze", tmp_path / "a.csv", "--json").stdout)
    assert found.keys() >= DESIGNED_KEYS
    assert (found["kind"], found["rate_hz"], found["duration_s"], found["blood_pressure"]) == (
        "ecg",
        250,
        40,
        None,
    )
    assert found["heart_rate_bpm"] == pytest.approx(60 / np.diff(take.beat_times_s).mean(), abs=1)
    inner_s = take.beat_times_s[1:-1]
    assert np.abs(np.subtract.outer(inner_s, found["beats"]["time_s"])).min(axis=1).max() < 0.05
    assert found["risk"][0] == {"time_s": 0, "level": None, "reasons": ["warming_up"]}
    assert [change["level"] for change in found["risk"]] == [None, 0]


def test_an_episode_reaches_every_output_and_the_header_none(tmp_path):
    save(tmp_path / "a.csv", "asystole")
    out = tmp_path / "out"
    result = pulsegate(
        "analyze", tmp_path / "a.csv", "--csv", out, "--annotations", out, "--report", out / "a.html"
    )
    assert "Risk high" in result.stdout and "No heartbeat" in result.stdout
    (episode,) = csv.DictReader((out / "a.episodes.csv").read_text().splitlines())
    assert (episode["kind"], episode["end_s"]) == ("asystole", "")
    beats = np.loadtxt(out / "a.beats.csv", delimiter=",", skiprows=1, usecols=0)
    notes = wfdb.rdann(str(out / "a"), "pg")
    np.testing.assert_allclose(notes.sample[np.array(notes.symbol) != '"'] / notes.fs, beats, atol=0.003)
    assert "(asystole" in notes.aux_note
    for output in [result.output.encode(), *(path.read_bytes() for path in out.iterdir())]:
        assert b"Erika" not in output and b"1951-03" not in output


def test_a_folder_goes_on_past_a_bad_file_on_several_cores(tmp_path):
    for name in ("a.csv", "deeper/c.CSV"):
        save(tmp_path / name, seconds=12)
    for name in ("b.txt", "README.txt", ".hidden.csv", "a.beats.csv", "photo.jpg"):
        (tmp_path / name).write_text("no numbers here")
    run = subprocess.run(
        [*COMMAND, "analyze", tmp_path, "gone.edf", "--json", "--jobs", "2"], capture_output=True
    )
    a, b, c, gone = map(json.loads, run.stdout.splitlines())
    assert run.returncode == 2 and b"Traceback" not in run.stderr
    assert (b.keys(), gone["file"]) == ({"file", "error"}, "gone.edf")
    assert a["beats"] == c["beats"] and c["file"] == str(tmp_path / "deeper/c.CSV")


def test_an_empty_folder_stops_no_other_file(tmp_path):
    save(tmp_path / "a.csv", seconds=12)
    (tmp_path / "empty").mkdir()
    run = pulsegate("analyze", tmp_path / "empty", tmp_path / "a.csv", "--json", "--jobs", "1")
    empty, analysed = map(json.loads, run.stdout.splitlines())
    assert run.exit_code == 2 and "holds no recording" in empty["error"] and analysed["heart_rate_bpm"]


def test_a_config_s_limits_reach_every_process(tmp_path):
    save(tmp_path / "a.csv")
    (tmp_path / "bed.toml").write_text('device = "bed-1"\n[limits]\nheart_rate_low_bpm = 110\n')
    arguments = [tmp_path / "a.csv", tmp_path / "a.csv", "--config", tmp_path / "bed.toml", "--jobs", "2"]
    run = subprocess.run([*COMMAND, "analyze", *arguments], capture_output=True, check=True)
    assert run.stdout.count(b"under this person's limit") == 2


def test_a_config_is_read_without_the_modules_that_windows_lacks(tmp_path):
    save(tmp_path / "a.csv")
    (tmp_path / "bed.toml").write_text('device = "bed-1"\n[limits]\nheart_rate_low_bpm = 110\n')
    lacking = dict.fromkeys(["fcntl", "grp", "pwd", "resource", "termios"])
    program = f"import sys; sys.modules.update({lacking}); from pulsegate.cli import main; main()"
    arguments = ["analyze", "a.csv", "--config", "bed.toml", "--report", "a.html"]
    output = subprocess.check_output([sys.executable, "-c", program, *arguments], cwd=tmp_path)
    assert b"under this person's limit" in output


def test_progress_shows_in_a_terminal(tmp_path):
    save(tmp_path / "long.csv", seconds=400)
    ours, theirs = pty.openpty()
    run = subprocess.run(
        [*COMMAND, "analyze", tmp_path / "long.csv", "--json"], stdout=subprocess.PIPE, stderr=theirs
    )
    os.close(theirs)
    shown = b""
    with suppress(OSError), os.fdopen(ours, "rb", buffering=0) as terminal:
        while more := terminal.read(4096):
            shown += more
    assert b"Analysing: 75%" in shown
    assert json.loads(run.stdout)["duration_s"] == 400


@pytest.mark.parametrize(
    "name", ["arduino monitor", "apple watch, german", "excel, german", "one line of commas"]
)
def test_the_way_of_saving_does_not_change_the_result(tmp_path, name):
    results = []
    for form in (FORMS["bare"], FORMS[name]):
        (tmp_path / "a.txt").write_text(form.write(ecg_counts()))
        results.append(analyze(tmp_path / "a.txt", rate_hz=RATE_HZ if form.needs_rate else None))
    plain, other = results
    assert other.rhythm == plain.rhythm and other.beats.label.equals(plain.beats.label)
    assert other.risk.equals(plain.risk)
    np.testing.assert_allclose(other.beats.time_s, plain.beats.time_s, atol=0.003)


def test_a_cuff_without_a_reading_says_why(tmp_path):
    for mmhg, cause in ((120, "let down"), (3, "mmHg")):
        (tmp_path / "a.csv").write_text(
            "time_s,pressure_mmhg\n" + "".join(f"{i / 100},{mmhg}\n" for i in range(3000))
        )
        found = analyze(tmp_path / "a.csv", kind="cuff").to_dict()
        assert found["blood_pressure"] is found["summary"] is None and cause in found["blood_pressure_reason"]


def test_a_moment_of_signal_is_refused_rather_than_called_pulseless(tmp_path):
    save(tmp_path / "a.csv", seconds=0.4)
    with pytest.raises(InputError, match="too short"):
        analyze(tmp_path / "a.csv")


@pytest.mark.parametrize("name", ["out.edf", "out.hea", "out.csv"])
def test_gaps_and_leads_off_never_become_asystole_in_an_export(tmp_path, name):
    raw = write_raw(tmp_path / "raw")
    assert pulsegate("export", raw, tmp_path / name, "--kind", "ecg").exit_code == 0
    before, after = analyze(raw, kind="ecg"), analyze(tmp_path / name)
    assert {*before.episodes.kind, *after.episodes.kind} == {"unusable"}
    assert after.heart_rate_bpm == pytest.approx(before.heart_rate_bpm, abs=0.5)
    assert analyze(raw).to_dict()["blood_pressure"]["systolic_mmhg"] == 121


def test_nothing_is_overwritten_by_mistake(tmp_path):
    save(tmp_path / "a.csv", seconds=8)
    save(tmp_path / "b/a.csv", seconds=8)
    (tmp_path / "old.dat").write_text("mine")
    for cause, arguments in {
        "recording itself": ["export", tmp_path / "a.csv", tmp_path / "a.csv", "--force"],
        "old.dat exists": ["export", tmp_path / "a.csv", tmp_path / "old.hea"],
        "ending in .html": ["analyze", "--report", tmp_path / "a.csv", tmp_path / "b/a.csv"],
        "2 recordings are named a": ["analyze", tmp_path / "a.csv", tmp_path / "a.edf", "--csv", tmp_path],
        "is a recording": ["analyze", tmp_path / "a.csv", "--table", tmp_path / "a.csv", "--force"],
        "a.csv exists": ["analyze", tmp_path / "b", "--table", tmp_path / "a.csv"],
    }.items():
        with pytest.raises(InputError, match=cause):
            pulsegate(*arguments)


def test_one_person_s_tables_never_replace_another_s(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "home01/day1.csv", seconds=10)
    save(tmp_path / "home02/day1.csv", seconds=20)
    assert pulsegate("analyze", "home01/day1.csv", "--csv", "out").exit_code == 0
    first = (tmp_path / "out/day1.beats.csv").read_text()
    refused = pulsegate("analyze", "home02/day1.csv", "--csv", "out")
    assert refused.exit_code == 2 and "--force" in refused.stderr
    assert (tmp_path / "out/day1.beats.csv").read_text() == first
    pulsegate("analyze", "home02/day1.csv", "--csv", "out", "--force")
    assert (second := (tmp_path / "out/day1.beats.csv").read_text()) != first

    both = (tmp_path / "home01", tmp_path / "home02")
    pulsegate("analyze", *both, "--csv", "both", "--report", "both.html", "--jobs", 1)
    assert [(tmp_path / f"both/home0{n}/day1.beats.csv").read_text() for n in (1, 2)] == [first, second]
    assert all(f"<h1>home0{n}/day1.csv</h1>" in (tmp_path / "both.html").read_text() for n in (1, 2))


def test_no_help_shows_an_escape():
    def pages(command, words=()):
        yield pulsegate(*words, "--help").stdout
        for name, inner in getattr(command, "commands", {}).items():
            yield from pages(inner, (*words, name))

    text = "".join(pages(typer.main.get_command(build_app())))
    assert "[default:" in text and "\\[" not in text


def test_real_captures(data_dir):
    """The rates in the index are model-labelled."""
    may_be_refused = {"ad8232_pico_undersampled.txt", "max30102_4s_red_ir.csv"}
    wrong = {}
    for row in csv.DictReader((data_dir / "captures/index.csv").read_text().splitlines()):
        rate_hz = float(row["rate_hz"]) if row["rate_source"].startswith("repo") else None
        try:
            found = analyze(data_dir / "captures" / row["file"], rate_hz=rate_hz)
        except InputError as error:
            assert row["file"] in may_be_refused, error
            continue
        expected = None
        if row["heart_rate_bpm"]:
            expected = pytest.approx(float(row["heart_rate_bpm"]), abs=float(row["tolerance_bpm"]))
        if (kind := found.to_dict()["kind"], found.heart_rate_bpm) != (row["signal_kind"], expected):
            wrong[row["file"]] = kind, found.heart_rate_bpm
    assert not wrong


def test_a_real_cuff_trace(data_dir):
    found = json.loads(
        pulsegate("analyze", data_dir / "cuff/rec01_130-80.csv", "--kind", "cuff", "--json").stdout
    )
    assert found["blood_pressure"] == pytest.approx(
        {"systolic_mmhg": 130, "diastolic_mmhg": 80, "mean_mmhg": 97}, abs=12
    )
