"""What the journal writes in a day of normal running, by the kernel's count of bytes sent to storage.

The messages are the Monitor's own, from four emulated sensors, played again for a day. Each is delivered
before the next is made. The temporary folder must lie on a disk.

python -m benchmarks.delivery.card_wear
"""

import math
import re
import tempfile
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from pulsegate.gateway.journal import Draft, Journal, JournalConfig
from pulsegate.gateway.monitor import Monitor, load_models
from pulsegate.gateway.part import bodies_of
from pulsegate.simulators.rig import open_simulated

SIGNAL_S = 1200


def written_megabytes() -> float:
    return int(re.findall(r"\nwrite_bytes: (\d+)", Path("/proc/self/io").read_text())[0]) / 1e6


def main(folder: Path) -> None:
    with closing(open_simulated("normal", speed=math.inf, seconds=SIGNAL_S)) as source:
        monitor = Monitor(source.signals, load_models())
        commits = [bodies for chunk in source if (bodies := bodies_of(monitor.push(chunk)))]
    for name, max_megabytes in (("growing", 500), ("at its cap", 2)):
        with Journal(folder / name, "bed-1", "live", JournalConfig(max_megabytes=max_megabytes)) as journal:
            before_megabytes = written_megabytes()
            for bodies in commits * (86_400 // SIGNAL_S):
                journal.append([Draft(body, datetime.now(UTC), True) for body in bodies])
                journal.mark_delivered(journal.pending(100))
        size_megabytes = sum(path.stat().st_size for path in (folder / name).rglob("*.sqlite")) / 1e6
        print(
            f"{name}: {journal.position[1]} messages, {written_megabytes() - before_megabytes:.0f} MB "
            f"written, file {size_megabytes:.1f} MB"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
