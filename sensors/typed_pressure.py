"""Carries a typed-in blood pressure to the running daemon, through a named pipe in its state folder.

A pipe holds nothing while no daemon reads it, so an old reading can never turn up as a new one.
"""

import errno
import io
import logging
import os
import re
from contextlib import suppress
from pathlib import Path

from pulsegate.common.errors import InputError
from pulsegate.sensors.chunks import Pressure
from pulsegate.sensors.drivers.cuff import why_impossible

log = logging.getLogger(__name__)

_PIPE_NAME = "pressure.fifo"
_TYPED = re.compile(
    r"\s*(\d{1,4}(?:\.\d+)?)\s*(?:[/\\ ]|over)\s*(\d{1,4}(?:\.\d+)?)\s*(?:mm ?hg)?\s*", re.IGNORECASE
)


def parse_pressure(text: str) -> tuple[float, float]:
    """Systolic and diastolic mmHg from `120/80`."""
    if not (match := _TYPED.fullmatch(" ".join(text.split()))):
        raise InputError(f"{text!r} is no blood pressure. Write systolic/diastolic in mmHg, such as 120/80.")
    systolic_mmhg, diastolic_mmhg = map(float, match.groups())
    if reason := why_impossible(systolic_mmhg, diastolic_mmhg):
        raise InputError(f"{text.strip()} was not accepted: {reason}.")
    return systolic_mmhg, diastolic_mmhg


def send_pressure(state_dir: Path, systolic_mmhg: float, diastolic_mmhg: float) -> None:
    try:
        pipe = os.open(state_dir / _PIPE_NAME, os.O_WRONLY | os.O_NONBLOCK)
    except PermissionError as error:
        raise InputError(
            f"No permission to write in {state_dir}. Run this as the daemon's user, or with sudo."
        ) from error
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ENXIO):
            raise
        raise InputError(
            f"No daemon is running on the state folder {state_dir}. Start `pulsegate run` first."
        ) from error
    with os.fdopen(pipe, "w") as writer:
        writer.write(f"{systolic_mmhg:g}/{diastolic_mmhg:g}\n")


def daemon_is_running(state_dir: Path) -> bool:
    try:
        os.close(os.open(state_dir / _PIPE_NAME, os.O_WRONLY | os.O_NONBLOCK))
    except OSError:
        return False
    return True


class TypedPressures:
    """The daemon's end of the pipe. Where none can be made, as on a read-only card, monitoring goes on."""

    def __init__(self, state_dir: Path) -> None:
        self._path = state_dir / _PIPE_NAME
        self._pipe: io.RawIOBase | io.BytesIO = io.BytesIO()
        try:
            state_dir.mkdir(parents=True, exist_ok=True)
            if not self._path.is_fifo():
                self._path.unlink(missing_ok=True)
                os.mkfifo(self._path, 0o660)
            self._pipe = os.fdopen(os.open(self._path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0)
        except OSError as error:
            log.warning("Typed-in pressures will not arrive: %s: %s", self._path, error.strerror)

    def read(self, now_s: float) -> list[Pressure]:
        pressures = []
        for line in (self._pipe.read(4096) or b"").decode(errors="replace").splitlines():
            try:
                pressures.append(Pressure(now_s, *parse_pressure(line), origin="typed"))
            except InputError as error:
                log.warning("%s", error)
        return pressures

    def close(self) -> None:
        self._pipe.close()
        if not daemon_is_running(self._path.parent):  # A second daemon, turned away, must leave the first's.
            with suppress(OSError):
                self._path.unlink()
