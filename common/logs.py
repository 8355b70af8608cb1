"""Logging for the services: one line a record, with journald's priorities, at a limited rate.

Log what the software does, never a password, a key or anything about a person's health.
"""

import logging
import os
import re
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

BURST_LINES = 5
WINDOW_S = 300.0
MAX_MESSAGE_CHARACTERS = 1000

_SYSLOG_PRIORITIES = {logging.CRITICAL: 2, logging.ERROR: 3, logging.WARNING: 4, logging.INFO: 6}
_URL_PASSWORD = re.compile(r"(://[^/:\s]*:)[^/\s]*@")
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f]+")


@dataclass
class _Window:
    start_s: float
    records: int = 0


class RateLimit(logging.Filter):
    """Lets a few records through from each line of source in each window, and counts the rest."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        super().__init__()
        self._clock = clock
        self._windows: dict[tuple[str, int], _Window] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        now_s, origin = self._clock(), (record.pathname, record.lineno)
        window = self._windows.setdefault(origin, _Window(now_s))
        if now_s - window.start_s >= WINDOW_S:
            if window.records > BURST_LINES:
                record.note = f" ({window.records - BURST_LINES} more like this were left out)"
            window = self._windows[origin] = _Window(now_s)
        window.records += 1
        if window.records == BURST_LINES:
            record.note = f" (more like this are left out for up to {WINDOW_S:.0f} s)"
        return window.records <= BURST_LINES


class LineFormatter(logging.Formatter):
    """journald adds the time itself, and reads a leading `<n>` as the priority."""

    def __init__(self, journald: bool) -> None:
        super().__init__()
        self._journald = journald

    def format(self, record: logging.LogRecord) -> str:
        # Text from outside must not be able to forge a line or steer a terminal.
        message = _CONTROL_CHARACTERS.sub(" ", _without_passwords(record.getMessage()))
        lines = [message[:MAX_MESSAGE_CHARACTERS] + getattr(record, "note", "")]
        if record.exc_info:
            lines += _without_passwords(self.formatException(record.exc_info)).splitlines()
        if self._journald:
            prefix = f"<{_SYSLOG_PRIORITIES.get(record.levelno, 7)}>"
        else:
            prefix = f"{self.formatTime(record, '%H:%M:%S')} {record.levelname.lower()}: "
        return "\n".join(prefix + line for line in lines)


def set_up_logging(level: int = logging.INFO) -> None:
    """Log to standard error: pulsegate from `level` up, and libraries from warnings up."""
    handler = logging.StreamHandler()
    handler.addFilter(RateLimit())
    handler.setFormatter(LineFormatter(journald=_stderr_is_journal()))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("pulsegate").setLevel(level)


def _without_passwords(text: str) -> str:
    return _URL_PASSWORD.sub(r"\1***@", text)


def _stderr_is_journal() -> bool:
    # Children inherit the variable, a desktop's terminal for one, so compare it with the stream itself.
    if "JOURNAL_STREAM" not in os.environ:
        return False
    stream = os.fstat(sys.stderr.fileno())
    return os.environ["JOURNAL_STREAM"] == f"{stream.st_dev}:{stream.st_ino}"
