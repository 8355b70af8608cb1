"""Semtech SX1276 (HopeRF RFM95W) over SPI. It takes 3.3 V only, and must never transmit without an antenna.

The driver polls the interrupt flags, so DIO0 needs no wire.
"""

import time
from contextlib import ExitStack, closing, suppress
from enum import IntEnum

from pulsegate.common.errors import InputError
from pulsegate.gateway.lora.config import RadioConfig
from pulsegate.gateway.lora.radios.base import RadioContext, RadioError, Reception
from pulsegate.sensors.buses import Board, SensorError, Spi

SPI_SPEED_HZ = 1_000_000
POLL_S = 0.01
MODE_POLLS, MODE_POLL_S = 20, 0.001
"""A new mode shows once the crystal and the synthesiser run. Semtech's driver waits up to 20 ms."""
CHIP_VERSION = 0x12
PRIVATE_SYNC_WORD = 0x12
SLEEP, STANDBY, TRANSMIT, RECEIVE = 0x80, 0x81, 0x83, 0x85
RX_DONE, CRC_ERROR, TX_DONE = 0x40, 0x20, 0x08
_BANDWIDTH_CODES = {125: 7, 500: 9}


class Register(IntEnum):
    FIFO = 0x00
    MODE = 0x01
    FREQUENCY = 0x06
    POWER = 0x09
    FIFO_POINTER = 0x0D
    FIFO_BASES = 0x0E
    RX_START = 0x10
    FLAGS = 0x12
    RX_LENGTH = 0x13
    SNR_THEN_RSSI = 0x19
    MODEM_1 = 0x1D
    MODEM_2 = 0x1E
    PREAMBLE = 0x20
    TX_LENGTH = 0x22
    MODEM_3 = 0x26
    SYNC_WORD = 0x39
    VERSION = 0x42


class Sx1276:
    def __init__(self, config: RadioConfig, board: Board, context: RadioContext) -> None:
        self._config = config
        self._board = board
        self._context = context
        self._resources = ExitStack()
        self._spi: Spi | None = None

    def open(self) -> None:
        config, modulation = self._config, self._config.modulation
        self._connect()
        if (version := self._read(Register.VERSION)[0]) != CHIP_VERSION:
            raise RadioError(
                f"no SX1276 on SPI{config.spi_bus} CE{config.spi_device} (its version reads {version:#04x}): "
                "check the wiring and spi_device"
            )
        # The LoRa bit changes only while the chip sleeps.
        self._write(Register.MODE, 0)
        time.sleep(MODE_POLL_S)
        self._enter(SLEEP)
        self._write(Register.FREQUENCY, *(config.channel_hz * 2**19 // 32_000_000).to_bytes(3))
        self._write(Register.POWER, 0x80 + config.power_dbm - 2)
        self._write(Register.FIFO_BASES, 0, 0)
        self._write(Register.MODEM_1, _BANDWIDTH_CODES[modulation.bandwidth_khz] << 4 | 0x02)
        self._write(Register.MODEM_2, modulation.spreading_factor << 4 | 0x04)
        self._write(Register.MODEM_3, 0x0C if modulation.is_low_rate else 0x04)
        self._write(Register.PREAMBLE, *modulation.preamble_symbols.to_bytes(2))
        self._write(Register.SYNC_WORD, PRIVATE_SYNC_WORD)
        self._listen()

    def probe(self) -> None:
        self._await_mode(RECEIVE)

    def close(self) -> None:
        with self._resources, suppress(RadioError):
            self._write(Register.MODE, SLEEP)
        self._spi = None

    def transmit(self, packet: bytes) -> None:
        self.probe()
        self._enter(STANDBY)
        self._write(Register.FIFO_POINTER, 0)
        self._write(Register.FIFO, *packet)
        self._write(Register.TX_LENGTH, len(packet))
        self._write(Register.MODE, TRANSMIT)
        if not self._await_flags(TX_DONE, self._config.packet_airtime_s(len(packet)) + 1):
            raise RadioError("the SX1276 did not finish transmitting: check its power supply")
        self._listen()

    def receive(self, timeout_s: float) -> Reception | None:
        self.probe()
        if not (flags := self._await_flags(RX_DONE, timeout_s)):
            return None
        self._write(Register.FLAGS, flags)
        if flags & CRC_ERROR:
            return Reception(b"")
        self._write(Register.FIFO_POINTER, *self._read(Register.RX_START))
        packet = self._read(Register.FIFO, self._read(Register.RX_LENGTH)[0])
        quality = self._read(Register.SNR_THEN_RSSI, 2)
        return Reception(packet, quality[1] - 157, int.from_bytes(quality[:1], signed=True) / 4)

    def _connect(self) -> None:
        config = self._config
        try:
            spi = self._board.spi(config.spi_bus, config.spi_device, SPI_SPEED_HZ)
            self._spi = self._resources.enter_context(closing(spi))
            if config.reset_pin is not None:
                reset = self._resources.enter_context(closing(self._board.gpio().output(config.reset_pin)))
                time.sleep(0.01)
                reset.write(True)
                time.sleep(0.01)
        except (InputError, SensorError, OSError) as error:
            raise RadioError(str(error)) from error

    def _listen(self) -> None:
        self._write(Register.FLAGS, 0xFF)
        self._write(Register.MODE, RECEIVE)

    def _enter(self, mode: int) -> None:
        self._write(Register.MODE, mode)
        self._await_mode(mode)

    def _await_mode(self, mode: int) -> None:
        for _ in range(MODE_POLLS + 1):
            if self._read(Register.MODE)[0] == mode:
                return
            time.sleep(MODE_POLL_S)
        raise RadioError("the SX1276 has lost its settings: check its power supply and wiring")

    def _await_flags(self, wanted: int, timeout_s: float) -> int:
        for _ in self._context.until(timeout_s):
            if (flags := self._read(Register.FLAGS)[0]) & wanted:
                return flags
            time.sleep(POLL_S)
        return 0

    def _read(self, register: Register, length: int = 1) -> bytes:
        return self._transfer(bytes([register]) + bytes(length))[1:]

    def _write(self, register: Register, *values: int) -> None:
        self._transfer(bytes([0x80 | register, *values]))

    def _transfer(self, data: bytes) -> bytes:
        if self._spi is None:
            raise RadioError("the SX1276 is not open")
        try:
            return self._spi.transfer(data)
        except OSError as error:
            raise RadioError(f"cannot reach the SX1276: {error}") from error
