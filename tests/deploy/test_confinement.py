"""What each command asks of the kernel, seen by strace, so that native libraries and children count too."""

import fnmatch
import ipaddress
import json
import os
import pty
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest
import typer

from pulsegate.cli import build_app
from pulsegate.models.bundle import SHIPPED_DIR
from pulsegate.simulators.chips.bluetooth import PolarH10Strap
from pulsegate.simulators.radios.air import Air
from pulsegate.simulators.radios.rylr import EmulatedRylr
from tests.support.command import COMMAND, finished, started
from tests.support.lora import write_key
from tests.support.mosquitto import Mosquitto, Subscriber, free_port, wait_until
from tests.support.systemd import NotifySocket, unit_settings

pytestmark = pytest.mark.skipif(
    not all(map(shutil.which, ("strace", "systemd-analyze", "dbus-daemon"))),
    reason="strace, systemd or dbus-daemon is not installed",
)

STRAP = "A0:9E:1A:12:34:56"
RECORDING_COMMANDS = [
    "init --device bed-1 --broker {broker} --ecg serial",
    "analyze ecg.csv --rate 250 --kind ecg --report report.html",
    "score ecg.csv --rate 250 --kind ecg",
    "export ecg.csv ecg.edf --rate 250 --kind ecg",
    "replay ecg.edf --broker {broker} --device bed-1 --speed max --state state",
    "flush --state state --broker {broker}",
    "doctor --config gateway.toml",
    "exercise show --config gateway.toml",
    "demo --seconds 5 --speed max --no-browser",
    "bluetooth scan --seconds 1",
    "bluetooth pair {strap}",
    "live --seconds 2 --no-browser",
    "bluetooth forget {strap}",
]
LAB_COMMANDS = [
    "evaluate table.csv --model mabc-knn --target ill --folds 2 --no-baselines --jobs 1",
    "train table.csv --model eho-rbm --target ill --out bundle --jobs 1",
    "predict table.csv --bundle bundle --report reports.html",
    "graphs",
    "wrap beats.onnx --as beats --out wrapped",
    "papers .",
    "train-shipped . --out shipped --work work",
    "fine-tune ecg.csv --rate 250 --out tuned",
]
FLOWER_COMMANDS = [
    "federate local table.csv --model mabc-knn --target ill --sites 2",
    "federate keys keys north south",
    "federate coordinator --keys keys --listen 127.0.0.1:0 --out shared --wait 1",
    "federate site table.csv --key keys/sites/north.pem --coordinator {broker_address} --wait 1",
]
HUB_COMMANDS = [
    "hub init",
    "hub enrol home-01",
    "hub limits home-01 tachycardia_bpm=150",
    "hub profile home-01 age_years=70",
    "hub rollout --reset eho-rbm home-01",
    "hub show home-01",
    "hub export-reviewed reviewed home-01",
    "hub user nurse",
    "hub token script",
    "hub accounts",
    "hub login-link",
    "hub test-notification",
    "hub ingest",
    "hub backup hub.backup",
    "hub restore hub.backup",
    "hub revoke home-01",
    "hub delete home-01 --yes",
]
SERVICE_COMMANDS = ["run", "pressure", "symptom", "hub", "lora-bridge"]
EXPECTED_TO_FAIL = {
    "doctor",
    "papers",
    "train-shipped",
    "fine-tune",
    "hub test-notification",
    "hub ingest",
    "federate coordinator",
    "federate site",
}
"""They lack a sensor, the data to learn from, a notification target, PostgreSQL, sites and a coordinator."""

ONE_AFTER_ANOTHER = """
import json, sys
from pulsegate.cli import main
statuses = {}
for line in sys.argv[1:]:
    sys.argv = ["pulsegate", *line.split()]
    try:
        main()
    except SystemExit as ending:
        statuses[line] = ending.code
    except OSError as error:
        statuses[line] = repr(error)
print(json.dumps(statuses))
"""


def addresses(trace):
    found = re.findall(r'port=htons\((\d+)\)[^}]*?(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', trace)
    found = [(port, host.removeprefix("::ffff:")) for port, host in found]  # IPv4 on an IPv6 socket.
    return {(host, int(port)) for port, host in found} - {("0.0.0.0", 0)}  # A client's "any source".


def beyond_loopback(trace):
    """Addresses that were dialled or listened on, and any name look-up, even through a local resolver."""
    outside = {
        each for each in addresses(trace) if each[1] == 53 or not ipaddress.ip_address(each[0]).is_loopback
    }
    return outside | set(re.findall(r"/run/systemd/resolve/\S+", trace))


def allowed_calls(service):
    listing = subprocess.run(["systemd-analyze", "syscall-filter"], capture_output=True, text=True).stdout
    groups = {
        words[0]: words[1:]
        for words in map(str.split, re.sub("#.*", "", listing).removeprefix("@").split("\n@"))
        if words
    }

    def expand(name):
        return {call for part in groups[name[1:]] for call in expand(part)} if name[0] == "@" else {name}

    allowed = set()
    for line in unit_settings(service)["SystemCallFilter"]:
        named = {call for name in line.lstrip("~").split() for call in expand(name)}
        allowed = allowed - named if line.startswith("~") else allowed | named
    return allowed


@pytest.fixture
def broker(tmp_path, monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)  # The product must set it for itself.
    with Mosquitto(tmp_path) as broker:
        yield broker


@pytest.fixture
def strap(tmp_path, monkeypatch):
    from tests.support.bluez import Bluez  # Flower's environment has no D-Bus library.

    device = PolarH10Strap(lambda _: 0.0, lambda _: False)
    with Bluez(tmp_path, {STRAP: device}) as bluez:
        monkeypatch.setenv(*next(iter(bluez.environment.items())))
        yield device


def strace(folder, calls):
    return [
        "strace",
        "--follow-forks",
        "--seccomp-bpf",
        "-qq",
        f"--trace={calls}",
        f"--output={folder}/trace",
    ]


@contextmanager
def service(folder, name, broker, *arguments):
    """Runs while the block does, then stops it and holds all that it did against its unit."""
    with (
        NotifySocket(watchdog_s=4) as systemd,
        started(
            folder, *arguments, command=strace(folder, "all") + COMMAND, env=systemd.environment
        ) as tracer,
    ):
        children = Path(f"/proc/{tracer.pid}/task/{tracer.pid}/children")
        try:
            wait_until(lambda: "READY=1" in systemd.lines() or tracer.poll() is not None, 170)
            assert tracer.poll() is None, tracer.output()
            yield systemd
        finally:
            with suppress(FileNotFoundError):
                for pid in children.read_text().split():
                    os.kill(int(pid), signal.SIGTERM)
        assert tracer.wait(60) == 0, tracer.output()
    trace = (folder / "trace").read_text(errors="replace")
    assert ("127.0.0.1", broker.port) in addresses(trace)
    assert not beyond_loopback(trace)
    # SQLite calls fchown only when it runs as root.
    assert set(re.findall(r"^\d+ +(\w+)\(", trace, re.MULTILINE)) - allowed_calls(name) <= {"fchown"}
    families = set(re.findall(r"^\d+ +socket\((\w+)", trace, re.MULTILINE))
    assert families <= set(unit_settings(name)["RestrictAddressFamilies"][0].split())


def test_the_trace_shows_native_connections_and_tells_loopback_from_the_rest(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        subprocess.run(
            [*strace(tmp_path, "%network"), "bash", "-c", f"(: >/dev/tcp/127.0.0.1/{port})"], check=True
        )
    trace = (tmp_path / "trace").read_text()
    assert addresses(trace) == {("127.0.0.1", port)} and not beyond_loopback(trace)
    assert beyond_loopback(trace.replace("127.0.0.1", "192.0.2.1")) == {("192.0.2.1", port)}
    assert beyond_loopback(trace.replace(f"({port})", "(53)"))


def test_every_command_is_traced_here():
    def names(group, prefix=""):
        for name, command in getattr(group, "commands", {}).items():
            yield prefix + name
            yield from names(command, f"{prefix}{name} ")

    traced = [
        f"{line} "
        for line in (*RECORDING_COMMANDS, *LAB_COMMANDS, *FLOWER_COMMANDS, *HUB_COMMANDS, *SERVICE_COMMANDS)
    ]
    untraced = [
        name for name in names(typer.main.get_command(build_app())) if not fnmatch.filter(traced, f"{name} *")
    ]
    assert not untraced


@pytest.mark.parametrize(
    "lines",
    [RECORDING_COMMANDS, LAB_COMMANDS, HUB_COMMANDS, pytest.param(FLOWER_COMMANDS, marks=pytest.mark.flower)],
    ids=["recordings", "lab", "hub", "flower"],
)
def test_no_command_reaches_beyond_loopback(tmp_path, broker, lines, request):
    if lines is RECORDING_COMMANDS:
        request.getfixturevalue("strap")
    time_s = np.arange(0, 20, 1 / 250)
    np.savetxt(tmp_path / "ecg.csv", np.exp(-(((time_s % 0.8 - 0.4) / 0.015) ** 2)), "%.4f")
    (tmp_path / "ecg.reference.csv").write_text("time_s\n0.4\n1.2\n")
    shutil.copy(SHIPPED_DIR / "mfo-tcnn/beats.onnx", tmp_path)
    values = np.random.default_rng(0).normal(size=(90, 3))
    table = np.column_stack([values, values.sum(axis=1) > 0])
    np.savetxt(tmp_path / "table.csv", table, "%g", ",", header="a,b,c,ill", comments="")
    (tmp_path / "hub.toml").write_text(f'[mqtt]\nurl = "{broker.url}"\n')
    (tmp_path / "typed").write_text("a long enough password\n")

    command = [*strace(tmp_path, "%network"), sys.executable, "-c", ONE_AFTER_ANOTHER]
    with (tmp_path / "typed").open() as typed:
        arguments = [
            line.format(broker=broker.url, broker_address=f"127.0.0.1:{broker.port}", strap=STRAP)
            for line in lines
        ]
        hub_config = {"PULSEGATE_HUB_CONFIG": "hub.toml"}
        _, output = finished(tmp_path, *arguments, command=command, cwd=tmp_path, stdin=typed, env=hub_config)
    statuses = json.loads(output.splitlines()[-1])
    assert all(line.startswith(tuple(EXPECTED_TO_FAIL)) for line in arguments if statuses[line]), output
    assert not beyond_loopback((tmp_path / "trace").read_text())


def test_the_gateway_stays_inside_its_sandbox(tmp_path, broker):
    arduino, port = pty.openpty()
    config = tmp_path / "gateway.toml"
    config.write_text(
        f'device = "bed-1"\nstate_dir = "state"\n[mqtt]\nurl = "{broker.url}"\n'
        f'[sensors.ecg]\ntype = "serial"\nport = "{os.ttyname(port)}"\n'
    )
    with (
        os.fdopen(arduino, "wb", 0) as cable,
        os.fdopen(port, "rb"),
        Subscriber(broker.config) as heard,
        service(tmp_path, "pulsegate", broker, "run", "--config", config) as systemd,
    ):
        heard.wait_for("risk")
        assert "WATCHDOG=1" not in systemd.lines(), "it is fed only while samples flow"
        wait_until(lambda: cable.write(b"340\n341\n342\n341\n340\n") and "WATCHDOG=1" in systemd.lines())
        (typing := tmp_path / "typing").mkdir()
        command = strace(typing, "%network") + COMMAND
        assert finished(typing, "pressure", "200/125", "--config", config, command=command)[0] == 0
        assert not beyond_loopback((typing / "trace").read_text())
        heard.wait_for("alarm", kind="pressure_severe")
        assert finished(typing, "symptom", "dizzy", "--config", config, command=command)[0] == 0
        assert not beyond_loopback((typing / "trace").read_text())
        wait_until(lambda: [strip for strip in heard.on("strip") if strip["symptom"]])


def test_a_gateway_on_bluetooth_stays_inside_its_sandbox_and_alive_without_its_strap(tmp_path, broker, strap):
    (config := tmp_path / "gateway.toml").write_text(
        f'device = "bed-1"\nstate_dir = "state"\n[mqtt]\nurl = "{broker.url}"\n'
        f'[sensors.ecg]\ntype = "polar-h10"\naddress = "{STRAP}"\n'
    )
    strap.in_reach = False
    with service(tmp_path, "pulsegate", broker, "run", "--config", config) as systemd:
        wait_until(lambda: "WATCHDOG=1" in systemd.lines())
        strap.in_reach = True
        wait_until(lambda: strap.DATA in strap.subscribed)


def test_the_hub_stays_inside_its_sandbox(tmp_path, broker, database_url):
    # Flower's environment has no hub.
    from pulsegate.hub.store.database import Database, read_counters
    from tests.support.speaker import Speaker

    def is_stored():
        link.connection.publish(*Speaker("home-1", time.time).risk(0))
        with database.read() as connection:
            return read_counters(connection).get("stored")

    port, url = free_port(), database_url or f"sqlite:///{tmp_path}/hub.db"
    options = ["--broker", broker.url, "--listen", f"127.0.0.1:{port}", "--database", url]
    with (
        service(tmp_path, "pulsegate-hub", broker, "hub", *options),
        Subscriber(broker.config, "nothing") as link,
        Database(url) as database,
    ):
        wait_until(is_stored, 170)
        with socket.create_connection(("127.0.0.1", port)) as browser:
            browser.sendall(b"GET / HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n")
            assert b" 200 " in browser.recv(100)


def test_the_bridge_stays_inside_its_sandbox(tmp_path, broker):
    with EmulatedRylr(Air()) as modem:
        (config := tmp_path / "bridge.toml").write_text(
            f'[radio]\nradio = "rylr998"\nregion = "EU868"\nport = "{modem.port}"\n'
            f'[mqtt]\nurl = "{broker.url}"\n[devices]\npi1 = "{write_key(tmp_path)}"\n'
        )
        with service(tmp_path, "pulsegate-bridge", broker, "lora-bridge", "--config", config):
            wait_until(lambda: "New client connected" in broker.log_file.read_text())


def test_onnxruntime_starts_no_pool_and_keeps_no_telemetry(tmp_path):
    program = """
import os
from pulsegate.gateway.monitor import load_models
first = load_models()
threads = os.listdir("/proc/self/task")
second = load_models()
assert os.listdir("/proc/self/task") == threads and os.environ["ORT_DISABLE_TELEMETRY"] == "1"
"""
    subprocess.run([sys.executable, "-c", program], env={"HOME": str(tmp_path)}, cwd=tmp_path, check=True)
    assert not list(tmp_path.iterdir())
