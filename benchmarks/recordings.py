"""CPU time and peak memory of `analyze` and `export`, as whole processes, on a long ECG in each format.

python -m benchmarks.recordings [HOURS [WORD]]    # Only the rows whose command line holds WORD.
"""

import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from benchmarks.processes import PULSEGATE, run

if TYPE_CHECKING:
    from pulsegate.simulators.patient import Take

RATE_HZ = 250
HOUR = 3600 * RATE_HZ
MONITOR_STAMP_MS = 40
"""A serial monitor gives the lines that arrive together one stamp."""
COMMAND_LINES = (
    "analyze long.edf --json",
    "analyze long.hea --json",
    "analyze long.pgraw --json",
    "analyze long.csv --json",
    "analyze monitor.txt --json",
    f"analyze unstamped.txt --json --rate {RATE_HZ}",
    "analyze long.edf --report report.html",
    "analyze long.hea --report report.html --csv out --annotations out",
    "export long.hea out.edf",
    "export long.hea out.csv",
)


def virtual_hour() -> "Take":
    from pulsegate.simulators.patient import VirtualPatient

    return VirtualPatient("tour", seed=7).take(3600, RATE_HZ)


def write_recording(path: Path, seconds: int, hour: "Take") -> None:
    """That hour as ADC counts, repeated. The name gives the format; text holds whole hours."""
    import numpy as np

    from pulsegate.recordings import Recording, Track
    from pulsegate.recordings.annotations import Annotations
    from pulsegate.recordings.export import export
    from pulsegate.recordings.raw_format import encode_frame, file_head
    from pulsegate.recordings.raw_writer import make_frame
    from pulsegate.sensors.chunks import Waveform

    counts = np.round(512 + 200 * hour.ecg_mv.astype(float))
    if path.suffix in (".edf", ".hea"):
        track = Track(
            kind="ecg",
            rate_hz=RATE_HZ,
            length=seconds * RATE_HZ,
            read=lambda first, stop: (counts[np.arange(first, stop) % HOUR], None),
        )
        export(Recording(tracks=[track]), Annotations([], [], []), path)
    elif path.suffix == ".pgraw":
        with path.open("wb") as raw:
            raw.write(file_head())
            for start_s in range(0, seconds, 10):
                waveform = Waveform(
                    "ecg", start_s, RATE_HZ, counts[start_s * RATE_HZ % HOUR :][: 10 * RATE_HZ]
                )
                raw.write(encode_frame(make_frame([waveform], start_s, datetime.now(UTC))))
    else:
        _write_text(path, seconds // 3600, counts.astype(int).tolist())


def _write_text(path: Path, hours: int, counts: list[int]) -> None:
    times_ms = range(0, 3_600_000, 1000 // RATE_HZ)
    stamps = [
        f"@:{ms // 60_000:02}:{ms // MONITOR_STAMP_MS * MONITOR_STAMP_MS % 60_000 / 1000:06.3f} -> "
        * (path.stem == "monitor")
        for ms in times_ms
    ]
    logged = "".join(f"{stamp}{count}\n" for stamp, count in zip(stamps, counts, strict=True))
    with path.open("w") as file:
        file.write("millis,ecg\n" * (path.suffix == ".csv"))
        for hour in range(hours):
            rows = (f"{hour * 3_600_000 + ms},{count}\n" for ms, count in zip(times_ms, counts, strict=True))
            file.write("".join(rows) if path.suffix == ".csv" else logged.replace("@", f"{hour % 24:02}"))


def write_inputs(names: set[str], hours: int) -> None:
    """This runs apart, since a child would inherit its peak memory."""
    hour = virtual_hour()
    for name in names:
        write_recording(Path(name), hours * 3600, hour)


def main(hours: int, word: str) -> None:
    lines = [line for line in COMMAND_LINES if word in line]
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        with ProcessPoolExecutor(1) as pool:
            pool.submit(write_inputs, {line.split()[1] for line in lines}, hours).result()
        print(f"{hours} h at {RATE_HZ} Hz: CPU s, CPU s an hour, peak MiB")
        for line in lines:
            cpu_s, _, peak_mib = run([*PULSEGATE, *line.split(), "--force"])
            print(f"{line:68}{cpu_s:7.2f}{cpu_s / hours:7.3f}{peak_mib:6.0f}", flush=True)
        for path in filter(Path.exists, map(Path, ("long.pgraw", "report.html"))):
            print(f"{path}: {path.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 24, "".join(sys.argv[2:]))
