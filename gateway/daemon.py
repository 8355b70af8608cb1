"""Chunks go through the Monitor, messages into the journal, and both on to the parts."""

import logging
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from datetime import datetime
from importlib.metadata import version
from typing import TypeVar

from pulsegate.gateway.journal import Draft, Journal
from pulsegate.gateway.monitor import Event, Monitor
from pulsegate.gateway.part import Part
from pulsegate.gateway.protocol.messages import RISK_VALID_S, Body, Level, Risk
from pulsegate.gateway.protocol.status import SensorStatus, Status
from pulsegate.gateway.timeline import Timeline
from pulsegate.sensors.chunks import Chunk, SensorHealth, Waveform

log = logging.getLogger(__name__)

STATUS_REFRESH_S = 1.0
FAILURE_SHOWN_S = 120.0
"""Of signal, from the last failure of a part. Each does its work more often than this."""
BEHIND = f"it is more than {RISK_VALID_S} s behind the sensors: something else is using up the CPU"
VERSION = version("pulsegate")
_Result = TypeVar("_Result")


class Daemon:
    """`stop`, `now` and `status` are for any thread; the rest belongs to the one that calls `run`."""

    def __init__(self, monitor: Monitor, journal: Journal, timeline: Timeline, parts: Sequence[Part]) -> None:
        self.monitor = monitor
        self.device = journal.device
        self.origin = journal.origin
        self.signal_s = 0.0
        self.has_started = False
        self.is_stopping = False
        self._journal = journal
        self._timeline = timeline
        self._parts = parts
        self._health: dict[str, SensorHealth] = {}
        self._failures: dict[str, tuple[float, str]] = {}
        self._status = self._own_status()
        self._refresh_at_s = 0.0

    def run(self, chunks: Iterable[Chunk], before_closing: Callable[[], object] = lambda: None) -> None:
        """Return when the chunks end or `stop` is called."""
        with ExitStack() as started:
            for part in self._parts:
                part.start(self)
                started.callback(self._shielded, part, part.close)
            self._refresh_status()
            self.has_started = True
            for chunk in chunks:
                self._feed(chunk)
                if time.monotonic() >= self._refresh_at_s:
                    self._refresh_status()
                if self.is_stopping:
                    break
            self.publish(self.monitor.finish())
            self._refresh_status()
            before_closing()

    def stop(self) -> None:
        self.is_stopping = True

    def publish(self, events: Sequence[Event]) -> None:
        if messages := [(event.body, event.time_s) for event in events if isinstance(event.body, Body)]:
            is_synced = self._timeline.is_synced()
            self._journal.append(
                [Draft(body, self.time_of(at_s), is_synced, self._age_of(at_s)) for body, at_s in messages]
            )
        for part in self._parts if events else ():
            self._shielded(part, part.on_events, events)

    def time_of(self, time_s: float) -> datetime:
        return self._timeline.time_of(float(time_s), float(self.signal_s))

    def now(self) -> datetime:
        return self._timeline.now()

    @property
    def lag_s(self) -> float:
        """How far the Monitor is behind the sensors."""
        return self._age_of(self.signal_s) or 0.0

    def still_true(self, bodies: Iterable[Body]) -> list[Body]:
        """For a part that shows messages as the present: without a "low" that is out of date already."""
        is_behind = self.lag_s > RISK_VALID_S
        return [
            body for body in bodies if not (is_behind and isinstance(body, Risk) and body.level == Level.LOW)
        ]

    def status(self) -> Status:
        """What the sensors and the parts say. The MQTT link adds the journal's figures."""
        return self._status

    def _age_of(self, time_s: float) -> float | None:
        return self._timeline.age_of(float(time_s), float(self.signal_s))

    def _feed(self, chunk: Chunk) -> None:
        self.signal_s = max(self.signal_s, chunk.end_s if isinstance(chunk, Waveform) else chunk.time_s)
        if isinstance(chunk, SensorHealth):
            self._health[chunk.sensor] = chunk
        self.publish(self.monitor.push(chunk))
        for part in self._parts:
            self._shielded(part, part.on_chunk, chunk)

    def _own_status(self) -> Status:
        problems = {name: self._failures[name][1] for name in self._failures if self._is_failing(name)}
        if self.has_started and self.lag_s > RISK_VALID_S:
            problems["daemon"] = BEHIND
        return Status(
            device=self.device,
            state="online",
            stream=self._journal.position[0],
            source=self.origin,
            versions={"pulsegate": VERSION},
            dropped_samples=sum(int(health.missed_samples) for health in self._health.values()),
            sensors={
                name: SensorStatus(health.state, health.detail) for name, health in self._health.items()
            },
            problems=problems,
        )

    def _refresh_status(self) -> None:
        status = self._own_status()
        for part in self._parts:
            status = self._shielded(part, part.report, status) or status
        self._status, self._refresh_at_s = status, time.monotonic() + STATUS_REFRESH_S

    def _is_failing(self, name: str) -> bool:
        return name in self._failures and self.signal_s - self._failures[name][0] < FAILURE_SHOWN_S

    def _shielded(self, part: Part, method: Callable[..., _Result], *arguments: object) -> _Result | None:
        """A failing LED or recorder must never stop an alarm."""
        try:
            return method(*arguments)
        except Exception as error:
            name = type(part).__name__
            if not self._is_failing(name):
                log.exception("%s failed; the rest goes on", name)
            problem = f"it has failed with {type(error).__name__}; the log has the details"
            self._failures[name] = self.signal_s, problem
            return None
