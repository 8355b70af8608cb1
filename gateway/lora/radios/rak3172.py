"""RAK3172 LoRaWAN modem with RUI3 firmware, at 115200 baud. Its pins take 3.3 V only."""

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

_BANDS = {"EU868": ["AT+BAND=4"], "US915": ["AT+BAND=5", "AT+MASK=0002"]}
_STATUS = re.compile(r"OK|AT_([A-Z_]{1,20}_)?(ERROR|JOINED|FOUND|SUPPORT|BAND|OVERFLOW|ENABLE)")
_DUTY_CYCLE = re.compile(r"Restricted_Wait_(\d{1,9})_ms")
_DOWNLINK = rf"\+EVT:RX_[12]:-?\d+:-?\d+:UNICAST:{LORAWAN_PORT}:((?:[0-9A-Fa-f]{{2}})+)"
_BOOT_BANNER = "Current Work Mode"


class Rak3172:
    def __init__(self, config: LoraConfig, app_key: bytes, context: RadioContext) -> None:
        self._config = config
        self._app_key = app_key
        self._port = AtPort(config.port, 115200, context, _DOWNLINK)
        self._confirmed: bool | None = None
        self.joined = False

    def open(self) -> None:
        self.joined, self._confirmed = False, None
        self._port.open()
        # The first answer may be an error, left by noise on the line while the Pi booted.
        self._ask("AT")
        if "AT+NWM=1" not in self._ask("AT+NWM=?"):
            self._port.write("AT+NWM=1")
            if not any(_BOOT_BANNER in line for line in self._port.lines(EXCHANGE_TIMEOUT_S)):
                raise RadioError("the RAK3172 did not restart in LoRaWAN mode: it needs RUI3 firmware")
        dev_eui, join_eui = self._config.euis
        for command in (
            "AT+NJM=1",
            *_BANDS[self._config.region],
            f"AT+DEVEUI={dev_eui.hex().upper()}",
            f"AT+APPEUI={join_eui.hex().upper()}",
            f"AT+APPKEY={self._app_key.hex().upper()}",
            # The budget must know each packet's airtime, so the modem neither adapts nor repeats.
            "AT+ADR=0",
            "AT+RETY=0",
            f"AT+DR={self._config.data_rate}",
        ):
            self._set(command)

    def probe(self) -> None:
        self.joined = self.joined and "AT+NJS=1" in self._ask("AT+NJS=?")

    def close(self) -> None:
        self._port.close()

    def join(self) -> Outcome:
        self._confirmed = None
        if (status := self._start("AT+JOIN=1:0:10:0")) != "OK":
            raise RadioError(f"the RAK3172 answered AT+JOIN with {status}")
        for event in self._events():
            if event.startswith("JOIN_FAILED"):
                return Outcome.UNANSWERED
            if event == "JOINED":
                self._set(f"AT+DR={self._config.data_rate}")
                self.joined = True
                return Outcome.DONE
        raise self._port.silence("AT+JOIN")

    def send(self, frame: bytes, *, confirmed: bool) -> Outcome:
        if confirmed != self._confirmed:
            self._set(f"AT+CFM={int(confirmed)}")
            self._confirmed = confirmed
        match self._start(f"AT+SEND={LORAWAN_PORT}:{frame.hex().upper()}"):
            case "OK":
                pass
            case "AT_NO_NETWORK_JOINED":
                self.joined = False
                raise NotSent("not_joined", 0)
            case "AT_PARAM_ERROR":
                # MAC replies left no room. The modem is sending them alone, which makes room.
                return Outcome.TRY_AGAIN
            case status:
                raise RadioError(f"the RAK3172 answered AT+SEND with {status}")
        for event in self._events():
            if event == ("SEND_CONFIRMED_OK" if confirmed else "TX_DONE"):
                return Outcome.DONE
            if event.startswith("SEND_CONFIRMED_FAILED"):
                return Outcome.UNANSWERED
        raise self._port.silence("AT+SEND")

    def take_downlinks(self) -> list[bytes]:
        return self._port.take_downlinks()

    def _ask(self, command: str) -> list[str]:
        """The reply's lines. The last is its status."""
        for _stale in self._port.lines(0):
            pass
        self._port.write(command)
        reply = []
        for line in self._port.lines(REPLY_TIMEOUT_S):
            reply.append(line)
            if _STATUS.fullmatch(line):
                return reply
        raise self._port.silence(command)

    def _set(self, command: str) -> None:
        if (status := self._ask(command)[-1]) == "AT_UNSUPPORTED_BAND":
            raise RadioError(
                f"this RAK3172 is not built for {self._config.region}: check `region`, "
                "or get the high-band module, RAK3172(H)"
            )
        if status != "OK":
            raise RadioError(f"the RAK3172 answered {command_name(command)} with {status}")

    def _start(self, command: str) -> str:
        *notes, status = self._ask(command)
        if wait := _DUTY_CYCLE.search(" ".join(notes)):
            raise NotSent("duty_cycle", int(wait[1]) / 1000)
        if status == "AT_BUSY_ERROR":
            raise NotSent("busy", BUSY_RETRY_S)
        return status

    def _events(self) -> Iterator[str]:
        for line in self._port.lines(EXCHANGE_TIMEOUT_S):
            if _BOOT_BANNER in line:
                raise RadioError("the RAK3172 restarted while transmitting: check its power supply")
            if line.startswith("+EVT:"):
                yield line.removeprefix("+EVT:")
