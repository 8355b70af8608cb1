"""The daemon in real time: four sensors, the sampler, the journal, and MQTT to a real Mosquitto."""

import os
import socket
import statistics
import subprocess
import sys
import time
from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from benchmarks.footprint.metered_board import TAPE_HZ, mapped_floats
from benchmarks.processes import children, cpu_s, memory_mib, pss_alone_mib
from pulsegate.gateway.protocol.signing import create_signing_key, public_key_text
from pulsegate.simulators.patient import VirtualPatient
from pulsegate.simulators.subjects import PatientSubject
from tests.support.mosquitto import Mosquitto, Subscriber

ROOT = Path(__file__).parents[2]
SETTLE_S = 12.0
CONFIG = """
device = "bench"
state_dir = "state"
[mqtt]
url = "{url}"
[control]
hub_key = "{hub_key}"
[profile]
age_years = 61
sex = "male"
[sensors.ecg]
type = "ad8232"
[sensors.pulse]
type = "max30102"
[sensors.pressure]
type = "serial"
[sensors.ultrasonic]
"""


class Footprint(NamedTuple):
    """Shares are of one core."""

    daemon_share: float
    sampler_share: float
    """Without the emulated chips."""
    emulator_share: float
    pss_mib: float
    pss_alone_mib: float
    start_s: float
    start_cpu_s: float


class Started(NamedTuple):
    pids: list[int]
    wall_s: float
    cpu_s: float


def measure(folder: Path, seconds: float, starts: int) -> Footprint:
    _record_tape(folder / "tape", SETTLE_S + seconds + 30)
    (folder / "meter").write_bytes(bytes(8))
    meter_s = mapped_floats(folder / "meter")
    with Mosquitto(folder) as broker, Subscriber(broker.config) as heard:
        hub_key = public_key_text(create_signing_key(folder / "hub.pem"))
        (folder / "gateway.toml").write_text(CONFIG.format(url=broker.url, hub_key=hub_key))
        timings = []
        for _ in range(starts):
            with _running(folder) as started:
                timings.append(started)
        with _running(folder) as started:
            time.sleep(SETTLE_S)
            before_s = [*map(cpu_s, started.pids), meter_s[0]]
            time.sleep(seconds)
            after_s = [*map(cpu_s, started.pids), meter_s[0]]
            pss_mib = sum(memory_mib(pid, "Pss") for pid in started.pids)
            alone_mib = pss_alone_mib(started.pids)
            vitals = heard.on("vitals")[-1]
    for field in ("heart_rate_bpm", "pulse_rate_bpm", "systolic_mmhg", "present"):
        if vitals[field] is None:
            raise SystemExit(f"The daemon measured no {field}, so it was not doing all its work")
    daemon, sampler, emulators = ((b - a) / seconds for a, b in zip(before_s, after_s, strict=True))
    return Footprint(
        daemon,
        sampler - emulators,
        emulators,
        pss_mib,
        alone_mib,
        statistics.median(each.wall_s for each in timings),
        statistics.median(each.cpu_s for each in timings),
    )


def _record_tape(path: Path, seconds: float) -> None:
    subject, values = PatientSubject(VirtualPatient("normal", seed=1)), array("d")
    for index in range(round(seconds * TAPE_HZ)):
        time_s = index / TAPE_HZ
        values.extend([subject.ecg_v(time_s), *subject.light(time_s), subject.distance_m(time_s) or 0])
    path.write_bytes(values)


@contextmanager
def _running(folder: Path) -> Iterator[Started]:
    """The daemon says that it is ready as the first samples enter the Monitor."""
    address = folder / "notify"
    address.unlink(missing_ok=True)
    command = [sys.executable, "-m", "benchmarks.footprint.metered_board", str(folder)]
    environment = os.environ | {"NOTIFY_SOCKET": str(address), "PYTHONPATH": str(ROOT)}
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(address))
        systemd.settimeout(60)
        began_s = time.monotonic()
        with subprocess.Popen(command, env=environment) as process:
            try:
                while systemd.recv(100) != b"READY=1":
                    pass
                wall_s, pids = time.monotonic() - began_s, [process.pid, *children(process.pid)]
                yield Started(pids, wall_s, sum(map(cpu_s, pids)))
            finally:
                process.terminate()
