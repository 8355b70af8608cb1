"""The installer on a scratch root. Users, owners and modes are real; apt, pip and systemctl are recorded."""

import os
import shutil
import stat
import subprocess
import tempfile
from pathlib import Path

import pytest

from pulsegate.gateway.config import load_config
from tests.support.systemd import DEPLOY_DIR

pytestmark = pytest.mark.skipif(
    os.geteuid() != 0 or not shutil.which("systemd-sysusers"), reason="the installer needs root and systemd"
)

RECORD = '#!/bin/bash\necho "${0##*/} $*" >>"$PULSEGATE_ROOT/calls"\n'
PROGRAMS = {
    "apt-get": "",
    "raspi-config": "",
    "journalctl": "",
    "dpkg": 'echo "${ARCHITECTURE:-arm64}"',
    "systemctl": "[[ $1 != *start || ! -e $PULSEGATE_ROOT/opt/pulsegate/current/deploy/broken ]]",
    "python3": """
        [[ $2 == venv ]] && mkdir -p "$3/bin" && cp "$0" "$3/bin/python" && cp "$0" "$3/bin/pulsegate"
        [[ $1 == hub ]] && touch "$STATE_DIRECTORY/$2"
        [[ $2 != pip || -z $PIP_FAILS ]]
    """,
}


class Machine:
    def __init__(self, folder):
        self.root, self.source, self._programs = folder / "root", folder / "source", folder / "root/usr/bin"
        self._programs.mkdir(parents=True)
        for name, body in PROGRAMS.items():
            (self._programs / name).write_text(RECORD + body)
            (self._programs / name).chmod(0o755)
        (self.root / "etc").mkdir()
        (self.root / "etc/passwd").write_text("mosquitto:x:900:900::/:/usr/sbin/nologin\n")
        (self.root / "calls").touch()
        (self.root / "calls").chmod(0o666)
        shutil.copytree(DEPLOY_DIR, self.source / "deploy")
        folders = "analysis cli common gateway hub models pulsegate recordings sensors simulators"
        for name in [*folders.split(), "requirements"]:
            (self.source / name).mkdir()
        for name in ("pyproject.toml", "README.md", "LICENSE", "gateway/daemon.py"):
            (self.source / name).touch()

    def install(self, *arguments, status=0, **environment):
        (self.root / "calls").write_text("")
        environment |= {"PULSEGATE_ROOT": str(self.root), "PATH": f"{self._programs}:/usr/bin:/bin"}
        command = [self.source / "deploy/install.sh", *arguments]
        result = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert result.returncode == status, result.stderr
        return result.stderr

    @property
    def calls(self):
        return (self.root / "calls").read_text()

    @property
    def release(self):
        return (self.root / "opt/pulsegate/current").resolve(strict=True)

    def files(self, *folders):
        paths = [path for folder in folders for path in (self.root / folder).rglob("*") if path.is_file()]
        return {path: (path.read_bytes(), path.stat().st_mode, path.stat().st_uid) for path in paths}

    def access(self, path):
        """Owner, group and mode, by this machine's own names."""
        found = (self.root / path).stat()
        user, group = (
            {
                int(line.split(":")[2]): line.split(":")[0]
                for line in (self.root / table).read_text().splitlines()
            }
            for table in ("etc/passwd", "etc/group")
        )
        return user.get(found.st_uid, "root"), group.get(found.st_gid, "root"), stat.S_IMODE(found.st_mode)


@pytest.fixture
def machine():
    with tempfile.TemporaryDirectory() as folder:  # Unlike in tmp_path, the hub's user can get in.
        Path(folder).chmod(0o755)
        yield Machine(Path(folder))


@pytest.fixture
def enrolment(tmp_path):
    for name, text in {
        "gateway.toml": '\ufeffdevice = "home-01"\n',
        "password": "secret",
        "ca.crt": "ca",
    }.items():
        (tmp_path / name).write_text(text)
    return tmp_path


def test_a_fresh_image_gets_a_running_gateway_and_a_local_broker(machine):
    machine.install()
    config = load_config(machine.root / "etc/pulsegate/gateway.toml")
    assert config.sensors.signals == {"ecg"} and config.mqtt.address.is_loopback
    for call in (
        "gcc bluez mosquitto",
        "do_spi 0",
        "do_i2c 0",
        "requirements/pi.txt",
        "requirements/bluetooth.txt",
        "enable pulsegate\n",
        "start pulsegate\n",
    ):
        assert call in machine.calls
    assert machine.access("var/lib/pulsegate") == ("pulsegate", "pulsegate", 0o700)
    assert machine.access("etc/pulsegate/gateway.toml") == ("root", "pulsegate", 0o640)
    assert (machine.root / "etc/pulsegate/password").exists()
    assert (
        "Type=notify"
        in (machine.root / "etc/systemd/system/pulsegate.service.d/00-pulsegate.conf").read_text()
    )


def test_a_second_run_builds_nothing_and_keeps_edits(machine, enrolment):
    machine.install("gateway", "--config-from", enrolment)
    assert "mosquitto" not in machine.calls
    assert machine.access("etc/pulsegate/password")[::2] == ("root", 0o600)
    (machine.root / "etc/pulsegate/gateway.toml").write_text("edited")
    before = machine.files("etc", "opt", "var")
    machine.install("gateway", "--config-from", enrolment)
    assert "pip" not in machine.calls
    assert machine.files("etc", "opt", "var") == before


def test_enrolling_later_replaces_the_config_and_keeps_a_copy(machine, enrolment):
    machine.install()
    machine.install("--config-from", enrolment)
    config = load_config(machine.root / "etc/pulsegate/gateway.toml")
    assert (config.device, config.state_dir) == ("home-01", Path("/var/lib/pulsegate"))
    assert "127.0.0.1" in (machine.root / "etc/pulsegate/gateway.toml.~1~").read_text()


def test_an_upgrade_changes_the_release_but_neither_config_nor_data(machine):
    machine.install()
    (machine.root / "var/lib/pulsegate/journal.db").write_text("messages")
    before, releases = machine.files("etc/pulsegate", "var"), [machine.release]
    for version in "23":
        (machine.source / "gateway/daemon.py").write_text(version)
        machine.install()
        releases.append(machine.release)
    assert "restart pulsegate\n" in machine.calls
    assert machine.files("etc/pulsegate", "var") == before
    assert [release.exists() for release in releases] == [False, True, True]


def test_an_upgrade_that_does_not_build_or_start_leaves_the_old_release_running(machine):
    machine.install()
    release = machine.release
    (machine.source / "deploy/broken").touch()
    machine.install(status=1, PIP_FAILS="yes")
    assert machine.release == release and "restart" not in machine.calls
    assert "the earlier one is running again" in machine.install(status=1)
    assert machine.release == release and machine.calls.endswith("restart pulsegate\n")


def test_the_hub_gets_certificates_a_broker_and_a_user_of_its_own(machine):
    machine.install("hub", "--host", "hub.example.org")
    assert "mqtts://hub.example.org:8883" in (machine.root / "etc/pulsegate-hub/hub.toml").read_text()
    assert machine.access("var/lib/pulsegate-hub/init")[0] == "pulsegate-hub"
    assert machine.access("etc/mosquitto/certs/pulsegate.key")[::2] == ("mosquitto", 0o600)
    assert machine.access("etc/pulsegate-hub/certificates/ca.key")[::2] == ("root", 0o600)
    assert (
        "hub.txt" in machine.calls and "pi.txt" not in machine.calls and "raspi-config" not in machine.calls
    )
    authority = (machine.root / "etc/pulsegate-hub/ca.crt").read_text()
    machine.install("hub", "--host", "hub.example.org")
    assert (machine.root / "etc/pulsegate-hub/ca.crt").read_text() == authority
    machine.install("hub")
    assert "restart pulsegate-hub" in machine.calls and "restart mosquitto" not in machine.calls


def test_uninstalling_keeps_config_data_and_the_other_role(machine, enrolment):
    machine.install("hub", "--host", "192.0.2.1")
    machine.install("gateway", "--config-from", enrolment)
    assert "hub.txt" in machine.calls and "pi.txt" in machine.calls
    kept = machine.files("etc/pulsegate", "etc/pulsegate-hub", "var")
    machine.install("gateway", "--uninstall")
    assert "disable --now pulsegate.service" in machine.calls and machine.release.exists()
    for _ in range(2):
        machine.install("hub", "--uninstall")
    assert not machine.files("opt", "usr/local", "etc/systemd", "etc/mosquitto/conf.d")
    assert machine.files("etc/pulsegate", "etc/pulsegate-hub", "var") == kept


@pytest.mark.parametrize(
    ("arguments", "environment", "cause"),
    [
        ([], {"ARCHITECTURE": "armhf"}, "onnxruntime has no 32-bit build"),
        (["hub"], {}, "needs --host"),
        (["hub", "--host", "a.example.org:8883"], {}, "with no port"),
        (["hub", "--host"], {}, "--host needs a value"),
        (["bridge"], {}, "needs --config-from"),
        (["--config-from", "/nowhere"], {}, "holds no gateway.toml"),
        (["--hub"], {}, "unknown argument"),
    ],
)
def test_a_refusal_names_its_cause_and_changes_nothing(machine, arguments, environment, cause):
    before = machine.files("etc", "opt", "var")
    assert cause in machine.install(*arguments, status=2, **environment)
    assert machine.files("etc", "opt", "var") == before and "apt-get" not in machine.calls


@pytest.mark.skipif(not shutil.which("shellcheck"), reason="shellcheck is not installed")
def test_the_scripts_pass_shellcheck():
    scripts = [
        *DEPLOY_DIR.rglob("*.sh"),
        DEPLOY_DIR / "pulsegate-hub",
        DEPLOY_DIR.parent / "requirements/renew",
    ]
    result = subprocess.run(["shellcheck", *scripts], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
