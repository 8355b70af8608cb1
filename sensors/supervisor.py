"""Keeps one device running: opens it, reports its health, and opens it again after a failure."""

import os
from contextlib import suppress

from pulsegate.common.errors import InputError
from pulsegate.sensors.buses import Board, SensorError
from pulsegate.sensors.chunks import Fault, Reading, SensorHealth
from pulsegate.sensors.clock import Clock
from pulsegate.sensors.drivers.reports import Away, Block, Driver, Note, Refusal, StoredPressure
from pulsegate.sensors.wiring import Device, DriverSetup

Sampled = Block | Reading | StoredPressure | SensorHealth

HEALTH_S = 1.0
_RETRY_S = 1.0
_PROBATION_S = 5.0
"""A reopened device that has sent nothing counts as well again after this long without an error."""


class Supervisor:
    """Call `step` at `due_s`, for ever. Failures become `SensorHealth`."""

    def __init__(self, device: Device, board: Board, clock: Clock) -> None:
        self.device = device
        self.due_s = self._health_due_s = self._opened_s = clock.now_s()
        self._setup = DriverSetup(board, clock)
        self._clock = clock
        self._driver: Driver | None = None
        self._failed, self._detail, self._standing_note = False, "", ""

    def open(self) -> None:
        """Raises `InputError` where trying again can't help; an absent sensor is only a failure."""
        try:
            self._driver = self.device.open(self._setup)
            self.due_s, self._opened_s = self._driver.due_s, self._clock.now_s()
        except (SensorError, OSError) as error:
            self._fail(error)
        except InputError:
            self.close()
            raise

    def step(self) -> list[Sampled]:
        now_s = self._clock.now_s()
        sampled: list[Sampled] = []
        try:
            if self._driver:
                self._poll(self._driver, now_s, sampled)
            else:
                self.open()
        except Exception as error:  # Even a bug in one driver must not stop the others.
            self._fail(error)
        if now_s >= self._health_due_s:
            sampled += self.health()
        return sampled

    def health(self) -> list[SensorHealth]:
        now_s = max(0.0, self._clock.now_s())
        self._health_due_s = now_s + HEALTH_S
        return [
            SensorHealth(now_s, sensor, "failed" if self._failed else "ok", self._detail)
            for sensor in self.device.sensors
        ]

    def close(self) -> None:
        self._driver, self._standing_note = None, ""
        with suppress(OSError):  # An unplugged device may refuse even this.
            self._setup.close()

    def _poll(self, driver: Driver, now_s: float, sampled: list[Sampled]) -> None:
        for report in driver.poll(now_s):
            if isinstance(report, Refusal):
                self._note(False, report.reason)
                sampled += self.health()
            elif isinstance(report, Away):
                self._note(True, report.reason)
                self._opened_s = now_s
            elif isinstance(report, Note):
                self._standing_note = report.text
                self._note(False, report.text)
            else:
                if not _is_garbled(report):
                    self._note(False, self._standing_note)
                sampled.append(report)
        self.due_s = driver.due_s
        if self._failed and now_s - self._opened_s > _PROBATION_S:
            self._note(False, self._standing_note)

    def _fail(self, error: Exception) -> None:
        self.close()
        self.due_s = self._clock.now_s() + _RETRY_S
        if isinstance(error, SensorError | InputError):
            self._note(True, str(error))
        elif isinstance(error, OSError):
            cause = os.strerror(error.errno) if error.errno else "disconnected"
            self._note(True, f"{self.device.name} does not answer ({cause}). Check its wires and power.")
        else:
            self._note(True, f"The driver for {self.device.name} crashed: {error!r}")

    def _note(self, failed: bool, detail: str) -> None:
        if (failed, detail) != (self._failed, self._detail):
            self._failed, self._detail, self._health_due_s = failed, detail, float("-inf")


def _is_garbled(report: Sampled) -> bool:
    return isinstance(report, Block) and Fault.GAP in report.faults
