"""Keeps what the Monitor has learnt in the state folder, and gives it back after a restart."""

import logging
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

import msgspec

from pulsegate.common.state_file import read_state, replace_file
from pulsegate.gateway.daemon import Daemon
from pulsegate.gateway.journal import Journal
from pulsegate.gateway.monitor import Event, Memory, Past
from pulsegate.gateway.part import Part
from pulsegate.gateway.protocol.messages import Alarm
from pulsegate.gateway.timeline import Timeline

SAVE_EVERY_S = 60.0
"""Of signal. A power cut loses this much counting at most, and never an alarm: those are in the journal."""

log = logging.getLogger(__name__)


class _Saved(msgspec.Struct, frozen=True):
    memory: Memory = Memory()
    time: datetime | None = None
    time_synced: bool = False


class MemoryKeeper(Part):
    """Goes after the links among the parts, because it writes to the card on an alarm."""

    def __init__(self, state_dir: Path, journal: Journal, timeline: Timeline) -> None:
        self._path = state_dir / f"monitor-{journal.origin}-{journal.device}.json"
        self._journal, self._timeline = journal, timeline
        self._due_s = SAVE_EVERY_S

    def read(self) -> Past:
        try:
            saved = read_state(self._path, _Saved)
        except (OSError, ValueError) as error:
            log.warning("%s cannot be used, so only the open alarms carry on: %s", self._path, error)
            saved = _Saved()
        away_s = (self._timeline.time_of(0, 0).timestamp() - saved.time.timestamp()) if saved.time else 0.0
        is_known = saved.time_synced and self._timeline.is_synced() and away_s >= 0
        return Past(self._journal.open_alarms, saved.memory, max(away_s, 0.0), is_known)

    def start(self, daemon: Daemon) -> None:
        self._daemon = daemon

    def on_events(self, events: Sequence[Event]) -> None:
        if self._daemon.signal_s >= self._due_s or any(isinstance(body, Alarm) for _, body in events):
            self._save()

    def close(self) -> None:
        self._save()

    def _save(self) -> None:
        self._due_s, memory = self._daemon.signal_s + SAVE_EVERY_S, self._daemon.monitor.remember()
        saved = _Saved(memory, self._daemon.time_of(memory.stopped_s), self._timeline.is_synced())
        replace_file(self._path, msgspec.json.encode(saved, enc_hook=float))  # Some times are numpy's.
