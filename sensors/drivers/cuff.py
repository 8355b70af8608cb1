"""A blood pressure module that prints `systolic, diastolic, pulse`, such as the Sunrom 1437."""

import math
import re

from pulsegate.sensors.buses import SerialPort
from pulsegate.sensors.chunks import Pressure
from pulsegate.sensors.drivers.reports import Refusal, Report

_POLL_S = 0.2
_LINE_S = 1.0
REPEAT_S = 15.0
"""No cuff measures again this soon, so the same line within it is the same reading."""
_LONGEST_LINE = 64
_READING = re.compile(rb"(\d{1,3}) *, *(\d{1,3}) *, *(\d{1,3})")


def why_impossible(systolic_mmhg: float, diastolic_mmhg: float) -> str | None:
    """The reason why no person has this pressure, if there is one."""
    if not 40 <= systolic_mmhg <= 300:
        return "the systolic pressure must be 40 to 300 mmHg"
    if not 15 <= diastolic_mmhg <= 220:
        return "the diastolic pressure must be 15 to 220 mmHg"
    if diastolic_mmhg > systolic_mmhg - 5:
        return "the systolic pressure comes first, and must be at least 5 mmHg above the diastolic"
    return None


class SerialCuff:
    """Only listens: the module's own button starts its pump."""

    def __init__(self, port: SerialPort, now_s: float) -> None:
        self.due_s = self._heard_s = now_s
        self._port = port
        self._unfinished = b""
        self._last_line, self._last_line_s = b"", -math.inf

    def poll(self, now_s: float) -> list[Report]:
        self.due_s = now_s + _POLL_S
        data = self._port.read()
        if not data:
            if self._unfinished.strip() and now_s - self._heard_s > _LINE_S:
                half, self._unfinished = self._unfinished, b""
                return [_refuse(half, "the line broke off; check the wire and the baud rate")]
            return []
        self._heard_s = now_s
        *lines, unfinished = re.split(rb"[\r\n]", self._unfinished + data)
        self._unfinished = unfinished[-_LONGEST_LINE:]
        reports = []
        for line in filter(None, (line.strip(b" \t\0") for line in lines)):
            if line != self._last_line or now_s - self._last_line_s > REPEAT_S:
                reports.append(_parse(line, now_s))
            self._last_line, self._last_line_s = line, now_s
        return reports


def _parse(line: bytes, now_s: float) -> Report:
    if not (match := _READING.fullmatch(line)):
        return _refuse(line, "it is not 'systolic, diastolic, pulse'; check the baud rate")
    fields = match.groups()
    # Among padded fields a short one has lost a digit, which would turn 190 into a plausible 90.
    if any(field.startswith(b"0") and len(field) == 3 for field in fields) and min(map(len, fields)) < 3:
        return _refuse(line, "a digit is missing")
    systolic, diastolic, pulse = map(float, fields)
    if reason := why_impossible(systolic, diastolic):
        return _refuse(line, reason)
    return Pressure(now_s, systolic, diastolic, pulse_bpm=pulse if 20 <= pulse <= 300 else None)


def _refuse(line: bytes, reason: str) -> Refusal:
    return Refusal(f"Refused {line[:20].decode('latin-1')!a} from the cuff: {reason}.")
