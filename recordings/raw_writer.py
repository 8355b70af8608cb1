"""Writing raw recordings into a folder that never grows past its cap."""

import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from pulsegate.common.state_file import sync_folder
from pulsegate.recordings.raw_format import SUFFIX, Frame, Stretch, encode_frame, file_head
from pulsegate.recordings.recording import Mark
from pulsegate.sensors.chunks import Chunk, Distance, Heartbeat, Movement, Oxygen, Pressure, Waveform

LONGEST_FILE_S = 86_400
FILES_IN_CAP = 8
_OUR_NAME = re.compile(rf"(\d+)-\d{{8}}T\d{{6}}Z{re.escape(SUFFIX)}")


def make_frame(items: Sequence[Chunk | Mark], time_s: float, date: datetime) -> Frame:
    """Pack chunks, joining the waveforms that follow on from each other."""
    runs: dict[str, list[list[Waveform]]] = {}
    for item in items:
        if isinstance(item, Waveform) and len(item.samples):
            own = runs.setdefault(item.kind, [])
            if not own or abs(own[-1][-1].end_s - item.start_s) * item.rate_hz > 0.01:
                own.append([])
            own[-1].append(item)
    return Frame(
        float(time_s),
        date,
        stretches=[Stretch.pack(_joined(run)) for own in runs.values() for run in own],
        pressures=[item for item in items if isinstance(item, Pressure)],
        oxygens=[item for item in items if isinstance(item, Oxygen)],
        distances=[item for item in items if isinstance(item, Distance)],
        marks=[item for item in items if isinstance(item, Mark)],
        movements=[item for item in items if isinstance(item, Movement)],
        beats=[item for item in items if isinstance(item, Heartbeat)],
    )


def _joined(run: list[Waveform]) -> Waveform:
    faults = [np.zeros(len(part.samples), np.uint8) if part.faults is None else part.faults for part in run]
    return replace(
        run[0], samples=np.concatenate([part.samples for part in run]), faults=np.concatenate(faults)
    )


class RawWriter:
    """Starts a file at each start, each day and each eighth of the cap, and deletes the oldest for room.

    Files are numbered, since the clock of a Pi can't be trusted to put them in order.
    """

    def __init__(self, folder: Path, cap_bytes: int, keep_free_bytes: int) -> None:
        self._folder, self._cap_bytes, self._keep_free_bytes = folder, cap_bytes, keep_free_bytes
        self._path: Path | None = None
        self._first_s = 0.0

    def write(self, frame: Frame) -> None:
        """The frame is on the card when this returns. After an OSError, the next one starts a new file."""
        data = encode_frame(frame)
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        files = self._files()
        path, self._path = self._path, None
        if (
            path not in files
            or files[path] + len(data) > self._cap_bytes // FILES_IN_CAP
            or frame.time_s - self._first_s >= LONGEST_FILE_S
        ):
            number = max(map(_number, files), default=0) + 1
            path = self._folder / f"{number:06}-{frame.date.astimezone(UTC):%Y%m%dT%H%M%SZ}{SUFFIX}"
            data, self._first_s = file_head() + data, frame.time_s
        assert path is not None
        self._make_room(files, len(data), keep=path)
        with open(path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if path not in files:
            sync_folder(self._folder)
        self._path = path

    def _files(self) -> dict[Path, int]:
        """Sizes, the oldest first. What a user put or renamed here is never touched."""
        ours = (path for path in self._folder.iterdir() if _OUR_NAME.fullmatch(path.name))
        return {path: path.stat().st_size for path in sorted(ours, key=_number)}

    def _make_room(self, files: dict[Path, int], needed: int, keep: Path) -> None:
        excess = sum(files.values()) + needed - self._cap_bytes
        for path, size in files.items():
            if excess > 0 and path != keep:
                path.unlink(missing_ok=True)
                excess -= size
        # The journal shares the card, and an alarm matters more than a recording.
        if shutil.disk_usage(self._folder).free < self._keep_free_bytes + needed:
            raise OSError(f"under {self._keep_free_bytes // 10**6} MB are free on the disk")


def _number(path: Path) -> int:
    return int(path.name.partition("-")[0])
