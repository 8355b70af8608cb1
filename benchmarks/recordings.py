"""CPU time and peak memory of `pulsegate analyze`, as a whole process, on a long ECG in each format.

python -m benchmarks.recordings [HOURS]
"""

import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

from benchmarks.processes import PULSEGATE, run

RATE_HZ = 250
HOUR = 3600 * RATE_HZ


def virtual_hour() -> list[int]:
    """ADC counts."""
    from pulsegate.simulators.patient import VirtualPatient

    ecg_mv = VirtualPatient("tour", seed=7).take(3600, RATE_HZ).ecg_mv
    return [round(512 + 200 * millivolts) for millivolts in ecg_mv.tolist()]


def write_stored(folder: Path, seconds_by_name: dict[str, int]) -> None:
    """WFDB or EDF files of one virtual hour, repeated."""
    import numpy as np

    from pulsegate.recordings import Recording, Track
    from pulsegate.recordings.annotations import Annotations
    from pulsegate.recordings.export import export

    counts = np.array(virtual_hour(), float)
    for name, seconds in seconds_by_name.items():
        track = Track(
            kind="ecg",
            rate_hz=RATE_HZ,
            length=seconds * RATE_HZ,
            read=lambda first, stop: (counts[np.arange(first, stop) % HOUR], None),
        )
        export(Recording(tracks=[track]), Annotations([], [], []), folder / name)


def write_files(folder: Path, hours: int) -> None:
    """This runs apart, since a child would inherit its peak memory."""
    import numpy as np

    from pulsegate.recordings.raw_format import encode_frame, file_head
    from pulsegate.recordings.raw_writer import make_frame
    from pulsegate.sensors.chunks import Waveform

    write_stored(folder, {"long.hea": hours * 3600, "long.edf": hours * 3600})
    counts = np.array(virtual_hour(), float)
    with (folder / "long.pgraw").open("wb") as raw:
        raw.write(file_head())
        for start_s in range(0, hours * 3600, 10):
            waveform = Waveform("ecg", start_s, RATE_HZ, counts[start_s * RATE_HZ % HOUR :][: 10 * RATE_HZ])
            raw.write(encode_frame(make_frame([waveform], start_s, datetime.now(UTC))))

    rows = [(4 * index, int(count)) for index, count in enumerate(counts)]
    monitor_hour = "".join(
        f"@:{millis // 60_000:02}:{millis // 40 * 40 % 60_000 / 1000:06.3f} -> {count}\n"
        for millis, count in rows
    )
    with (folder / "long.csv").open("w") as table, (folder / "monitor.txt").open("w") as monitor:
        table.write("millis,ecg\n")
        for hour in range(hours):
            table.writelines(f"{hour * 3_600_000 + millis},{count}\n" for millis, count in rows)
            monitor.write(monitor_hour.replace("@", f"{hour % 24:02}"))


def runs(folder: Path) -> Iterator[tuple[str, list[object]]]:
    yield "WFDB", [folder / "long.hea"]
    yield (
        "WFDB, every output",
        [folder / "long.hea", "--report", folder / "report.html", "--csv", folder, "--annotations", folder],
    )
    yield "EDF+", [folder / "long.edf"]
    yield "pgraw", [folder / "long.pgraw"]
    yield "CSV of milliseconds and counts", [folder / "long.csv"]
    yield "Arduino serial monitor", [folder / "monitor.txt"]


def main() -> None:
    hours = int(sys.argv[1]) if len(sys.argv) > 1 else 24
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with ProcessPoolExecutor(1) as pool:
            pool.submit(write_files, folder, hours).result()
        print(f"{hours} h at {RATE_HZ} Hz: CPU s, CPU s an hour, peak MiB")
        for title, arguments in runs(folder):
            cpu_s, _, peak_mib = run([*PULSEGATE, "analyze", *arguments, "--json", "--force"])
            print(f"{title:32}{cpu_s:7.2f}{cpu_s / hours:7.2f}{peak_mib:6.0f}", flush=True)
        print(f"The pgraw file: {(folder / 'long.pgraw').stat().st_size / 1e6:.1f} MB")
        print(f"The report: {(folder / 'report.html').stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
