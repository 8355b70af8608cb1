"""An emulated SX1276: its registers and FIFO, behind real SPI frames."""

import threading
import time
from collections.abc import Callable

from pulsegate.simulators.radios.air import RSSI_DBM, SNR_DB, Air, Tuning, time_on_air_s

_LORA = 0x80
_SLEEP, _STANDBY, _TRANSMIT, _RECEIVE = 0, 1, 3, 5
_SETTLE_S = 0.001
"""While the crystal and the synthesiser start, the mode still reads as it did before."""
_RESET_VALUES = {
    0x01: 0x09,
    0x06: 0x6C,
    0x07: 0x80,
    0x09: 0x4F,
    0x0E: 0x80,
    0x1D: 0x72,
    0x1E: 0x70,
    0x21: 0x08,
    0x39: 0x12,
    0x42: 0x12,
}
_BANDWIDTHS_KHZ = {7: 125, 8: 250, 9: 500}


class EmulatedSx1276:
    """An `Spi`. Like an RFM95, it has an antenna only on the PA_BOOST pin."""

    def __init__(self, air: Air, clock: Callable[[], float] = time.monotonic) -> None:
        self.damages_next_packet = False
        self._air, self._clock = air, clock
        self._lock = threading.Lock()
        self._fifo = bytearray(256)
        self.reset()
        air.stations.append(self)

    def reset(self) -> None:
        self.registers = bytearray(_RESET_VALUES.get(address, 0) for address in range(128))
        self._next_rx_address = 0
        self._mode_before, self._settled_s = 0, float("-inf")

    @property
    def tuning(self) -> Tuning:
        registers = self.registers
        return Tuning(
            round(int.from_bytes(registers[0x06:0x09]) * 32_000 / 2**19),
            registers[0x1E] >> 4,
            _BANDWIDTHS_KHZ[registers[0x1D] >> 4],
            f"sync {registers[0x39]:02x}, low rate {registers[0x26] >> 3 & 1}",
        )

    def transfer(self, data: bytes) -> bytes:
        address, is_write, answer = data[0] & 0x7F, data[0] & 0x80, bytearray(1)
        with self._lock:
            for value in data[1:]:
                answer.append(self._read(address) if not is_write else self._write(address, value))
                address += address != 0
        if self._is_in(_TRANSMIT):
            self._transmit()
        return bytes(answer)

    def close(self) -> None:
        pass

    def hear(self, payload: bytes, tuning: Tuning) -> None:
        with self._lock:
            if not self._is_in(_RECEIVE) or tuning != self.tuning:
                return
            # In continuous reception each packet follows the last one round the FIFO.
            self.registers[0x10], self.registers[0x13] = self._next_rx_address, len(payload)
            for value in payload:
                self._fifo[self._next_rx_address] = value
                self._next_rx_address = (self._next_rx_address + 1) % 256
            self.registers[0x19], self.registers[0x1A] = 4 * SNR_DB % 256, RSSI_DBM + 157
            self.registers[0x12] |= 0x70 if self.damages_next_packet else 0x50
            self.damages_next_packet = False

    def _is_in(self, mode: int) -> bool:
        return self.registers[0x01] & 0x87 == _LORA | mode

    def _read(self, address: int) -> int:
        if address == 0x01 and self._clock() < self._settled_s:
            return self._mode_before
        return self._fifo[self._advance_fifo()] if address == 0 else self.registers[address]

    def _write(self, address: int, value: int) -> int:
        before = self.registers[address]
        if address == 0x00:
            if not self._is_in(_SLEEP):
                self._fifo[self._advance_fifo()] = value
        elif address == 0x01:
            self.registers[address] = value if before & 7 == _SLEEP else before & _LORA | value & ~_LORA
            self._next_rx_address = self.registers[0x0F]
            self._mode_before, self._settled_s = before, self._clock() + _SETTLE_S
        elif address == 0x12:
            self.registers[address] &= ~value
        elif address != 0x42:
            self.registers[address] = value
        return before

    def _advance_fifo(self) -> int:
        pointer = self.registers[0x0D]
        self.registers[0x0D] = (pointer + 1) % 256
        return pointer

    def _transmit(self) -> None:
        registers, tuning = self.registers, self.tuning
        payload = bytes(self._fifo[(registers[0x0E] + index) % 256] for index in range(registers[0x22]))
        preamble = int.from_bytes(registers[0x20:0x22])
        registers[0x01] = _LORA | _STANDBY
        registers[0x12] |= 0x08
        if registers[0x09] & 0x80:
            airtime_s = time_on_air_s(len(payload), tuning.spreading_factor, tuning.bandwidth_khz, preamble)
            self._air.transmit(self, payload, tuning, airtime_s)
