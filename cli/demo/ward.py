"""Starts the demo's broker, hub and patients, and stops them again."""

import logging
import os
import shlex
import signal
import sys
import tempfile
import threading
import webbrowser
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

from rich.console import Console

from pulsegate.cli.demo.broker import embedded_broker
from pulsegate.cli.demo.view import View
from pulsegate.cli.undelivered import kept_until_delivered
from pulsegate.common.logs import set_up_logging
from pulsegate.common.signals import STOP_SIGNALS, handling
from pulsegate.gateway.config import Config
from pulsegate.gateway.control.config import ControlConfig
from pulsegate.gateway.mqtt.config import MqttConfig
from pulsegate.gateway.mqtt.courier import wait_for_delivery
from pulsegate.gateway.protocol.topics import topic_for
from pulsegate.gateway.risk.profile import Profile
from pulsegate.gateway.service import Gateway, open_gateway
from pulsegate.gateway.timeline import LiveTimeline
from pulsegate.sensors.chunks import Source
from pulsegate.simulators.rig import open_simulated

DEVICE = "demo-1"
NEIGHBOURS = {"demo-2": "normal", "demo-3": "af", "demo-4": "leads-off"}
PROFILE = Profile(
    age_years=61,
    sex="male",
    height_cm=178,
    weight_kg=84,
    smoker=False,
    diabetes=False,
    treated_hypertension=False,
)
PATIENCE_S = 15.0


class Options(NamedTuple):
    scenario: str | None
    recording: Source | None
    speed: float
    seconds: float | None
    mqtt: MqttConfig | None
    opens_browser: bool


def run_demo(options: Options) -> None:
    set_up_logging(logging.WARNING)
    console = Console(highlight=False, markup=False, emoji=False)
    with ExitStack() as stack:
        sources = {DEVICE: _open_source(stack, options, options.scenario, seed=0)}
        if options.mqtt:
            mqtt, state_dir = (
                options.mqtt,
                stack.enter_context(kept_until_delivered(None, options.mqtt, None)),
            )
        else:
            mqtt = stack.enter_context(embedded_broker())
            state_dir = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="pulsegate-")))
        console.print(f"See the messages with:\n{_subscriber_command(mqtt)}", soft_wrap=True)

        hub_key = _start_hub(stack, mqtt, console, options.opens_browser)
        if hub_key and options.scenario is None and options.recording is None:
            for seed, (device, scenario) in enumerate(NEIGHBOURS.items(), 1):
                sources[device] = _open_source(stack, options, scenario, seed)

        gateways = []
        for device, source in sources.items():
            config = Config(
                device=device, state_dir=state_dir, mqtt=mqtt, profile=PROFILE, control=ControlConfig(hub_key)
            )
            parts = [View(console)] if device == DEVICE else []
            timeline = LiveTimeline(options.speed)
            opened = open_gateway(config, source.signals, "simulated", timeline, parts)
            gateways.append(stack.enter_context(opened))
        _run_together(gateways, list(sources.values()))


def _open_source(stack: ExitStack, options: Options, scenario: str | None, seed: int) -> Source:
    source = open_simulated(
        scenario="tour" if scenario is None else scenario,
        recording=options.recording,
        speed=options.speed,
        seconds=options.seconds,
        seed=seed,
    )
    return stack.enter_context(closing(source))


def _subscriber_command(mqtt: MqttConfig) -> str:
    address = mqtt.address
    words = ["mosquitto_sub", "-h", address.host, "-p", str(address.port), "-v", "-t", topic_for("+", "#")]
    return shlex.join([*words, "--tls-use-os-certs"] if address.tls else words)


def _start_hub(stack: ExitStack, mqtt: MqttConfig, console: Console, opens_browser: bool) -> str | None:
    """The hub's public key, or None where the hub is not installed."""
    try:
        from pulsegate.hub.service import temporary_hub
    except ModuleNotFoundError:
        console.print("For the web page as well, run: pip install '.[hub]'")
        return None
    hub = stack.enter_context(temporary_hub(mqtt))
    link = hub.login_link()
    console.print(f"Open the hub with this one-time link:\n{link}", soft_wrap=True)
    # With no desktop, `webbrowser` would start a text browser over the live view.
    has_desktop = sys.platform == "darwin" or {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"} & os.environ.keys()
    if opens_browser and has_desktop:
        threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()
    return hub.state.public_key


def _run_together(gateways: list[Gateway], sources: list[Source]) -> None:
    def stop_all() -> None:
        for gateway in gateways:
            gateway.daemon.stop()

    def run(gateway: Gateway, source: Source) -> None:
        daemon, _, link = gateway

        def deliver() -> None:
            if link and not daemon.is_stopping:
                wait_for_delivery(link, PATIENCE_S, lambda: daemon.is_stopping)

        try:
            daemon.run(source, before_closing=deliver)
        except BaseException:
            stop_all()
            raise

    # Closing the terminal ends the demo as Ctrl-C does, unless it runs under nohup.
    hang_up = [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]
    with handling([*STOP_SIGNALS, *hang_up], stop_all), ThreadPoolExecutor(len(gateways)) as threads:
        list(threads.map(run, gateways, sources))
