"""The buses of a Raspberry Pi. Each library is imported when its bus is first opened."""

import errno
import struct
from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pulsegate.common.errors import InputError, needs_extra
from pulsegate.sensors.buses import Board, Gatt, Gpio, I2c, SensorError, SerialPort, Spi
from pulsegate.sensors.clock import Clock
from pulsegate.sensors.config import GpioBackend, SensorsConfig
from pulsegate.sensors.gpio import GpiodHeader, RpiGpioHeader, no_permission


class LinuxBoard:
    def __init__(self, gpio: GpioBackend = "gpiod", devices: Path = Path("/dev")) -> None:
        self._gpio = gpio
        self._devices = devices

    def spi(self, bus: int, device: int, speed_hz: int) -> Spi:
        path = self._devices / f"spidev{bus}.{device}"
        with _opening(path, "spi"):
            return _Spidev(path, speed_hz)

    def i2c(self, bus: int, address: int) -> I2c:
        path = self._devices / f"i2c-{bus}"
        with _opening(path, "i2c"):
            return _Smbus(path, address)

    def serial(self, port: str, baud: int) -> SerialPort:
        return LinuxSerial(port, baud)

    def bluetooth(self, address: str) -> Gatt:
        with needs_extra("bluetooth"):
            from pulsegate.sensors.bluetooth.link import Link
        return Link(address)

    def gpio(self) -> Gpio:
        return GpiodHeader(self._devices) if self._gpio == "gpiod" else RpiGpioHeader()


def open_linux_board(config: SensorsConfig, _clock: Clock) -> Board:
    return LinuxBoard(config.gpio)


def header_serial_port(devices: Path = Path("/dev")) -> str:
    """The port on pins 8 and 10. On a Pi 5, serial0 is the debug connector instead, which is ttyAMA10."""
    usual = devices / "serial0"
    return str(devices / "ttyAMA0" if usual.resolve().name == "ttyAMA10" else usual)


@contextmanager
def _opening(path: Path, interface: str) -> Iterator[None]:
    if not path.exists():
        raise InputError(
            f"{path} does not exist, so {interface.upper()} is off or this is no Raspberry Pi. "
            f"Run: sudo raspi-config nonint do_{interface} 0, then reboot."
        )
    try:
        with needs_extra("pi"):
            yield
    except PermissionError as error:
        raise no_permission(path, interface, error) from error


class _Spidev:
    """The kernel's linux/spi/spidev.h. The spidev package has no wheel, so it would need a compiler."""

    _WRITE_MODE, _ONE_MESSAGE = 0x40016B01, 0x40206B00
    _TRANSFER = struct.Struct("=QQII2xB5x")
    """Of spi_ioc_transfer: tx_buf, rx_buf, len, speed_hz and bits_per_word."""

    def __init__(self, path: Path, speed_hz: int) -> None:
        import fcntl

        self._speed_hz, self._ioctl = speed_hz, fcntl.ioctl
        self._device = path.open("r+b", buffering=0)
        try:
            self._ioctl(self._device, self._WRITE_MODE, bytes(1))  # It keeps whatever the last program set.
        except OSError:
            self.close()
            raise

    def transfer(self, data: bytes) -> bytes:
        exchanged = array("B", data)
        address, length = exchanged.buffer_info()
        transfer = self._TRANSFER.pack(address, address, length, self._speed_hz, 8)
        self._ioctl(self._device, self._ONE_MESSAGE, transfer)
        return exchanged.tobytes()

    def close(self) -> None:
        self._device.close()


class _Smbus:
    def __init__(self, path: Path, address: int) -> None:
        import smbus2

        self._bus = smbus2.SMBus(str(path))
        self._address = address

    def read(self, register: int, length: int) -> bytes:
        return bytes(self._bus.read_i2c_block_data(self._address, register, length))

    def write(self, register: int, data: bytes) -> None:
        self._bus.write_i2c_block_data(self._address, register, list(data))

    def close(self) -> None:
        self._bus.close()


class LinuxSerial:
    def __init__(self, port: str, baud: int) -> None:
        import serial

        try:
            # Two readers would each get half of the lines.
            self._port = serial.Serial(port, baud, timeout=0, exclusive=True)
        except ValueError as error:
            raise InputError(
                f"{port} cannot run at {baud} baud. Set the baud that the device uses."
            ) from error
        except OSError as error:
            if error.errno == errno.EACCES:
                raise no_permission(Path(port), "dialout", error) from error
            if error.errno == errno.EPERM:  # The other sensors can go on.
                raise SensorError(str(no_permission(Path(port), "dialout", error))) from error
            if error.errno in (errno.EAGAIN, errno.EBUSY):
                raise SensorError(f"Another program is reading {port}. Close it.") from error
            raise SensorError(
                f"No serial device answers at {port}. Plug it in, or find its port with: ls /dev/serial/by-id"
            ) from error

    def set_baud(self, baud: int) -> bool:
        """Whether the port can run at it. What has arrived so far is dropped."""
        try:
            self._port.baudrate = baud
        except ValueError:
            return False
        self._port.reset_input_buffer()
        return True

    def read(self) -> bytes:
        return bytes(self._port.read(16384))

    def close(self) -> None:
        self._port.close()
