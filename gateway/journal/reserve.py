"""Room on the card that is taken in good time, so that alarms outlive a restart when the card is full.

The file is two slots that are overwritten in turn. A power cut can spoil only the one being written.
"""

import logging
import os
import struct
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from pulsegate.common.state_file import replace_file
from pulsegate.gateway.journal.store import Entry
from pulsegate.gateway.protocol.messages import Alarm

log = logging.getLogger(__name__)

SLOT_BYTES = 256 * 1024
MAX_ENTRIES = 1000
_HEAD = struct.Struct("<II")
"""A slot's length and checksum."""


class Kept(Struct, frozen=True):
    entries: list[Entry] = []
    """Undelivered alarm messages, oldest first."""
    open_alarms: list[Alarm] | None = None
    """None while the journal's file has them."""


class _Slot(Struct):
    turn: int
    kept: Kept
    version: Literal[1] = 1


class Reserve:
    """Never raises: a card that takes nothing at all must not stop an alarm."""

    def __init__(self, path: Path) -> None:
        self._path = path
        content = b""
        with suppress(OSError):
            content = path.read_bytes()
        slots = [slot for start in (0, SLOT_BYTES) if (slot := _read_slot(content[start:]))]
        newest = max(slots, key=lambda slot: slot.turn, default=_Slot(0, Kept()))
        self.kept, self._turn = newest.kept, newest.turn
        self._has_failed = False

    def take_room(self) -> None:
        if not self._path.exists():
            with suppress(OSError):
                try:
                    replace_file(self._path, bytes(2 * SLOT_BYTES))
                finally:
                    self._path.with_suffix(".draft").unlink(missing_ok=True)

    def keep(self, kept: Kept) -> None:
        """Where the entries do not all fit, the newest are kept."""
        if kept == self.kept:
            return
        slot = _Slot(self._turn + 1, kept)
        while len(content := msgspec.msgpack.encode(slot)) > SLOT_BYTES - _HEAD.size and slot.kept.entries:
            slot.kept = Kept(slot.kept.entries[len(slot.kept.entries) // 8 + 1 :], kept.open_alarms)
        try:
            with self._path.open("r+b") as file:
                file.seek(slot.turn % 2 * SLOT_BYTES)
                file.write(_HEAD.pack(len(content), zlib.crc32(content)) + content)
                file.flush()
                os.fsync(file.fileno())
            self.kept, self._turn, self._has_failed = kept, slot.turn, False
        except OSError as error:
            if kept.entries and not self._has_failed:
                log.error(
                    "A restart would lose undelivered alarms: cannot use %s: %s", self._path, error.strerror
                )
                self._has_failed = True


def _read_slot(content: bytes) -> _Slot | None:
    with suppress(struct.error, msgspec.DecodeError):
        length, checksum = _HEAD.unpack_from(content)
        if zlib.crc32(body := content[_HEAD.size : _HEAD.size + length]) == checksum:
            return msgspec.msgpack.decode(body, type=_Slot)
    return None
