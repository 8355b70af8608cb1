"""`pulsegate.analyze`."""

import os
from collections.abc import Callable, Iterator, Sized
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import datetime
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any

from pulsegate.analysis.arrays import Rates, Signal, as_samples, by_kind, rate_of
from pulsegate.analysis.clock import When
from pulsegate.analysis.explore import Result
from pulsegate.analysis.run import Reading, analyze_series, models_in, refuse_if_too_short, settings_in
from pulsegate.analysis.series import Series
from pulsegate.analysis.sources import as_one
from pulsegate.common.errors import InputError
from pulsegate.recordings import AskedKind, Recording
from pulsegate.recordings.channels import KIND_NAMES

SAMPLES_NAME = "samples"


def analyze(
    source: Any,
    rate_hz: Rates | None = None,
    *,
    kind: AskedKind | None = None,
    unit: str | None = None,
    recorded_at: datetime | None = None,
    channel: str | int | None = None,
    recording: int | None = None,
    start: When | None = None,
    end: When | None = None,
    config: str | Path | None = None,
    models: str | Path | None = None,
) -> Result:
    """Find the beats, episodes, levels, summary and HRV of one person's recording.

    Parameters
    ----------
    source : array-like, dict, DataFrame, path, or list of paths
        Evenly spaced samples as a list, a Series or an array, also of shape (n, 1). NaN is a gap.
        Several signals as a dict or a DataFrame, under the names "ecg", "ppg" and "cuff".
        Or a file in any format that the command reads. A folder or a list of files is analysed as one.
    rate_hz : float or dict, optional
        Samples a second; a dict gives each signal its own. Needed unless a file says it.
    kind : {"ecg", "ppg", "cuff", "intervals"}, optional
        What the signal is. Samples are an ECG by default. A cuff's are in mmHg; "intervals" is for files.
    unit : {"V", "mV", "uV"}, optional
        Of ECG samples at the skin. Without it, any scale works, and the strips are not calibrated.
    recorded_at : datetime, optional
        When the first of the samples was taken. It gives the report clock times.
    channel : str or int, optional
        Which signal of a file, by name or counted from 1.
    recording : int, optional
        Which recording, counted from 1, where a file holds several.
    start, end : float, str, timedelta or datetime, optional
        A time window: seconds from the first sample, "1h30m", or a clock time like "04:16".
    config : path, optional
        A gateway's config file, for its limits, profile and rules.
    models : path, optional
        A folder of model bundles to use in place of the shipped ones.

    Returns
    -------
    Result
        Its times are seconds from the first sample.

    Raises
    ------
    InputError
        For input that can't be used. The message names the cause.

    Examples
    --------
    >>> result = pulsegate.analyze(samples, rate_hz=360, unit="mV")
    >>> result.episodes.query("kind == 'af'")
    >>> pulsegate.analyze({"ecg": ecg, "ppg": ppg}, rate_hz={"ecg": 250, "ppg": 100})
    >>> pulsegate.analyze("100.hea", start="10m", end="15m").hrv.rmssd_ms
    """
    opened: Callable[[], AbstractContextManager[Series]]
    if paths := _as_paths(source):
        _refuse("a file says that itself", unit=unit, recorded_at=recorded_at)
        if not isinstance(rate_hz, Real | None) or kind not in (None, *KIND_NAMES):
            raise InputError(
                "for a file, `rate_hz=` is one number, and `kind=` is ecg, ppg, cuff or intervals."
            )
        reading = Reading(kind=kind, channel=channel, rate_hz=rate_hz, start=start, end=end)
        if len(paths) == 1 and not Path(paths[0]).is_dir():
            name, opened = paths[0], partial(_one_file, reading, paths[0], recording)
        else:
            _refuse("several files are analysed whole", recording=recording)
            person = as_one(paths)
            name, opened = person.name, partial(reading.joined, person.files)
    else:
        _refuse("it is for files", channel=channel, recording=recording)
        if not isinstance(source, Sized):
            raise InputError(f"give samples or a file, not {type(source).__name__}.")
        if not isinstance(recorded_at, datetime | None):
            raise InputError(f"recorded_at must be a datetime, not {recorded_at!r}.")
        tracks = [
            Signal.checked(each, rate_of(each, rate_hz), unit).track(as_samples(values))
            for each, values in by_kind(source, kind).items()
        ]
        given = Series.of(Recording(tracks=tracks, started=recorded_at)).window(start, end)
        name, opened = SAMPLES_NAME, lambda: nullcontext(given)
    settings = settings_in(Path(config)) if config else None
    with opened() as series:
        analysis = analyze_series(
            series, models_in(Path(models) if models else None), name=name, settings=settings
        )
    analysis.recording = recording
    refuse_if_too_short(analysis)
    return Result(analysis, opened)


def _as_paths(source: Any) -> list[str]:
    """Empty for samples. A list of numbers that were read as text is samples too."""
    if isinstance(source, str | os.PathLike):
        return [os.fspath(source)]
    if isinstance(source, list | tuple) and source and isinstance(source[0], str | os.PathLike):
        is_named = isinstance(source[0], os.PathLike) or Path(source[0]).suffix[1:2].isalpha()
        return list(map(str, source)) if is_named or Path(source[0]).exists() else []
    return []


def _refuse(why: str, **arguments: object) -> None:
    for name in (name for name, value in arguments.items() if value is not None):
        raise InputError(f"leave out `{name}=`: {why}.")


@contextmanager
def _one_file(reading: Reading, file: str, number: int | None) -> Iterator[Series]:
    openers = reading.openers(file)
    if number not in range(1, len(openers) + 1) and (number is not None or len(openers) > 1):
        raise InputError(
            f"{file}: give recording= from 1 to {len(openers)}, to choose among those that it holds."
        )
    with reading.one(openers[(number or 1) - 1]) as series:
        yield series
