"""The analysis beside NeuroKit2's `ecg_process`, on the same samples. In CPU seconds.

The two take turns, so that other load on the machine weighs on both alike.
"""

import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec
import neurokit2
import wfdb

import pulsegate
from benchmarks.processes import PULSEGATE, run
from pulsegate.analysis import Analysis
from pulsegate.analysis.batch import Job, run_job
from pulsegate.analysis.sources import find_recordings
from pulsegate.common.arrays import Floats
from pulsegate.gateway.monitor import Monitor
from pulsegate.recordings import open_recording
from pulsegate.sensors.chunks import Waveform
from pulsegate.sensors.drivers.reports import BLOCKS_PER_S

PEER_WINDOW_S = 10
Costs = dict[str, float]


def warm_up(record: Path, folder: Path) -> None:
    ecg = _read(record)
    _analyze(Job(report=True, csv_dir=folder, annotations_dir=folder, replace=True), record)
    _peer(ecg.samples[: round(PEER_WINDOW_S * ecg.rate_hz)], ecg.rate_hz)


def whole_command(folder: Path) -> float:
    """For 1 s of ECG: `pulsegate analyze FOLDER --json` as one process, from its start to its exit."""
    duration_s = 0.0
    for record in find_recordings([str(folder)]):
        with open_recording(record) as recording:
            duration_s += recording.duration_s
    return run([*PULSEGATE, "analyze", folder, "--json", "--jobs", 1]).cpu_s / duration_s


def whole_record(record: Path, folder: Path) -> Costs:
    """For 1 s of ECG. Ours includes reading the file and writing the results. NeuroKit2 gets the samples."""
    ecg = _read(record)
    every_file = Job(report=True, csv_dir=folder, annotations_dir=folder, replace=True)
    work = {
        "json": partial(_analyze, Job(), record),
        "every file": partial(_analyze, every_file, record),
        "peer": partial(_peer, ecg.samples, ecg.rate_hz),
    }
    return {name: _cpu_s(call) / ecg.end_s for name, call in work.items()}


def strips(records: Sequence[Path]) -> Costs:
    """Both read the files; NeuroKit2 with the wfdb library."""

    def peer(record: Path) -> None:
        signals, header = wfdb.rdsamp(str(record.with_suffix("")), channels=[0])
        with suppress(Exception):  # It gives up on some strips, which only saves it time.
            _peer(signals[:, 0], header["fs"])

    return {
        name: _cpu_s(partial(list, map(call, records)))
        for name, call in (("ours", partial(_analyze, Job())), ("peer", peer))
    }


def arrays(record: Path, seconds: int, count: int) -> Costs:
    """`pulsegate.analyze` on the first `count` pieces of a record."""
    ecg = _read(record)
    pieces = ecg.samples[: round(count * seconds * ecg.rate_hz)].reshape(count, -1)
    return {
        name: _cpu_s(partial(list, (call(piece, ecg.rate_hz) for piece in pieces)))
        for name, call in (("ours", pulsegate.analyze), ("peer", _peer))
    }


def live(record: Path, seconds: int) -> Costs:
    """For 1 s of ECG: ours in the sampler's blocks, and NeuroKit2 on the last 10 s each second."""
    ecg = _read(record)
    rate_hz = round(ecg.rate_hz)
    monitor, costs = Monitor(frozenset({"ecg"}), Job().models), {"monitor": 0.0, "peer": 0.0}
    for start_s in range(0, seconds, PEER_WINDOW_S):
        blocks = list(_blocks(ecg, start_s, start_s + PEER_WINDOW_S))
        costs["monitor"] += _cpu_s(partial(list, map(monitor.push, blocks))) / seconds
        for first in range(start_s * rate_hz, (start_s + PEER_WINDOW_S) * rate_hz, rate_hz):
            window = ecg.samples[first : first + PEER_WINDOW_S * rate_hz]
            costs["peer"] += _cpu_s(partial(_peer, window, rate_hz)) / seconds
    return costs


def _read(record: Path) -> Waveform:
    with open_recording(record) as recording:
        return recording.tracks[0].between(0, recording.duration_s)


def _blocks(ecg: Waveform, start_s: int, end_s: int) -> Iterator[Waveform]:
    size = round(ecg.rate_hz / BLOCKS_PER_S)
    for first in range(round(start_s * ecg.rate_hz), round(end_s * ecg.rate_hz), size):
        yield Waveform("ecg", first / ecg.rate_hz, ecg.rate_hz, ecg.samples[first : first + size])


def _analyze(job: Job, record: Path) -> None:
    result = run_job(job, str(record))[0].result
    if not isinstance(result, Analysis):
        raise SystemExit(result.error)
    msgspec.json.encode(result)


def _peer(samples: Floats, rate_hz: float) -> None:
    with warnings.catch_warnings(action="ignore"):
        neurokit2.ecg_process(samples.astype(float), round(rate_hz))


def _cpu_s(call: Callable[[], object]) -> float:
    began_s = time.process_time()
    call()
    return time.process_time() - began_s
