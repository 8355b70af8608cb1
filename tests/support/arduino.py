"""A board on a pseudo-terminal, which prints in real time and garbles at a wrong baud rate."""

import os
import pty
import termios
import threading
import tty
from contextlib import suppress

from pulsegate.sensors.clock import MonotonicClock
from pulsegate.simulators.chips.serial import SerialDevice


class Arduino:
    def __init__(self, lines, baud=115200):
        self._far, self._near = pty.openpty()
        self.port = os.ttyname(self._near)
        tty.setraw(self._near)
        os.set_blocking(self._far, False)
        self._device, self._baud = SerialDevice(lines, baud, MonotonicClock()), baud
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._print)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()
        os.close(self._far)
        os.close(self._near)

    def _print(self):
        while not self._stop.wait(0.01):
            is_right = termios.tcgetattr(self._near)[4] == getattr(termios, f"B{self._baud}")
            self._device.host_baud = self._baud if is_right else 0
            with suppress(BlockingIOError):
                os.write(self._far, self._device.read())
