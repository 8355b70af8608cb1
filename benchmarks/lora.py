"""What each LoRa setting can afford, and what the point-to-point path costs in time and CPU.

The path is the gateway's link, two emulated RYLR998s on pseudo-terminals, a `pulsegate lora-bridge`
process and a real Mosquitto. The emulated air has no delay, so a real link adds the packet's airtime.
"""

import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, closing
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from benchmarks.processes import memory_mib
from pulsegate.gateway.lora.budget import Budget, packets_per_window
from pulsegate.gateway.lora.config import LoraConfig
from pulsegate.gateway.lora.link import LoraLink
from pulsegate.gateway.lora.planner import Mqtt
from pulsegate.gateway.lora.state import StateFile
from pulsegate.gateway.protocol.connection import Received
from pulsegate.gateway.protocol.messages import Alarm, Level
from pulsegate.sensors.linux import LinuxBoard
from pulsegate.simulators.radios.air import Air
from pulsegate.simulators.radios.rylr import EmulatedRylr
from tests.support.mosquitto import Mosquitto, Subscriber, wait_until

ALARMS = 40
IDLE_S = 20
SETTINGS: list[dict[str, Any]] = [
    *({"radio": "rak3172", "region": "EU868", "spreading_factor": factor} for factor in (7, 9, 12)),
    {"radio": "rak3172", "region": "US915", "spreading_factor": 10},
    {"radio": "rak3172", "region": "EU868", "spreading_factor": 9, "fair_use": False},
    *({"radio": "sx1276", "region": "EU868", "spreading_factor": factor} for factor in (9, 12)),
    *({"radio": "rylr998", "region": region, "spreading_factor": 9} for region in ("EU868", "US915")),
]


class TimedSubscriber(Subscriber):
    def __init__(self, broker: Mosquitto) -> None:
        super().__init__(broker.config)
        self.alarm_arrived = threading.Event()

    def on_message(self, message: Received) -> None:
        if b'"alarm":true' in message.payload:
            self.alarm_arrived.set()


def print_allowances(folder: Path) -> None:
    for settings in SETTINGS:
        config = LoraConfig(key_file=folder, dev_eui="00" * 8, **settings)
        airtime_s, limit = config.report_airtime_s, config.limits[-1]
        interval_s = Budget(config.limits, StateFile(folder / "none")).steady_interval_s(airtime_s)
        print(
            f"{' '.join(map(str, settings.values())):24} {1000 * airtime_s:5.0f} ms a report, "
            f"a heartbeat every {interval_s:5.0f} s at best, "
            f"{packets_per_window(limit, 'alarm', airtime_s)} first alarms in {limit.window_s / 3600:g} h"
        )


def cpu_s(task: str) -> float:
    """Of the threads that this pattern under /proc matches."""
    return sum(int(file.read_text().split()[0]) for file in Path("/proc").glob(f"{task}/schedstat")) / 1e9


def measure_path(folder: Path, stack: ExitStack) -> None:
    air, broker = Air(), stack.enter_context(Mosquitto(folder))
    near, far = (stack.enter_context(EmulatedRylr(air)) for _ in range(2))
    heard = stack.enter_context(TimedSubscriber(broker))
    (key_file := folder / "key").write_text("5a" * 16)
    (bridge_file := folder / "bridge.toml").write_text(
        f'state_dir = "."\nmqtt.url = "{broker.url}"\ndevices.pi1 = "key"\n'
        f'radio = {{ radio = "rylr998", region = "US915", port = "{far.port}" }}'
    )
    command = [sys.executable, "-m", "pulsegate.cli", "lora-bridge", "--config", str(bridge_file)]
    bridge = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
    stack.callback(bridge.terminate)
    wait_until(lambda: "pulsegate-bridge" in broker.log_file.read_text())

    config = LoraConfig(radio="rylr998", region="US915", port=near.port, key_file=key_file)
    link = stack.enter_context(closing(LoraLink(config, folder, LinuxBoard(), Mqtt())))
    daemon: Any = SimpleNamespace(device="pi1", origin="simulated", lag_s=0)
    link.start(daemon)
    alarm = Alarm(
        id="a", kind="asystole", state="raised", level=Level.HIGH, reason="asystole", onset_offset_s=0
    )
    event: Any = SimpleNamespace(body=alarm)
    delays_ms = []
    for _ in range(ALARMS):
        time.sleep(0.4)
        heard.alarm_arrived.clear()
        raised_s = time.perf_counter()
        link.on_events([event])
        if not heard.alarm_arrived.wait(30):
            raise SystemExit("an alarm did not arrive")
        delays_ms.append(1000 * (time.perf_counter() - raised_s))
    print(f"alarm to subscriber: median {statistics.median(delays_ms):.1f} ms, worst {max(delays_ms):.1f} ms")

    link_thread = next(thread for thread in threading.enumerate() if thread.name == "lora")
    tasks = {"link": f"self/task/{link_thread.native_id}", "bridge": f"{bridge.pid}/task/*"}
    time.sleep(1)
    before_s = {name: cpu_s(task) for name, task in tasks.items()}
    time.sleep(IDLE_S)
    for name, task in tasks.items():
        print(f"idle {name}: {100 * (cpu_s(task) - before_s[name]) / IDLE_S:.2f}% of a core")
    print(f"bridge: {memory_mib(bridge.pid, 'Rss'):.0f} MiB resident")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        print_allowances(Path(folder))
        measure_path(Path(folder), stack)


if __name__ == "__main__":
    main()
