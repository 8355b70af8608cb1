"""LoRa as a part of the daemon."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from pulsegate.gateway.lora.config import LoraConfig
from pulsegate.gateway.lora.drivers import make_uplink
from pulsegate.gateway.lora.planner import Mqtt
from pulsegate.gateway.lora.radios.base import RadioContext, Stopped
from pulsegate.gateway.lora.reporter import Reporter
from pulsegate.gateway.lora.state import FILE_NAME, StateFile
from pulsegate.gateway.part import Part
from pulsegate.gateway.protocol.status import Status
from pulsegate.sensors.buses import Board

if TYPE_CHECKING:
    from pulsegate.gateway.daemon import Daemon
    from pulsegate.gateway.monitor import Event

log = logging.getLogger(__name__)

IDLE_S = 0.5
CLOSE_WAIT_S = 0.4


class LoraLink(Part):
    """A missing key stops the daemon at its start. A missing radio is reported, and monitoring goes on."""

    def __init__(
        self,
        config: LoraConfig,
        state_dir: Path,
        board: Board,
        mqtt: Mqtt,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._config = config
        self._state_dir = state_dir
        self._board = board
        self._mqtt = mqtt
        self._context = RadioContext(clock)
        self._wake = threading.Event()
        self._thread = threading.Thread(target=self._work, name="lora", daemon=True)
        self._reporter: Reporter | None = None

    def start(self, daemon: Daemon) -> None:
        config, context, self._daemon = self._config, self._context, daemon
        file = StateFile(self._state_dir / FILE_NAME, context.clock)
        uplink = make_uplink(config, daemon.device, file, self._board, context)
        self._reporter = Reporter(config, uplink, file, daemon.origin, self._mqtt, context.counts)
        log.info("LoRa by %s: a heartbeat every %.0f s without MQTT", config.radio, self._reporter.interval_s)
        self._thread.start()

    def on_events(self, events: Sequence[Event]) -> None:
        assert self._reporter
        self._reporter.agenda.observe((event.body for event in events), self._daemon.lag_s)
        self._wake.set()

    def report(self, status: Status) -> Status:
        problem = self._reporter and self._reporter.problem
        problems = status.problems | {"lora": problem} if problem else status.problems
        return replace(status, problems=problems, lora=dict(self._context.counts))

    def close(self) -> None:
        self._context.stop.set()
        self._wake.set()
        if self._thread.is_alive():
            self._thread.join(CLOSE_WAIT_S)

    def _work(self) -> None:
        reporter, stop = self._reporter, self._context.stop
        assert reporter
        while not stop.is_set():
            self._wake.clear()
            try:
                if not reporter.step() and not stop.is_set():
                    self._wake.wait(IDLE_S)
            except Stopped:
                break
            except Exception:  # This may be the only link, so it must outlive any fault.
                log.exception("Unexpected error in the LoRa link")
                reporter.recover("an unexpected error: see the log")
                stop.wait(IDLE_S)
        reporter.close()
