"""Recording the raw signals while the daemon runs."""

from __future__ import annotations

import logging
import queue
import threading
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta
from msgspec.structs import replace

from pulsegate.common.settings import Settings
from pulsegate.gateway.part import Part
from pulsegate.gateway.protocol.messages import Alarm, Strip
from pulsegate.gateway.protocol.status import Status
from pulsegate.recordings.raw_writer import RawWriter, make_frame
from pulsegate.recordings.recording import SYMPTOM_MARK, Mark
from pulsegate.sensors.chunks import Chunk, Waveform

if TYPE_CHECKING:
    from pulsegate.gateway.daemon import Daemon
    from pulsegate.gateway.monitor import Event

log = logging.getLogger(__name__)

FRAME_S = 10.0
WAITING_FRAMES = 60
_Batch = tuple[list[Chunk | Mark], float, datetime]


class RecordingConfig(Settings, frozen=True, kw_only=True):
    """`[recording]`. Without this section, no raw signal is kept."""

    folder: Path | None = None
    """By default, `recordings` in the state folder."""
    max_megabytes: Annotated[int, Meta(ge=1)] = 1000
    keep_free_megabytes: Annotated[int, Meta(ge=0)] = 200

    def folder_in(self, state_dir: Path) -> Path:
        return self.folder or state_dir / "recordings"


class Recorder(Part):
    """Writes on a thread of its own, so that a slow or full card never holds up an alarm."""

    def __init__(self, config: RecordingConfig, state_dir: Path) -> None:
        folder = config.folder_in(state_dir)
        self._writer = RawWriter(folder, config.max_megabytes * 10**6, config.keep_free_megabytes * 10**6)
        self._pending: list[Chunk | Mark] = []
        self._since_s: float | None = None
        self._batches: queue.SimpleQueue[_Batch | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._write_batches, name="recorder", daemon=True)
        self._problem = ""

    def start(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._thread.start()

    def on_events(self, events: Sequence[Event]) -> None:
        for event in events:
            if isinstance(event.body, Alarm):
                self._pending.append(Mark(event.time_s, f"alarm {event.body.kind} {event.body.state}"))
                self._since_s = -FRAME_S  # What led to an alarm goes to the card with the next chunk.
            elif isinstance(event.body, Strip) and (symptom := event.body.symptom) and not symptom.offset_s:
                self._pending.append(Mark(event.time_s, f"{SYMPTOM_MARK} {symptom.note}".strip()))

    def on_chunk(self, chunk: Chunk) -> None:
        self._pending.append(chunk)
        time_s = chunk.end_s if isinstance(chunk, Waveform) else chunk.time_s
        if self._since_s is None:
            self._since_s = time_s
        elif time_s - self._since_s >= FRAME_S:
            self._hand_over(time_s)

    def report(self, status: Status) -> Status:
        return (
            replace(status, problems=status.problems | {"recording": self._problem})
            if self._problem
            else status
        )

    def close(self) -> None:
        if self._pending:
            self._hand_over(self._daemon.signal_s)
        self._batches.put(None)
        self._thread.join(timeout=5)

    def _hand_over(self, time_s: float) -> None:
        pending, self._pending, self._since_s = self._pending, [], time_s
        if self._batches.qsize() < WAITING_FRAMES:
            self._batches.put((pending, time_s, self._daemon.time_of(time_s)))
        else:
            self._note("the disk is too slow")

    def _write_batches(self) -> None:
        while batch := self._batches.get():
            try:
                self._writer.write(make_frame(*batch))
            except OSError as error:
                self._note(error.strerror or str(error))
            else:
                self._problem = ""

    def _note(self, cause: str) -> None:
        problem = f"signals are not being recorded: {cause}"
        if problem != self._problem:
            log.warning(problem)
        self._problem = problem
