"""An emulated Wio-E5 with Seeed's AT firmware. It restarts without a word, and it echoes keys."""

import termios

from pulsegate.simulators.radios.lorawan import PAYLOAD_LIMITS, LorawanModem

_IDENTITY = {"DevEui": "dev_eui", "AppEui": "join_eui", "APPKEY": "app_key"}


class EmulatedWioE5(LorawanModem):
    speed = termios.B9600
    uses_otaa = False
    application_port = 8

    def answer(self, name: str, argument: str) -> None:
        name = name.removeprefix("AT+")
        if name == "JOIN":
            replies = self._join()
        elif name in ("MSG", "MSGHEX", "CMSGHEX"):
            replies = self._send(bytes.fromhex(argument.strip('"')), confirmed=name == "CMSGHEX")
        else:
            replies = self._configure(name, argument)
        self.say(*(f"+{name}: {reply}" for reply in replies))

    def _configure(self, name: str, argument: str) -> list[str]:
        match name, argument:
            case "AT", "":
                return ["OK"]
            case "MODE", "LWOTAA" | "LWABP":
                self.uses_otaa = argument == "LWOTAA"
            case "DR", "EU868" | "US915":
                self.region, self.data_rate, self.joined = argument, 0, False
            case "DR", _ if int(argument) < len(PAYLOAD_LIMITS[self.region]):
                self.data_rate = int(argument)
                return [f"DR{argument}", f"{self.region} DR{argument}"]
            case "CH", _:
                self.uses_second_sub_band = argument == "NUM,8-15"
            case "ID" | "KEY", _:
                which, _, value = argument.replace('"', "").partition(",")
                self.identity[_IDENTITY[which]] = bytes.fromhex(value)
                return [f"{which} {value}"]
            case "PORT", _:
                self.application_port = int(argument)
            case "ADR", "ON" | "OFF":
                self.adapts = argument == "ON"
            case "RETRY", _:
                self.tries = max(int(argument), 1)
            case "REPT", "1":
                pass
            case _:
                return ["ERROR(-1)"]
        return [argument]

    def _refusal(self) -> list[str]:
        if wait_ms := self.blocked_ms:
            return [f"No band in {wait_ms}ms"]
        return ["LoRaWAN modem is busy"] if self.is_busy() else []

    def _join(self) -> list[str]:
        if not self.uses_otaa:
            return ["Not in OTAA mode"]
        if self.joined:
            return ["Joined already"]
        if refusal := self._refusal():
            return refusal
        result = ["Network joined", "NetID 000013 DevAddr 26:0B:00:01"] if self.join() else ["Join failed"]
        return ["Start", "NORMAL", *result, "Done"]

    def _send(self, payload: bytes, *, confirmed: bool) -> list[str]:
        if not self.joined:
            return ["Please join network first"]
        if refusal := self._refusal():
            return refusal
        if len(payload) > self.room_bytes:
            return [f"Length error {self.room_bytes}"]
        if self.browns_out():
            return ["Start"]
        is_acknowledged = self.uplink(self.application_port, payload, confirmed=confirmed)
        replies = ["Start", *["Wait ACK"] * confirmed, *["ACK Received"] * is_acknowledged]
        if self.received:
            replies.append(f'PORT: {self.received[0]}; RX: "{self.received[1].hex().upper()}"')
        if is_acknowledged or self.received:
            replies.append("RXWIN1, RSSI -70, SNR 8.0")
        return [*replies, "Done"]
