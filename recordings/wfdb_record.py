"""WFDB records, as PhysioNet publishes them."""

import shutil
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime, time
from itertools import product
from pathlib import Path, PureWindowsPath
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from pulsegate.common.arrays import Floats
from pulsegate.common.errors import InputError
from pulsegate.recordings.channels import Channel
from pulsegate.recordings.limits import MAX_WFDB_HEADER_BYTES
from pulsegate.recordings.recording import Recording, Request
from pulsegate.recordings.stored import Load, StoredSignal, from_stored, parsing
from pulsegate.recordings.wfdb_direct import read_directly

_DATE_FORMATS = ("%d/%m/%Y", "%Y-%m-%d", "%d-%b-%Y")


def open_wfdb(header_path: Path, request: Request) -> Recording:
    lines = _lines(header_path)
    with ExitStack() as resources:
        signals, load = read_directly(lines, header_path.absolute().parent) or _read_with_library(
            resources.enter_context(plain_record(header_path))
        )
        recording = from_stored(signals, load, request)
        for track in recording.tracks:
            track.read(track.length - 1, track.length)  # A missing or cut signal file fails now, not midway.
        recording.resources = resources.pop_all()
    if when := lines[0].split()[4:6]:
        recording.started = _start(" ".join(when))
        recording.time_of_day = None if recording.started else _time_of_day(when)
    return recording


@contextmanager
def plain_record(header_path: Path) -> Iterator[str]:
    """A name under which the wfdb library reads the record."""
    name = header_path.absolute().with_suffix("")
    fields = [line.split(maxsplit=1) for line in _lines(header_path)]
    with ExitStack() as resources:
        # A record of several segments lists their names, where others list files.
        if len(fields) > 1 and "." in fields[1][0] and not _is_plain(name, fields):
            folder = Path(resources.enter_context(TemporaryDirectory()))
            with parsing("WFDB"):
                name = _plain_copy(fields, header_path.absolute().parent, folder)
        yield str(name)


def _lines(header_path: Path) -> list[str]:
    """Without the comments."""
    if header_path.stat().st_size > MAX_WFDB_HEADER_BYTES:
        raise InputError(
            f"it is larger than the limit of {MAX_WFDB_HEADER_BYTES >> 20} MiB for a WFDB header."
        )
    lines = header_path.read_text("ascii", "ignore").split("\n")
    return [line for line in map(str.strip, lines) if line and not line.startswith("#")]


def _is_plain(name: Path, fields: list[list[str]]) -> bool:
    import wfdb

    with suppress(Exception):
        return bool(wfdb.rdheader(str(name)).file_name == [file for file, _ in fields[1:]])
    return False


def _plain_copy(fields: list[list[str]], source: Path, folder: Path) -> Path:
    """A header that the wfdb library accepts, beside copies of the signal files.

    Published headers have dates in many forms, and folders and endings in names. It refuses all of those.
    """
    copies: dict[str, str] = {}
    lines = [" ".join(["record", *fields[0][1].split()[:3]])]
    for file, rest in fields[1:]:
        if file not in copies:
            copies[file] = f"signals{len(copies)}.dat"
            shutil.copyfile(source / PureWindowsPath(file).name, folder / copies[file])
        lines.append(f"{copies[file]} {rest}")
    (folder / "record.hea").write_text("\n".join(lines) + "\n")
    return folder / "record"


def _start(when: str) -> datetime | None:
    for date_format, time_format in product(_DATE_FORMATS, ("%H:%M:%S", "%H:%M:%S.%f")):
        for both in (f"{time_format} {date_format}", f"{date_format} {time_format}"):
            with suppress(ValueError):
                return datetime.strptime(when, both)  # noqa: DTZ007 It has no zone.
    return None


def _time_of_day(fields: list[str]) -> time | None:
    """Midnight to the second is what a header says when it does not know."""
    for field in fields:
        with suppress(ValueError):
            hour, minute, second = (int(float(part)) for part in field.split(":"))
            return time(hour, minute, second) if hour or minute or second else None
    return None


def _read_with_library(name: str) -> tuple[list[StoredSignal], Load]:
    import wfdb

    with parsing("WFDB"):
        header = wfdb.rdheader(name, rd_segments=True)
        if not header.n_sig:
            raise InputError("it holds no signal, only a header for annotations.")
        layout = _layout(header)
        frame_count = header.sig_len or wfdb.rdrecord(name, channels=[0], physical=False).sig_len
        per_frame = [count or 1 for count in layout.samps_per_frame]
        signals = [
            StoredSignal(
                Channel(index + 1, signal_name or "", unit or ""),
                float(header.fs * count),
                frame_count * count,
            )
            for index, (signal_name, unit, count) in enumerate(
                zip(layout.sig_name, layout.units, per_frame, strict=True)
            )
        ]

    def load(index: int, first: int, stop: int) -> Floats:
        count = per_frame[index]
        first_frame, stop_frame = (first // count, -(-stop // count)) if header.sig_len else (0, None)
        with parsing("WFDB"), warnings.catch_warnings(action="ignore"):
            record = wfdb.rdrecord(name, first_frame, stop_frame, [index], smooth_frames=False, return_res=32)
            samples = record.e_p_signal[0][first - first_frame * count : stop - first_frame * count]
            return np.asarray(samples, np.float32).reshape(stop - first)

    return signals, load


def _layout(header: Any) -> Any:
    """The header that lists the signals: in a record of several segments, that of the first."""
    if hasattr(header, "segments"):
        return next(segment for segment in header.segments if segment is not None)
    return header
