"""Finds the sensors, starts everything around them, and stops it again."""

from __future__ import annotations

import logging
import re
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace
from rich.console import Console

from pulsegate.cli.demo.broker import embedded_broker
from pulsegate.cli.demo.surroundings import print_subscriber_command, run_together, show_link, start_hub
from pulsegate.cli.demo.view import View
from pulsegate.cli.live.reports import ReportingRecorder
from pulsegate.cli.undelivered import kept_until_delivered
from pulsegate.common.errors import InputError, needs_extra, writing_to
from pulsegate.common.logs import set_up_logging
from pulsegate.common.state_dir import default_state_dir
from pulsegate.gateway.config import Config
from pulsegate.gateway.control.config import ControlConfig
from pulsegate.gateway.mqtt.config import MqttConfig
from pulsegate.gateway.recorder import RecordingConfig
from pulsegate.gateway.service import open_gateway
from pulsegate.gateway.timeline import LiveTimeline
from pulsegate.sensors.bluetooth.paired import read_paired
from pulsegate.sensors.chunks import Chunk, Source, Tick
from pulsegate.sensors.config import SensorsConfig
from pulsegate.sensors.sampler import open_source
from pulsegate.sensors.serial_search import find_sketch, usb_ports
from pulsegate.sensors.typed_pressure import daemon_is_running
from pulsegate.sensors.wiring import devices

if TYPE_CHECKING:
    from pulsegate.hub.service import Hub

LAST_NOTIFICATIONS_S = 5.0
_MAINS_WARNING = "Wear the electrodes on battery power only: unplug this computer's charger and other cables."


class Options(NamedTuple):
    port: str | None
    notify_urls: list[str]
    mqtt: MqttConfig | None
    person: str
    state_dir: Path
    seconds: float | None
    opens_browser: bool


def run_live(options: Options) -> None:
    set_up_logging(logging.WARNING)
    console = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)
    state_dir = options.state_dir
    _check_before_searching(options)
    sensors = _find_sensors(options.port, console)
    host = re.sub(r"[^A-Za-z0-9-]", "-", socket.gethostname().partition(".")[0])[:24]
    device = f"live-{host}-{options.person}" if options.person else f"live-{host}"
    recorder = ReportingRecorder(state_dir, console.print)
    try:
        with ExitStack() as stack:
            if mqtt := options.mqtt:
                stack.enter_context(kept_until_delivered(state_dir, mqtt, None))
            else:
                mqtt = stack.enter_context(embedded_broker())
            print_subscriber_command(console, mqtt)
            if hub := start_hub(stack, state_dir / "hub", mqtt, console, options.notify_urls):
                stack.callback(_finish_notifying, hub)
            control = ControlConfig(hub.state.public_key if hub else None)
            config = Config(device=device, state_dir=state_dir, mqtt=mqtt, sensors=sensors, control=control)
            config = replace(config, recording=RecordingConfig())  # Where the hub's ECG is looked for.

            source = stack.enter_context(closing(open_source(sensors, state_dir)))
            timeline, parts = LiveTimeline(sampled_s=source.clock.now_s), [recorder, View(console)]
            gateway = stack.enter_context(open_gateway(config, source.signals, "live", timeline, parts))
            console.print(f"Recording into {state_dir}. Ctrl-C stops, and leaves a report.")
            if hub:
                page = f"#/people/{device}" + ("/live" if sensors.ecg else "")
                arguments = hub, device, console, hub.login_link() + page, options.opens_browser
                threading.Thread(target=_show_when_known, args=arguments, daemon=True).start()
            run_together([gateway], [_for_seconds(source, options.seconds)])
    finally:
        recorder.write_last_report()


def _check_before_searching(options: Options) -> None:
    if options.notify_urls:
        with needs_extra("hub"):
            from pulsegate.hub.paging.targets import Target
        for url in options.notify_urls:
            Target(url, "--notify")
    with writing_to(options.state_dir):
        options.state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    if daemon_is_running(options.state_dir):
        raise InputError(
            f"pulsegate is running in {options.state_dir} already. Stop it, or give another --person."
        )


def _find_sensors(port: str | None, console: Console) -> SensorsConfig:
    """A port that is named, or else a paired strap, or else whichever USB port prints an ECG."""
    paired = read_paired(default_state_dir())
    sensors = paired.sensors()
    if ports := [port] if port else [] if sensors.ecg else usb_ports():
        console.print(f"Listening on {', '.join(ports)}")
        try:
            ecg = find_sketch(ports)
        except InputError as error:
            if port or not sensors.pulse:
                raise
            console.print(str(error))
        else:
            console.print(f"Found a sketch on {ecg.port}, at {ecg.baud} baud.\n{_MAINS_WARNING}")
            sensors = replace(paired.sensors(beside_an_ecg=True), ecg=ecg)
    if not devices(sensors):
        raise InputError(
            "No sensor was found. Plug in an Arduino or ESP32 with the sketch in deploy/arduino, "
            "or pair a strap: pulsegate bluetooth scan. For sensors on a Pi's own pins, use: pulsegate init"
        )
    for kind, address in paired.addresses.items():
        if address in [device.name for device in devices(sensors)]:
            console.print(f"Using the paired {kind} at {address}.")
    return sensors


def _for_seconds(source: Source, seconds: float | None) -> Iterator[Chunk]:
    for chunk in source:
        yield chunk
        if seconds and isinstance(chunk, Tick) and chunk.time_s >= seconds:
            return


def _show_when_known(hub: Hub, device: str, console: Console, link: str, opens_browser: bool) -> None:
    """The page of a device that the hub has not heard yet would only say that there is none."""
    from pulsegate.hub.store.people import NotFoundError, find_person

    for _ in range(100):
        try:
            with hub.state.database.read() as connection:
                find_person(connection, device)
            break
        except NotFoundError:
            time.sleep(0.1)
    show_link(console, link, opens_browser)


def _finish_notifying(hub: Hub) -> None:
    """An alarm of the last seconds must still go out."""
    deadline_s = time.monotonic() + LAST_NOTIFICATIONS_S
    while hub.pager.targets and time.monotonic() < deadline_s:
        time.sleep(0.5)
        if not hub.pager.count_waiting():
            return
