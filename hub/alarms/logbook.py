"""The desk's own record, so that a restart without the database neither forgets a page nor repeats one.

Each line is a checksum and one JSON entry, and the last entry about an alarm holds. A damaged line costs
only itself. The file ends in zeros, which keep room for some thousand alarms when the disk fills up.
"""

import logging
import os
import threading
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from pulsegate.common.errors import InputError, writing_to
from pulsegate.common.state_file import replace_file
from pulsegate.hub.alarms.desk import Desk
from pulsegate.hub.alarms.known import KnownAlarm

log = logging.getLogger(__name__)

LOGBOOK_FILE = "alarms.log"
FORMAT_VERSION = 1
RESERVE_BYTES = 2 * 2**20
SPARE_ENTRIES = 10_000
ENTRIES_PER_LOCK = 1000
"""No alarm is paged while the desk is locked, and a large fleet has some hundred thousand."""


class _Header(Struct, tag="header"):
    version: int
    last_alarm_id: int = 0


class _Struck(Struct, tag="struck"):
    id: int


class _Watched(Struct, tag="watched"):
    """A person whose silence is to be paged."""

    device: str
    link: str | None
    silent_after_s: int


_Entry = _Header | KnownAlarm | _Struck | _Watched
_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(_Entry).decode


class Logbook:
    """Fills the desk from the file. From then on, `save` writes what has changed."""

    def __init__(self, folder: Path, desk: Desk) -> None:
        self._path, self._desk = folder / LOGBOOK_FILE, desk
        entries, self._end = _read(self._path)
        self._entry_count = len(entries)
        self._saving = threading.Lock()
        self._forgettings = 0 if entries else None
        with desk.lock:
            self._fill_desk(entries)
            self._changes = desk.register.follow(is_told_of_copies=True)

    def save(self) -> None:
        with self._saving:
            self._save()

    def _save(self) -> None:
        desk = self._desk
        with desk.lock:
            changes, forgettings = dict(self._changes), desk.forgettings
            self._changes.clear()
            is_bloated = self._entry_count > 3 * len(desk.register.by_id) + len(desk.people) + SPARE_ENTRIES
            watched = self._watched_people(desk.changed_links)
            desk.changed_links = set()
            lines = _lines([*watched, *(alarm or _Struck(id) for id, alarm in changes.items())])
        try:
            if self._end:
                self._append(lines)
                self._entry_count += len(watched) + len(changes)
                changes = {}
            if is_bloated or forgettings != self._forgettings:
                self._rewrite()
                self._forgettings, changes = forgettings, {}
        finally:
            with desk.lock:
                self._changes.update(changes | self._changes)

    def _fill_desk(self, entries: list[_Entry]) -> None:
        desk, alarms = self._desk, {}
        for entry in entries:
            match entry:
                case _Header():
                    desk.register.last_id = max(desk.register.last_id, entry.last_alarm_id)
                case KnownAlarm():
                    alarms[entry.id] = entry
                    desk.register.last_id = max(desk.register.last_id, entry.id)
                case _Struck():
                    alarms.pop(entry.id, None)
                case _Watched() if person := desk.find(entry.device):
                    person.present.source, person.present.link = "live", entry.link
                    person.present.silent_at_s = desk.now_s() + entry.silent_after_s
        desk.take_copies(alarms.values())

    def _watched_people(self, names: Iterable[str]) -> list[_Watched]:
        people, now_s = self._desk.people, self._desk.now_s()
        presents = {name: people[name].present for name in names if name in people}
        return [
            _Watched(
                name, present.link, round((present.silent_at_s or now_s) - (present.measured_s or now_s))
            )
            for name, present in presents.items()
            if present.source == "live"
        ]

    def _append(self, lines: bytes) -> None:
        if not lines:
            return
        with self._path.open("r+b", buffering=0) as file:
            if os.pwrite(file.fileno(), lines, self._end) < len(lines):
                raise OSError("the disk is full")
            self._end += len(lines)
            size = file.seek(0, os.SEEK_END)
            if size - self._end < RESERVE_BYTES / 2:
                with suppress(OSError):
                    file.write(bytes(self._end + RESERVE_BYTES - size))
            os.fsync(file.fileno())

    def _rewrite(self) -> None:
        desk = self._desk
        with desk.lock:
            watched = self._watched_people(desk.people)
            header = _Header(FORMAT_VERSION, desk.register.last_id)
            entries: list[_Entry] = [header, *watched, *desk.register.by_id.values()]
        parts = []
        for start in range(0, len(entries), ENTRIES_PER_LOCK):
            with desk.lock:
                texts = list(map(_encode, entries[start : start + ENTRIES_PER_LOCK]))
            parts.append(_checksummed(texts))
        _write(self._path, lines := b"".join(parts))
        self._end, self._entry_count = len(lines), len(entries)


def erase_from_logbook(folder: Path, name: str) -> None:
    """While no hub is running."""
    entries, _ = _read(path := folder / LOGBOOK_FILE)
    if entries:
        with writing_to(path):
            _write(path, _lines(entry for entry in entries if getattr(entry, "device", None) != name))


def _lines(entries: Iterable[_Entry]) -> bytes:
    return _checksummed(map(_encode, entries))


def _checksummed(texts: Iterable[bytes]) -> bytes:
    return b"".join(b"\n%08x %s" % (zlib.crc32(text), text) for text in texts)


def _write(path: Path, lines: bytes) -> None:
    try:
        replace_file(path, lines + bytes(RESERVE_BYTES))
    finally:
        path.with_suffix(".draft").unlink(missing_ok=True)  # Half of one would keep the disk full.


def _read(path: Path) -> tuple[list[_Entry], int]:
    """The entries, and where the next one goes."""
    try:
        content = path.read_bytes().rstrip(b"\0")
    except FileNotFoundError:
        return [], 0
    except OSError as error:
        log.error("cannot read %s, so some alarms may be paged again: %s", path, error.strerror)
        return [], 0
    entries, lines = [], content.split(b"\n")[1:]
    for line in lines:
        if line[:9] == b"%08x " % zlib.crc32(line[9:]):
            with suppress(msgspec.DecodeError):
                entries.append(_decode(line[9:]))
    if any(isinstance(entry, _Header) and entry.version > FORMAT_VERSION for entry in entries):
        raise InputError(f"a newer release of pulsegate has written {path}. Upgrade pulsegate")
    if len(entries) < len(lines):
        log.warning("%d lines of %s are damaged, and are left out", len(lines) - len(entries), path)
    return entries, len(content)
