"""`pulsegate lora-bridge`: a point-to-point radio on one side, and MQTT on the other."""

import logging
import sqlite3
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Annotated, Literal, Self

from msgspec import Meta, field

from pulsegate.common.errors import InputError
from pulsegate.common.settings import Settings
from pulsegate.common.signals import STOP_SIGNALS, handling
from pulsegate.common.state_dir import default_state_dir
from pulsegate.common.systemd import Notifier
from pulsegate.common.toml import read_toml
from pulsegate.gateway.lora.budget import Budget
from pulsegate.gateway.lora.config import RadioConfig, read_key
from pulsegate.gateway.lora.drivers import make_transceiver
from pulsegate.gateway.lora.forwarder import Forwarder
from pulsegate.gateway.lora.packets import REPLY_BYTES, DeviceKey
from pulsegate.gateway.lora.radios.base import PROBE_INTERVAL_S, RadioContext, RadioError, Stopped
from pulsegate.gateway.lora.receiver import Receiver
from pulsegate.gateway.lora.spool import Spool
from pulsegate.gateway.lora.state import StateFile
from pulsegate.gateway.protocol.broker import BrokerConfig
from pulsegate.gateway.protocol.lora_frame import LoraReport
from pulsegate.gateway.protocol.topics import check_device_id
from pulsegate.sensors.buses import Board
from pulsegate.sensors.config import GpioBackend
from pulsegate.sensors.linux import LinuxBoard

log = logging.getLogger(__name__)

LISTEN_S = 0.5
TURNAROUND_S = 0.1
"""Time for the device to switch from transmitting to listening."""


class BridgeConfig(Settings, frozen=True, kw_only=True):
    version: Literal[1] = 1
    state_dir: Path = field(default_factory=default_state_dir)
    gpio: GpioBackend = "gpiod"
    radio: RadioConfig
    mqtt: BrokerConfig
    devices: Annotated[dict[str, Path], Meta(min_length=1)]
    """Each device's name, and the file that holds its key."""

    def __post_init__(self) -> None:
        if self.radio.is_lorawan:
            raise ValueError(
                f"{self.radio.radio} is a LoRaWAN modem, whose reports go to a network server. "
                "A bridge needs sx1276, rylr896 or rylr998"
            )
        for device in self.devices:
            check_device_id(device)


class Bridge:
    """`with Bridge(...) as bridge: bridge.run(notifier)`. It runs until `context.stop` is set."""

    def __init__(self, config: BridgeConfig, board: Board, context: RadioContext) -> None:
        keys = [DeviceKey(device, read_key(path)) for device, path in config.devices.items()]
        try:
            config.state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            (spool_path := config.state_dir / "bridge.sqlite").touch(0o600)
        except OSError as error:
            raise InputError(f"cannot use state_dir {config.state_dir}: {error.strerror}") from error
        self._context = context
        self._problem: str | None = None
        self._probe_at_s = context.clock() + PROBE_INTERVAL_S
        with ExitStack() as resources:
            self._spool = resources.enter_context(closing(Spool(spool_path)))
            self._forwarder = Forwarder(config.mqtt, self._spool)
            self._radio = resources.enter_context(closing(make_transceiver(config.radio, board, context)))
            try:
                self._radio.open()
            except RadioError as error:
                raise InputError(str(error)) from error
            self._airtime = StateFile(config.state_dir / "bridge-airtime.json", context.clock)
            resources.callback(self._airtime.save)
            self._receiver = Receiver(
                keys,
                self._spool.counters(),
                self._store,
                Budget(config.radio.limits, self._airtime),
                config.radio.packet_airtime_s(REPLY_BYTES),
                context.counts,
            )
            resources.enter_context(self._forwarder.connection)
            self._resources = resources.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def run(self, notifier: Notifier) -> None:
        notifier.ready()
        while not self._context.stop.is_set():
            try:
                self._listen()
            except RadioError as error:
                self._recover(str(error))
            except Stopped:
                break
            self._airtime.checkpoint()
            notifier.feed_watchdog()
            notifier.status(self.summary())
        notifier.stopping()

    def summary(self) -> str:
        counts = {"received": 0, "waiting": self._spool.backlog, **self._context.counts}
        if self._spool.dropped:
            counts["overflowed"] = self._spool.dropped
        return self._problem or ", ".join(f"{count} {name}" for name, count in counts.items())

    def _listen(self) -> None:
        if self._problem:
            self._radio.open()
            self._problem = None
            log.warning("The radio is back")
        if heard := self._radio.receive(LISTEN_S):
            if reply := self._receiver.take(heard):
                time.sleep(TURNAROUND_S)
                self._radio.transmit(reply)
        elif self._context.clock() >= self._probe_at_s:
            self._probe_at_s = self._context.clock() + PROBE_INTERVAL_S
            self._radio.probe()

    def _recover(self, problem: str) -> None:
        self._context.counts["radio_errors"] += 1
        self._radio.close()
        if problem != self._problem:
            log.warning("LoRa: %s", problem)
        if self._problem:
            time.sleep(LISTEN_S)
        self._problem = problem

    def _store(self, address: bytes, counter: int, report: LoraReport) -> bool:
        try:
            self._spool.add(address, counter, report)
        except sqlite3.Error as error:
            log.error("cannot store a report, so it is published once and not acknowledged: %s", error)
            self._context.counts["unstored"] += 1
            self._forwarder.publish_unstored(report)
            return False
        self._forwarder.connection.wake()
        return True


def run_bridge(config_file: Path) -> None:
    """Until SIGTERM or Ctrl-C."""
    config, context = read_toml(config_file, BridgeConfig), RadioContext()
    with (
        handling(STOP_SIGNALS, context.stop.set),
        suppress(Stopped),
        Bridge(config, LinuxBoard(config.gpio), context) as bridge,
    ):
        log.info("Listening at %g MHz for %s", config.radio.channel_mhz, ", ".join(config.devices))
        bridge.run(Notifier())
        log.info("Stopped: %s", bridge.summary())
