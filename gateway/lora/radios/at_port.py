"""Lines to and from an AT modem on a serial port."""

import errno
import re
import select
import termios
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import serial

from pulsegate.gateway.lora.radios.base import RadioContext, RadioError

MAX_LINE_BYTES = 600
MAX_WAITING_LINES = 4096
MAX_DOWNLINKS = 32
REPLY_TIMEOUT_S = 3.0
_POLL_S = 0.1
_FIXES: dict[int | None, str] = {
    errno.ENOENT: "check `port`, and turn the serial port on and its login shell off in raspi-config",
    errno.EACCES: "add the user to the group dialout",
    errno.EAGAIN: "another program is using it",
}


class AtPort:
    def __init__(self, path: str, baud: int, context: RadioContext, downlink: str | None = None) -> None:
        """`downlink` is the pattern of a line that brings one, with a group for its hexadecimal payload."""
        self._downlink = downlink and re.compile(downlink)
        self._downlinks: deque[bytes] = deque(maxlen=MAX_DOWNLINKS)
        self._serial = serial.Serial(baudrate=baud, timeout=0, write_timeout=1, exclusive=True)
        self._serial.port = self._path = path
        self._context = context
        self._partial = b""
        self._lines: deque[str] = deque(maxlen=MAX_WAITING_LINES)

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

    def take_downlinks(self) -> list[bytes]:
        """A modem may report one before or after the end of its transmission, so all lines are watched."""
        with suppress(RadioError):  # The next command will meet the same fault.
            if self._serial.is_open:
                self._read(0)
        downlinks = list(self._downlinks)
        self._downlinks.clear()
        return downlinks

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
                if self._downlink and (found := self._downlink.fullmatch(text)):
                    self._downlinks.append(bytes.fromhex(found[1]))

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
