"""Many recordings: what to do with each, on all cores."""

import os
import signal
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from pulsegate.analysis.result import Analysis, Failure
from pulsegate.analysis.run import Reading, analyze_series, models_in, refuse_if_too_short
from pulsegate.analysis.series import Series
from pulsegate.analysis.sources import Person, Source, common_folder, name_of, whole_path
from pulsegate.analysis.tables import output_files, refuse_to_replace, write_outputs
from pulsegate.common.errors import InputError
from pulsegate.gateway.monitor import Models, MonitorSettings
from pulsegate.recordings import find_reader

Progress = Callable[[str, float], None]


@dataclass(frozen=True, kw_only=True)
class Job(Reading):
    """What to do with each file or person."""

    models_dir: Path | None = None
    settings: MonitorSettings | None = None
    csv_dir: Path | None = None
    annotations_dir: Path | None = None
    report: bool = False
    replace: bool = False
    root: Path | None = None
    """Where names repeat, the folder from which their paths tell them apart."""

    @property
    def models(self) -> Models:
        return models_in(self.models_dir)

    def among(self, sources: Sequence[Source]) -> "Job":
        """The job, made so that no two of these share an output or a heading."""
        if len(set(map(self._stem, sources))) == len(sources):
            return self
        job = replace(self, root=common_folder(map(name_of, sources)))
        stem, count = Counter(map(job._stem, sources)).most_common(1)[0]
        if count > 1 and (self.csv_dir or self.annotations_dir):
            raise InputError(
                f"{count} recordings are named {stem}, so their outputs would be too. Rename one."
            )
        return job

    def heading(self, source: Source, number: int | None) -> str:
        """A report is handed on, so it does not show where on this computer the file lies."""
        path = Path(name_of(source))
        shown = (
            self._short_path(source) if path.is_absolute() or ".." in path.parts or not path.name else path
        )
        return f"{shown}, recording {number}" if number else str(shown)

    def outputs(self, source: Source, number: int | None) -> dict[str, Path]:
        return output_files(
            self._stem(source) + (f".{number}" if number else ""), self.csv_dir, self.annotations_dir
        )

    def _short_path(self, source: Source) -> Path:
        path = whole_path(name_of(source))
        return path.relative_to(self.root or path.parent)

    def _stem(self, source: Source) -> str:
        path = self._short_path(source)
        return str(path if isinstance(source, Person) else path.parent / path.stem)


@dataclass(frozen=True)
class AnalysedFile:
    result: Analysis | Failure
    report_section: str = ""


def run_job(job: Job, source: Source, on_progress: Progress = lambda step, share: None) -> list[AnalysedFile]:
    """Analyse each recording of a source, and write what the job asks for. A bad one is a `Failure`."""
    _ = job.models  # Bad models are no fault of this file.
    try:
        if isinstance(source, Person):
            opened = [job.joined(source.files)]
        else:
            opened = list(map(job.one, job.openers(source, partial(on_progress, "Reading"))))
    except InputError as error:
        return [_failure(source, None, error)]
    numbers = range(1, len(opened) + 1) if len(opened) > 1 else [None]
    return [_analyse(job, source, *each, on_progress) for each in zip(numbers, opened, strict=True)]


def _analyse(
    job: Job,
    source: Source,
    number: int | None,
    opened: AbstractContextManager[Series],
    on_progress: Progress,
) -> AnalysedFile:
    section, analysing = "", partial(on_progress, "Analysing")
    try:
        outputs = job.outputs(source, number)
        if not job.replace:
            refuse_to_replace(outputs.values())
        with opened as series:
            analysis = analyze_series(
                series, job.models, name=name_of(source), settings=job.settings, on_progress=analysing
            )
            analysis.recording, analysis.files = number, list(map(name_of, analysis.files))
            refuse_if_too_short(analysis)
            if job.report:
                from pulsegate.analysis.report import render_section

                section = render_section(analysis, series, job.heading(source, number))
            write_outputs(analysis, series.parts[0].recording.rate_hz, outputs)
    except InputError as error:
        return _failure(source, number, error)
    return AnalysedFile(analysis, section)


def _failure(source: Source, number: int | None, error: InputError) -> AnalysedFile:
    name = name_of(source)
    return AnalysedFile(Failure(name, name_of(str(error)).removeprefix(f"{name}: "), number))


@contextmanager
def run_jobs(
    job: Job, sources: Sequence[Source], processes: int | None = None
) -> Iterator[Iterator[list[AnalysedFile]]]:
    """The outcomes in the order of `sources`. By default there is a process for each core."""
    run = partial(run_job, job.among(sources))
    processes = min(processes or _core_count(), len(sources))
    if processes == 1:
        yield map(run, sources)
        return
    from concurrent.futures import ProcessPoolExecutor

    # Loaded once here, so that forked processes inherit them and bad models fail before any work.
    _ = job.models
    with suppress(InputError, OSError):
        find_reader(Path(sources[0].files[0] if isinstance(sources[0], Person) else sources[0]))
    pool = ProcessPoolExecutor(processes, initializer=signal.signal, initargs=(signal.SIGINT, signal.SIG_DFL))
    try:
        yield pool.map(run, sources, chunksize=min(len(sources) // (32 * processes) + 1, 16))
    finally:
        pool.shutdown(cancel_futures=True)


def _core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
