"""Days of signal at full speed through a gateway, Mosquitto and the hub, with faults. Linux only.

The exit status is 1 if a message is lost, an event is missed or a resource keeps growing.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.soak.run import soak
from benchmarks.soak.ward import Usage

FLAT = 1.05


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("--hours", 7 * 24), ("--faults", 18), ("--seed", 1)):
        parser.add_argument(name, type=int, default=default)
    options, began_s = parser.parse_args(), time.monotonic()
    with tempfile.TemporaryDirectory() as name:
        outcome, usages = soak(Path(name), **vars(options))
    days = options.hours / 24
    print(f"{days:.1f} days and {options.faults} faults in {time.monotonic() - began_s:.0f} s")
    print(f"{outcome.journalled:,} messages, {outcome.lost} lost; breaks in the vitals: {outcome.silences}")
    print(f"Missed, of {options.hours} events: {dict(outcome.missed_events)}")
    print(
        f"False alarms: {outcome.false_alarms.total() / days:.1f} a day, in all {dict(outcome.false_alarms)}"
    )
    growing = [
        name for process in usages[0] for name in _growing(process, [each[process] for each in usages])
    ]
    print(f"Growing: {growing}")
    sys.exit(bool(outcome.lost or outcome.silences or outcome.missed_events or growing))


def _growing(process: str, usages: list[Usage]) -> list[str]:
    """Holds the last third of the run against the middle one. The hub is meant to keep its history."""
    third, growing = len(usages) // 3, []
    for field, values in zip(Usage._fields, zip(*usages, strict=True), strict=True):
        print(f"{process} {field}:", *(f"{value:.4g}" for value in values))
        has_grown = median(values[-third:]) > FLAT * median(values[third:-third])
        if has_grown and (process, field) != ("hub", "disk_mb"):
            growing.append(f"{process} {field}")
    return growing


if __name__ == "__main__":
    main()
