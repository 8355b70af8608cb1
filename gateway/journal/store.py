"""One stream of messages in one SQLite database."""

import secrets
import sqlite3
import zlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

from pulsegate.common.errors import InputError

FORMAT_VERSION = 1
PAGE_BYTES = 2048
"""Each commit rewrites a few whole pages, so small ones spare the card."""
BATCH_ROWS = 500

_SCHEMA = f"""
BEGIN;
CREATE TABLE header (stream TEXT NOT NULL, dropped INTEGER NOT NULL);
CREATE TABLE messages (seq INTEGER PRIMARY KEY, topic TEXT, runtime_s REAL, crc INTEGER, payload BLOB);
CREATE TABLE outbox (lane INTEGER, seq INTEGER, topic TEXT, PRIMARY KEY (lane, seq)) WITHOUT ROWID;
CREATE TABLE open_alarms (id TEXT PRIMARY KEY, body BLOB) WITHOUT ROWID;
PRAGMA user_version = {FORMAT_VERSION};
"""
_LANES = {"alarm": 0, "strip": 1, "risk": 2, "vitals": 2}
_CARD_TROUBLE = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_READONLY,
}


def is_damage(error: Exception) -> bool:
    """Whether the file itself is bad, as opposed to a card that is full, read-only or failing for now."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF not in _CARD_TROUBLE


class Entry(NamedTuple):
    stream: str
    seq: int
    topic: str
    payload: bytes


class Store:
    """Not thread-safe. Any method may raise `sqlite3.Error`, after which `retire` makes it usable again."""

    def __init__(self, path: Path | None) -> None:
        """Open or create the file; without a path, the store lives in memory."""
        self.path = path
        self.retired = False
        self.damaged = False
        self.stream = secrets.token_hex(8)
        self.dropped = 0
        self.backlog = 0
        self.last_seq = 0
        self.last_runtime_s = 0.0
        self._db = sqlite3.connect(path or ":memory:", check_same_thread=False, timeout=0)
        try:
            self._prepare()
        except BaseException:
            self._db.close()
            raise

    def load(self) -> None:
        """Read the stream's name and end. Apart from opening, as a file that fails here can be salvaged."""
        self.stream = self._one("SELECT stream FROM header")
        self.dropped = self._one("SELECT dropped FROM header")
        newest = self._db.execute("SELECT seq, runtime_s FROM messages ORDER BY seq DESC LIMIT 1").fetchone()
        self.last_seq, self.last_runtime_s = newest or (0, 0.0)
        self.backlog = self._one("SELECT count(*) FROM outbox")

    def open_alarms(self) -> list[bytes]:
        return [body for (body,) in self._db.execute("SELECT body FROM open_alarms")]

    def append(self, entries: Sequence[Entry], runtime_s: float, alarms: Mapping[str, bytes] | None) -> None:
        """Put entries on the card, together with the open alarms if those have changed."""
        self._db.executemany(
            "INSERT INTO messages VALUES (?, ?, ?, ?, ?)",
            [(seq, topic, runtime_s, zlib.crc32(payload), payload) for _, seq, topic, payload in entries],
        )
        self._db.executemany(
            "INSERT INTO outbox VALUES (?, ?, ?)",
            [(_LANES[topic], seq, topic) for _, seq, topic, _ in entries],
        )
        if alarms is not None:
            self._db.execute("DELETE FROM open_alarms")
            self._db.executemany("INSERT INTO open_alarms VALUES (?, ?)", alarms.items())
        self._db.commit()
        self.last_seq += len(entries)
        self.backlog += len(entries)

    def pending(self, limit: int, skip_topics: Collection[str]) -> list[Entry]:
        """Alarms, then strips, then the rest, each oldest first."""
        marks = ",".join("?" * len(skip_topics))
        return self._read_outbox(f"topic NOT IN ({marks}) ORDER BY lane, seq LIMIT ?", *skip_topics, limit)

    def newest_pending(self, topic: str, after_seq: int, limit: int) -> list[Entry]:
        condition = "lane = ? AND seq > ? AND topic = ? ORDER BY seq DESC LIMIT ?"
        return self._read_outbox(condition, _LANES[topic], after_seq, topic, limit)[::-1]

    def mark_delivered(self, entries: Iterable[Entry]) -> None:
        """Rides along with the next commit: losing it costs only a repeat."""
        keys = [(_LANES[topic], seq) for _, seq, topic, _ in entries]
        self.backlog -= self._db.executemany("DELETE FROM outbox WHERE lane = ? AND seq = ?", keys).rowcount

    def requeue(self, first_seq: int, last_seq: int) -> list[int]:
        """Put the next batch of this range back into the outbox, and say which messages those were."""
        query = "SELECT seq, topic FROM messages WHERE seq BETWEEN ? AND ? ORDER BY seq LIMIT ?"
        rows = self._db.execute(query, (first_seq, last_seq, BATCH_ROWS)).fetchall()
        self.backlog += self._enqueue(rows)
        return [seq for seq, _ in rows]

    @property
    def used_bytes(self) -> int:
        return int(self._one("PRAGMA page_count") - self._one("PRAGMA freelist_count")) * PAGE_BYTES

    def drop_older_than(self, runtime_s: float) -> bool:
        """Drop one batch, never an undelivered alarm or strip. Says whether anything went."""
        return self._drop([row for row in self._oldest(2, BATCH_ROWS) if row[2] < runtime_s])

    def drop_oldest(self, rows: int) -> bool:
        """Undelivered strips go only when nothing else is left, and undelivered alarms last of all."""
        return self._drop(self._oldest(2, rows) or self._oldest(1, rows) or self._oldest(0, rows))

    def commit(self) -> None:
        self._db.commit()

    def copy_to(self, path: Path) -> None:
        self._db.commit()
        with closing(sqlite3.connect(path)) as target:
            self._db.backup(target)

    def retire(self, *, damaged: bool) -> None:
        """Write to the file no more. Its outbox moves into memory, so that the backlog can still go out."""
        self.damaged |= damaged
        with suppress(sqlite3.Error):
            self._db.rollback()
        if self.retired:
            return
        self.retired = True
        self._db.isolation_level = None  # After reading a corrupt page, SQLite fails the whole transaction.
        self._db.execute("CREATE TEMP TABLE outbox (lane, seq, topic, PRIMARY KEY (lane, seq)) WITHOUT ROWID")
        try:
            self._db.execute("INSERT INTO temp.outbox SELECT * FROM main.outbox")
        except sqlite3.Error:
            self._enqueue_all_readable()
        self.backlog = self._one("SELECT count(*) FROM outbox")

    def close(self) -> None:
        with suppress(sqlite3.Error):
            self._db.commit()
        self._db.close()

    def _prepare(self) -> None:
        self._db.executescript(
            f"""PRAGMA locking_mode = EXCLUSIVE;  -- Then the log needs no shared-memory file.
            PRAGMA temp_store = MEMORY;
            PRAGMA page_size = {PAGE_BYTES};
            PRAGMA journal_mode = WAL;
            PRAGMA synchronous = FULL;  -- Or a power cut could hand out a seq that was already sent.
            PRAGMA secure_delete = FAST;
            PRAGMA cell_size_check = ON;"""
        )
        version = self._one("PRAGMA user_version")
        if version == 0:
            self._db.executescript(_SCHEMA)
            self._db.execute("INSERT INTO header VALUES (?, 0)", (self.stream,))
            self._db.commit()
        elif version != FORMAT_VERSION:
            raise InputError(
                f"{self.path} is a journal of format {version}, and this release reads {FORMAT_VERSION}. "
                "Use the release that wrote it, or move the file away"
            )

    def _one(self, query: str, *parameters: object) -> Any:
        row = self._db.execute(query, parameters).fetchone()
        if row is None:
            raise sqlite3.DatabaseError("a row is missing")
        return row[0]

    def _read_outbox(self, condition: str, *parameters: object) -> list[Entry]:
        """A message that cannot be read back as it was written is dropped and counted."""
        waiting = f"SELECT lane, seq, topic FROM outbox WHERE {condition}"
        query = f"SELECT o.*, crc, payload FROM ({waiting}) o LEFT JOIN messages USING (seq)"
        rows: list[Any]
        if self.retired:
            rows = [
                (*key, *self._salvage(key[1])) for key in self._db.execute(waiting, parameters).fetchall()
            ]
        else:
            rows = self._db.execute(query, parameters).fetchall()
        entries = []
        for lane, seq, topic, crc, payload in rows:
            if topic in _LANES and isinstance(payload, bytes) and zlib.crc32(payload) == crc:
                entries.append(Entry(self.stream, seq, topic, payload))
            elif self.retired:
                self._db.execute("DELETE FROM outbox WHERE lane IS ? AND seq IS ?", (lane, seq))
                self.backlog -= 1
                self.dropped += 1
                self.damaged = True
            else:
                raise sqlite3.DatabaseError("a message does not match its checksum")
        return entries

    def _salvage(self, seq: int) -> tuple[object, object]:
        with suppress(sqlite3.Error):
            for crc, payload in self._db.execute("SELECT crc, payload FROM messages WHERE seq = ?", (seq,)):
                return crc, payload
        return None, None

    def _enqueue(self, rows: Iterable[tuple[int, str]]) -> int:
        keys = [(_LANES[topic], seq, topic) for seq, topic in rows if topic in _LANES]
        return self._db.executemany("INSERT OR IGNORE INTO outbox VALUES (?, ?, ?)", keys).rowcount

    def _enqueue_all_readable(self) -> None:
        """With the outbox gone, anything may be undelivered. Reads up to the damage from both ends."""
        for direction in ("ASC", "DESC"):
            with suppress(sqlite3.Error):
                for row in self._db.execute(f"SELECT seq, topic FROM messages ORDER BY seq {direction}"):
                    self._enqueue([row])

    def _oldest(self, spared_lanes: int, limit: int) -> list[tuple[int, str, float]]:
        """The newest message always stays, because the next seq follows from it."""
        query = """SELECT seq, topic, runtime_s FROM messages WHERE seq < ?
            AND seq NOT IN (SELECT seq FROM outbox WHERE lane < ?) ORDER BY seq LIMIT ?"""
        return self._db.execute(query, (self.last_seq, spared_lanes, limit)).fetchall()

    def _drop(self, rows: list[tuple[int, str, float]]) -> bool:
        if not rows:
            return False
        keys = [(_LANES.get(topic), seq) for seq, topic, _ in rows]
        undelivered = self._db.executemany("DELETE FROM outbox WHERE lane = ? AND seq = ?", keys).rowcount
        self._db.executemany("DELETE FROM messages WHERE seq = ?", [(seq,) for _, seq in keys])
        self._db.execute("UPDATE header SET dropped = dropped + ?", (undelivered,))
        self.backlog -= undelivered
        self.dropped += undelivered
        return True
