"""What Bluetooth costs the daemon, and a wired ECG beside it. Linux only, and best as root.

bleak talks to an emulated BlueZ, which reports a crowd of phones for as long as the sleeping cuff is awaited.
"""

import os
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path

from benchmarks.processes import CONDITIONS, PULSEGATE, children, cpu_s, memory_mib, pss_alone_mib
from pulsegate.sensors.buses import Gatt
from pulsegate.sensors.chunks import SensorHealth, Tick
from pulsegate.sensors.config import Ad8232Config, BluetoothCuffConfig, BluetoothPulseConfig, SensorsConfig
from pulsegate.sensors.linux import LinuxBoard
from pulsegate.sensors.sampler import open_source
from pulsegate.simulators.board import EmulatedBoard

STRAP, OXIMETER, CUFF = (f"A0:9E:1A:00:00:0{number}" for number in range(3))
PHONES = 10
SETTLE_S, SECONDS = 15, 40
CONFIG = f"""
device = "bench"
state_dir = "state"
sensors.ecg = {{ type = "polar-h10", address = "{STRAP}" }}
sensors.pulse = {{ type = "bluetooth", address = "{OXIMETER}" }}
sensors.pressure = {{ type = "bluetooth", address = "{CUFF}" }}
"""


class WiredBoard(EmulatedBoard):
    def bluetooth(self, address: str) -> Gatt:
        return LinuxBoard().bluetooth(address)


def report_daemon(folder: Path) -> None:
    from tests.support.mosquitto import Mosquitto, Subscriber

    with Mosquitto(folder) as broker, Subscriber(broker.config) as heard:
        (folder / "gateway.toml").write_text(f'{CONFIG}mqtt.url = "{broker.url}"\n')
        command = [*PULSEGATE, "run", "--config", str(folder / "gateway.toml")]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as daemon:
            time.sleep(SETTLE_S)
            pids = [daemon.pid, *children(daemon.pid)]
            before_s = sum(map(cpu_s, pids))
            time.sleep(SECONDS)
            share = (sum(map(cpu_s, pids)) - before_s) / SECONDS
            pss_mib, alone_mib = sum(memory_mib(pid, "Pss") for pid in pids), pss_alone_mib(pids)
            vitals = heard.on("vitals")[-1]
            daemon.terminate()
    if not (vitals["heart_rate_bpm"] and vitals["spo2_percent"]):
        raise SystemExit("The daemon measured no rate or no SpO2, so it was not doing all its work")
    print(f"Daemon: {share:.1%} of a core, {pss_mib:.0f} MiB PSS, {alone_mib:.1f} MiB if alone")


def report_wired_ecg() -> None:
    from benchmarks import bluetooth  # The sampler could not unpickle from __main__.

    pulse, cuff = BluetoothPulseConfig(address=OXIMETER), BluetoothCuffConfig(address=CUFF)
    for name, config in {
        "alone": SensorsConfig(ecg=Ad8232Config()),
        "beside Bluetooth": SensorsConfig(ecg=Ad8232Config(), pulse=pulse, pressure=cuff),
    }.items():
        with closing(open_source(config, open_board=bluetooth.WiredBoard)) as source:
            for chunk in source:
                if isinstance(chunk, SensorHealth) and chunk.sensor == "ecg":
                    health = chunk
                elif isinstance(chunk, Tick) and chunk.time_s > SECONDS:
                    break
        print(f"An AD8232 {name}: {health.missed_samples} samples missed in {health.time_s:.0f} s")


def main() -> None:
    from pulsegate.simulators.chips.bluetooth import PolarH10Strap, PulseOximeter
    from pulsegate.simulators.patient import VirtualPatient
    from pulsegate.simulators.subjects import PatientSubject
    from tests.support.bluez import Bluez

    wearer = PatientSubject(VirtualPatient("normal", seed=1))
    devices = {
        STRAP: PolarH10Strap(wearer.skin_mv, wearer.leads_off),
        OXIMETER: PulseOximeter(lambda _: (97, 72)),
    }
    with tempfile.TemporaryDirectory() as name, Bluez(Path(name), devices, PHONES) as bluez:
        os.environ.update(CONDITIONS | bluez.environment | {"PYTHONPATH": str(Path(__file__).parents[1])})
        report_daemon(Path(name))
        report_wired_ecg()


if __name__ == "__main__":
    main()
