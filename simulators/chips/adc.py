"""MCP3008, MCP3208 and ADS1115."""

import errno
import math
import os
from collections.abc import Callable, Mapping

from pulsegate.sensors.clock import Clock

Inputs = Mapping[int, Callable[[float], float]]
"""For each connected channel, its volts at a time."""


def no_acknowledge() -> OSError:
    """What Linux raises when no chip answers on I2C."""
    return OSError(getattr(errno, "EREMOTEIO", errno.EIO), os.strerror(errno.EIO))


class Mcp3x08Chip:
    """Follows the bits: any zeros, a start bit, mode and channel, a sampling clock, a zero, the result."""

    def __init__(self, bits: int, inputs: Inputs, clock: Clock, supply_v: float = 3.3) -> None:
        self.speed_hz = 125_000_000
        """The Pi's default, until a driver sets it."""
        self.connected = True
        self._bits, self._inputs, self._clock, self._supply_v = bits, inputs, clock, supply_v
        self._fastest_hz = 1_350_000 if bits == 10 else 1_000_000

    def transfer(self, data: bytes) -> bytes:
        sent, floating = int.from_bytes(data), (1 << 8 * len(data)) - 1
        after_command = sent.bit_length() - 5
        if not self.connected or after_command < 2:
            return floating.to_bytes(len(data))
        command = sent >> after_command
        channel, now_s = command & 7, self._clock.now_s()
        volts = self._volts(channel, now_s)
        if not command & 8:
            volts -= self._volts(channel ^ 1, now_s)
        code = min(max(int(volts / self._supply_v * (1 << self._bits)), 0), (1 << self._bits) - 1)
        if not 10_000 <= self.speed_hz <= self._fastest_hz:
            code >>= 1  # Each bit arrives a clock late.

        driven = after_command - 1
        spare = driven - 1 - self._bits
        if spare > 0:  # While chip select stays low, the result repeats from its low end, then zeros follow.
            again = f"{code:0{self._bits}b}"[-2::-1].ljust(spare, "0")[:spare]
            code = code << spare | int(again, 2)
        else:
            code >>= -spare
        return (floating >> driven << driven | code).to_bytes(len(data))

    def _volts(self, channel: int, now_s: float) -> float:
        return self._inputs[channel](now_s) if channel in self._inputs else 0.0

    def close(self) -> None:
        """The chip stays powered."""


class Ads1115Chip:
    """Holds the old result until a conversion ends, runs 10% slow, and takes its time on the bus."""

    _RANGES_V = (6.144, 4.096, 2.048, 1.024, 0.512, 0.256, 0.256, 0.256)
    _RATES_HZ = (8, 16, 32, 64, 128, 250, 475, 860)

    def __init__(self, inputs: Inputs, clock: Clock, bus_hz: int = 400_000) -> None:
        self.connected = True
        self.bus_hz = bus_hz
        self.idle_from_s = math.inf
        """From then on the bus runs at 40% of its speed, as that of a Pi 4 with little to do."""
        self._inputs, self._clock = inputs, clock
        self._registers = [0x0000, 0x8583, 0x8000, 0x7FFF]
        self._converting: tuple[float, int] | None = None
        """When the conversion ends, and the config under which it started."""

    def write(self, register: int, data: bytes) -> None:
        self._address(register, 2 + len(data))
        if register == 0 or len(data) != 2:
            return
        self._registers[register] = value = int.from_bytes(data)
        if register == 1 and not self._converting and (value & 0x8000 or not value & 0x0100):
            self._begin(self._clock.now_s())

    def read(self, register: int, length: int) -> bytes:
        self._address(register, 3 + length)
        value = self._registers[register]
        if register == 1:
            value = value & 0x7FFF | (0 if self._converting else 0x8000)
        return value.to_bytes(2).ljust(length, b"\xff")[:length]

    def _begin(self, start_s: float) -> None:
        config = self._registers[1]
        self._converting = start_s + 1.1 / self._RATES_HZ[config >> 5 & 7], config

    def _address(self, register: int, bytes_on_bus: int) -> None:
        if not self.connected or register > 3:
            raise no_acknowledge()
        bus_hz = self.bus_hz * (0.4 if self._clock.now_s() >= self.idle_from_s else 1)
        self._clock.sleep(9 * bytes_on_bus / bus_hz)
        while self._converting and self._converting[0] <= self._clock.now_s():
            (end_s, config), self._converting = self._converting, None
            self._registers[0] = self._convert(config, end_s)
            if not self._registers[1] & 0x0100:
                self._begin(end_s)

    def _convert(self, config: int, time_s: float) -> int:
        mux = config >> 12 & 7
        plus, minus = ((0, 1), (0, 3), (1, 3), (2, 3))[mux] if mux < 4 else (mux - 4, -1)
        volts = [
            self._inputs[channel](time_s) if channel in self._inputs else 0.0 for channel in (plus, minus)
        ]
        code = round((volts[0] - volts[1]) / self._RANGES_V[config >> 9 & 7] * 32768)
        return min(max(code, -32768), 32767) & 0xFFFF

    def close(self) -> None:
        """The chip stays powered."""
