"""Recordings on disk: readers for the formats that people have, the raw recorder, and writers."""

import math
import pkgutil
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Literal

from pulsegate.common.errors import InputError
from pulsegate.recordings.channels import KIND_NAMES
from pulsegate.recordings.limits import check_duration, check_sampling
from pulsegate.recordings.raw_format import SIGNATURE
from pulsegate.recordings.recording import Mark, Opener, Recording, Request, Track
from pulsegate.sensors.chunks import SignalKind

__all__ = ["AskedKind", "Mark", "Recording", "Track", "find_reader", "open_recording", "recordings_in"]

AskedKind = SignalKind | Literal["intervals"]

_READERS = {
    re.escape(SIGNATURE): "raw_reader:open_raw",
    rb"\xffBIOSEMI|0 {7}[^\n]{160}\d\d\D\d\d\D\d{4}\D": "edf:open_edf",
    rb"ISHNE1\.0": "ishne:open_ishne",
    rb"\x93NUMPY": "arrays:open_npy",
    rb"PK\x03\x04.{26}[^\0]*?\.npy": "arrays:open_npz",
    rb"MATLAB 5\.0": "arrays:open_mat",
    rb"PK\x03\x04": "text.reader:find_in_workbook",
}
"""By how a file starts. Only the one that is needed is imported, since pandas and wfdb load slowly."""
_READERS_BY_SUFFIX = {".edf": "edf:open_edf", ".mat": "arrays:open_mat"}
_OTHER_FORMATS = {
    rb"\xd0\xcf\x11\xe0": "in the old Excel format. Save it as xlsx or CSV",
    rb"\x1f\x8b": "compressed. Unpack it first",
    rb"%PDF|\x89PNG|\xff\xd8\xff": "a PDF or a picture. Export the samples as CSV or EDF",
    rb"MATLAB 7\.3": "in MATLAB's format 7.3. Save it again with save(..., '-v7')",
    rb"\x80[\x02-\x05]": "a Python pickle, which is unsafe to load. Save the samples with numpy.save",
}


def recordings_in(
    path: Path | str,
    *,
    kind: AskedKind | None = None,
    channel: str | int | None = None,
    rate_hz: float | None = None,
    on_progress: Callable[[float], None] = lambda share: None,
) -> list[Opener]:
    """For each recording in a file, a function that opens it once. `channel` is a name, or counts from 1."""
    if rate_hz is not None and not 0 < rate_hz < math.inf:
        raise InputError(f"`rate_hz=` must be a positive number of samples a second, not {rate_hz:g}.")
    request = Request(
        kind=None if kind == "intervals" else kind,
        wants_intervals=kind == "intervals",
        channel=None if channel is None else str(channel),
        rate_hz=rate_hz,
        file_name=Path(path).stem,
        on_progress=on_progress,
    )
    with _naming(path):
        found = find_reader(Path(path))(request)
    openers = found if isinstance(found, list) else [lambda: found]
    return [partial(_checked, path, opener, request) for opener in openers]


def open_recording(
    path: Path | str,
    *,
    kind: AskedKind | None = None,
    channel: str | int | None = None,
    rate_hz: float | None = None,
    number: int = 1,
) -> Recording:
    """The waveforms of one of a file's recordings, to be played or converted."""
    openers = recordings_in(path, kind=kind, channel=channel, rate_hz=rate_hz)
    if not 1 <= number <= len(openers):
        raise InputError(f"{path}: it has no recording {number}. The last is {len(openers)}.")
    recording = openers[number - 1]()
    if not recording.tracks:
        recording.close()
        raise InputError(
            f"{path}: it holds {KIND_NAMES[recording.kind]} and no waveform, so it can only be analysed."
        )
    if len(openers) > 1:
        recording.notes.append(f"It holds {len(openers)} recordings, and this is number {number}.")
    return recording


def find_reader(path: Path) -> Callable[[Request], Recording | list[Opener]]:
    header = (
        path if path.suffix == ".hea" else Path(f"{str(path).removesuffix('.dat').removesuffix('.mat')}.hea")
    )
    if header.is_file():
        return partial(pkgutil.resolve_name(f"{__name__}.wfdb_record:open_wfdb"), header)
    if path.exists() and not path.is_file():
        raise InputError("it is a folder or a device, not a file.")
    with path.open("rb") as file:
        start = file.read(256)
    if not start:
        raise InputError("it is empty.")
    for signature, advice in _OTHER_FORMATS.items():
        if re.match(signature, start):
            raise InputError(f"it is {advice}.")
    by_suffix = _READERS_BY_SUFFIX.get(path.suffix.lower(), "text.reader:find_in_text")
    reader = next(
        (name for signature, name in _READERS.items() if re.match(signature, start, re.DOTALL)), by_suffix
    )
    return partial(pkgutil.resolve_name(f"{__name__}.{reader}"), path)


def _checked(path: Path | str, opener: Opener, request: Request) -> Recording:
    with _naming(path):
        recording = opener()
        try:
            if request.wants_intervals and not recording.beats:
                raise InputError("it holds no beat intervals. Leave out `kind=`.")
            if recording.beats:
                check_duration(recording.duration_s)
            for track in recording.tracks[:1]:
                check_sampling(track.kind, track.rate_hz, track.length)
        except InputError:
            recording.close()
            raise
    for track in recording.tracks[1:]:
        try:
            check_sampling(track.kind, track.rate_hz, track.length)
        except InputError as error:
            recording.tracks = [other for other in recording.tracks if other is not track]
            recording.notes.append(f"Left out the {track.kind} signal: {error}")
    return recording


@contextmanager
def _naming(path: Path | str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}.") from error
