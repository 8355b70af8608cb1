"""Which drivers a config calls for, and how each is connected.

The daemon imports this too, so the larger drivers are imported only where they are opened.
"""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Protocol, TypeVar

from pulsegate.sensors.buses import Board
from pulsegate.sensors.clock import Clock
from pulsegate.sensors.config import (
    Ad8232Config,
    AnalogPulseConfig,
    BluetoothConfig,
    BluetoothCuffConfig,
    Max30102Config,
    Mpx5050Config,
    PolarH10Config,
    SensorsConfig,
    SerialCuffConfig,
    SerialEcgConfig,
    UltrasonicConfig,
)
from pulsegate.sensors.drivers import max30102
from pulsegate.sensors.drivers.adc import MCP_SPEED_HZ, Adc, Ads1115, Mcp3x08
from pulsegate.sensors.drivers.analog import Ad8232, AdcDriver, AnalogSensor, Mpx5050, PulseSensor
from pulsegate.sensors.drivers.cuff import SerialCuff
from pulsegate.sensors.drivers.hcsr04 import HcSr04
from pulsegate.sensors.drivers.reports import Driver


class _Closable(Protocol):
    def close(self) -> None: ...


_Bus = TypeVar("_Bus", bound=_Closable)


class DriverSetup:
    """The board and clock on which one driver is set up, and the owner of the buses that it opens."""

    def __init__(self, board: Board, clock: Clock) -> None:
        self.board, self.clock = board, clock
        self._opened = ExitStack()

    def own(self, bus: _Bus) -> _Bus:
        self._opened.callback(bus.close)
        return bus

    def close(self) -> None:
        self._opened.close()


@dataclass(frozen=True, slots=True)
class Device:
    """Something that works or fails as a whole. An ADC serves several sensors."""

    name: str
    sensors: tuple[str, ...]
    open: Callable[[DriverSetup], Driver]
    paced: bool = False
    """It has no buffer, so a late poll loses a sample."""


def devices(config: SensorsConfig) -> list[Device]:
    found = []
    if analog := config.analog_sensors:
        found.append(
            Device(config.adc.chip.upper(), tuple(analog), partial(_open_analog, config), paced=True)
        )
    if isinstance(config.ecg, SerialEcgConfig):
        found.append(Device(config.ecg.port, ("ecg",), partial(_open_serial_ecg, config.ecg, config.rate_hz)))
    if isinstance(config.pulse, Max30102Config):
        found.append(Device("MAX30102", ("pulse",), partial(_open_max30102, config.pulse)))
    if isinstance(config.pressure, SerialCuffConfig):
        found.append(Device(config.pressure.port, ("pressure",), partial(_open_cuff, config.pressure)))
    for sensor, part in {"ecg": config.ecg, "pulse": config.pulse, "pressure": config.pressure}.items():
        if isinstance(part, BluetoothConfig):
            found.append(Device(part.address, (sensor,), partial(_open_bluetooth, part, config)))
    if config.ultrasonic:
        found.append(Device("HC-SR04", ("ultrasonic",), partial(_open_ultrasonic, config.ultrasonic)))
    return found


def _open_adc(config: SensorsConfig, setup: DriverSetup) -> Adc:
    adc = config.adc
    if adc.chip == "ads1115":
        return Ads1115(setup.own(setup.board.i2c(adc.i2c_bus, adc.i2c_address)), setup.clock)
    spi = setup.own(setup.board.spi(adc.spi_bus, adc.spi_device, MCP_SPEED_HZ))
    return Mcp3x08(spi, 10 if adc.chip == "mcp3008" else 12, adc.supply_v)


def _open_analog(config: SensorsConfig, setup: DriverSetup) -> Driver:
    adc, rate_hz, supply_v = _open_adc(config, setup), config.rate_hz, config.adc.supply_v
    sensors: list[AnalogSensor] = []
    if isinstance(config.ecg, Ad8232Config):
        # Pulled up, a loose LO wire reads as a lead that is off, never as one that is on.
        pins = [setup.own(setup.board.gpio().input(pin, pull_up=True)) for pin in config.ecg.leads_off_pins]
        sensors.append(Ad8232(config.ecg.channel, pins, rate_hz, supply_v))
    if isinstance(config.pulse, AnalogPulseConfig):
        sensors.append(PulseSensor(config.pulse.channel, rate_hz, supply_v))
    if isinstance(config.pressure, Mpx5050Config):
        sensors.append(Mpx5050(config.pressure, rate_hz, supply_v))
    return AdcDriver(adc, sensors, rate_hz, setup.clock)


def _open_serial_ecg(config: SerialEcgConfig, rate_hz: int, setup: DriverSetup) -> Driver:
    from pulsegate.sensors.drivers.serial_ecg import SerialEcg

    return SerialEcg(
        setup.own(setup.board.serial(config.port, config.baud)), config, rate_hz, setup.clock.now_s()
    )


def _open_max30102(config: Max30102Config, setup: DriverSetup) -> Driver:
    return max30102.Max30102(
        setup.own(setup.board.i2c(config.i2c_bus, max30102.ADDRESS)), config, setup.clock
    )


def _open_cuff(config: SerialCuffConfig, setup: DriverSetup) -> Driver:
    return SerialCuff(setup.own(setup.board.serial(config.port, config.baud)), setup.clock.now_s())


def _open_bluetooth(part: BluetoothConfig, config: SensorsConfig, setup: DriverSetup) -> Driver:
    from pulsegate.sensors.bluetooth.cuff import BluetoothCuff
    from pulsegate.sensors.bluetooth.polar import PolarH10
    from pulsegate.sensors.bluetooth.pulse import BluetoothPulse

    gatt = setup.own(setup.board.bluetooth(part.address))
    now_s = setup.clock.now_s()
    if isinstance(part, PolarH10Config):
        return PolarH10(gatt, part.address, config.rate_hz, now_s)
    if isinstance(part, BluetoothCuffConfig):
        return BluetoothCuff(gatt, part, now_s)
    return BluetoothPulse(gatt, part.address, now_s, gives_beats="ppg" in config.signals)


def _open_ultrasonic(config: UltrasonicConfig, setup: DriverSetup) -> Driver:
    gpio = setup.board.gpio()
    trigger, echo = setup.own(gpio.output(config.trigger_pin)), setup.own(gpio.watch(config.echo_pin))
    return HcSr04(trigger, echo, config.air_celsius, setup.clock)
