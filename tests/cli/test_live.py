import math
import os
import re
import shutil
import signal
from contextlib import closing
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect, sync_playwright

from pulsegate.cli.live.reports import ReportingRecorder
from pulsegate.cli.live.wearers import ask_for_name, folder_of, running_state_dir
from pulsegate.common.errors import InputError
from pulsegate.gateway.config import Config
from pulsegate.gateway.service import open_gateway
from pulsegate.gateway.timeline import ReplayTimeline
from pulsegate.sensors.config import Ad8232Config, SensorsConfig
from pulsegate.sensors.typed_pressure import TypedPressures
from pulsegate.simulators.chips.bluetooth import PolarH10Strap
from pulsegate.simulators.chips.serial import arduino_lines
from pulsegate.simulators.patient import VirtualPatient
from pulsegate.simulators.rig import open_simulated
from pulsegate.simulators.scenarios import Phase, Scenario
from pulsegate.simulators.subjects import PatientSubject
from tests.support.arduino import Arduino
from tests.support.bluez import Bluez
from tests.support.command import finished, started
from tests.support.hub import Phone
from tests.support.mosquitto import Subscriber, wait_until


def wearer(*phases):
    return PatientSubject(VirtualPatient(Scenario(phases)))


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
def test_from_a_board_on_the_desk_to_a_trace_advice_and_a_report(tmp_path):
    person, is_off = wearer(Phase()), [True]
    lines = arduino_lines(person.ecg_v, lambda _: is_off[0], bits=12, reference_v=3.3)
    stamped = ((at_s, line if line[:1] == b"!" else b"%d,%b" % (1000 * at_s, line)) for at_s, line in lines)
    with (
        Arduino(stamped, 57600) as board,
        started(tmp_path, "live", "--port", board.port, "--no-browser") as process,
        sync_playwright() as playwright,
    ):
        wait_until(lambda: re.search(r"http://\S+/live\n", process.output()))
        page, faults = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(), []
        page.on("pageerror", faults.append)
        page.goto(re.search(r"http://\S+", process.output())[0])
        expect(page.get_by_text("Press all three")).to_be_visible(timeout=60_000)
        expect(page.get_by_role("img", name="three electrodes")).to_be_visible()
        is_off[0] = False
        expect(page.get_by_text("A good trace")).to_be_visible(timeout=60_000)
        expect(page.get_by_text("value 2 of 2, as 12-bit")).to_be_visible(timeout=60_000)
        assert page.locator(".trace").count() and not faults

        status, output = finished(tmp_path, "live", "--port", board.port)
        assert status == 2 and "running in" in output
        process.send_signal(signal.SIGINT)
        assert process.wait(90) == 0
    (report,) = tmp_path.glob("default-state/pulsegate/live/reports/*.html")
    assert "at 57600 baud" in process.output() and f"The report is in {report}" in process.output()


def test_an_arrest_reaches_the_phone_and_the_given_broker(tmp_path, broker):
    person = wearer(Phase(rhythm="vf"))
    with (
        Arduino(arduino_lines(person.ecg_v, person.leads_off)) as board,
        Phone() as phone,
        Subscriber(broker.config) as heard,
    ):
        options = (
            "--notify",
            phone.url,
            "--broker",
            broker.url,
            "--state",
            tmp_path / "state",
            "--seconds",
            14,
        )
        status, output = finished(tmp_path, "live", "--port", board.port, "--no-browser", *options)
    assert status == 0, output
    assert heard.on("alarm")[0]["kind"] == "vt_vf" and heard.on("risk")[0]["source"] == "live"
    assert len(phone.titles) == 1 and "high" in phone.titles[0].lower()
    assert len(list(tmp_path.glob("state/recordings/*"))) == len(list(tmp_path.glob("state/reports/*"))) == 1


@pytest.mark.skipif(not shutil.which("dbus-daemon"), reason="dbus-daemon is not installed")
def test_a_paired_strap_needs_no_option(tmp_path):
    person, address = wearer(Phase()), "A0:9E:1A:12:34:56"
    with Bluez(tmp_path, {address: PolarH10Strap(person.skin_mv, person.leads_off)}) as bluez:
        assert finished(tmp_path, "bluetooth", "pair", address, env=bluez.environment)[0] == 0
        status, output = finished(tmp_path, "live", "--no-browser", "--seconds", 16, env=bluez.environment)
    assert status == 0 and re.search(r" s  low\b", output) and "The report is in" in output


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--port", "/dev/absent"], "No serial device answers at /dev/absent"),
        (["--port", "/dev/absent", "--notify", "phone"], "--notify is no URL"),
        (["--seconds", "0"], "bad --seconds"),
        (["--person", "../anna"], "bad name"),
        (["--person", "anna", "--state", "here"], "Give one of them"),
    ],
)
def test_a_mistake_is_named_before_anything_starts(tmp_path, options, message):
    status, output = finished(tmp_path, "live", *options)
    assert status == 2 and message in output and "Traceback" not in output


def test_each_morning_and_the_end_leave_a_report_of_the_time_since(tmp_path):
    start, said = datetime.fromisoformat("2026-03-01T06:59:00").astimezone(), []
    sensors, signal_s = SensorsConfig(ecg=Ad8232Config()), lambda: 0
    recorder = ReportingRecorder(tmp_path, said.append, lambda: start + timedelta(seconds=signal_s()))
    story = Scenario((Phase(), Phase(start_s=20, rhythm="asystole"), Phase(start_s=30)))
    source = open_simulated(story, speed=math.inf, seconds=100, config=sensors)
    config = Config(device="desk", state_dir=tmp_path)
    with open_gateway(config, source.signals, "live", ReplayTimeline(start), [recorder]) as gateway:
        signal_s = lambda: gateway.daemon.signal_s  # noqa: E731
        gateway.daemon.run(source)
    recorder.write_last_report()
    morning, end = sorted((tmp_path / "reports").iterdir())
    assert morning.name.startswith("2026-03-01-0700") and end.name == "2026-03-01-070040.html"
    assert ["asystole" in summary.lower() for summary in said] == [True, False]


@pytest.fixture
def terminal():
    keyboard, stdin = os.openpty()
    with os.fdopen(keyboard, "wb", buffering=0) as keys, os.fdopen(stdin) as typed:
        yield keys, typed


def test_a_second_person_gets_their_own_history_and_a_report_with_symptoms_in_local_time(tmp_path, terminal):
    (first := tmp_path / "default-state/pulsegate/live").mkdir(parents=True)
    person, (keys, stdin), zone = wearer(Phase()), terminal, "Asia/Kolkata"
    keys.write(b"Ben\n")
    with (
        Arduino(arduino_lines(person.ecg_v, person.leads_off)) as board,
        started(
            tmp_path, "live", "--port", board.port, "--no-browser", stdin=stdin, env={"TZ": zone}
        ) as live,
    ):
        wait_until(lambda: re.search(r" s  low\b", live.output()))
        assert finished(tmp_path, "pressure", "121/79")[0] == 0
        assert finished(tmp_path, "symptom", "<i>dizzy")[0] == 0
        wait_until(lambda: "symptom marked: <i>dizzy" in live.output())
        felt_at = datetime.now(ZoneInfo(zone))
        live.send_signal(signal.SIGINT)
        assert live.wait(90) == 0
    assert re.search(r"/people/live-\S+-ben/live", live.output()) and not list(first.iterdir())
    (report,) = first.parent.glob("live-ben/reports/*.html")
    shown = re.search(r"Symptom at \d+ \w+ (\d+):(\d+):\d+</b>: &lt;i&gt;dizzy", page := report.read_text())
    assert (60 * (felt_at.hour - int(shown[1])) + felt_at.minute - int(shown[2])) % 1440 <= 1
    assert "<h2>Symptoms</h2>" in page and "clock time in IST" in page


def test_the_wearer_is_asked_for_only_where_there_is_a_history_and_never_for_long(
    tmp_path, monkeypatch, terminal, capsys
):
    keys, stdin = terminal
    monkeypatch.setenv("STATE_DIRECTORY", str(tmp_path))
    monkeypatch.setattr("sys.stdin", stdin)
    assert ask_for_name() == "" and not capsys.readouterr().out
    folder_of("anna").mkdir()
    assert ask_for_name(wait_s=0) == "" and "(anna, or a new one)" in capsys.readouterr().out
    keys.write(b"\nMary Ann\n")
    assert [ask_for_name(), ask_for_name()] == ["", "mary-ann"]


def test_what_is_typed_in_never_goes_to_a_guessed_person(tmp_path, monkeypatch):
    monkeypatch.setenv("STATE_DIRECTORY", str(tmp_path))
    with closing(TypedPressures(folder_of(""))):
        assert running_state_dir() == tmp_path / "live"
        with closing(TypedPressures(folder_of("ben"))):
            with pytest.raises(InputError, match="live-ben"):
                running_state_dir()
            with closing(TypedPressures(tmp_path)):
                assert running_state_dir() == tmp_path
