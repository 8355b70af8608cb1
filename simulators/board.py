"""A Raspberry Pi with emulated chips, wired as a config says."""

from collections.abc import Callable, Iterator
from datetime import datetime
from typing import TypeVar

from pulsegate.common.errors import InputError
from pulsegate.sensors.buses import EdgePin, Gatt, Gpio, I2c, InputPin, OutputPin, SerialPort, Spi
from pulsegate.sensors.clock import Clock
from pulsegate.sensors.config import (
    Ad8232Config,
    BluetoothCuffConfig,
    BluetoothPulseConfig,
    Mpx5050Config,
    PolarH10Config,
    SensorsConfig,
    SerialCuffConfig,
    SerialEcgConfig,
)
from pulsegate.simulators.chips.adc import Ads1115Chip, Mcp3x08Chip, no_acknowledge
from pulsegate.simulators.chips.bluetooth import (
    BloodPressureCuff,
    EmulatedLink,
    HeartRateStrap,
    Peripheral,
    PolarH10Strap,
)
from pulsegate.simulators.chips.hcsr04 import HcSr04Chip
from pulsegate.simulators.chips.max30102 import Max30102Chip
from pulsegate.simulators.chips.serial import Lines, SerialDevice, arduino_lines

_Chip = TypeVar("_Chip")


class VirtualClock:
    """Time that passes only in `sleep`."""

    def __init__(self, start_s: float = 0.0) -> None:
        self._now_s = start_s

    def now_s(self) -> float:
        return self._now_s

    def sleep(self, seconds: float) -> None:
        if seconds > 0:
            self._now_s += seconds


class Subject:
    """What the sensors are attached to, as functions of a time that never runs back. This one is lifeless."""

    def ecg_v(self, time_s: float) -> float:
        """At the AD8232's output."""
        return 1.65

    def skin_mv(self, time_s: float) -> float:
        """The ECG before any amplifier."""
        return 0.0

    def beat_times_s(self) -> Iterator[float]:
        return iter(())

    def leads_off(self, time_s: float) -> bool:
        return False

    def pulse_v(self, time_s: float) -> float:
        return 1.65

    def light(self, time_s: float) -> tuple[float, float]:
        """The red and infrared that return to a MAX30102."""
        return 90_000.0, 120_000.0

    def cuff_mmhg(self, time_s: float) -> float:
        return 0.0

    def cuff_lines(self) -> Lines:
        return iter(())

    def distance_m(self, time_s: float) -> float | None:
        return 1.0


class _LeadsOffPin:
    def __init__(self, subject: Subject, clock: Clock) -> None:
        self._subject, self._clock = subject, clock

    def read(self) -> bool:
        return self._subject.leads_off(self._clock.now_s())

    def close(self) -> None:
        """The board stays powered."""


class EmulatedBoard:
    """A `Board` and its `Gpio`. The chips are attributes, so that a test can break them."""

    def __init__(self, config: SensorsConfig, clock: Clock, subject: Subject | None = None) -> None:
        self._config, self._clock = config, clock
        self._subject = subject = subject or Subject()
        self.mpx5050_offset_mmhg = 4.0
        outputs = {"ecg": subject.ecg_v, "pulse": subject.pulse_v, "pressure": self._mpx5050_v}
        inputs: dict[int, Callable[[float], float]] = {
            channel: outputs[sensor] for sensor, channel in config.analog_sensors.items()
        }
        self.mcp = Mcp3x08Chip(12 if config.adc.chip == "mcp3208" else 10, inputs, clock, config.adc.supply_v)
        self.ads1115 = Ads1115Chip(inputs, clock)
        self.max30102 = Max30102Chip(subject.light, clock)
        self.hcsr04 = HcSr04Chip(subject.distance_m, clock)
        self.ports: dict[str, SerialDevice] = {}
        if isinstance(ecg := config.ecg, SerialEcgConfig):
            lines = arduino_lines(
                subject.ecg_v,
                subject.leads_off,
                bits=ecg.adc_bits or 10,
                reference_v=ecg.adc_reference_v or 5,
            )
            self.ports[ecg.port] = SerialDevice(lines, 115200, clock)
        if isinstance(config.pressure, SerialCuffConfig):
            self.ports[config.pressure.port] = SerialDevice(subject.cuff_lines(), 9600, clock)
        self.peripherals: dict[str, Peripheral] = {}
        self.air: Callable[[float], float | None] = lambda _: 0.0
        if isinstance(ecg, PolarH10Config):
            self.peripherals[ecg.address] = PolarH10Strap(subject.skin_mv, subject.leads_off)
        if isinstance(config.pulse, BluetoothPulseConfig):
            self.peripherals[config.pulse.address] = HeartRateStrap(subject.beat_times_s(), subject.leads_off)
        if isinstance(config.pressure, BluetoothCuffConfig):
            self.peripherals[config.pressure.address] = BloodPressureCuff(datetime.now())  # noqa: DTZ005

    def _mpx5050_v(self, time_s: float) -> float:
        sensor = self._config.pressure
        assert isinstance(sensor, Mpx5050Config)
        kpa = (self._subject.cuff_mmhg(time_s) + self.mpx5050_offset_mmhg) / 7.50062
        return sensor.supply_v * (0.018 * min(kpa, 50) + 0.04) * sensor.divider

    def spi(self, bus: int, device: int, speed_hz: int) -> Spi:
        self.mcp.speed_hz = speed_hz
        return self.mcp

    def i2c(self, bus: int, address: int) -> I2c:
        if address == 0x57:
            return self.max30102
        if address == self._config.adc.i2c_address:
            return self.ads1115
        raise no_acknowledge()

    def serial(self, port: str, baud: int) -> SerialPort:
        return self.ports[port].open(baud)

    def bluetooth(self, address: str) -> Gatt:
        nobody = Peripheral()
        nobody.in_reach = False
        return EmulatedLink(
            self.peripherals.get(address, nobody), self._clock, lambda time_s: self.air(time_s)
        )

    def gpio(self) -> Gpio:
        return self

    def input(self, pin: int, *, pull_up: bool = False) -> InputPin:
        ecg = self._config.ecg
        wired = isinstance(ecg, Ad8232Config) and pin in ecg.leads_off_pins
        return _wired(pin, wired, _LeadsOffPin(self._subject, self._clock))

    def watch(self, pin: int) -> EdgePin:
        sensor = self._config.ultrasonic
        return _wired(pin, sensor is not None and pin == sensor.echo_pin, self.hcsr04)

    def output(self, pin: int, *, high: bool = False) -> OutputPin:
        sensor = self._config.ultrasonic
        return _wired(pin, sensor is not None and pin == sensor.trigger_pin, self.hcsr04)


def _wired(pin: int, wired: bool, chip: _Chip) -> _Chip:
    if not wired:
        raise InputError(f"GPIO {pin} of the emulated board is not wired for that.")
    return chip
