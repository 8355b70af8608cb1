"""`pulsegate run` on emulated chips that count their own CPU time. The argument is its folder.

The patient is played from a tape, because the virtual one would bring numpy into the sampler.
"""

import mmap
import os
import runpy
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any

from pulsegate.sensors.buses import Board
from pulsegate.sensors.clock import Clock
from pulsegate.sensors.config import SensorsConfig
from pulsegate.simulators.board import EmulatedBoard, Subject
from pulsegate.simulators.chips.serial import Lines, cuff_line

TAPE_HZ = 500
TRACKS = 4
"""ECG volts, red, infrared and distance."""


def mapped_floats(path: Path) -> "memoryview[float]":
    with path.open("r+b") as file:
        return memoryview(mmap.mmap(file.fileno(), 0)).cast("d")


class Tape(Subject):
    def __init__(self, path: Path) -> None:
        self._values = mapped_floats(path)

    def _at(self, time_s: float, track: int) -> float:
        return self._values[int(time_s * TAPE_HZ) * TRACKS + track]

    def ecg_v(self, time_s: float) -> float:
        return self._at(time_s, 0)

    def light(self, time_s: float) -> tuple[float, float]:
        return self._at(time_s, 1), self._at(time_s, 2)

    def distance_m(self, time_s: float) -> float:
        return self._at(time_s, 3)

    def cuff_lines(self) -> Lines:
        return iter([(4.0, cuff_line(116, 74, 72))])


class Metered:
    """Stands in for a board, or for a bus that it hands out, and adds the time in each call to the meter."""

    _HANDS_OUT = ("spi", "i2c", "serial", "gpio", "input", "output", "watch")

    def __init__(self, inner: object, meter_s: "memoryview[float]") -> None:
        self._inner, self._meter_s = inner, meter_s

    def __getattr__(self, name: str) -> Any:
        method, meter_s = getattr(self._inner, name), self._meter_s
        if name in self._HANDS_OUT:
            return lambda *arguments, **options: Metered(method(*arguments, **options), meter_s)

        def timed(*arguments: object) -> object:
            began_s = time.thread_time()
            result = method(*arguments)
            spent_s = time.thread_time() - began_s
            meter_s[0] += spent_s
            return result

        setattr(self, name, timed)
        return timed


def open_board(folder: Path, config: SensorsConfig, clock: Clock) -> Board:
    return Metered(EmulatedBoard(config, clock, Tape(folder / "tape")), mapped_floats(folder / "meter"))


def run_command(folder: Path) -> None:
    """The real command line, up to where it turns into the daemon."""
    from pulsegate import cli

    again = [sys.executable, "-m", __spec__.name, str(folder), "daemon"]
    sys.argv[1:] = ["run", "--config", str(folder / "gateway.toml")]
    os.execv = lambda *_: os.execve(sys.executable, again, os.environ)
    cli.main()


def run_daemon(folder: Path) -> None:
    from benchmarks.footprint import metered_board  # The sampler could not unpickle from __main__.
    from pulsegate.sensors import sampler

    sampler.open_source = partial(sampler.open_source, open_board=partial(metered_board.open_board, folder))
    sys.argv[1:] = [str(folder / "gateway.toml")]
    runpy.run_module("pulsegate.gateway", run_name="__main__")


if __name__ == "__main__":
    (run_daemon if sys.argv[2:] else run_command)(Path(sys.argv[1]))
