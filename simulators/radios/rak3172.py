"""An emulated RAK3172 with RUI3 firmware."""

from pulsegate.simulators.radios.lorawan import PAYLOAD_LIMITS, LorawanModem

_IDENTITY = {"AT+DEVEUI": "dev_eui", "AT+APPEUI": "join_eui", "AT+APPKEY": "app_key"}
_BANDS = {"4": "EU868", "5": "US915"}


class EmulatedRak3172(LorawanModem):
    in_lorawan_mode = False
    confirms = False
    is_low_band = False
    """A RAK3172(L), which is made for 433 and 470 MHz."""

    def reset(self) -> None:
        super().reset()
        mode = "LoRaWAN" if self.in_lorawan_mode else "LoRa P2P"
        self.say("RAKwireless RAK3172 Example", "-" * 54, f"Current Work Mode: {mode}.")

    def answer(self, name: str, argument: str) -> None:
        match name, argument:
            case "AT", "":
                self.say("OK")
            case "AT+NWM", "?":
                self.say(f"AT+NWM={int(self.in_lorawan_mode)}", "OK")
            case "AT+NWM", "0" | "1":
                self.in_lorawan_mode = argument == "1"
                self.reset()
            case _ if not self.in_lorawan_mode:
                self.say("AT_MODE_NO_SUPPORT")
            case "AT+NJS", "?":
                self.say(f"AT+NJS={int(self.joined)}", "OK")
            case "AT+JOIN", _:
                if self._may_transmit():
                    self.say("OK", "+EVT:JOINED" if self.join() else "+EVT:JOIN_FAILED_RX_TIMEOUT")
            case "AT+SEND", _:
                port, _, payload = argument.partition(":")
                self._send(int(port), bytes.fromhex(payload))
            case _:
                self.say(self._configure(name, argument))

    def _configure(self, name: str, argument: str) -> str:
        match name, argument:
            case "AT+NJM", "1":
                pass
            case "AT+BAND", _ if self.is_low_band:
                return "AT_UNSUPPORTED_BAND"
            case "AT+BAND", band if band in _BANDS:
                self.region, self.data_rate, self.joined = _BANDS[band], 0, False
            case "AT+MASK", _ if self.region == "US915":
                self.uses_second_sub_band = argument == "0002"
            case "AT+ADR", "0" | "1":
                self.adapts = argument == "1"
            case "AT+CFM", "0" | "1":
                self.confirms = argument == "1"
            case "AT+RETY", _:
                self.tries = 1 + int(argument)
            case "AT+DR", _ if not self.adapts and int(argument) < len(PAYLOAD_LIMITS[self.region]):
                self.data_rate = int(argument)
            case _ if name in _IDENTITY:
                self.identity[_IDENTITY[name]] = bytes.fromhex(argument)
            case _:
                return "AT_PARAM_ERROR"
        return "OK"

    def _may_transmit(self) -> bool:
        if wait_ms := self.blocked_ms:
            self.say(f"Restricted_Wait_{wait_ms}_ms", "AT_BUSY_ERROR")
        elif self.is_busy():
            self.say("AT_BUSY_ERROR")
        else:
            return True
        return False

    def _send(self, port: int, payload: bytes) -> None:
        if not self.joined:
            self.say("AT_NO_NETWORK_JOINED")
        elif not self._may_transmit():
            return
        elif len(payload) > self.room_bytes:
            self.uplink(port, b"", confirmed=False)
            self.say("AT_PARAM_ERROR", "+EVT:TX_DONE")
        else:
            self.say("OK")
            if self.browns_out():
                return
            is_acknowledged = self.uplink(port, payload, confirmed=self.confirms)
            events = ["TX_DONE"]
            if self.confirms:
                events.append("SEND_CONFIRMED_OK" if is_acknowledged else "SEND_CONFIRMED_FAILED(4)")
            if self.received:
                events.append(f"RX_1:-70:8:UNICAST:{self.received[0]}:{self.received[1].hex()}")
            self.say(*(f"+EVT:{event}" for event in events))
