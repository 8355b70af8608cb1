"""The real drivers on an emulated board, in virtual time."""

import math
import time
from collections.abc import Iterator
from operator import attrgetter
from pathlib import Path

from pulsegate.common.errors import InputError
from pulsegate.sensors.chunks import Chunk, SignalKind, Source
from pulsegate.sensors.collector import Collector
from pulsegate.sensors.config import (
    Ad8232Config,
    AdcConfig,
    AnalogPulseConfig,
    Max30102Config,
    Mpx5050Config,
    SensorsConfig,
    SerialCuffConfig,
    UltrasonicConfig,
)
from pulsegate.sensors.supervisor import Supervisor
from pulsegate.sensors.wiring import devices
from pulsegate.simulators.board import EmulatedBoard, Subject, VirtualClock
from pulsegate.simulators.patient import VirtualPatient
from pulsegate.simulators.scenarios import Phase, Scenario
from pulsegate.simulators.subjects import PatientSubject, RecordedSubject

ALL_SENSORS = SensorsConfig(
    ecg=Ad8232Config(), pulse=Max30102Config(), pressure=SerialCuffConfig(), ultrasonic=UltrasonicConfig()
)
_STEP_S = 0.1
_POWER_UP_S = 0.05
_DUE = attrgetter("due_s")


class Rig:
    """Runs every driver in one thread, each at its due time."""

    def __init__(
        self, config: SensorsConfig, subject: Subject | None = None, state_dir: Path | None = None
    ) -> None:
        self.config = config
        self.clock = VirtualClock(-_POWER_UP_S)
        self.board = EmulatedBoard(config, self.clock, subject)
        self._collector = Collector(config, state_dir)
        self._supervisors: list[Supervisor] = []

    def run_until(self, end_s: float) -> list[Chunk]:
        """The chunks up to `end_s`, then a tick. The first call opens the devices."""
        chunks: list[Chunk] = []
        if not self._supervisors:
            for device in devices(self.config):
                self._supervisors.append(supervisor := Supervisor(device, self.board, self.clock))
                supervisor.open()
                chunks += (chunk for health in supervisor.health() for chunk in self._collector.add(health))
        while (supervisor := min(self._supervisors, key=_DUE)).due_s < end_s - 1e-9:
            self.clock.sleep(supervisor.due_s - self.clock.now_s())
            for sampled in supervisor.step():
                chunks += self._collector.add(sampled)
        return [*chunks, self._collector.tick(end_s)]


class SimulatedSource:
    """A `Source` paced by the real clock. `close` may be called from anywhere, and ends the iteration."""

    def __init__(self, config: SensorsConfig, subject: Subject, speed: float, seconds: float) -> None:
        self._rig, self._subject, self._speed, self._seconds = Rig(config, subject), subject, speed, seconds
        self._closed = False

    @property
    def signals(self) -> frozenset[SignalKind]:
        return self._rig.config.signals

    def __iter__(self) -> Iterator[Chunk]:
        step_s = _STEP_S * min(1.0, self._speed)
        started_s, steps, done_s = time.monotonic(), 0, 0.0
        while not self._closed and done_s < self._seconds:
            steps += 1
            done_s = min(steps * step_s, self._seconds)
            chunks = self._rig.run_until(done_s)
            if isinstance(self._subject, RecordedSubject) and self._subject.ended:
                return
            if (early_s := started_s + done_s / self._speed - time.monotonic()) > 0:
                time.sleep(early_s)
            yield from chunks

    def close(self) -> None:
        self._closed = True


def open_simulated(
    scenario: str | Phase | Scenario = "tour",
    recording: Source | None = None,
    speed: float = 1.0,
    seconds: float | None = None,
    seed: int = 0,
    config: SensorsConfig = ALL_SENSORS,
) -> Source:
    """The virtual patient on the sensors in `config`, or a recording on those that it has signals for.

    `speed` may be infinite, and `seconds` is signal time. The caller closes the recording.
    """
    if not speed > 0:
        raise InputError(f"The speed must be above 0, not {speed:g}.")
    if seconds is not None and not seconds > 0:
        raise InputError(f"The number of seconds must be above 0, not {seconds:g}.")
    subject: Subject
    if recording is None:
        subject = PatientSubject(VirtualPatient(scenario, seed))
    else:
        subject, signals = RecordedSubject(recording), recording.signals
        config = SensorsConfig(
            adc=AdcConfig(chip="mcp3208" if "cuff" in signals else "mcp3008"),
            ecg=Ad8232Config() if "ecg" in signals else None,
            pulse=AnalogPulseConfig() if "ppg" in signals else None,
            pressure=Mpx5050Config() if "cuff" in signals else None,
        )
    return SimulatedSource(config, subject, speed, seconds or math.inf)
