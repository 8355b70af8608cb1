"""How many samples the sampler process misses while every core is busy.

Two samplers run at once, with and without real-time priority, each on an emulated board with four
sensors. Beside them runs the loop that most tutorials use: read, then sleep for one period. Bare real-time
loops tell the machine's own stalls from the sampler's. Linux only.
"""

import argparse
import math
import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack, closing
from multiprocessing import get_context
from pathlib import Path

from msgspec.structs import replace

from pulsegate.sensors.chunks import SensorHealth, Tick, Waveform
from pulsegate.sensors.clock import MonotonicClock
from pulsegate.sensors.priority import ask_for_realtime
from pulsegate.sensors.sampler import open_source
from pulsegate.simulators.board import EmulatedBoard
from pulsegate.simulators.rig import ALL_SENSORS

RATE_HZ = ALL_SENSORS.rate_hz


def machine_ticks() -> tuple[int, int, int]:
    """Idle, stolen by the hypervisor, and all."""
    ticks = [int(field) for field in Path("/proc/stat").read_text().split()[1:9]]
    return ticks[3] + ticks[4], ticks[7], sum(ticks)


def slots_missed_by_bare_loop(core: int, clock: MonotonicClock, seconds: float) -> set[int]:
    """A loop that only wakes, above all else on its core. What it misses, the machine withheld."""
    os.sched_setaffinity(0, {core})
    if not ask_for_realtime(90):
        return set()
    missed: set[int] = set()
    due = math.ceil(clock.now_s() * RATE_HZ)
    while due < seconds * RATE_HZ:
        clock.sleep(due / RATE_HZ - clock.now_s())
        slot = max(due, int(clock.now_s() * RATE_HZ))
        missed.update(range(due, slot))
        due = slot + 1
    return missed


def measure_sampler(realtime: bool, seconds: float) -> str:
    """Counts the ECG's slots from its first sample, without trusting the sampler's own count."""
    priority = ""
    taken: set[int] = set()
    cores = os.sched_getaffinity(0) if realtime else set()
    with (
        closing(open_source(replace(ALL_SENSORS, realtime=realtime), open_board=EmulatedBoard)) as source,
        ProcessPoolExecutor(len(cores) or 1, mp_context=get_context("spawn")) as pool,
    ):
        bare_loops = [pool.submit(slots_missed_by_bare_loop, core, source.clock, seconds) for core in cores]
        for chunk in source:
            if isinstance(chunk, Waveform) and chunk.kind == "ecg":
                taken.update(range(round(chunk.start_s * RATE_HZ), round(chunk.end_s * RATE_HZ)))
            elif isinstance(chunk, SensorHealth) and chunk.sensor == "sampler":
                priority = chunk.detail
            elif isinstance(chunk, Tick) and chunk.time_s >= seconds:
                break
        stalls = [loop.result() for loop in bare_loops]
    slots = range(min(taken), round(seconds * RATE_HZ))
    missed = set(slots) - taken
    report = f"{priority}: missed {len(missed)} of {len(slots)} ({len(missed) / len(slots):.4%})"
    if stalls:
        report += (
            f"\n  bare loops, one a core, missed {[len(stall) for stall in stalls]}, "
            f"{len(set.intersection(*stalls))} of them on every core at once; "
            f"{len(missed.difference(*stalls))} of the sampler's were missed by none of them"
        )
    return report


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
