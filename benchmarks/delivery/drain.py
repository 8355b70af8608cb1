"""`pulsegate flush` of a week's backlog, unpaced, beside bare paho loops with the same payloads.

python -m benchmarks.delivery.drain [--days N] [--rounds N]
"""

import argparse
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from pulsegate.gateway.journal import Journal
from tests.support.drafts import routine
from tests.support.mosquitto import Mosquitto, wait_until

MESSAGES_PER_DAY = 2 * 8640
BARE_LOOP = """
import sys, paho.mqtt.client as mqtt
port, count, window = map(int, sys.argv[1:4])
payloads = [text.encode() for text in sys.argv[4:]]
client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, protocol=mqtt.MQTTv5)
client.max_inflight_messages = window
client.connect("127.0.0.1", port)
client.loop_start()
for first in range(0, count, 30_000):  # paho drops messages past 65,535 unconfirmed ones.
    for number in range(first, min(first + 30_000, count)):
        sent = client.publish("pulsegate/v1/bed-1/risk", payloads[number % 2], qos=1)
    sent.wait_for_publish()
"""


def fill(state_dir: Path, days: float) -> list[str]:
    """Returns one payload of each kind."""
    with Journal(state_dir, "bed-1", "live") as journal:
        for _ in range(round(days * 24)):
            journal.append(routine(MESSAGES_PER_DAY // 24))
        return [entry.payload.decode() for entry in journal.pending(2)]


def run_for_peak_mib(command: list[str]) -> float:
    """From /proc, because the peak that `wait4` gives includes the parent's."""
    peak_kib = 0
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            if found := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
                peak_kib = int(found[1])
            time.sleep(0.05)
    return peak_kib / 1024


def measure(broker: Mosquitto, command: list[str], count: int) -> tuple[float, float]:
    """Messages a second at a subscriber, and the sender's peak memory in MiB."""
    subscriptions = broker.log_file.read_text().count("/vitals")
    listen = ["mosquitto_sub", "-h", "127.0.0.1", "-p", str(broker.port), "-F", "%U", "-C", str(count)]
    listen += ["-q", "1", "-t", "pulsegate/v1/+/risk", "-t", "pulsegate/v1/+/vitals"]
    with tempfile.TemporaryFile() as arrivals, subprocess.Popen(listen, stdout=arrivals) as subscriber:
        wait_until(lambda: broker.log_file.read_text().count("/vitals") > subscriptions)
        peak_mib = run_for_peak_mib(command)
        try:
            subscriber.wait(60)
        finally:
            subscriber.kill()
        arrivals.seek(0)
        first_s = last_s = float(next(arrivals))
        for line in arrivals:
            last_s = float(line)
    return count / (last_s - first_s), peak_mib


def main(folder: Path, days: float, rounds: int) -> None:
    payloads = fill(folder / "long", days)
    fill(folder / "short", 1)
    count, results = round(days * 24) * MESSAGES_PER_DAY // 24, defaultdict(list)
    with Mosquitto(folder, "allow_anonymous true\nmax_queued_messages 0\nlog_type subscribe") as broker:
        config = folder / "gateway.toml"
        config.write_text(
            f'device = "bed-1"\nstate_dir = "copy"\n[mqtt]\nurl = "{broker.url}"\nmessages_per_s = 0\n'
        )
        flush = [sys.executable, "-m", "pulsegate.cli", "flush", "--config", str(config)]
        for _ in range(rounds):
            for name, state, messages in (
                ("flush", "long", count),
                ("flush, one day", "short", MESSAGES_PER_DAY),
            ):
                shutil.copytree(folder / state, folder / "copy", dirs_exist_ok=True)
                results[name].append(measure(broker, flush, messages))
            for name, window in (("bare paho, default window", 20), ("bare paho, no window", 0)):
                bare = [sys.executable, "-c", BARE_LOOP, *map(str, (broker.port, count, window)), *payloads]
                results[name].append(measure(broker, bare, count))
    print(f"{count} messages, medians of {rounds}")
    for name, rows in results.items():
        rate, memory_mib = map(statistics.median, zip(*rows, strict=True))
        print(f"{name:28} {rate:7.0f} messages/s {memory_mib:5.0f} MiB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=float, default=7)
    parser.add_argument("--rounds", type=int, default=3)
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), **vars(parser.parse_args()))
