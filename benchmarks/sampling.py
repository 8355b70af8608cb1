"""How many samples the sampler process misses while every core is busy, and what it costs.

Two samplers run at once, with and without real-time priority, each on an emulated board with four
sensors. Beside them runs the loop that most tutorials use: read, then sleep for one period. Linux only.
"""

import argparse
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

from msgspec.structs import replace

from pulsegate.sensors.chunks import SensorHealth, Tick, Waveform
from pulsegate.sensors.sampler import open_source
from pulsegate.simulators.board import EmulatedBoard
from pulsegate.simulators.rig import ALL_SENSORS

RATE_HZ = ALL_SENSORS.rate_hz


def machine_ticks() -> tuple[int, int, int]:
    """Idle, stolen by the hypervisor, and all."""
    ticks = [int(field) for field in Path("/proc/stat").read_text().split()[1:9]]
    return ticks[3] + ticks[4], ticks[7], sum(ticks)


def cpu_s(pid: int) -> float:
    return (
        sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9
    )


def pss_mib(pid: int) -> float:
    return int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("Pss:")[1].split()[0]) / 1024


def measure_sampler(realtime: bool, seconds: float) -> str:
    """Counts the ECG's slots from its first sample, without trusting the sampler's own count."""
    started_s = time.monotonic()
    priority, first_block_s = "", 0.0
    first = due = received = longest_gap = -1
    with closing(open_source(replace(ALL_SENSORS, realtime=realtime), open_board=EmulatedBoard)) as source:
        start_cpu_s = cpu_s(source.pid)
        for chunk in source:
            if isinstance(chunk, Waveform) and chunk.kind == "ecg":
                slot = round(chunk.start_s * RATE_HZ)
                if first < 0:
                    first, due, received, first_block_s = slot, slot, 0, time.monotonic() - started_s
                longest_gap = max(longest_gap, slot - due)
                due, received = slot + len(chunk.samples), received + len(chunk.samples)
            elif isinstance(chunk, SensorHealth) and chunk.sensor == "sampler":
                priority = chunk.detail
            elif isinstance(chunk, Tick) and chunk.time_s >= seconds:
                slots = max(due, round(seconds * RATE_HZ)) - first
                return (
                    f"{priority}: missed {slots - received} of {slots} ({1 - received / slots:.4%}), "
                    f"longest gap {longest_gap / RATE_HZ * 1000:.0f} ms, "
                    f"{(cpu_s(source.pid) - start_cpu_s) / chunk.time_s:.2%} of a core, "
                    f"{pss_mib(source.pid):.1f} MiB PSS, first samples after {first_block_s:.2f} s"
                )
    raise RuntimeError("The source ended early")


def measure_sleep_loop(seconds: float) -> str:
    end_s, rounds = time.monotonic() + seconds, 0
    while time.monotonic() < end_s:
        rounds += 1
        time.sleep(1 / RATE_HZ)
    return f"read-and-sleep loop: {1 - rounds / (seconds * RATE_HZ):.2%} fewer samples than it claims"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--load", type=int, default=os.cpu_count(), help="busy processes to start")
    options = parser.parse_args()
    with ExitStack() as stack, ThreadPoolExecutor(3) as pool:
        for _ in range(options.load):
            process = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            stack.callback(process.kill)
        before = machine_ticks()
        runs = [pool.submit(measure_sampler, realtime, options.seconds) for realtime in (True, False)]
        runs.append(pool.submit(measure_sleep_loop, options.seconds))
        print(*(run.result() for run in runs), sep="\n")
        idle, stolen, total = (now - then for now, then in zip(machine_ticks(), before, strict=True))
    print(
        f"{os.cpu_count()} cores were {1 - idle / total:.1%} busy ({stolen / total:.2%} stolen) "
        f"for {options.seconds:g} s, with {options.load} load processes"
    )


if __name__ == "__main__":
    main()
