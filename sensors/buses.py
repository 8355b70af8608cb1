"""What a driver needs of a board. `linux.LinuxBoard` is the real one.

Opening raises `InputError` where the user must change the set-up. `OSError` and `SensorError` mean that
trying again may help.
"""

from typing import NamedTuple, Protocol

from pulsegate.common.errors import PulsegateError


class SensorError(PulsegateError):
    """A sensor is absent or answers wrongly. The message says what to check."""


class Spi(Protocol):
    def transfer(self, data: bytes) -> bytes:
        """Exchange bytes in mode 0, within one chip-select frame."""

    def close(self) -> None: ...


class I2c(Protocol):
    """One chip's registers."""

    def read(self, register: int, length: int) -> bytes:
        """At most 32 bytes."""

    def write(self, register: int, data: bytes) -> None: ...

    def close(self) -> None: ...


class SerialPort(Protocol):
    def read(self) -> bytes:
        """What has arrived, without waiting."""

    def close(self) -> None: ...


class Connected(NamedTuple):
    characteristics: frozenset[str]
    """Their UUIDs, in full and in lower case."""


class Value(NamedTuple):
    """What a device has notified or indicated, or answered to a read."""

    characteristic: str
    data: bytes


class Lost(NamedTuple):
    problem: str = ""
    """Empty where the device has only gone out of reach or to sleep."""


class Gatt(Protocol):
    """One Bluetooth LE device, which is connected whenever it is in reach. No call waits for the radio.

    Requests are carried out in order, and forgotten when the connection is lost.
    """

    def events(self) -> list[Connected | Value | Lost]: ...

    def subscribe(self, characteristic: str) -> None: ...

    def read(self, characteristic: str) -> None: ...

    def write(self, characteristic: str, data: bytes) -> None: ...

    def close(self) -> None: ...


class Edge(NamedTuple):
    time_ns: int
    rising: bool


class InputPin(Protocol):
    def read(self) -> bool: ...

    def close(self) -> None: ...


class EdgePin(InputPin, Protocol):
    def edges(self) -> list[Edge]:
        """The edges since the last call, without waiting."""


class OutputPin(Protocol):
    def write(self, high: bool) -> None: ...

    def close(self) -> None: ...


class Gpio(Protocol):
    """The header's pins, by BCM number."""

    def input(self, pin: int, *, pull_up: bool = False) -> InputPin:
        """Pulled down unless `pull_up`."""

    def watch(self, pin: int) -> EdgePin: ...

    def output(self, pin: int, *, high: bool = False) -> OutputPin: ...


class Board(Protocol):
    def spi(self, bus: int, device: int, speed_hz: int) -> Spi: ...

    def i2c(self, bus: int, address: int) -> I2c: ...

    def serial(self, port: str, baud: int) -> SerialPort: ...

    def bluetooth(self, address: str) -> Gatt: ...

    def gpio(self) -> Gpio: ...
