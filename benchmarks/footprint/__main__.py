"""CPU, memory and start-up, beside NeuroKit2 in the same run. Linux only.

Needs neurokit2, Mosquitto and a folder that holds `mitdb` and `cinc2021`.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.processes import CONDITIONS, PULSEGATE, memory_mib, pss_alone_mib, run

RECORDS = ("100", "200", "213", "221")
"""Normal rhythm, bigeminy, a fast rate with ectopy, and AF."""
STARTS = 5
LIVE_S = 60
STRIPS, STRIPS_A_TURN = 500, 25
ARRAY_S, ARRAYS_A_RECORD = 30, 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seconds", type=float, default=60, help="of the daemon, in real time")
    options = parser.parse_args()
    os.environ.update(CONDITIONS)  # Before numpy is imported.
    with tempfile.TemporaryDirectory() as name:
        _report_starts()
        _report_daemon(Path(name), options.seconds)
        _report_analysis(Path(name), options.data / "mitdb")
        _report_short(options.data)


def _report_starts() -> None:
    helps = [run([*PULSEGATE, "--help"]) for _ in range(STARTS)]
    cpu_s, wall_s, _ = map(statistics.median, zip(*helps, strict=True))
    print(f"--help: {wall_s:.2f} s ({cpu_s:.2f} CPU s)")
    imports = [_peer_import() for _ in range(STARTS)]
    wall_s, pss_mib, alone_mib = map(statistics.median, zip(*imports, strict=True))
    print(
        f"import neurokit2: {wall_s:.2f} s, {pss_mib:.0f} MiB PSS, {alone_mib:.0f} MiB if alone", flush=True
    )


def _peer_import() -> tuple[float, float, float]:
    command = [sys.executable, "-c", "import neurokit2; print(flush=True); input()"]
    began_s = time.monotonic()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        if not (process.stdout and process.stdout.readline()):
            raise SystemExit("Install neurokit2 first")
        figures = time.monotonic() - began_s, memory_mib(process.pid, "Pss"), pss_alone_mib([process.pid])
        process.communicate(b"\n")
    return figures


def _report_daemon(folder: Path, seconds: float) -> None:
    from benchmarks.footprint import daemon

    found = daemon.measure(folder, seconds, STARTS)
    print(
        f"Daemon: {found.daemon_share + found.sampler_share:.2%} of a core ({found.daemon_share:.2%}, and "
        f"the sampler {found.sampler_share:.2%}); emulated chips took another {found.emulator_share:.2%}\n"
        f"Daemon's memory: {found.pss_mib:.0f} MiB PSS, {found.pss_alone_mib:.0f} MiB if alone\n"
        f"Start to first sample in the Monitor: {found.start_s:.2f} s ({found.start_cpu_s:.2f} CPU s)",
        flush=True,
    )


def _report_analysis(folder: Path, mitdb: Path) -> None:
    from benchmarks.footprint import analysis

    records = [mitdb / f"{name}.hea" for name in RECORDS]
    analysis.warm_up(records[0], folder)
    whole = [analysis.whole_record(record, folder) for record in records]
    hour_s = {name: 3600 * statistics.fmean(costs[name] for costs in whole) for name in whole[0]}
    hour_s["all records, with the start"] = analysis.whole_command(mitdb) * 3600
    peer_s = hour_s.pop("peer")
    print(f"ecg_process: {peer_s:.1f} CPU s an hour")
    for name, cpu_s in hour_s.items():
        print(f"analyze, {name}: {cpu_s:.3f} CPU s an hour, {peer_s / cpu_s:.0f} times less")
    live = [analysis.live(record, LIVE_S) for record in records]
    ours, peer = (statistics.fmean(costs[name] for costs in live) for name in ("monitor", "peer"))
    print(f"Live: ecg_process {peer:.2%} of a core, the Monitor {ours:.2%}, {peer / ours:.0f} times less")


def _report_short(data: Path) -> None:
    from benchmarks.footprint import analysis

    records = sorted((data / "cinc2021").rglob("*.hea"))
    records = records[:: len(records) // STRIPS][:STRIPS]
    analysis.strips(records[:1])
    turns = {
        (f"One of {STRIPS} strips", STRIPS): [
            analysis.strips(records[first : first + STRIPS_A_TURN])
            for first in range(0, STRIPS, STRIPS_A_TURN)
        ],
        (f"An array of {ARRAY_S} s", ARRAYS_A_RECORD * len(RECORDS)): [
            analysis.arrays(data / "mitdb" / f"{name}.hea", ARRAY_S, ARRAYS_A_RECORD) for name in RECORDS
        ],
    }
    for (title, count), costs in turns.items():
        ours_ms, peer_ms = (1000 * sum(turn[name] for turn in costs) / count for name in ("ours", "peer"))
        print(f"{title}: peer {peer_ms:.0f} ms, ours {ours_ms:.2f} ms, {peer_ms / ours_ms:.0f} times less")


if __name__ == "__main__":
    main()
