"""The sampler process. It does nothing else, so that no other Python work can make it late.

It reads one pickled `Job` from standard input, and ends when that closes. On standard output it writes
pickles, each after its length: first its epoch or an `InputError`, then what it sampled.
"""

import gc
import os
import pickle
import struct
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from pulsegate.common.errors import InputError
from pulsegate.sensors.buses import Board
from pulsegate.sensors.chunks import SensorHealth
from pulsegate.sensors.clock import Clock, MonotonicClock
from pulsegate.sensors.config import SensorsConfig
from pulsegate.sensors.priority import ask_for_realtime, ask_for_short_turns
from pulsegate.sensors.supervisor import Supervisor
from pulsegate.sensors.wiring import devices

OpenBoard = Callable[[SensorsConfig, Clock], Board]

LENGTH = struct.Struct("<I")
REALTIME = "real-time priority"
_PRIORITY = 40  # Below the kernel's interrupt threads, which serve the buses at 50.


@dataclass(frozen=True, slots=True)
class Job:
    config: SensorsConfig
    open_board: OpenBoard
    epoch_s: float | None
    """None at the first start. After a restart, time goes on from it and no fault is fatal."""


def _send(message: object) -> None:
    """One write under the pipe's atomic size. If the reader has fallen far behind, it finds a gap."""
    data = pickle.dumps(message)
    with suppress(BlockingIOError, BrokenPipeError):
        os.write(1, LENGTH.pack(len(data)) + data)


def _run(supervisor: Supervisor, clock: Clock, realtime: bool) -> None:
    if realtime and supervisor.device.paced:
        ask_for_realtime(_PRIORITY + 1)
    while True:
        clock.sleep(supervisor.due_s - clock.now_s())
        for sampled in supervisor.step():
            _send(sampled)


def main() -> None:
    job: Job = pickle.load(sys.stdin.buffer)
    sys.modules["ssl"] = None  # type: ignore[assignment]  # bleak's asyncio would load it: 1 MiB for nothing.
    os.set_blocking(1, False)
    # Every thread gets the priority: one that lost the CPU while it held the GIL would stall the rest.
    realtime = job.config.realtime and ask_for_realtime(_PRIORITY)
    if not realtime:
        ask_for_short_turns()
    sys.setswitchinterval(0.0005)

    clock = MonotonicClock(job.epoch_s)
    board = job.open_board(job.config, clock)
    supervisors = [Supervisor(device, board, clock) for device in devices(job.config)]
    if job.epoch_s is None:
        try:
            for supervisor in reversed(supervisors):  # The ADC comes last, so that it starts on time.
                supervisor.open()
        except InputError as error:
            _send(error)
            return
    _send(clock.epoch_s)
    _send(SensorHealth(clock.now_s(), "sampler", "ok", REALTIME if realtime else "normal priority"))
    gc.freeze()  # A full collection would take longer than a sample.
    for supervisor in supervisors:
        for health in supervisor.health() if job.epoch_s is None else ():
            _send(health)
        threading.Thread(target=_run, args=(supervisor, clock, realtime), daemon=True).start()
    sys.stdin.buffer.read()
    os._exit(0)  # The kernel releases the buses, even under a thread that hangs.
