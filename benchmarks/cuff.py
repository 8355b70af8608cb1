"""Oscillometry against the cuff traces that have a reference.

python -m benchmarks.cuff DATA_FOLDER
"""

import csv
import sys
import time
from pathlib import Path

import numpy as np

from pulsegate.common.arrays import Floats
from pulsegate.models.signal.oscillometry import CuffReader, CuffReading, Ratios

RATE_HZ = 100
CANDIDATES = np.linspace(0.4, 0.85, 10)


def errors_mmhg(traces: list[tuple[Floats, Floats]], ratios: Ratios) -> Floats:
    """[trace, systolic or diastolic], NaN for a refusal."""
    errors = np.full((len(traces), 2), np.nan)
    for row, (samples, reference) in enumerate(traces):
        reader = CuffReader(RATE_HZ, ratios)
        for result in reader.push(samples) + reader.finish():
            if isinstance(result, CuffReading):
                errors[row] = np.array([result.systolic_mmhg, result.diastolic_mmhg]) - reference
    return errors


def leave_one_out(traces: list[tuple[Floats, Floats]]) -> Floats:
    """Each trace's error under the ratios with the least squared error on the others."""
    errors = np.empty((len(traces), 2))
    for column, name in enumerate(Ratios._fields):
        table = np.array([errors_mmhg(traces, Ratios(**{name: ratio}))[:, column] for ratio in CANDIDATES])
        for row in range(len(traces)):
            errors[row, column] = table[np.nanmean(np.delete(table, row, axis=1) ** 2, axis=1).argmin(), row]
    return errors


def report(name: str, errors: Floats) -> None:
    mean, deviation = np.nanmean(errors, axis=0), np.nanstd(errors, axis=0, ddof=1)
    print(
        f"{name:22} read {np.isfinite(errors).all(axis=1).sum()} of {len(errors)}, "
        f"systolic {mean[0]:+.1f} ± {deviation[0]:.1f}, diastolic {mean[1]:+.1f} ± {deviation[1]:.1f} mmHg"
    )


def read_traces(data_dir: Path) -> list[tuple[Floats, Floats]]:
    """Each trace with its systolic and diastolic reference."""
    folder = data_dir / "cuff"
    return [
        (
            np.loadtxt(folder / row["file"], delimiter=",", skiprows=1, usecols=1),
            np.array([row["systolic_mmhg"], row["diastolic_mmhg"]], float),
        )
        for row in csv.DictReader((folder / "index.csv").read_text().splitlines())
        if row["systolic_mmhg"]
    ]


def main(data_dir: Path) -> None:
    traces = read_traces(data_dir)
    report("ratios 0.55 and 0.75", errors_mmhg(traces, Ratios(0.55, 0.75)))
    started_s = time.process_time()
    report("shipped ratios", errors_mmhg(traces, Ratios()))
    print(f"{(time.process_time() - started_s) / len(traces) * 1000:.1f} ms of CPU a reading")
    report("leave one out", leave_one_out(traces))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
