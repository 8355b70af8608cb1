"""Carries typed-in lines to the running daemon, through a named pipe in its state folder.

A pipe holds nothing while no daemon reads it, so an old line can never turn up as a new one.
"""

import errno
import io
import logging
import os
from contextlib import suppress
from pathlib import Path

from pulsegate.common.errors import InputError

log = logging.getLogger(__name__)

PIPE_BYTES = 65_536


def send_line(path: Path, line: str) -> None:
    try:
        pipe = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
    except PermissionError as error:
        raise InputError(
            f"No permission to write in {path.parent}. Run this as the daemon's user, or with sudo."
        ) from error
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ENXIO):
            raise
        raise InputError(
            f"No daemon is running on the state folder {path.parent}. Start `pulsegate run` or "
            "`pulsegate live` first, or name the folder of one that runs with --state."
        ) from error
    with os.fdopen(pipe, "w", encoding="utf-8", errors="replace") as writer:
        writer.write(f"{line}\n")


def has_reader(path: Path) -> bool:
    try:
        os.close(os.open(path, os.O_WRONLY | os.O_NONBLOCK))
    except OSError:
        return False
    return True


class PipeReader:
    """The daemon's end. Where no pipe can be made, as on a read-only card, monitoring goes on."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._pipe: io.RawIOBase | io.BytesIO = io.BytesIO()
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            if not path.is_fifo():
                path.unlink(missing_ok=True)
                os.mkfifo(path, 0o660)
            self._pipe = os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0)
        except OSError as error:
            log.warning("What is typed in will not arrive: %s: %s", path, error.strerror)

    def lines(self) -> list[str]:
        return (self._pipe.read(PIPE_BYTES) or b"").decode(errors="replace").splitlines()

    def close(self) -> None:
        self._pipe.close()
        if not has_reader(self._path):  # A second daemon, turned away, must leave the first's.
            with suppress(OSError):
                self._path.unlink()
