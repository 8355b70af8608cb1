"""What WFDB, EDF and ISHNE share: named signals of known rate and length, parsed by a library."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from pulsegate.common.arrays import Floats
from pulsegate.common.errors import InputError
from pulsegate.recordings.channels import Channel, choose, describe
from pulsegate.recordings.content import recognise
from pulsegate.recordings.recording import Recording, Request, Samples, Track
from pulsegate.sensors.chunks import SignalKind
from pulsegate.sensors.text.layout import MAX_COLUMNS

_PAGE_VALUES = 2**19
_JUDGED_SAMPLES = 120_000
Load = Callable[[int, int, int], Floats]
"""Takes a signal's position, then a range of samples."""


@dataclass(frozen=True)
class StoredSignal:
    channel: Channel
    rate_hz: float
    length: int


@contextmanager
def parsing(format_name: str) -> Iterator[None]:
    """The libraries raise anything on a damaged file, and their messages may quote its header."""
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError as error:
        raise InputError(f"{error.filename or error} is missing. Keep a record's files together.") from error
    except Exception as error:
        raise InputError(
            f"it is damaged, cut short or no {format_name} file ({type(error).__name__})."
        ) from error


def from_stored(signals: list[StoredSignal], load: Load, request: Request) -> Recording:
    if len(signals) > MAX_COLUMNS:
        raise InputError(f"it has {len(signals)} signals, over the limit of {MAX_COLUMNS}.")

    page_length = max(_PAGE_VALUES // max(len(signals), 1), 1)

    # The libraries parse the header again at every call, so calls are few and large.
    @lru_cache(maxsize=8)
    def page(index: int, number: int) -> Floats:
        return load(index, number * page_length, min((number + 1) * page_length, signals[index].length))

    def read(index: int, first: int, stop: int) -> Samples:
        starts = range(first - first % page_length, stop, page_length)
        parts = [page(index, start // page_length)[max(first - start, 0) : stop - start] for start in starts]
        return np.concatenate(parts), None

    def by_content(channel: Channel) -> SignalKind | None:
        signal = signals[channel.index]
        samples, _ = read(channel.index, 0, min(signal.length, page_length, _JUDGED_SAMPLES))
        return recognise(samples[np.isfinite(samples)], request.rate_hz or signal.rate_hz)

    channels = [signal.channel for signal in signals if signal.length]
    in_millivolts = all(channel.mv_per_unit == 1 for channel in channels)
    choices = choose(channels, request, by_content, hint="ecg" if in_millivolts else None)
    notes = [describe(choice) for choice in choices]
    header_hz = signals[choices[0][1].index].rate_hz
    speed = request.rate_hz / header_hz if request.rate_hz and header_hz else 1
    if abs(speed - 1) > 0.01:
        notes.append(f"Its header says {header_hz:g} Hz; the given rate was used instead.")
    tracks = [
        Track(
            kind=kind,
            rate_hz=signals[channel.index].rate_hz * speed,
            length=signals[channel.index].length,
            read=partial(read, channel.index),
            mv_per_unit=channel.mv_per_unit if kind == "ecg" else None,
        )
        for kind, channel in choices
    ]
    return Recording(tracks=tracks, notes=notes)
