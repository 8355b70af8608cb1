"""A journal's files: `{state}/journal/{source}/{device}/{number}.sqlite`, a new one after each failure."""

import errno
import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import get_args

from pulsegate.common.errors import InputError
from pulsegate.gateway.journal.store import Store
from pulsegate.gateway.protocol.messages import Origin
from pulsegate.gateway.protocol.topics import is_device_id

MIN_FREE_BYTES = 16 * 2**20
_STORE_NAMES = "[0-9]" * 6 + ".sqlite"


def find_journals(state_dir: Path) -> Iterator[tuple[str, Origin]]:
    """The device and source of each journal in a state folder."""
    for origin in get_args(Origin):
        devices = {path.parent.name for path in (state_dir / "journal" / origin).glob(f"*/{_STORE_NAMES}")}
        yield from ((device, origin) for device in sorted(devices) if is_device_id(device))


class StoreFolder:
    """Holds the folder's lock, so that no two processes hand out the same seq."""

    def __init__(self, state_dir: Path, device: str, origin: Origin) -> None:
        import fcntl  # Windows has none, and reads a config all the same.

        self.path = state_dir / "journal" / origin / device
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            # A card that has turned read-only is survived; wrong permissions are the user's to mend.
            if not os.access(self.path, os.W_OK) and not os.statvfs(self.path).f_flag & os.ST_RDONLY:
                raise OSError(errno.EACCES, os.strerror(errno.EACCES))
            self._descriptor: int | None = os.open(self.path, os.O_RDONLY)
        except OSError as error:
            raise InputError(
                f"cannot keep a journal in {state_dir}: {error.strerror}. Choose another state folder"
            ) from error
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            self.close()
            raise InputError(
                f"another pulsegate is using {self.path}. Stop it, or choose another state folder"
            ) from error
        self.holds_damaged = (self.path / "damaged.sqlite").exists()

    def paths(self) -> list[Path]:
        """Oldest first."""
        return sorted(self.path.glob(_STORE_NAMES))

    def adopt(self, in_memory: Store) -> Store:
        """Give a store a file. Under its real name the file is whole or absent, whenever the power fails."""
        if shutil.disk_usage(self.path).free < MIN_FREE_BYTES:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        number = max((int(path.stem) for path in self.paths()), default=0) + 1
        draft, path = self.path / "new.sqlite", self.path / f"{number:06}.sqlite"
        self.remove(draft)
        try:
            in_memory.copy_to(draft)
            draft.rename(path)
            store = Store(path)
        except (sqlite3.Error, OSError):
            self.remove(draft)
            self.remove(path)
            raise
        store.load()
        return store

    def set_aside(self, path: Path) -> None:
        """Keep the latest damaged file for a closer look; keeping them all could fill the card."""
        self.holds_damaged = True
        self.remove(self.path / "damaged.sqlite")
        for file in self.path.glob(f"{path.name}*"):
            with suppress(OSError):
                file.rename(file.with_stem("damaged"))

    def remove(self, path: Path) -> None:
        for file in self.path.glob(f"{path.name}*"):  # With SQLite's log beside it.
            with suppress(OSError):
                file.unlink()

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None
