"""The Compose file against the rest of the project. No container is started."""

import re
import tomllib

import yaml

from pulsegate.hub.config import load_config
from tests.support.systemd import DEPLOY_DIR

FOLDER = DEPLOY_DIR / "compose"
COMPOSE = yaml.safe_load((FOLDER / "compose.yaml").read_text())


def mounts(service):
    return {entry.split(":")[1]: entry.split(":")[0] for entry in COMPOSE["services"][service]["volumes"]}


def test_the_hub_accepts_its_config_and_listens_on_loopback(tmp_path):
    text = re.sub(r"\$\{.*?\}", "hub.example.org", COMPOSE["configs"]["hub"]["content"])
    (tmp_path / "hub.toml").write_text(text)
    config = load_config(tmp_path / "hub.toml", None, None, None)
    assert config.address.is_loopback and config.enrol.broker_url == "mqtts://hub.example.org:8883"


def test_the_broker_gets_every_file_that_its_config_names():
    named = re.findall(r"^\w+ (/\S+)", (DEPLOY_DIR / "mosquitto/pulsegate.conf").read_text(), re.MULTILINE)
    assert len(named) == 4
    assert all(any(path.startswith(target) for target in mounts("broker")) for path in named)
    assert mounts("broker")["/etc/mosquitto/pulsegate"] == mounts("hub")["/var/lib/pulsegate-hub/broker"]


def test_each_mount_has_a_source():
    for source in (source for service in COMPOSE["services"] for source in mounts(service).values()):
        assert source in COMPOSE["volumes"] or "certificates/" in source or (FOLDER / source).is_file()


def test_the_image_and_the_installer_take_every_package():
    project = tomllib.loads((DEPLOY_DIR.parent / "pyproject.toml").read_text())
    packages = set(project["tool"]["setuptools"]["package-dir"].values()) | {"requirements"}
    assert packages <= set((FOLDER / "Dockerfile.dockerignore").read_text().replace("!", "").split())
    assert packages <= set(re.search(r"sources=\((.*)\)", (DEPLOY_DIR / "install.sh").read_text())[1].split())
