"""A broker for the length of a command, that only this machine can reach."""

import signal
import socket
from collections.abc import Iterator
from contextlib import contextmanager

from iotcore import Broker

from pulsegate.gateway.mqtt.config import MqttConfig
from pulsegate.gateway.protocol.commands import MAX_COMMAND_BYTES

HOST = "127.0.0.1"


@contextmanager
def embedded_broker() -> Iterator[MqttConfig]:
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    broker = Broker(port=port, listen=HOST, max_payload_size=2 * MAX_COMMAND_BYTES)
    # Its process inherits this, and so outlives a Ctrl-C or a closed terminal to take the last messages.
    handlers = {number: signal.signal(number, signal.SIG_IGN) for number in (signal.SIGINT, signal.SIGHUP)}
    try:
        broker.start(timeout=60)
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    with broker:
        yield MqttConfig(url=f"mqtt://{HOST}:{port}", protocol="3.1.1")  # All that this listener speaks.
