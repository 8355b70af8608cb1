"""A hub that is upgraded answers as it did."""

import csv
import gzip
import re
import subprocess

import httpx
import pytest

from tests.support.command import finished, started
from tests.support.mosquitto import wait_until
from tests.support.postgres import Postgres
from tests.support.released import RELEASED, copy_released, cut_to, released_json


@pytest.fixture(params=["sqlite", "postgres"])
def upgraded(request, tmp_path):
    """The options that open it, and what release 0.1.0 answered."""
    folder = copy_released(name := f"hub-{request.param}", tmp_path)
    if request.param == "sqlite":
        yield ["--state", folder], released_json(name)
        return
    with Postgres("fsync=off") as server:
        dump = gzip.decompress((folder / "dump.sql.gz").read_bytes())
        subprocess.run(
            ["psql", "-q", "-v", "ON_ERROR_STOP=1", url := server.new_database()], input=dump, check=True
        )
        yield ["--state", folder, "--database", url], released_json(name)


def rows(text):
    return list(csv.DictReader(text.removeprefix("\ufeff").splitlines()))


def test_history_alarms_accounts_and_keys_are_whole(tmp_path, broker, upgraded):
    options, released = upgraded
    answers = released["answers"]
    with started(tmp_path, "hub", *options, "--broker", broker.url, "--listen", "127.0.0.1:0") as hub:
        url = wait_until(lambda: re.search(r"http://[\d.:]+", hub.output()))[0]
        headers = {"Authorization": f"Bearer {released['token']}"}
        with httpx.Client(base_url=f"{url}/api/v1/", headers=headers, timeout=60, trust_env=False) as api:
            for name in ("vitals.csv", "risk.csv", "alarms.csv", "pressures.csv"):
                before, today = rows(answers[name]), rows(api.get(f"people/home-1/export/{name}").text)
                assert before and cut_to(today, before) == before
            assert cut_to(api.get("alarms/1").json(), answers["alarms/1"]) == answers["alarms/1"]
            device = {
                key: answers["people/home-1/device"][key] for key in ("status", "background", "commands")
            }
            assert cut_to(api.get("people/home-1/device").json(), device) == device
            assert (
                cut_to(api.get("audit").json()[-len(answers["audit"]) :], answers["audit"])
                == answers["audit"]
            )
            assert api.post("session", json={"name": "night", "password": "a long password"}).is_success

    assert finished(tmp_path, "hub", *options, "enrol", "home-2", "--out", tmp_path / "home-2")[0] == 0
    folder = options[1]
    assert (folder / "signing-key.pem").read_text() == (
        RELEASED / folder.name / "signing-key.pem"
    ).read_text()
    logins = (RELEASED / folder.name / "broker/passwords").read_text().splitlines()
    assert set(logins) < set((folder / "broker/passwords").read_text().splitlines())
