"""Wrote the files in this folder. It runs only in a checkout of release 0.1.0, from that checkout's root:

PYTHONPATH=. .venv/bin/python PATH/write.py OUT sqlite    # and again with postgres
"""

import gzip
import json
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack
from pathlib import Path

import httpx

from pulsegate.gateway.service import run_service
from pulsegate.sensors.chunks import Pressure, Tick
from pulsegate.simulators.patient import VirtualPatient
from pulsegate.simulators.radios.air import Air
from pulsegate.simulators.radios.rylr import EmulatedRylr
from pulsegate.simulators.rig import SimulatedSource
from pulsegate.simulators.scenarios import Phase, Scenario
from pulsegate.simulators.subjects import PatientSubject
from tests.support import bundles, tables
from tests.support.command import COMMAND, started
from tests.support.lora import write_key
from tests.support.mosquitto import Mosquitto, Subscriber, wait_until
from tests.support.postgres import Postgres

URL, PORT = "mqtt://127.0.0.1:1883", "/dev/serial0"
STORY = Scenario(
    (
        Phase(),
        Phase(start_s=20, rhythm="vt", rate_bpm=175),
        Phase(start_s=32),
        Phase(start_s=105, rhythm="asystole"),
    )
)
GATEWAY = """version = 1
device = "home-1"
state_dir = "state"
rules_file = "rules.toml"

[mqtt]
url = "{url}"

[control]
{hub_key}

[lora]
radio = "rylr998"
region = "EU868"
port = "{port}"
key_file = "lora.key"

[journal]
max_megabytes = 200

[recording]
max_megabytes = 100

[sensors]
realtime = false

[sensors.ecg]
type = "ad8232"

[sensors.pulse]
type = "max30102"

[limits]
bradycardia_bpm = 40
tachycardia_bpm = 140
spo2_severe_percent = 90

[profile]
age_years = 67
"""
RULES = """format_version = 1

[[rule]]
condition = "pressure_far_over_limit"
severity = "high"
at_least = 2
of_last = 4
when = [{ value = "systolic_mmhg", minus = "systolic_high_mmhg", above = [20, 30] }]
"""
BRIDGE = """state_dir = "state"

[radio]
radio = "rylr998"
region = "EU868"
port = "{port}"

[mqtt]
url = "{url}"

[devices]
home-1 = "lora.key"
"""


def pulsegate(*arguments, **options):
    return subprocess.check_output([*COMMAND, *map(str, arguments)], text=True, **options)


def save(path, value):
    path.write_bytes(gzip.compress(json.dumps(value).encode(), mtime=0))


def live_the_story(work, stack, database):
    """VT while the hub listens. Then the broker and the bridge die, and three high alarms stay open."""
    gateway, bridge, air = work / "gateway", work / "bridge", Air()
    broker = stack.enter_context(Mosquitto(work))
    options = [
        "--state",
        work / "hub",
        "--broker",
        broker.url,
        *(["--database", database] if database else []),
    ]

    def hub(*words, **more):
        return pulsegate("hub", *options, *words, **more)

    hub("enrol", "home-1", "--out", work / "enrolled")
    hub("user", "night", "--role", "carer", input="a long password\n")
    token = hub("token", "analysis", "--role", "admin").strip()
    server = stack.enter_context(started(work, "hub", *options, "--listen", "127.0.0.1:0"))
    url = wait_until(lambda: re.search(r"http://[\d.:]+", server.output()))[0]
    api = httpx.Client(
        base_url=f"{url}/api/v1/", headers={"Authorization": f"Bearer {token}"}, trust_env=False
    )

    hub_key = re.search(r'hub_key = ".*?"', (work / "enrolled/gateway.toml").read_text())[0]
    for folder, config in ((gateway, GATEWAY), (bridge, BRIDGE)):
        folder.mkdir()
        write_key(folder)
        (folder / f"{folder.name}.toml").write_text(config.format(url=URL, port=PORT, hub_key=hub_key))
        port = stack.enter_context(EmulatedRylr(air)).port
        reached = broker.url if folder == gateway else Mosquitto(work).url  # The bridge's never starts.
        (folder / "now.toml").write_text(config.format(url=reached, port=port, hub_key=hub_key))
    (gateway / "rules.toml").write_text(RULES)
    receiver = stack.enter_context(started(work, "lora-bridge", "--config", bridge / "now.toml"))

    (work / "bundle").mkdir()
    for name, content in bundles.shipped("eho-rbm", version="rolled-out").items():
        (work / "bundle" / name).write_bytes(content)
    hub("limits", "home-1", "heart_rate_high_bpm=130")
    hub("profile", "home-1", "sex=female", "smoker=no")
    hub("rollout", work / "bundle", "home-1")

    def acknowledge():
        first = api.get("alarms").json()
        first = (first["alarms"] if isinstance(first, dict) else first)[-1]
        api.post(
            f"alarms/{first['id']}/acknowledge", json={"note": "Rang her; she is well"}
        ).raise_for_status()

    class Sensors(SimulatedSource):
        def __iter__(self):
            for chunk in super().__iter__():
                yield chunk
                match round(chunk.time_s, 3) if isinstance(chunk, Tick) else None:
                    case 10:
                        yield Pressure(10, 128, 82)
                    case 60:
                        threading.Thread(target=acknowledge).start()
                    case 70:
                        broker.kill()
                    case 75:
                        yield Pressure(75, 195, 110)
                    case 104:
                        receiver.terminate()
            signal.raise_signal(signal.SIGTERM)
            yield Tick(125.1)

    subject = PatientSubject(VirtualPatient(STORY))
    run_service(gateway / "now.toml", lambda sensors, _: Sensors(sensors, subject, speed=1, seconds=125))

    exports = [f"{table}.csv" for table in ("vitals", "risk", "alarms", "pressures")]
    answers = {name: api.get(f"people/home-1/export/{name}").text for name in exports}
    paths = ["alarms/1", "people/home-1/device", "audit"]
    answers |= {path: api.get(path).raise_for_status().json() for path in paths}
    server.terminate()
    server.wait()
    return {"token": token, "answers": answers}


def keep_the_device(work, out, stack):
    for name in ("gateway", "bridge"):
        shutil.copytree(work / name, out / name, ignore=shutil.ignore_patterns("now.toml", "*.fifo"))
    broker = stack.enter_context(Mosquitto(work))
    heard = stack.enter_context(Subscriber(broker.config))
    pulsegate("flush", "--state", work / "gateway/state", "--broker", broker.url)
    config = (work / "bridge/bridge.toml").read_text().replace(URL, broker.url)
    (work / "bridge/now.toml").write_text(config.replace(PORT, stack.enter_context(EmulatedRylr(Air())).port))
    stack.enter_context(started(work, "lora-bridge", "--config", work / "bridge/now.toml"))
    heard.wait_for("lora")
    threading.Event().wait(3)
    save(
        out / "undelivered.json.gz",
        {leaf: heard.on(leaf) for leaf in ("risk", "vitals", "alarm", "strip", "lora")},
    )


def keep_the_rest(work, out):
    shutil.copytree("models/bundles", out / "bundles", ignore=shutil.ignore_patterns("background"))
    tables.patients().to_csv(work / "patients.csv", index=False)
    pulsegate("train", work / "patients.csv", "--model", "eho-rbm", "--out", out / "bundles/table")
    tables.patients(12, seed=1).to_csv(out / "patients.csv", index=False)
    (out / "scores.csv").write_text(
        pulsegate("predict", out / "patients.csv", "--bundle", out / "bundles/table")
    )

    (configs := out / "configs").mkdir()
    every_sensor = ["--pulse", "analog", "--pressure", "mpx5050", "--adc", "mcp3208", "--ultrasonic"]
    pulsegate("init", configs / "init.toml", "--device", "bed-1", *every_sensor)
    shutil.copy(work / "enrolled/gateway.toml", configs / "enrolled.toml")
    for name in ("gateway", "hub"):
        template = Path(f"deploy/config/{name}.toml").read_text()
        installed = template.replace("@DEVICE@", "bed-1").replace("@HOST@", "hub.example")
        (configs / f"installed-{name}.toml").write_text(installed)


def main(out, engine):
    with ExitStack() as stack:
        work = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        database = stack.enter_context(Postgres()).new_database() if engine == "postgres" else None
        expected = live_the_story(work, stack, database)
        shutil.copytree(work / "hub", hub := out / f"hub-{engine}")
        save(out / f"hub-{engine}.json.gz", expected)
        if database:
            dump = subprocess.check_output(["pg_dump", "--no-owner", database])
            (hub / "dump.sql.gz").write_bytes(gzip.compress(dump, mtime=0))
        else:
            keep_the_device(work, out, stack)
            keep_the_rest(work, out)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
