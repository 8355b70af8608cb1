"""Several files as one, several people, and time windows."""

import csv
import json
from datetime import datetime, time

import numpy as np
import pytest
import wfdb
from typer.testing import CliRunner

import pulsegate
from pulsegate.analysis.clock import Clock
from pulsegate.cli import build_app
from pulsegate.simulators.patient import VirtualPatient

RATE_HZ = 250
EVENING = datetime.fromisoformat("2026-12-30 23:58:00")


def command(*arguments):
    return CliRunner().invoke(build_app(), list(map(str, arguments)), catch_exceptions=False)


def ecg(scenario, seconds):
    return VirtualPatient(scenario, seed=2).take(seconds, RATE_HZ).ecg_mv


def save(path, ecg_mv, start=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    when = {"base_datetime": datetime.fromisoformat(start)} if start else {}
    wfdb.wrsamp(
        path.name, RATE_HZ, ["mV"], ["ECG"], ecg_mv[:, None], fmt=["16"], write_dir=path.parent, **when
    )
    return path.with_suffix(".hea")


def test_an_episode_runs_on_through_files_that_follow_each_other(tmp_path):
    whole = ecg("af", 240)
    save(tmp_path / "b", whole[:30_000], "2026-12-30 23:58:00")
    save(tmp_path / "a", whole[30_000:], "2026-12-31 00:00:00")
    joined, one = pulsegate.analyze(tmp_path), pulsegate.analyze(whole, RATE_HZ, recorded_at=EVENING)
    assert joined.summary.af_episodes == 1
    assert joined.summary == pytest.approx(one.summary, abs=0.5)
    assert list(joined.days.start) == ["2026-12-30 00:00:00", "2026-12-31 00:00:00"]
    assert joined.days.af_s[1] == 120


def test_the_time_between_files_is_unknown_and_counts_for_nothing(tmp_path):
    files = [
        save(tmp_path / "monday", ecg("af", 100), "2026-12-28 10:00:00"),
        save(tmp_path / "friday", ecg("normal", 100), "2027-01-01 10:00:00"),
    ]
    found = json.loads(command("analyze", *files, "--join", "--json", "--report", tmp_path / "a.html").stdout)
    assert (found["rhythm"], found["summary"]["recorded_s"], len(found["days"])) == ("af", 200, 2)
    assert [(episode["kind"], episode["end_s"]) for episode in found["episodes"]] == [("af", 100)]
    assert found["summary"]["longest_pause_s"] < 2
    assert next(change for change in found["risk"] if change["time_s"] == 100)["level"] is None
    friday = pulsegate.analyze(files, start="2027-01-01 10:00:30")
    assert (friday.rhythm, friday.duration_s) == ("normal", 70)


def test_files_without_a_start_go_by_the_numbers_in_their_names(tmp_path):
    save(tmp_path / "day10", ecg("normal", 20))
    save(tmp_path / "day9", ecg("normal", 30))
    found = pulsegate.analyze(tmp_path).to_dict()
    assert [stretch["end_s"] for stretch in found["recorded"]] == [30, 50] and "end to end" in found["notes"][
        -1
    ]


@pytest.mark.parametrize(
    ("start", "cause"), [("2026-12-28 10:00:05", "starts before"), (None, "gives no start")]
)
def test_files_that_cannot_be_put_in_order_are_refused(tmp_path, start, cause):
    for name, own in (("a", "2026-12-28 10:00:00"), ("b", "2026-12-29 10:00:00"), ("c", start)):
        save(tmp_path / name, ecg("normal", 30), own)
    with pytest.raises(pulsegate.InputError, match=f"c.hea {cause}"):
        pulsegate.analyze(tmp_path)


def test_a_folder_of_people_gives_a_row_for_each(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("=a/week1/day1", "=a/day2"):
        save(tmp_path / name, ecg("normal", 20))
    save(tmp_path / "b", ecg("af", 100))
    (tmp_path / "c").mkdir()
    (tmp_path / "c/day1.csv").write_text("no numbers")
    for _ in range(2):  # The second run must not take the first one's table for a person.
        run = command("analyze", ".", "--people", "--table", "people.csv", "--force", "--jobs", 1)
    a, b, c = csv.DictReader((tmp_path / "people.csv").read_text().splitlines())
    assert (a["file"], a["recorded_s"], a["af_s"], a["highest_level"]) == ("'=a", "40.0", "0.0", "low")
    assert float(b["af_percent"]) > 50 and b["highest_level"] == "average"
    assert run.exit_code == 2 and "day1.csv" in c["error"] and c["af_s"] == ""


def test_a_window_keeps_the_file_s_times_and_an_export_starts_with_it(tmp_path):
    path = save(tmp_path / "a", ecg("normal", 240), "2026-12-30 23:58:00")
    window = ("--start", "00:00:30", "--end", "00:01")
    found = json.loads(command("analyze", path, *window, "--json").stdout)
    assert (found["start_s"], found["duration_s"], found["risk"][0]["time_s"]) == (150, 30, 150)
    inner_s = pulsegate.analyze(path).beats.query("151 < time_s < 179").time_s
    np.testing.assert_allclose([t for t in found["beats"]["time_s"] if 151 < t < 179], inner_s, atol=0.01)
    command("export", path, tmp_path / "cut.hea", *window)
    samples = wfdb.rdrecord(tmp_path / "cut").p_signal[:, 0]
    np.testing.assert_allclose(samples, ecg("normal", 240)[37_500:45_000], atol=0.001)
    assert wfdb.rdann(str(tmp_path / "cut"), "pg").sample[0] / RATE_HZ < 1.5
    assert "It runs from 2026-12-30 23:58:00" in command("analyze", path, "--start", "1h").stderr


def test_a_header_with_a_time_and_no_date_gives_clock_times(tmp_path):
    path = save(tmp_path / "a", ecg("normal", 20))
    path.write_text(path.read_text().replace("5000\n", "5000  8:04:00\n", 1))
    result = pulsegate.analyze(path, start="08:04:05")
    assert result.to_dict()["start"] is None and "from day 1 08:04:05" in repr(result)


@pytest.mark.parametrize(
    ("clock", "text", "seconds"),
    [
        (Clock(None), "90", 90),
        (Clock(None), "1h30m", 5400),
        (Clock(None), "19:01:34", 68_494),
        (Clock(None), "26:00:00", 93_600),
        (Clock(EVENING), "+0:02:00", 120),
        (Clock(EVENING), "23:58", 0),
        (Clock(EVENING), "23:57", 86_340),
        (Clock(EVENING), "2026-12-31 00:01", 180),
        (Clock(None, time(9)), "day 2 09:00:10", 86_410),
    ],
)
def test_times_as_people_write_them(clock, text, seconds):
    assert clock.parse(text) == seconds
    assert clock.parse(clock.stamp(seconds)) == seconds


@pytest.mark.parametrize("text", ["4:16", "2026-12-31 00:01", "soon", "", "-5"])
def test_a_time_that_is_unclear_is_refused(text):
    with pytest.raises(pulsegate.InputError):
        Clock(None).parse(text)
