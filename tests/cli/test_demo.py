import os
import pty
import re
import select
import shlex
import signal
import socket
import sys

import numpy as np
import pytest

from pulsegate.cli.demo.trace import draw_trace
from pulsegate.cli.demo.ward import Options, run_demo
from pulsegate.gateway.mqtt.config import MqttConfig
from pulsegate.recordings import open_recording
from tests.support.command import finished, started
from tests.support.mosquitto import Mosquitto, Subscriber, wait_until
from tests.support.saved_forms import RATE_HZ, ecg_counts


@pytest.fixture
def without_hub(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "pulsegate.hub.service", None)
    monkeypatch.setattr("pulsegate.cli.demo.ward.set_up_logging", lambda _: None)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))


def play(tmp_path, scenario, recording=None, seconds=80):
    """The risks in order, and everything else that a subscriber heard."""
    with Mosquitto(tmp_path) as broker, Subscriber(broker.config) as heard:
        run_demo(
            Options(scenario, recording, np.inf, seconds, MqttConfig(url=broker.url), opens_browser=False)
        )
        heard.wait_for("status", state="offline", backlog=0)
    return sorted(heard.on("risk"), key=lambda risk: risk["seq"]), heard


@pytest.mark.parametrize(
    ("scenario", "level", "reason"),
    [
        ("normal", 0, None),
        ("af", 1, "af"),
        ("pvc", 1, "frequent_ectopy"),
        ("vt", 2, "vt_vf"),
        ("vf", 2, "vt_vf"),
        ("asystole", 2, "asystole"),
        ("bradycardia", 2, "bradycardia"),
        ("tachycardia", 2, "tachycardia"),
        ("leads-off", None, "leads_off"),
        ("noisy", None, "noise"),
    ],
)
@pytest.mark.usefixtures("without_hub")
def test_a_scenario_gives_its_level_through_chips_drivers_and_broker(
    tmp_path, capsys, scenario, level, reason
):
    risks, heard = play(tmp_path, scenario)
    levels = [risk["level"] for risk in risks]
    assert levels[0] is None and next(each for each in levels if each is not None) == 0
    assert levels[-2:] == [level, level]
    assert max(each or 0 for each in levels) == (level or 0)
    assert reason in risks[-1]["reasons"] if reason else risks[-1]["reasons"] == []
    assert {(risk["device"], risk["source"]) for risk in risks} == {("demo-1", "simulated")}
    assert re.search(rf"\d s  {risks[-1]['label']}", capsys.readouterr().out)
    if level == 2:
        raised = heard.wait_for("alarm", state="raised", kind=reason)
        assert heard.wait_for("strip", alarm_id=raised["id"])["samples"]


@pytest.mark.usefixtures("without_hub")
def test_all_four_sensors_run(tmp_path):
    _, heard = play(tmp_path, "normal")
    vitals = heard.on("vitals")[-1]
    assert vitals["heart_rate_bpm"] == pytest.approx(72, abs=5)
    assert vitals["pulse_rate_bpm"] == pytest.approx(72, abs=5)
    assert vitals["systolic_mmhg"] == pytest.approx(116, abs=10)
    assert vitals["present"] is True


@pytest.mark.usefixtures("without_hub")
def test_a_recording_drives_the_chips(tmp_path, data_dir):
    with open_recording(data_dir / "mitdb/210.hea") as recording:
        risks, _ = play(tmp_path, None, recording, seconds=120)
    assert "af" in risks[-1]["reasons"]


def test_a_recording_without_times_plays_at_the_rate_given(tmp_path):
    np.savetxt(tmp_path / "serial.txt", ecg_counts(), fmt="%d")
    arguments = ["--recording", tmp_path / "serial.txt", "--rate", RATE_HZ, "--kind", "ECG", "--speed", "max"]
    status, output = finished(tmp_path, "demo", *arguments, "--no-browser")
    assert status == 0 and "s  low" in output, output


def test_closing_its_terminal_leaves_nothing(tmp_path):
    (temporary := tmp_path / "temporary").mkdir()
    options = {"env": {"TMPDIR": str(temporary)}, "start_new_session": True}
    options["preexec_fn"] = lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL)
    with started(tmp_path, "demo", "--scenario", "normal", "--no-browser", **options) as demo:
        wait_until(lambda: "Warming up" in demo.output())
        os.killpg(demo.pid, signal.SIGHUP)
        assert demo.wait(60) == 0, demo.output()
    assert not list(temporary.iterdir())


def test_it_ends_by_itself_without_a_terminal_and_leaves_nothing(tmp_path):
    (tmp_path / "temporary").mkdir()
    arguments = ["demo", "--scenario", "asystole", "--seconds", "30", "--speed", "max"]
    status, output = finished(tmp_path, *arguments, env={"TMPDIR": str(tmp_path / "temporary")})
    assert status == 0, output
    assert "alarm raised" in output and "\x1b" not in output
    assert not list((tmp_path / "temporary").iterdir()) and not (tmp_path / "default-state").exists()


def test_in_a_terminal_it_draws_its_subscriber_line_works_and_ctrl_c_is_clean(tmp_path):
    Mosquitto(tmp_path)  # Skips where its clients are missing.
    screen, terminal = pty.openpty()
    shown = bytearray()

    def text():
        while select.select([screen], [], [], 0)[0]:
            shown.extend(os.read(screen, 65536))
        return shown.decode(errors="replace")

    browser = tmp_path / "browser"
    browser.write_text(f'#!/bin/sh\necho "$1" > {tmp_path / "opened"}\n')
    browser.chmod(0o700)
    environment = {"TERM": "xterm", "PYTHONUTF8": "1", "BROWSER": str(browser)}
    options = {"stdout": terminal, "stderr": terminal, "start_new_session": True, "env": environment}
    with started(tmp_path, "demo", "--speed", "3", **options) as demo:
        command = shlex.split(wait_until(lambda: re.search(r"mosquitto_sub .*'", text()))[0])
        with started(tmp_path, command=command) as subscriber:
            wait_until(lambda: text() and len(set(re.findall(r"v1/(.*)/risk", subscriber.output()))) == 4)
        wait_until(lambda: re.search(r"Heart \d+ bpm", text()) and re.search("[\u2801-\u28ff]", text()))
        assert wait_until(lambda: text() and (tmp_path / "opened").read_text().strip()) in text()

        port = int(command[command.index("-p") + 1])
        if sys.platform == "linux":  # There, a listener on every address would also take this one.
            socket.create_server(("127.0.0.2", port)).close()
        os.killpg(demo.pid, signal.SIGINT)
        wait_until(lambda: text() and demo.poll() is not None)
        assert (demo.returncode, "Traceback" in text()) == (0, False)
        with socket.socket() as probe:
            assert probe.connect_ex(("127.0.0.1", port)) != 0
    os.close(screen)
    os.close(terminal)


def test_a_flat_trace_looks_flat_and_a_gap_stays_blank():
    samples = np.r_[np.tile([0.0, 0.001], 20), np.full(40, np.nan)]
    assert draw_trace(samples, columns=4, rows=3, min_span=1.0) == ["⠀⠀⠀⠀", "⠶⠶⠀⠀", "⠀⠀⠀⠀"]
    assert draw_trace(np.array([0.0, 0, 0, 1, 0, 0, 0, 0]), columns=2, rows=1, min_span=0) == ["⣸⣀"]
