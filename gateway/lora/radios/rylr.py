"""REYAX RYLR896 and RYLR998 transceivers, at 115200 baud. They take 3.3 V only, and carry only text."""

import base64
import re
from collections import deque

from pulsegate.gateway.lora.config import RadioConfig
from pulsegate.gateway.lora.radios.at_port import REPLY_TIMEOUT_S, AtPort, command_name
from pulsegate.gateway.lora.radios.base import RadioContext, RadioError, Reception

NETWORK_ID = 6
_EVERYONE = 0
_BANDWIDTH_CODES = {125: 7, 500: 9}
_RECEIVED = re.compile(r"\+RCV=\d{1,5},(\d{1,3}),(.*),(-?\d{1,3}),(-?\d{1,3})")
_STATUS = re.compile(r"\+OK|\+ERR=\d{1,2}|\+BAND=\d{1,10}")
_CRC_ERROR = "+ERR=12"


class Rylr:
    def __init__(self, config: RadioConfig, context: RadioContext) -> None:
        self._config = config
        self._port = AtPort(config.port, 115200, context)
        self._heard: deque[Reception] = deque(maxlen=64)

    def open(self) -> None:
        self._port.open()
        # The first answer may be an error, left by noise on the line while the Pi booted.
        self._ask("AT", REPLY_TIMEOUT_S)
        modulation = self._config.modulation
        for command in (
            f"AT+ADDRESS={_EVERYONE}",
            f"AT+NETWORKID={NETWORK_ID}",
            f"AT+BAND={self._config.channel_hz}",
            f"AT+PARAMETER={modulation.spreading_factor},{_BANDWIDTH_CODES[modulation.bandwidth_khz]},"
            f"1,{modulation.preamble_symbols}",
            f"AT+CRFOP={self._config.power_dbm}",
        ):
            self._run(command)

    def probe(self) -> None:
        if self._ask("AT+BAND?", REPLY_TIMEOUT_S) != f"+BAND={self._config.channel_hz}":
            raise RadioError(f"the {self._config.radio} has lost its settings: check its power supply")

    def close(self) -> None:
        self._port.close()

    def transmit(self, packet: bytes) -> None:
        text = base64.b64encode(packet).decode()
        self._run(f"AT+SEND={_EVERYONE},{len(text)},{text}", self._config.packet_airtime_s(len(packet)))

    def receive(self, timeout_s: float) -> Reception | None:
        if not self._heard:
            for line in self._port.lines(timeout_s):
                if self._took_unsolicited(line):
                    break
        return self._heard.popleft() if self._heard else None

    def _run(self, command: str, airtime_s: float = 0) -> None:
        # A restart undoes the band, so it must be noticed before anything is sent.
        for line in self._port.lines(0):
            self._took_unsolicited(line)
        if (status := self._ask(command, REPLY_TIMEOUT_S + airtime_s)) != "+OK":
            raise RadioError(f"the {self._config.radio} answered {command_name(command)} with {status}")

    def _ask(self, command: str, timeout_s: float) -> str:
        self._port.write(command)
        for line in self._port.lines(timeout_s):
            if not self._took_unsolicited(line) and _STATUS.fullmatch(line):
                return line
        raise self._port.silence(command)

    def _took_unsolicited(self, line: str) -> bool:
        if line.startswith("+RCV=") or line == _CRC_ERROR:
            self._heard.append(_parse_reception(line))
            return True
        if line.endswith("+READY"):
            raise RadioError(f"the {self._config.radio} restarted: check its power supply")
        return False


def _parse_reception(line: str) -> Reception:
    match = _RECEIVED.fullmatch(line)
    if match is None or int(match[1]) != len(match[2]):
        return Reception(b"")
    try:
        return Reception(base64.b64decode(match[2], validate=True), int(match[3]), int(match[4]))
    except ValueError:
        return Reception(b"")
