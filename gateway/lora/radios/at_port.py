"""Lines to and from an AT modem on a serial port."""

import errno
import select
import termios
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

import serial

from pulsegate.gateway.lora.radios.base import RadioContext, RadioError

MAX_LINE_BYTES = 600
REPLY_TIMEOUT_S = 3.0
_POLL_S = 0.1
_FIXES: dict[int | None, str] = {
    errno.ENOENT: "check `port`, and turn the serial port on and its login shell off in raspi-config",
    errno.EACCES: "add the user to the group dialout",
    errno.EAGAIN: "another program is using it",
}


class AtPort:
    def __init__(self, path: str, baud: int, context: RadioContext) -> None:
        self._serial = serial.Serial(baudrate=baud, timeout=0, write_timeout=1, exclusive=True)
        self._serial.port = self._path = path
        self._context = context
        self._partial = b""
        self._lines: deque[str] = deque()

    def open(self) -> None:
        self._partial = b""
        self._lines.clear()
        with self._translated_errors():
            self._serial.open()

    def close(self) -> None:
        self._serial.close()

    def write(self, command: str) -> None:
        with self._translated_errors():
            self._serial.write(command.encode("ascii") + b"\r\n")

    def lines(self, timeout_s: float) -> Iterator[str]:
        """The lines that arrive in this time, with those that were waiting."""
        for left_s in self._context.until(timeout_s):
            self._read(0 if self._lines else min(left_s, _POLL_S))
            while self._lines:
                yield self._lines.popleft()

    def silence(self, command: str) -> RadioError:
        return RadioError(
            f"the modem on {self._path} did not answer {command_name(command)}: "
            "check its power, and that TX goes to RX"
        )

    def _read(self, timeout_s: float) -> None:
        with self._translated_errors():
            if not select.select([self._serial], [], [], timeout_s)[0]:
                return
            *complete, partial = (self._partial + self._serial.read(4096)).split(b"\n")
        # One byte over the limit is enough to know later that the line was too long.
        self._partial = partial[: MAX_LINE_BYTES + 1]
        for line in complete:
            if len(line) > MAX_LINE_BYTES:
                self._context.counts["oversized"] += 1
            elif text := line.decode("ascii", errors="ignore").strip("\0\r "):
                self._lines.append(text)

    @contextmanager
    def _translated_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, termios.error) as error:
            fix = _FIXES.get(getattr(error, "errno", None), "is the modem plugged in?")
            raise RadioError(f"cannot use {self._path} ({error}): {fix}") from error


def command_name(command: str) -> str:
    """Without its arguments, which may be a key."""
    return command.partition("=")[0]
