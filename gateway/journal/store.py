"""Streams of messages, one after another, in one SQLite database.

The column `seq` holds a message's position in the file. Its own seq counts from the start of its stream.
"""

import secrets
import sqlite3
import zlib
from bisect import bisect_left
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

from pulsegate.common.errors import InputError

FORMAT_VERSION = 2
PAGE_BYTES = 2048
"""Each commit rewrites a few whole pages, so small ones spare the card."""
BATCH_ROWS = 500

_SCHEMA = """
BEGIN;
CREATE TABLE header (stream TEXT NOT NULL, dropped INTEGER NOT NULL);
CREATE TABLE messages (seq INTEGER PRIMARY KEY, topic TEXT, runtime_s REAL, crc INTEGER, payload BLOB);
CREATE TABLE outbox (lane INTEGER, seq INTEGER, topic TEXT, PRIMARY KEY (lane, seq)) WITHOUT ROWID;
CREATE TABLE open_alarms (id TEXT PRIMARY KEY, body BLOB) WITHOUT ROWID;
"""
_LANES = {"alarm": 0, "strip": 1, "risk": 2, "vitals": 2}
_DEFERRED = 10
"""Added to the lane of a message that is undelivered, but is not to be sent for now."""
_IN_LANE = f"lane IN (?1, ?1 + {_DEFERRED}) AND seq = ?2"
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

    def __init__(self, path: Path | None, stream: str | None = None) -> None:
        """Open or create the file; without a path, the store lives in memory."""
        self.path = path
        self.retired = False
        self.damaged = False
        self.first_stream = stream or secrets.token_hex(8)
        self.dropped = 0
        self.backlog = 0
        self.last_runtime_s = 0.0
        self._last_position = 0
        self._set_streams({0: self.first_stream})
        self._has_unsaved_stream = False
        self._db = sqlite3.connect(path or ":memory:", check_same_thread=False, timeout=0)
        try:
            self._prepare()
        except BaseException:
            self._db.close()
            raise

    @property
    def last_seq(self) -> int:
        return self._last_position - self._starts[-1]

    @property
    def is_empty(self) -> bool:
        return self._last_position == 0

    def load(self) -> None:
        """Read the streams and their end. Apart from opening, as a file that fails here can be salvaged."""
        self.first_stream = self._one("SELECT stream FROM header")
        self.dropped = self._one("SELECT dropped FROM header")
        self._set_streams({0: self.first_stream})
        if self._one("PRAGMA user_version") > 1:  # Format 1 holds one stream.
            self._set_streams(dict(self._db.execute("SELECT start, name FROM streams")) or self._names)
        newest = self._db.execute("SELECT seq, runtime_s FROM messages ORDER BY seq DESC LIMIT 1").fetchone()
        self._last_position, self.last_runtime_s = newest or (0, 0.0)
        self.backlog = self._one("SELECT count(*) FROM outbox")

    def begin_stream(self) -> None:
        """Nothing is written until the next `append`. Streams whose messages have all gone are forgotten."""
        oldest = self._one("SELECT coalesce(min(seq), 1) FROM messages")
        held = {
            start: self._names[start]
            for start in self._starts[max(bisect_left(self._starts, oldest) - 1, 0) :]
        }
        self._set_streams(held | {self._last_position: secrets.token_hex(8)})
        self._has_unsaved_stream = True

    def holds_stream(self, stream: str) -> bool:
        return stream in self._start_of

    def stream_ends(self, limit: int) -> dict[str, int]:
        """The last seq of the latest streams, oldest first."""
        starts = self._starts[-limit:]
        ends = zip(starts, [*starts[1:], self._last_position], strict=True)
        return {self._names[start]: end - start for start, end in ends if end > start}

    def open_alarms(self) -> list[bytes]:
        return [body for (body,) in self._db.execute("SELECT body FROM open_alarms")]

    def append(self, entries: Sequence[Entry], runtime_s: float, alarms: Mapping[str, bytes] | None) -> None:
        """Put entries on the card, together with the open alarms if those have changed."""
        rows = [(self._position_of(entry), entry.topic, entry.payload) for entry in entries]
        self._db.executemany(
            "INSERT INTO messages VALUES (?, ?, ?, ?, ?)",
            [(position, topic, runtime_s, zlib.crc32(payload), payload) for position, topic, payload in rows],
        )
        self._db.executemany(
            "INSERT INTO outbox VALUES (?, ?, ?)",
            [(_LANES[topic], position, topic) for position, topic, _ in rows],
        )
        if self._has_unsaved_stream and rows:
            self._save_stream()
        if alarms is not None:
            self._db.execute("DELETE FROM open_alarms")
            self._db.executemany("INSERT INTO open_alarms VALUES (?, ?)", alarms.items())
        self._db.commit()
        if rows:
            self._last_position, self._has_unsaved_stream = rows[-1][0], False
        self.backlog += len(entries)

    def pending(self, limit: int, skip_topics: Collection[str]) -> list[Entry]:
        """Alarms, then strips, then the rest, each oldest first."""
        marks = ",".join("?" * len(skip_topics))
        condition = f"lane < {_DEFERRED} AND topic NOT IN ({marks}) ORDER BY lane, seq LIMIT ?"
        return self._read_outbox(condition, *skip_topics, limit)

    def newest_pending(self, topic: str, after_seq: int, limit: int) -> list[Entry]:
        """After this seq of the present stream, or with 0 in any stream."""
        condition = "lane = ? AND seq > ? AND topic = ? ORDER BY seq DESC LIMIT ?"
        after = after_seq and self._starts[-1] + after_seq
        return self._read_outbox(condition, _LANES[topic], after, topic, limit)[::-1]

    def undelivered_alarms(self, limit: int) -> list[Entry]:
        """The latest, deferred or not, oldest first."""
        return self._read_outbox(f"lane IN (0, {_DEFERRED}) ORDER BY seq DESC LIMIT ?", limit)[::-1]

    def mark_delivered(self, entries: Iterable[Entry]) -> None:
        """Rides along with the next commit: losing it costs only a repeat."""
        keys = [(_LANES[entry.topic], self._position_of(entry)) for entry in entries]
        self.backlog -= self._db.executemany(f"DELETE FROM outbox WHERE {_IN_LANE}", keys).rowcount

    def defer(self, entry: Entry) -> None:
        lane, position = _LANES[entry.topic], self._position_of(entry)
        self._db.execute(f"UPDATE outbox SET lane = ?1 + {_DEFERRED} WHERE {_IN_LANE}", (lane, position))

    def recall(self, topic: str, limit: int) -> int:
        """Make the newest of the deferred messages due again. Returns how many that was."""
        newest = "SELECT seq FROM outbox WHERE lane = ?1 AND topic = ?2 ORDER BY seq DESC LIMIT ?3"
        keys = self._db.execute(newest, (_LANES[topic] + _DEFERRED, topic, limit)).fetchall()
        self._recall([(_LANES[topic], position) for (position,) in keys])
        return len(keys)

    def requeue(self, stream: str, first_seq: int, last_seq: int) -> list[int]:
        """Put the next batch of this range back into the outbox, and say which messages those were."""
        start = self._start_of[stream]
        end = min([start + last_seq, *self._starts[self._starts.index(start) + 1 :]])
        query = "SELECT seq, topic FROM messages WHERE seq BETWEEN ? AND ? ORDER BY seq LIMIT ?"
        rows = self._db.execute(query, (start + first_seq, end, BATCH_ROWS)).fetchall()
        self.backlog += self._enqueue(rows)
        return [position - start for position, _ in rows]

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
            PRAGMA synchronous = FULL;
            PRAGMA secure_delete = FAST;
            PRAGMA cell_size_check = ON;"""
        )
        version = self._one("PRAGMA user_version")
        if version == 0:
            self._db.executescript(_SCHEMA)
            self._db.execute("INSERT INTO header VALUES (?, 0)", (self.stream,))
            self._save_stream()
            self._db.commit()
        elif not 1 <= version <= FORMAT_VERSION:
            raise InputError(
                f"{self.path} is a journal of format {version}, and this release reads {FORMAT_VERSION}. "
                "Use the release that wrote it, or move the file away"
            )

    def _set_streams(self, names: dict[int, str]) -> None:
        """By the position after which each begins."""
        self._names, self._starts = names, sorted(names)
        self._start_of = {name: start for start, name in names.items()}
        self.stream = names[self._starts[-1]]

    def _save_stream(self) -> None:
        """Within a transaction. This is also all that a file of format 1 needs to become one of format 2."""
        self._db.execute("CREATE TABLE IF NOT EXISTS streams (start INTEGER PRIMARY KEY, name TEXT NOT NULL)")
        self._db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        self._db.execute("DELETE FROM streams WHERE start < ?", (self._starts[0],))
        self._db.executemany("REPLACE INTO streams VALUES (?, ?)", list(self._names.items())[-2:])

    def _position_of(self, entry: Entry) -> int:
        return self._start_of[entry.stream] + entry.seq

    def _entry_at(self, position: int, topic: str, payload: bytes) -> Entry:
        start = self._starts[max(bisect_left(self._starts, position) - 1, 0)]
        return Entry(self._names[start], position - start, topic, payload)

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
                entries.append(self._entry_at(seq, topic, payload))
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
        self._recall([key[:2] for key in keys])
        return self._db.executemany("INSERT OR IGNORE INTO outbox VALUES (?, ?, ?)", keys).rowcount

    def _recall(self, keys: list[tuple[int, int]]) -> None:
        self._db.executemany(f"UPDATE outbox SET lane = ?1 WHERE lane = ?1 + {_DEFERRED} AND seq = ?2", keys)

    def _enqueue_all_readable(self) -> None:
        """With the outbox gone, anything may be undelivered. Reads up to the damage from both ends."""
        for direction in ("ASC", "DESC"):
            with suppress(sqlite3.Error):
                for row in self._db.execute(f"SELECT seq, topic FROM messages ORDER BY seq {direction}"):
                    self._enqueue([row])

    def _oldest(self, spared_lanes: int, limit: int) -> list[tuple[int, str, float]]:
        """The newest message always stays, because the next position follows from it."""
        lanes = ",".join(f"{lane},{lane + _DEFERRED}" for lane in range(spared_lanes))
        query = f"""SELECT seq, topic, runtime_s FROM messages WHERE seq < ?
            AND seq NOT IN (SELECT seq FROM outbox WHERE lane IN ({lanes})) ORDER BY seq LIMIT ?"""
        return self._db.execute(query, (self._last_position, limit)).fetchall()

    def _drop(self, rows: list[tuple[int, str, float]]) -> bool:
        if not rows:
            return False
        keys = [(_LANES.get(topic), seq) for seq, topic, _ in rows]
        undelivered = self._db.executemany(f"DELETE FROM outbox WHERE {_IN_LANE}", keys).rowcount
        self._db.executemany("DELETE FROM messages WHERE seq = ?", [(seq,) for _, seq in keys])
        self._db.execute("UPDATE header SET dropped = dropped + ?", (undelivered,))
        self.backlog -= undelivered
        self.dropped += undelivered
        return True
