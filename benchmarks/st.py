"""How far the AD8232 moves the ST level of real ECG, with and without the correction.

The reference is the same measurement on the recording itself, at the reference beats of MIT-BIH DS2.
python -m benchmarks.st DATA_FOLDER
"""

import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import wfdb

from pulsegate.common.arrays import Floats
from pulsegate.gateway.risk.exercise import WINDOW_S
from pulsegate.models.lab.ecg.splits import DS2
from pulsegate.models.signal.st import measure, measure_ad8232
from pulsegate.simulators.ad8232 import through_ad8232

HEIGHTS = (1.0, 0.5)
"""Many of these R waves clip the board; at half their height, few do."""
BOARDS = {"corrected": 1.0, "corrected, corner 10% low": 0.9, "corrected, corner 10% high": 1.1}


def errors_mv(record_name: str, height: float) -> Iterator[tuple[str, float]]:
    """NaN where the board's output gives no reading though the recording does."""
    record, notes = wfdb.rdrecord(record_name, channel_names=["MLII"]), wfdb.rdann(record_name, "atr")
    ecg_mv, rate_hz = height * record.p_signal[:, 0], record.fs
    normal_s: Floats = notes.sample[np.array(notes.symbol) == "N"] / rate_hz
    # A board that believes in another sampling rate has its corners moved by as much.
    boards = {name: through_ad8232(ecg_mv, rate_hz / shift) for name, shift in BOARDS.items()}
    length = round(WINDOW_S * rate_hz)
    for start in range(length, len(ecg_mv) - length, length):
        window, beats_s = slice(start, start + length), normal_s - start / rate_hz
        if truth := measure(ecg_mv[window], rate_hz, beats_s):
            readings = {"uncorrected": measure(boards["corrected"][window], rate_hz, beats_s)}
            readings |= {
                name: measure_ad8232(seen[window], rate_hz, beats_s) for name, seen in boards.items()
            }
            for name, reading in readings.items():
                yield name, abs(reading.level_mv - truth.level_mv) if reading else np.nan


def main(data_dir: Path) -> None:
    errors: dict[str, list[float]] = defaultdict(list)
    for number in DS2:
        for height in HEIGHTS:
            for name, error_mv in errors_mv(str(data_dir / "mitdb" / str(number)), height):
                errors[f"x{height} {name}"].append(error_mv)
    for name, values in errors.items():
        read = np.array(values)[np.isfinite(values)]
        print(
            f"{name:33} read {len(read)} of {len(values)}; error: mean {read.mean():.3f}, "
            f"95th percentile {np.percentile(read, 95):.3f}, worst {read.max():.3f} mV; "
            f"under 0.05 mV: {np.mean(read < 0.05):.1%}"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
