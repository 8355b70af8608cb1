"""Recordings on disk: readers for the formats that people have, the raw recorder, and writers."""

from pathlib import Path

from pulsegate.common.errors import InputError
from pulsegate.sensors.chunks import SignalKind
from pulsegate.sensors.recordings.recording import Recording, Request, Track

__all__ = ["Recording", "Track", "open_recording"]


def open_recording(
    path: Path | str,
    *,
    kind: SignalKind | None = None,
    channel: str | int | None = None,
    rate_hz: float | None = None,
) -> Recording:
    from pulsegate.sensors.recordings.wfdb_record import open_wfdb

    request = Request(kind=kind, channel=None if channel is None else str(channel), rate_hz=rate_hz)
    try:
        return open_wfdb(Path(path), request)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
