"""The ways in which an alarm leaves the device."""

import queue
import secrets
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import msgspec

from pulsegate.common.errors import InputError
from pulsegate.gateway.config import Config
from pulsegate.gateway.doctor.check import Check, attempt
from pulsegate.gateway.lora.config import LoraConfig
from pulsegate.gateway.lora.drivers import make_uplink
from pulsegate.gateway.lora.radios.base import RadioContext, RadioError
from pulsegate.gateway.lora.state import StateFile
from pulsegate.gateway.protocol.broker import BrokerConfig
from pulsegate.gateway.protocol.connection import Connection, Listener
from pulsegate.gateway.protocol.status import Live
from pulsegate.gateway.protocol.topics import topic_for
from pulsegate.sensors.buses import Board

_PATIENCE_S = 15.0


def check_links(config: Config, board: Board) -> Iterator[Check]:
    if not (config.mqtt or config.lora or config.indicator.pins):
        yield Check("links", "fail", "Nothing would pass on an alarm. Add [mqtt], [lora] or [indicator].")
    if config.mqtt:
        yield check_broker(config.mqtt, config.device)
    if config.lora:
        yield _check_radio(config.lora, config.device, board)
    if pins := config.indicator.pins:
        yield attempt("indicator", lambda: _claim(board, pins), "Its pins are free.")


def _claim(board: Board, pins: list[int]) -> None:
    for pin in pins:
        board.gpio().input(pin).close()


class _Answers(Listener):
    def __init__(self) -> None:
        self.refusals: queue.Queue[str | None] = queue.Queue()

    def on_confirm(self, message_id: int, refusal: str | None) -> None:
        self.refusals.put(refusal)


def check_broker(config: BrokerConfig, device: str) -> Check:
    """Logs in, and publishes a live message with no samples: the one topic that nobody stores."""
    answers, deadline_s, address = _Answers(), time.monotonic() + _PATIENCE_S, config.address
    try:
        connection = Connection(config, f"pulsegate-doctor-{secrets.token_hex(3)}", answers)
    except InputError as error:
        return Check("broker", "fail", str(error))
    with connection:
        while not connection.connected.wait(0.05):
            if connection.problem or time.monotonic() > deadline_s:
                fix = (
                    "username, password_file and ca_file"
                    if connection.refused
                    else "that it runs, and the url"
                )
                return Check(
                    "broker",
                    "fail",
                    f"No connection to {address}: {connection.problem or 'no answer'}. Check {fix}.",
                )
        probe = Live(device=device, start_s=0, rate_hz=250, samples=[], mv_per_unit=None)
        connection.publish(topic_for(device, Live.topic), msgspec.json.encode(probe))
        try:
            refusal = answers.refusals.get(timeout=_PATIENCE_S)
        except queue.Empty:
            refusal = "no answer"
    if refusal:
        topics = topic_for(device, "#")
        return Check(
            "broker", "fail", f"{address} took no message ({refusal}). Let this login write {topics}."
        )
    return Check("broker", "ok", f"{address} accepts this device's messages.")


def _check_radio(config: LoraConfig, device: str, board: Board) -> Check:
    context = RadioContext()
    try:
        with tempfile.TemporaryDirectory() as scratch:
            state = StateFile(Path(scratch, "lora.json"), context.clock)
            with closing(make_uplink(config, device, state, board, context)) as radio:
                radio.open()
    except InputError as error:
        return Check("lora", "fail", str(error))
    except RadioError as error:
        return Check("lora", "fail", f"{config.radio}: {error}. Check its wires, its power and the port.")
    return Check("lora", "ok", f"The {config.radio} answers. Its range was not tried.")
