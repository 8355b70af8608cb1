"""Many recordings: finding them in folders, and analysing them on all cores."""

import os
import re
import signal
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from pulsegate.analysis.result import Analysis, Failure
from pulsegate.analysis.run import analyze_recording, refuse_if_too_short
from pulsegate.common.errors import InputError
from pulsegate.gateway.monitor import Models, MonitorSettings, load_models
from pulsegate.recordings import AskedKind, find_reader, recordings_in
from pulsegate.recordings.recording import Opener

_SUFFIXES = {".hea", ".edf", ".bdf", ".pgraw", ".csv", ".tsv", ".txt", ".log", ".dat", ".json", ".jsonl"}
_SUFFIXES |= {".ecg", ".mat", ".npy", ".npz", ".xlsx"}
_COMPANION = re.compile(
    r"(?i)(index|readme|licen[sc]e|reference|records|alarms|annotators|sha\d+sums)(-[\w.]+)?"
    r"|.*\.(beats|episodes|annotations)"
)
_models_in = cache(load_models)
Progress = Callable[[str, float], None]


@dataclass(frozen=True, kw_only=True)
class Job:
    """What to do with each file."""

    kind: AskedKind | None = None
    channel: str | None = None
    rate_hz: float | None = None
    models_dir: Path | None = None
    settings: MonitorSettings | None = None
    csv_dir: Path | None = None
    annotations_dir: Path | None = None
    report: bool = False

    @property
    def models(self) -> Models:
        return _models_in(self.models_dir)


@dataclass(frozen=True)
class AnalysedFile:
    result: Analysis | Failure
    report_section: str = ""


def find_recordings(paths: Iterable[str]) -> list[str]:
    """The recordings in each folder and below it, in order. Anything else stays, to be read or refused."""
    files = []
    for path in paths:
        inside = sorted(Path(path).rglob("*")) if Path(path).is_dir() else []
        files += [str(file) for file in inside if _is_recording(file, Path(path))] or [path]
    return files


def _is_recording(file: Path, folder: Path) -> bool:
    is_hidden = any(part.startswith((".", "__MACOSX", "~$")) for part in file.relative_to(folder).parts)
    if file.suffix.lower() not in _SUFFIXES or is_hidden or _COMPANION.fullmatch(file.stem):
        return False
    return file.is_file() and not (
        file.suffix in (".dat", ".mat", ".ecg") and file.with_suffix(".hea").exists()
    )


def run_job(job: Job, file: str, on_progress: Progress = lambda step, share: None) -> list[AnalysedFile]:
    """Analyse each recording in a file, and write what the job asks for. A bad one is a `Failure`."""
    _ = job.models  # Bad models are no fault of this file.
    try:
        if Path(file).is_dir():
            raise InputError(f"it holds no recording. Their names end in {', '.join(sorted(_SUFFIXES))}.")
        reading = partial(on_progress, "Reading")
        openers = recordings_in(
            file, kind=job.kind, channel=job.channel, rate_hz=job.rate_hz, on_progress=reading
        )
    except InputError as error:
        return [_failure(file, None, error)]
    numbers = range(1, len(openers) + 1) if len(openers) > 1 else [None]
    return [_analyse(job, file, *each, on_progress) for each in zip(numbers, openers, strict=True)]


def _analyse(job: Job, file: str, number: int | None, opener: Opener, on_progress: Progress) -> AnalysedFile:
    section, analysing = "", partial(on_progress, "Analysing")
    try:
        with opener() as recording:
            analysis = analyze_recording(
                recording, job.models, name=_name(file), settings=job.settings, on_progress=analysing
            )
            analysis.recording = number
            refuse_if_too_short(analysis)
            if job.report:
                from pulsegate.analysis.report import render_section

                section = render_section(analysis, recording)
            if job.csv_dir or job.annotations_dir:
                from pulsegate.analysis.tables import write_tables

                write_tables(analysis, recording.rate_hz, job.csv_dir, job.annotations_dir)
    except InputError as error:
        return _failure(file, number, error)
    return AnalysedFile(analysis, section)


def _failure(file: str, number: int | None, error: InputError) -> AnalysedFile:
    cause = str(error).removeprefix(f"{file}: ").removeprefix(f"{_name(file)}: ")
    return AnalysedFile(Failure(_name(file), cause, number))


def _name(file: str) -> str:
    return os.fsencode(file).decode(errors="replace")  # JSON and HTML can hold valid text only.


@contextmanager
def run_jobs(
    job: Job, files: Sequence[str], processes: int | None = None
) -> Iterator[Iterator[list[AnalysedFile]]]:
    """The outcomes in the order of `files`. By default there is a process for each core."""
    check_names(job, files)
    processes = min(processes or _core_count(), len(files))
    if processes == 1:
        yield map(partial(run_job, job), files)
        return
    from concurrent.futures import ProcessPoolExecutor

    # Loaded once here, so that forked processes inherit them and bad models fail before any work.
    _ = job.models
    with suppress(InputError, OSError):
        find_reader(Path(files[0]))
    pool = ProcessPoolExecutor(processes, initializer=signal.signal, initargs=(signal.SIGINT, signal.SIG_DFL))
    try:
        yield pool.map(partial(run_job, job), files, chunksize=min(len(files) // (32 * processes) + 1, 16))
    finally:
        pool.shutdown(cancel_futures=True)


def check_names(job: Job, files: Sequence[str]) -> None:
    stem, count = Counter(Path(file).stem for file in files).most_common(1)[0]
    if count > 1 and (job.csv_dir or job.annotations_dir):
        raise InputError(
            f"{count} recordings are named {stem}, so their outputs would be too. Analyse them apart."
        )


def _core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
