"""The MAX30102: registers, a 32-sample FIFO and a clock of its own."""

from collections import deque
from collections.abc import Callable

from pulsegate.sensors.clock import Clock
from pulsegate.simulators.chips.adc import no_acknowledge

_STATUS, _WRITE, _OVERFLOW, _READ, _FIFO, _FIFO_CONFIG, _MODE, _SPO2 = 0, 4, 5, 6, 7, 8, 9, 10
_INTERRUPTS_ENABLED, _FIRST_LED, _SECOND_LED, _PART_ID = 0x02, 0x0C, 0x0D, 0xFF
_RATES_HZ = (50, 100, 200, 400, 800, 1000, 1600, 3200)
_RESET_S = 0.001


class Max30102Chip:
    """`light` gives the red and infrared counts at a time, for 7.2 mA and the 4096 nA range."""

    def __init__(
        self, light: Callable[[float], tuple[float, float]], clock: Clock, clock_error: float = 0.01
    ) -> None:
        self.connected = True
        self.sunlit = False
        self.part_id = 0x15
        self.is_clone = False
        """Its LEDs are fitted the other way round, as on MH-ET LIVE boards. No register shows that."""
        self._light, self._clock, self._clock_error = light, clock, clock_error
        self._ready_s = float("-inf")
        self.lose_power()

    def lose_power(self) -> None:
        self._registers = bytearray(256)
        self._fifo: deque[bytes] = deque()
        self._taken = 0
        self._sampled_s = self._clock.now_s()

    def write(self, register: int, data: bytes) -> None:
        self._catch_up()
        for address, value in enumerate(data, register):
            if self._clock.now_s() < self._ready_s:
                return
            if address == _MODE and value & 0x40:
                self.lose_power()
                self._ready_s = self._clock.now_s() + _RESET_S
            elif address not in (_STATUS, _FIFO):
                self._registers[address] = value
                if address in (_WRITE, _READ):
                    self._fifo.clear()

    def read(self, register: int, length: int) -> bytes:
        if length > 32:
            raise ValueError("An SMBus block holds at most 32 bytes")
        self._catch_up()
        if register == _FIFO:
            return bytes(self._pop_byte() for _ in range(length))
        self._registers[_PART_ID] = self.part_id
        if register == _MODE and self._clock.now_s() < self._ready_s:
            return b"\x40".ljust(length, b"\0")
        data = bytes(self._registers[register : register + length])
        if register == _STATUS:
            self._registers[_STATUS] = 0
        return data

    def _pop_byte(self) -> int:
        if not self._fifo:
            return 0
        value = self._fifo[0][self._taken]
        self._taken = (self._taken + 1) % len(self._fifo[0])
        if not self._taken:
            self._fifo.popleft()
            self._advance(_READ)
            self._registers[_OVERFLOW] = 0
        return value

    def _advance(self, pointer: int) -> None:
        self._registers[pointer] = (self._registers[pointer] + 1) % 32

    def _catch_up(self) -> None:
        if not self.connected:
            self.lose_power()
            raise no_acknowledge()
        now_s, registers = self._clock.now_s(), self._registers
        if registers[_MODE] not in (0x02, 0x03):
            self._sampled_s = now_s
            return
        averaged = 1 << min(registers[_FIFO_CONFIG] >> 5, 5)
        period_s = averaged / _RATES_HZ[registers[_SPO2] >> 2 & 7] / (1 + self._clock_error)
        while self._sampled_s + period_s <= now_s:
            self._sampled_s += period_s
            self._push(self._sample(self._sampled_s))

    def _sample(self, time_s: float) -> bytes:
        registers = self._registers
        gain = 2 / (1 << (registers[_SPO2] >> 5 & 3)) / 0x24
        unresolved = (1 << 3 - (registers[_SPO2] & 3)) - 1
        red, ir = self._light(time_s)
        first, second = (ir, red) if self.is_clone else (red, ir)
        counts = [first * registers[_FIRST_LED], second * registers[_SECOND_LED]][: registers[_MODE] - 1]
        # The six bits above the value are undefined.
        return b"".join(
            (0xFC0000 | min(max(int(count * gain), 0), 0x3FFFF) & ~unresolved).to_bytes(3) for count in counts
        )

    def _push(self, sample: bytes) -> None:
        self._registers[_STATUS] |= (0x60 if self.sunlit else 0x40) & self._registers[_INTERRUPTS_ENABLED]
        if len(self._fifo) == 32:
            self._registers[_OVERFLOW] = min(self._registers[_OVERFLOW] + 1, 0x1F)
            if not self._registers[_FIFO_CONFIG] & 0x10:
                return
            self._fifo.popleft()
            self._advance(_READ)
        self._fifo.append(sample)
        self._advance(_WRITE)

    def close(self) -> None:
        """The chip stays powered."""
