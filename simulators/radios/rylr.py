"""An emulated RYLR896 or RYLR998."""

from pulsegate.simulators.radios.air import RSSI_DBM, SNR_DB, Air, Tuning, time_on_air_s
from pulsegate.simulators.radios.terminal import TerminalModem

FACTORY_BAND_HZ = 915_000_000
MAX_TEXT_BYTES = 240
HEADER_BYTES = 8
_BANDWIDTHS_KHZ = {7: 125, 8: 250, 9: 500}


class EmulatedRylr(TerminalModem):
    def __init__(self, air: Air, model: str = "rylr998") -> None:
        super().__init__()
        self._air = air
        self._is_998 = model == "rylr998"
        self._band_hz = FACTORY_BAND_HZ
        self._network = 18 if self._is_998 else 0
        self._spreading_factor, self._bandwidth_khz, self._preamble = (
            (9, 125, 12) if self._is_998 else (12, 125, 4)
        )
        air.stations.append(self)

    @property
    def tuning(self) -> Tuning:
        network = f"rylr {self._network}"
        return Tuning(self._band_hz // 1000, self._spreading_factor, self._bandwidth_khz, network)

    def reset(self) -> None:
        self._band_hz = FACTORY_BAND_HZ
        self.say("\xff+READY")

    def hear(self, payload: bytes, tuning: Tuning) -> None:
        if tuning == self.tuning:
            self.say(f"+RCV=0,{len(payload)},{payload.decode('latin-1')},{RSSI_DBM},{SNR_DB}")

    def answer(self, name: str, argument: str) -> None:
        match name, argument.split(",", 2 if name == "AT+SEND" else -1):
            case "AT+SEND", [_, length, text]:
                self._send(int(length), text.encode("latin-1"))
                return
            case "AT+BAND?", _:
                self.say(f"+BAND={self._band_hz}")
                return
            case ("AT", [""]) | ("AT+ADDRESS", [_]):
                pass
            case "AT+CRFOP", [dbm] if int(dbm) <= (22 if self._is_998 else 15):
                pass
            case "AT+BAND", [hertz]:
                self._band_hz = int(hertz)
            case "AT+NETWORKID", [id] if int(id) in ((*range(3, 16), 18) if self._is_998 else range(17)):
                self._network = int(id)
            case "AT+PARAMETER", [factor, width, "1", preamble] if self._allows(
                int(factor), int(width), int(preamble)
            ):
                self._spreading_factor, self._preamble = int(factor), int(preamble)
                self._bandwidth_khz = _BANDWIDTHS_KHZ[int(width)]
            case _:
                self.say("+ERR=4")
                return
        self.say("+OK")

    def _allows(self, spreading_factor: int, bandwidth_code: int, preamble: int) -> bool:
        if self._is_998:
            return spreading_factor <= bandwidth_code + 2 and (preamble == 12 or self._network == 18)
        return 7 <= spreading_factor <= 12 and 4 <= preamble <= 7

    def _send(self, length: int, text: bytes) -> None:
        if length > MAX_TEXT_BYTES or length != len(text):
            self.say("+ERR=13" if length > MAX_TEXT_BYTES else "+ERR=5")
            return
        airtime_s = time_on_air_s(
            HEADER_BYTES + length, self._spreading_factor, self._bandwidth_khz, self._preamble
        )
        self.say("+OK")
        self._air.transmit(self, text, self.tuning, airtime_s)
