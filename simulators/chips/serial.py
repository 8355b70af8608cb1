"""Devices at the far end of a serial cable."""

import errno
import os
from collections.abc import Callable, Iterator
from itertools import count

from pulsegate.sensors.clock import Clock

Lines = Iterator[tuple[float, bytes]]
"""What a device prints, and when."""

_BUFFER_BYTES = 4096


class SerialDevice:
    """Garbles at a wrong baud rate, and loses what the port's buffer can't hold."""

    def __init__(self, lines: Lines, baud: int, clock: Clock) -> None:
        self.connected = True
        self._lines, self._baud, self._clock = lines, baud, clock
        self._coming = next(lines, None)
        self.host_baud = baud

    def open(self, baud: int) -> "SerialDevice":
        self.host_baud = baud
        self.read()
        return self

    def read(self) -> bytes:
        if not self.connected:
            raise OSError(errno.EIO, os.strerror(errno.EIO))
        data, now_s = bytearray(), self._clock.now_s()
        while self._coming and self._coming[0] <= now_s:
            data += self._coming[1]
            self._coming = next(self._lines, None)
        del data[_BUFFER_BYTES:]
        return bytes(data if self.host_baud == self._baud else (byte * 7 % 128 + 128 for byte in data))

    def close(self) -> None:
        """The device goes on printing."""


def arduino_lines(
    volts: Callable[[float], float],
    leads_off: Callable[[float], bool],
    rate_hz: float = 250.8,
    bits: int = 10,
    reference_v: float = 5.0,
) -> Lines:
    """The sketch in deploy/arduino, by default on an Uno whose resonator runs 0.3% fast."""
    for index in count():
        time_s = index / rate_hz
        code = min(int(volts(time_s) / reference_v * (1 << bits)), (1 << bits) - 1)
        yield time_s, b"!\r\n" if leads_off(time_s) else b"%d\r\n" % code


def cuff_line(systolic_mmhg: float, diastolic_mmhg: float, pulse_bpm: float) -> bytes:
    """A reading as a Sunrom 1437 prints it."""
    return f"{systolic_mmhg:03.0f}, {diastolic_mmhg:03.0f}, {pulse_bpm:03.0f}\r\n".encode()
