"""What `demo` and `live` put around their gateways: a hub, the browser, and a clean end."""

from __future__ import annotations

import os
import shlex
import signal
import sys
import threading
import webbrowser
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console

from pulsegate.common.signals import STOP_SIGNALS, handling
from pulsegate.gateway.mqtt.config import MqttConfig
from pulsegate.gateway.mqtt.courier import wait_for_delivery
from pulsegate.gateway.protocol.topics import topic_for
from pulsegate.gateway.service import Gateway
from pulsegate.sensors.chunks import Chunk

if TYPE_CHECKING:
    from pulsegate.hub.service import Hub

PATIENCE_S = 15.0


def print_subscriber_command(console: Console, mqtt: MqttConfig) -> None:
    address = mqtt.address
    words = ["mosquitto_sub", "-h", address.host, "-p", str(address.port), "-v", "-t", topic_for("+", "#")]
    words += ["--tls-use-os-certs"] if address.tls else []
    console.print(f"See the messages with:\n{shlex.join(words)}", soft_wrap=True)


def start_hub(
    stack: ExitStack, folder: Path, mqtt: MqttConfig, console: Console, notify_urls: Sequence[str] = ()
) -> Hub | None:
    """None where the hub is not installed."""
    try:
        from pulsegate.hub.config import NotifyConfig
        from pulsegate.hub.service import local_hub
    except ModuleNotFoundError:
        console.print("For the web page as well, run: pip install '.[hub]'")
        return None
    return stack.enter_context(local_hub(folder, mqtt, NotifyConfig(urls=list(notify_urls))))


def show_link(console: Console, link: str, opens_browser: bool) -> None:
    console.print(f"Open the hub with this one-time link:\n{link}", soft_wrap=True)
    # With no desktop, `webbrowser` would start a text browser over the live view.
    has_desktop = sys.platform == "darwin" or {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"} & os.environ.keys()
    if opens_browser and has_desktop:
        threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()


def run_together(gateways: Sequence[Gateway], sources: Sequence[Iterable[Chunk]]) -> None:
    def stop_all() -> None:
        for gateway in gateways:
            gateway.daemon.stop()

    def run(gateway: Gateway, source: Iterable[Chunk]) -> None:
        daemon, _, link = gateway

        def deliver() -> None:
            if link and not daemon.is_stopping:
                wait_for_delivery(link, PATIENCE_S, lambda: daemon.is_stopping)

        try:
            daemon.run(source, before_closing=deliver)
        except BaseException:
            stop_all()
            raise

    # Closing the terminal ends it as Ctrl-C does, unless it runs under nohup.
    hang_up = [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]
    with handling([*STOP_SIGNALS, *hang_up], stop_all), ThreadPoolExecutor(len(gateways)) as threads:
        list(threads.map(run, gateways, sources))
