"""The bridge's disk: each device's highest packet counter, and the reports that no broker has taken yet."""

import logging
import sqlite3
import threading
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import msgspec

from pulsegate.common.errors import InputError
from pulsegate.gateway.protocol.lora_frame import LoraReport

log = logging.getLogger(__name__)

VERSION = 1
MAX_REPORTS = 200_000
_SCHEMA = f"""
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
BEGIN;
CREATE TABLE IF NOT EXISTS counters (address BLOB PRIMARY KEY, highest INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS reports (
    id INTEGER PRIMARY KEY AUTOINCREMENT, device TEXT NOT NULL, alarm INTEGER NOT NULL, payload BLOB NOT NULL
);
CREATE INDEX IF NOT EXISTS by_urgency ON reports (alarm DESC, id);
PRAGMA user_version = {VERSION};
COMMIT;
"""


class Spooled(NamedTuple):
    id: int
    device: str
    payload: bytes


class Spool:
    """Safe to share between threads. A failing disk raises sqlite3.Error."""

    def __init__(self, path: Path, max_reports: int = MAX_REPORTS) -> None:
        self.dropped = 0
        self._max_reports = max_reports
        self._lock = threading.Lock()
        try:
            self._open(path)
        except sqlite3.DatabaseError as error:
            if isinstance(error, sqlite3.OperationalError):
                raise InputError(
                    f"cannot use {path}: {error}. Stop any other bridge that uses it, or change state_dir"
                ) from error
            log.error("%s is damaged and is set aside: %s", path, error)
            for file in list(path.parent.glob(f"{path.name}*")):
                file.replace(file.with_stem("damaged"))
            self._open(path)

    def add(self, address: bytes, counter: int, report: LoraReport) -> None:
        """Both are on disk when this returns. Past the cap, the oldest routine report makes room."""
        with self._transaction() as database:
            database.execute("REPLACE INTO counters VALUES (?, ?)", (address, counter))
            database.execute(
                "INSERT INTO reports (device, alarm, payload) VALUES (?, ?, ?)",
                (report.device, report.alarm, msgspec.json.encode(report)),
            )
            if is_full := self.backlog >= self._max_reports:
                database.execute(
                    "DELETE FROM reports WHERE id = (SELECT id FROM reports "
                    "WHERE alarm = (SELECT min(alarm) FROM reports) ORDER BY id LIMIT 1)"
                )
            database.commit()
            self.backlog += not is_full
            self.dropped += is_full

    def next_reports(self, limit: int, skipped_up_to: Mapping[str, int] | None = None) -> list[Spooled]:
        """Alarms first, and otherwise in the order of arrival. `skipped_up_to` has ids by device."""
        with self._transaction() as database:
            rows = database.execute(
                "SELECT id, device, payload FROM reports "
                "WHERE id > coalesce((SELECT value FROM json_each(?) WHERE key = device), 0) "
                "ORDER BY alarm DESC, id LIMIT ?",
                (msgspec.json.encode(skipped_up_to or {}).decode(), limit),
            )
            return [Spooled(*row) for row in rows]

    def remove(self, ids: Collection[int]) -> None:
        with self._transaction() as database:
            removed = database.executemany("DELETE FROM reports WHERE id = ?", [(id,) for id in ids]).rowcount
            database.commit()
            self.backlog -= removed

    def counters(self) -> dict[bytes, int]:
        with self._transaction() as database:
            return dict(database.execute("SELECT address, highest FROM counters"))

    def close(self) -> None:
        with self._lock:
            self._database.close()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._database:
            yield self._database

    def _open(self, path: Path) -> None:
        self._database = database = sqlite3.connect(path, check_same_thread=False, timeout=0)
        try:
            # Held until closing: a second bridge on this folder would accept replays.
            database.execute("PRAGMA locking_mode = EXCLUSIVE")
            if (version := database.execute("PRAGMA user_version").fetchone()[0]) not in (0, VERSION):
                raise InputError(f"{path} has format {version}, and this pulsegate reads format {VERSION}")
            if (verdict := database.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                raise sqlite3.DatabaseError(verdict)
            database.executescript(_SCHEMA)
            self.backlog: int = database.execute("SELECT count(*) FROM reports").fetchone()[0]
        except (sqlite3.Error, InputError):
            database.close()
            raise
