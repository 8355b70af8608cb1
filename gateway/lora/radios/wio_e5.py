"""Seeed Wio-E5 (LoRa-E5) LoRaWAN modem with its AT firmware, at 9600 baud."""

import re
from collections.abc import Iterator

from pulsegate.gateway.lora.config import LoraConfig
from pulsegate.gateway.lora.radios.at_port import REPLY_TIMEOUT_S, AtPort, command_name
from pulsegate.gateway.lora.radios.base import (
    BUSY_RETRY_S,
    EXCHANGE_TIMEOUT_S,
    NotSent,
    Outcome,
    RadioContext,
    RadioError,
)
from pulsegate.gateway.protocol.lora_frame import LORAWAN_PORT

_BANDS = {"EU868": ["AT+DR=EU868"], "US915": ["AT+DR=US915", "AT+CH=NUM,8-15"]}
_DUTY_CYCLE = re.compile(r"No band in (\d{1,9}) ?ms")
_DOWNLINK = rf'\+C?MSG(?:HEX)?: PORT: {LORAWAN_PORT}; RX: "((?:[0-9A-Fa-f]{{2}})+)"'
_ERROR = re.compile(r"ERROR\(-\d{1,3}\)|DR error")


class WioE5:
    def __init__(self, config: LoraConfig, app_key: bytes, context: RadioContext) -> None:
        self._config = config
        self._app_key = app_key
        self._port = AtPort(config.port, 9600, context, _DOWNLINK)
        self._must_flush = False
        self.joined = False

    def open(self) -> None:
        self.joined = self._must_flush = False
        self._port.open()
        # Ends any noise that the line picked up while the Pi booted.
        self._port.write("")
        dev_eui, join_eui = self._config.euis
        for command in (
            "AT+MODE=LWOTAA",
            *_BANDS[self._config.region],
            f'AT+ID=DevEui,"{dev_eui.hex().upper()}"',
            f'AT+ID=AppEui,"{join_eui.hex().upper()}"',
            f'AT+KEY=APPKEY,"{self._app_key.hex().upper()}"',
            f"AT+PORT={LORAWAN_PORT}",
            # The budget must know each packet's airtime, so the modem neither adapts nor repeats.
            "AT+ADR=OFF",
            "AT+RETRY=0",
            "AT+REPT=1",
            f"AT+DR={self._config.data_rate}",
        ):
            self._set(command)

    def probe(self) -> None:
        self._set("AT")

    def close(self) -> None:
        self._port.close()

    def join(self) -> Outcome:
        if {"Network joined", "Joined already"}.isdisjoint(self._transmit("AT+JOIN")):
            return Outcome.UNANSWERED
        self._set(f"AT+DR={self._config.data_rate}")
        self.joined = True
        return Outcome.DONE

    def send(self, frame: bytes, *, confirmed: bool) -> Outcome:
        if self._must_flush:
            self._transmit("AT+MSG")
            self._must_flush = False
            return Outcome.TRY_AGAIN
        progress = self._transmit(f'AT+{"C" if confirmed else ""}MSGHEX="{frame.hex().upper()}"')
        return Outcome.DONE if not confirmed or "ACK Received" in progress else Outcome.UNANSWERED

    def take_downlinks(self) -> list[bytes]:
        return self._port.take_downlinks()

    def _replies(self, command: str, timeout_s: float) -> Iterator[str]:
        """What follows `+NAME: ` in the answers to `AT+NAME`."""
        for _stale in self._port.lines(0):
            pass
        self._port.write(command)
        prefix = f"+{command_name(command).removeprefix('AT+')}: "
        for line in self._port.lines(timeout_s):
            if line.startswith(prefix):
                if error := _ERROR.search(line):
                    raise RadioError(f"the Wio-E5 answered {command_name(command)} with {error[0]}")
                yield line.removeprefix(prefix)

    def _set(self, command: str) -> None:
        if next(self._replies(command, REPLY_TIMEOUT_S), None) is None:
            raise self._port.silence(command)

    def _transmit(self, command: str) -> list[str]:
        """The progress lines from `Start` to `Done`. The modem says `Done` after a failure too."""
        progress: list[str] = []
        for reply in self._replies(command, EXCHANGE_TIMEOUT_S):
            if reply == "Joined already":
                return [reply]
            if reply == "Done" and progress:
                return progress
            self._raise_if_refused(reply)
            if reply == "Start" or progress:
                progress.append(reply)
        raise self._port.silence(command)

    def _raise_if_refused(self, reply: str) -> None:
        if wait := _DUTY_CYCLE.match(reply):
            raise NotSent("duty_cycle", int(wait[1]) / 1000)
        if reply.startswith(("LoRaWAN modem is busy", "No free channel")):
            raise NotSent("busy", BUSY_RETRY_S)
        if reply.startswith("Please join"):
            self.joined = False
            raise NotSent("not_joined", 0)
        if reply.startswith("Length error"):
            # MAC replies left no room, and only an empty uplink takes them away.
            self._must_flush = True
            raise NotSent("too_long", 0)
