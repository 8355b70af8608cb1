"""MCP3008, MCP3208 and ADS1115 converters, read single-ended. No input may exceed the 3.3 V supply."""

from typing import Protocol

from pulsegate.sensors.buses import I2c, SensorError, Spi
from pulsegate.sensors.clock import Clock

MCP_SPEED_HZ = 1_000_000


class Adc(Protocol):
    def read_v(self, channel: int) -> float: ...


class Mcp3x08:
    """An MCP3008 (10 bits) or MCP3208 (12 bits), with VREF tied to the supply."""

    def __init__(self, spi: Spi, bits: int, supply_v: float) -> None:
        self._spi, self._bits = spi, bits
        self._step_v = supply_v / (1 << bits)
        # Start, single-ended and channel bits, placed so that the result ends with the third byte.
        self._commands = [((0b11000 | channel) << (bits + 2)).to_bytes(3) for channel in range(8)]

    def read_v(self, channel: int) -> float:
        answer = int.from_bytes(self._spi.transfer(self._commands[channel]))
        if answer >> self._bits & 1:  # The chip always pulls this bit low.
            raise SensorError(
                "No MCP3008 or MCP3208 answers. Check its power, the four SPI wires and `chip`."
            )
        return (answer & ((1 << self._bits) - 1)) * self._step_v


class Ads1115:
    """Converts once for each read. In continuous mode a result can still belong to the channel before.

    It waits for the longest conversion rather than ask whether it has ended. On the slow bus of an idle Pi,
    asking takes as long as converting.
    """

    _RESULT, _CONFIG = 0, 1
    _START_4V_860_SPS = 0xC3E3
    _CONVERSION_S = 1.1 / 860 + 25e-6
    """The datasheet allows a clock that is 10% slow, and 25 µs to wake."""

    def __init__(self, i2c: I2c, clock: Clock) -> None:
        self._i2c, self._clock = i2c, clock
        self._convert(0)
        if not i2c.read(self._CONFIG, 2)[0] & 0x80:
            raise SensorError(
                "The ADS1115 does not finish a conversion in time. Check its power and address."
            )

    def read_v(self, channel: int) -> float:
        self._convert(channel)
        return int.from_bytes(self._i2c.read(self._RESULT, 2), signed=True) * 4.096 / 32768

    def _convert(self, channel: int) -> None:
        self._i2c.write(self._CONFIG, (self._START_4V_860_SPS | channel << 12).to_bytes(2))
        self._clock.sleep(self._CONVERSION_S)
