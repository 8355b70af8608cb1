"""The live source: starts the sampler process, collects from it, and restarts it if it dies or hangs."""

import fcntl
import os
import pickle
import select
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from pulsegate.common.errors import InputError
from pulsegate.sensors.chunks import Chunk, SensorHealth, SignalKind
from pulsegate.sensors.clock import MonotonicClock
from pulsegate.sensors.collector import Collector
from pulsegate.sensors.config import SensorsConfig
from pulsegate.sensors.drivers.reports import BLOCKS_PER_S
from pulsegate.sensors.linux import open_linux_board
from pulsegate.sensors.sampler_process import LENGTH, Job, OpenBoard
from pulsegate.sensors.typed_pressure import TypedPressures
from pulsegate.sensors.wiring import devices

_COLLECT_S = 1 / BLOCKS_PER_S
_SLACK_S = 0.008
"""After a block's end, for it to arrive."""
_LOOK_AGAIN_S = 0.025
_START_S = 30.0
_RESTART_S = 1.0
_HUNG_S = 4.0
_HUNG_SIDE_SENSOR_S = 60.0
"""A restart leaves a gap in the ECG, so another sensor that hangs has to wait for it."""
_PIPE_BYTES = 1 << 20


def open_source(
    config: SensorsConfig, state_dir: Path | None = None, open_board: OpenBoard = open_linux_board
) -> "LiveSource":
    """Start sampling. With `state_dir`, typed-in pressures are taken too. `open_board` must pickle."""
    if not devices(config):
        raise InputError(
            "The config names no sensor. Add one such as [sensors.ecg]; `pulsegate init` shows how."
        )
    return LiveSource(config, state_dir, open_board)


class _Child:
    def __init__(self, job: Job) -> None:
        # In a session of its own, Ctrl-C reaches only the daemon, which then ends it.
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", "from pulsegate.sensors.sampler_process import main; main()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )
        assert self.process.stdin and self.process.stdout
        self._input, self._output = self.process.stdin, self.process.stdout
        self._unread = bytearray()
        os.set_blocking(self._output.fileno(), False)
        if sys.platform == "linux":
            with suppress(OSError):  # Holds minutes of samples while a slow card stalls the daemon.
                fcntl.fcntl(self._output, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        with suppress(BrokenPipeError):
            self._input.write(pickle.dumps(job))

    def messages(self, wait_s: float = 0.0) -> Iterator[Any]:
        if wait_s:
            select.select([self._output], [], [], wait_s)
        self._unread += self._output.read() or b""
        while len(self._unread) >= LENGTH.size:
            if len(self._unread) < (end := LENGTH.size + LENGTH.unpack_from(self._unread)[0]):
                return
            message = pickle.loads(self._unread[LENGTH.size : end])
            del self._unread[:end]
            yield message

    def stop(self) -> None:
        self.process.kill()
        with suppress(subprocess.TimeoutExpired):  # A process stuck in a kernel driver outlives even this.
            self.process.wait(1)
        self._input.close()
        self._output.close()


class LiveSource:
    """A `Source`. `close` may be called from another thread or a signal handler, and ends the iteration."""

    def __init__(self, config: SensorsConfig, state_dir: Path | None, open_board: OpenBoard) -> None:
        self._config, self._open_board = config, open_board
        self._sensors = [sensor for device in devices(config) for sensor in device.sensors]
        self._collector = Collector(config, state_dir)
        self._closed = self._iterating = False
        self._typed: TypedPressures | None = None
        self._start(None, now_s=0.0)
        try:
            self.clock = MonotonicClock(self._await_epoch())
            self._typed = TypedPressures(state_dir) if state_dir else None
        except BaseException:
            self._release()
            raise

    @property
    def signals(self) -> frozenset[SignalKind]:
        return self._config.signals

    @property
    def pid(self) -> int:
        """The id of the present sampler process."""
        return self._child.process.pid

    def __iter__(self) -> Iterator[Chunk]:
        self._iterating = True
        blocks_end_s = -_COLLECT_S
        try:
            while not self._closed:
                now_s = self.clock.now_s()
                yield from self._collect(now_s)
                if now_s >= blocks_end_s + _COLLECT_S:
                    blocks_end_s = now_s - now_s % _COLLECT_S
                    yield from self._watch(now_s)
                    yield from self._typed.read(now_s) if self._typed else ()
                    yield self._collector.tick(now_s)
                # Wake just after the blocks are due, which keeps both delay and wake-ups low.
                wait_s = blocks_end_s + _COLLECT_S + _SLACK_S - self.clock.now_s()
                is_whole = self._collector.has_reached(blocks_end_s)
                self.clock.sleep(wait_s if is_whole else min(wait_s, _LOOK_AGAIN_S))
        finally:
            self._closed = True
            self._release()

    def close(self) -> None:
        self._closed = True
        if self._iterating:
            self._child.process.kill()  # The iterator owns the pipes, and releases them.
        else:
            self._release()

    def _start(self, epoch_s: float | None, now_s: float) -> None:
        self._child = _Child(Job(self._config, self._open_board, epoch_s))
        self._started_s = now_s
        self._heard_s: dict[str, float] = {}
        self._priority = ""

    def _await_epoch(self) -> float:
        answer = next(self._child.messages(_START_S), None)
        if isinstance(answer, InputError):
            raise answer
        if not isinstance(answer, float):
            raise RuntimeError("The sampler process did not start.")
        return answer

    def _collect(self, now_s: float) -> Iterator[Chunk]:
        for message in self._child.messages():
            if isinstance(message, float):
                continue
            if isinstance(message, SensorHealth):
                self._heard_s[message.sensor] = now_s
                if message.sensor == "sampler":
                    self._priority = message.detail
                    self._heard_s |= dict.fromkeys(self._sensors, now_s)
            yield from self._collector.add(message)

    def _watch(self, now_s: float) -> Iterator[Chunk]:
        silent_s = {sensor: now_s - self._heard_s.get(sensor, now_s) for sensor in self._sensors}
        hung = [sensor for sensor in self._sensors if silent_s[sensor] > _HUNG_S]
        for sensor in hung:
            yield from self._collector.add(SensorHealth(now_s, sensor, "failed", "Its driver hangs."))

        running_s = now_s - self._started_s
        if (status := self._child.process.poll()) is not None:
            problem = f"The sampler ended with status {status}, and is restarting."
        elif (
            "ecg" in hung
            or hung == self._sensors
            or max(silent_s.values()) > _HUNG_SIDE_SENSOR_S
            or (not self._priority and running_s > _START_S)
        ):
            problem = "The sampler hung, and is restarting."
        else:
            if self._priority:
                yield from self._collector.add(SensorHealth(now_s, "sampler", "ok", self._priority))
            return
        if self._closed:
            return
        yield from self._collector.add(SensorHealth(now_s, "sampler", "failed", problem))
        if running_s > _RESTART_S:
            self._child.stop()
            self._start(self.clock.epoch_s, now_s)

    def _release(self) -> None:
        self._child.stop()
        if self._typed:
            self._typed.close()
