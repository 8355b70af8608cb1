"""What a process costs, as Linux counts it."""

import os
import re
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

PULSEGATE = (sys.executable, "-m", "pulsegate.cli")
CONDITIONS = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "PYTHONDONTWRITEBYTECODE": ""}
"""One thread, and modules that are compiled once, as in an install."""
_MAPPING = re.compile(r"(?ms)^\w+-\w+ \S+ \S+ \S+ (\d+).*?^Rss: +(\d+).*?^Anonymous: +(\d+)")


class Cost(NamedTuple):
    cpu_s: float
    wall_s: float
    peak_mib: float


def run(command: Sequence[object]) -> Cost:
    """Linux starts a child's peak memory at its parent's size, so only a small caller can trust that."""
    words, began_s = list(map(str, command)), time.monotonic()
    with subprocess.Popen(
        words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=os.environ | CONDITIONS
    ) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {' '.join(words)}")
    return Cost(usage.ru_utime + usage.ru_stime, time.monotonic() - began_s, usage.ru_maxrss / 1024)


def children(pid: int) -> list[int]:
    threads = Path(f"/proc/{pid}/task").iterdir()
    return [int(child) for thread in threads for child in (thread / "children").read_text().split()]


def cpu_s(pid: int) -> float:
    """Of all its threads, to the nanosecond."""
    return time.clock_gettime(~pid << 3 | 2)  # The id that clock_getcpuclockid(3) gives.


def pss_alone_mib(pids: Sequence[int]) -> float:
    """Their PSS if no other program shared their libraries. A file counts once, where it is largest."""
    anonymous_kib, largest_kib = 0, Counter[str]()
    for pid in pids:
        files_kib = Counter[str]()
        for inode, resident, anonymous in _MAPPING.findall(Path(f"/proc/{pid}/smaps").read_text()):
            anonymous_kib += int(anonymous)
            files_kib[inode] += int(resident) - int(anonymous)
        largest_kib |= files_kib
    return (anonymous_kib + largest_kib.total()) / 1024


def memory_mib(pid: int, field: str) -> float:
    """`Pss` splits each shared page among its users; `Rss` counts it in full."""
    return int(Path(f"/proc/{pid}/smaps_rollup").read_text().split(f"\n{field}:")[1].split()[0]) / 1024
