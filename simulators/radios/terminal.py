"""The serial side of an emulated AT modem: a real pseudo-terminal."""

import os
import select
import termios
import threading
import tty
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from typing import Self


class TerminalModem(ABC):
    """`with Modem(...) as modem`, then open `modem.port`. At the wrong baud rate it understands nothing."""

    speed = termios.B115200

    def __init__(self) -> None:
        self.commands: list[str] = []
        self.garble: Callable[[bytes], bytes] = lambda line: line
        """Applied to each line on its way out."""
        self._modem_end, self._host_end = os.openpty()
        tty.setraw(self._host_end)
        os.set_blocking(self._modem_end, False)
        self.port = os.ttyname(self._host_end)
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._serve, name="modem", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.unplug()

    def unplug(self) -> None:
        if not self._closing.is_set():
            self._closing.set()
            self._thread.join()
            os.close(self._modem_end)
            os.close(self._host_end)

    def say(self, *lines: str) -> None:
        data = b"".join(self.garble(line.encode("latin-1") + b"\r\n") for line in lines)
        if not self._closing.is_set():
            with suppress(BlockingIOError):  # A UART does not wait for its reader either.
                os.write(self._modem_end, data)

    @abstractmethod
    def answer(self, name: str, argument: str) -> None:
        """Handle `name=argument`."""

    @abstractmethod
    def reset(self) -> None:
        """As after a dip in the supply."""

    def _serve(self) -> None:
        partial = b""
        while not self._closing.is_set():
            if not select.select([self._modem_end], [], [], 0.02)[0]:
                continue
            *lines, partial = (partial + os.read(self._modem_end, 4096)).split(b"\r\n")
            for line in filter(None, lines):
                if termios.tcgetattr(self._host_end)[4] == self.speed:
                    self.commands.append(command := line.decode("latin-1"))
                    name, _, argument = command.partition("=")
                    self.answer(name, argument)
