"""The `[sensors]` section. Pins are BCM numbers, and a sensor without a table is not read."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Literal

from msgspec import Meta, field

from pulsegate.common.settings import Settings
from pulsegate.sensors.chunks import SignalKind

Pin = Annotated[int, Meta(ge=0, le=27)]
Channel = Annotated[int, Meta(ge=0, le=7)]
BusNumber = Annotated[int, Meta(ge=0)]
RateHz = Annotated[int, Meta(ge=100, le=1000)]
Baud = Annotated[int, Meta(ge=300, le=4_000_000)]
GpioBackend = Literal["gpiod", "rpi-gpio"]
Led = Literal["red", "infrared"]


def check_address(address: str) -> None:
    """macOS hides a device's address behind a UUID."""
    if not re.fullmatch(r"(?i)[0-9a-f]{2}(:[0-9a-f]{2}){5}|[0-9a-f]{8}(-[0-9a-f]{4}){4}[0-9a-f]{8}", address):
        raise ValueError(
            f"{address!r} is no Bluetooth address like A0:9E:1A:12:34:56. Run: pulsegate bluetooth scan"
        )


class BluetoothConfig(Settings, frozen=True, kw_only=True):
    address: str
    """No other device is ever read, so a neighbour's is never taken for this person's."""

    def __post_init__(self) -> None:
        check_address(self.address)


class PolarH10Config(BluetoothConfig, frozen=True, kw_only=True, tag="polar-h10"):
    pass


class BluetoothPulseConfig(BluetoothConfig, frozen=True, kw_only=True, tag="bluetooth"):
    """A heart-rate strap or a pulse oximeter."""


class BluetoothCuffConfig(BluetoothConfig, frozen=True, kw_only=True, tag="bluetooth"):
    user: Annotated[int, Meta(ge=0, le=254)] | None = None
    """This person's number on a cuff that several share."""


class AdcConfig(Settings, frozen=True, kw_only=True):
    chip: Literal["mcp3008", "mcp3208", "ads1115"] = "mcp3008"
    supply_v: Annotated[float, Meta(ge=2.7, le=3.6)] = 3.3
    spi_bus: BusNumber = 0
    spi_device: BusNumber = 0
    i2c_bus: BusNumber = 1
    i2c_address: Annotated[int, Meta(ge=0x48, le=0x4B)] = 0x48


class Ad8232Config(Settings, frozen=True, kw_only=True, tag="ad8232"):
    channel: Channel = 0
    leads_off_pins: tuple[Pin, ...] = (17, 27)
    """LO+ and LO-; empty where they are not wired."""


class SerialEcgConfig(Settings, frozen=True, kw_only=True, tag="serial"):
    """An Arduino or ESP32 that prints samples as lines. Their rate and form are found, not configured."""

    port: str = "/dev/ttyACM0"
    baud: Baud = 115200
    adc_bits: Annotated[int, Meta(ge=8, le=16)] | None = None
    adc_reference_v: Annotated[float, Meta(ge=3, le=5.5)] | None = None
    """While both are unset, they are learnt from where the signal rests."""
    column: Annotated[int, Meta(ge=1)] | None = None
    """Which of a line's values is the ECG, where its label and its looks don't tell."""


class AnalogPulseConfig(Settings, frozen=True, kw_only=True, tag="analog"):
    channel: Channel = 1


class Max30102Config(Settings, frozen=True, kw_only=True, tag="max30102"):
    i2c_bus: BusNumber = 1
    led_ma: Annotated[float, Meta(ge=0.2, le=51)] = 7.2
    first_led: Led | None = None
    """Red on Maxim's chip, infrared on many clones. Unset, it is learnt from a healthy reading."""


class SerialCuffConfig(Settings, frozen=True, kw_only=True, tag="serial"):
    port: str = "/dev/ttyUSB0"
    baud: Baud = 9600


class Mpx5050Config(Settings, frozen=True, kw_only=True, tag="mpx5050"):
    channel: Channel = 2
    supply_v: Annotated[float, Meta(ge=4.75, le=5.25)] = 5.0
    divider: Annotated[float, Meta(gt=0.1, le=1)] = 2 / 3
    """The share of the sensor's output that reaches the ADC."""


class UltrasonicConfig(Settings, frozen=True, kw_only=True):
    trigger_pin: Pin = 23
    echo_pin: Pin = 24
    air_celsius: Annotated[float, Meta(ge=-20, le=50)] = 20.0


class SensorsConfig(Settings, frozen=True, kw_only=True):
    rate_hz: RateHz = 250
    """The rate of the ECG, and of whatever else the ADC reads."""
    realtime: bool = True
    gpio: GpioBackend = "gpiod"
    adc: AdcConfig = field(default_factory=AdcConfig)
    ecg: Ad8232Config | SerialEcgConfig | PolarH10Config | None = None
    pulse: AnalogPulseConfig | Max30102Config | BluetoothPulseConfig | None = None
    pressure: SerialCuffConfig | Mpx5050Config | BluetoothCuffConfig | None = None
    ultrasonic: UltrasonicConfig | None = None

    def __post_init__(self) -> None:
        ports = [
            part.port
            for part in (self.ecg, self.pressure)
            if isinstance(part, SerialEcgConfig | SerialCuffConfig)
        ]
        channels = list(self.analog_sensors.values())
        parts = (self.ecg, self.pulse, self.pressure)
        addresses = [part.address.upper() for part in parts if isinstance(part, BluetoothConfig)]
        shared: dict[str, Iterable[object]] = {
            "ADC channel": channels,
            "pin": self.pins,
            "serial port": ports,
            "address": addresses,
        }
        for what, used in shared.items():
            for value, uses in Counter[object](used).items():
                if uses > 1:
                    raise ValueError(f"{what} {value} is used twice; give each sensor its own")
        if self.adc.chip == "ads1115" and max(channels, default=0) > 3:
            raise ValueError("an ADS1115 has channels 0 to 3 only")

    @property
    def analog_sensors(self) -> dict[str, int]:
        """The ADC channel of each sensor that has one."""
        parts = {"ecg": self.ecg, "pulse": self.pulse, "pressure": self.pressure}
        return {
            name: part.channel
            for name, part in parts.items()
            if isinstance(part, Ad8232Config | AnalogPulseConfig | Mpx5050Config)
        }

    @property
    def pins(self) -> list[int]:
        pins = list(self.ecg.leads_off_pins) if isinstance(self.ecg, Ad8232Config) else []
        return pins + ([self.ultrasonic.trigger_pin, self.ultrasonic.echo_pin] if self.ultrasonic else [])

    @property
    def signals(self) -> frozenset[SignalKind]:
        present: dict[SignalKind, bool] = {
            "ecg": self.ecg is not None,
            # Beats by radio come late, and a device may go on with the last rate. An ECG must not wait
            # for them, nor be overruled by them.
            "ppg": self.pulse is not None and not (self.ecg and isinstance(self.pulse, BluetoothConfig)),
            "cuff": isinstance(self.pressure, Mpx5050Config),
        }
        return frozenset(kind for kind, configured in present.items() if configured)

    @property
    def wired_signals(self) -> frozenset[SignalKind]:
        """Those whose samples flow even while nobody wears the sensor."""
        parts: dict[SignalKind, object] = {"ecg": self.ecg, "ppg": self.pulse, "cuff": self.pressure}
        return frozenset(kind for kind in self.signals if not isinstance(parts[kind], BluetoothConfig))
