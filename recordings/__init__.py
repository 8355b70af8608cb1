"""Recordings on disk: readers for the formats that people have, the raw recorder, and writers."""

import math
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from pulsegate.common.errors import InputError
from pulsegate.recordings.limits import check_sampling
from pulsegate.recordings.raw_format import SIGNATURE
from pulsegate.recordings.recording import Mark, Recording, Request, Track
from pulsegate.sensors.chunks import SignalKind

__all__ = ["Mark", "Recording", "Track", "find_reader", "open_recording"]

_OTHER_FORMATS = {
    b"PK\x03\x04": "a spreadsheet or a ZIP archive. Save the sheet as CSV, or unpack the archive",
    b"\xd0\xcf\x11\xe0": "a spreadsheet. Save the sheet as CSV",
    b"\x1f\x8b": "compressed. Unpack it first",
    b"%PDF": "a PDF, which holds a picture of the signal. Export the samples as CSV or EDF",
}


def open_recording(
    path: Path | str,
    *,
    kind: SignalKind | None = None,
    channel: str | int | None = None,
    rate_hz: float | None = None,
    on_progress: Callable[[float], None] = lambda share: None,
) -> Recording:
    """Open WFDB, EDF, text or one of pulsegate's own recordings. `channel` is a name, or counts from 1."""
    if rate_hz is not None and not 0 < rate_hz < math.inf:
        raise InputError(f"`rate_hz=` must be a positive number of samples a second, not {rate_hz:g}.")
    wanted = None if channel is None else str(channel)
    request = Request(kind=kind, channel=wanted, rate_hz=rate_hz, on_progress=on_progress)
    try:
        recording = find_reader(Path(path))(request)
        main, *others = recording.tracks
        try:
            check_sampling(main.kind, main.rate_hz, main.length)
        except InputError:
            recording.close()
            raise
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}.") from error
    for track in others:
        try:
            check_sampling(track.kind, track.rate_hz, track.length)
        except InputError as error:
            recording.tracks = [other for other in recording.tracks if other is not track]
            recording.notes.append(f"Left out the {track.kind} signal: {error}")
    return recording


def find_reader(path: Path) -> Callable[[Request], Recording]:
    """Imports the one reader that is needed: pandas and wfdb load slower than most files are analysed."""
    header = (
        path if path.suffix == ".hea" else Path(f"{str(path).removesuffix('.dat').removesuffix('.mat')}.hea")
    )
    if header.is_file():
        from pulsegate.recordings.wfdb_record import open_wfdb

        return partial(open_wfdb, header)
    if path.exists() and not path.is_file():
        raise InputError("it is a folder or a device, not a file.")
    with path.open("rb") as file:
        start = file.read(256)
    if not start:
        raise InputError("it is empty.")
    if start.startswith(SIGNATURE):
        from pulsegate.recordings.raw_reader import open_raw

        return partial(open_raw, path)
    is_bdf = start.startswith(b"\xffBIOSEMI")
    if is_bdf or path.suffix.lower() == ".edf" or re.match(rb"0 {7}[^\n]{160}\d\d\D\d\d\D\d{4}\D", start):
        from pulsegate.recordings.edf import open_edf

        return partial(open_edf, path, is_bdf=is_bdf)
    for signature, advice in _OTHER_FORMATS.items():
        if start.startswith(signature):
            raise InputError(f"it is {advice}.")
    from pulsegate.recordings.text.reader import open_text

    return partial(open_text, path)
