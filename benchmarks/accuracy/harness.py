"""Running `pulsegate analyze`, and the counting that every measure shares."""

import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec
import numpy as np
import wfdb

from pulsegate.analysis import Analysis
from pulsegate.common.arrays import Bools, Floats, Ints
from pulsegate.models.lab.ecg.corpus import nearest_beats

TOLERANCE_S = 0.15


def analyze(records: Sequence[Path], models: Path | None) -> list[Analysis]:
    command = [sys.executable, "-m", "pulsegate.cli", "analyze", "--json", *map(str, records)]
    output = subprocess.run(
        command + (["--models", str(models)] if models else []), capture_output=True, check=True
    )
    return msgspec.json.Decoder(Analysis).decode_lines(output.stdout)


def write_record(folder: Path, name: str, ecg_mv: Floats, rate_hz: float) -> Path:
    wfdb.wrsamp(name, rate_hz, ["mV"], ["MLII"], ecg_mv[:, None], fmt=["16"], write_dir=str(folder))
    return folder / f"{name}.hea"


def match(truth_s: Floats, found_s: Floats) -> tuple[Ints, Ints]:
    """The rows of the beats that pair up: each is the other's nearest, within the tolerance."""
    if not len(truth_s) or not len(found_s):
        return np.empty(0, int), np.empty(0, int)
    nearest_found = nearest_beats(found_s, truth_s)
    nearest_truth = nearest_beats(truth_s, found_s)
    rows = np.arange(len(truth_s))
    paired = (nearest_truth[nearest_found] == rows) & (
        np.abs(found_s[nearest_found] - truth_s) <= TOLERANCE_S
    )
    return rows[paired], nearest_found[paired]


def within(times_s: Floats, spans: Iterable[tuple[float, float]]) -> Bools:
    inside = np.zeros(len(times_s), bool)
    for start_s, end_s in spans:
        inside |= (times_s >= start_s) & (times_s < end_s)
    return inside


def spans_of(analysis: Analysis, *kinds: str) -> list[tuple[float, float]]:
    episodes = [episode for episode in analysis.episodes if episode.kind in kinds]
    return [(episode.start_s, episode.start_s + analysis.length_s(episode)) for episode in episodes]


def percent(part: float, whole: float) -> str:
    return f"{100 * part / whole:.1f}%" if whole else "none"


def rates(hits: int, true: int, claimed: int) -> str:
    f1 = 2 * hits / max(true + claimed, 1)
    return f"Se {percent(hits, true)}, +P {percent(hits, claimed)}, F1 {f1:.3f} (of {true})"
