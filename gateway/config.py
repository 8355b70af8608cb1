"""The gateway's config file."""

from pathlib import Path
from typing import Literal

from msgspec import field

from pulsegate.common.settings import Settings
from pulsegate.common.state_dir import default_state_dir
from pulsegate.common.toml import read_toml
from pulsegate.gateway.control.config import ControlConfig
from pulsegate.gateway.indicator import IndicatorConfig
from pulsegate.gateway.journal import JournalConfig
from pulsegate.gateway.lora.config import LoraConfig
from pulsegate.gateway.mqtt.config import MqttConfig
from pulsegate.gateway.protocol.topics import check_device_id
from pulsegate.gateway.recorder import RecordingConfig
from pulsegate.gateway.risk.limits import Limits
from pulsegate.gateway.risk.profile import Profile
from pulsegate.sensors.config import Max30102Config, SensorsConfig, SerialCuffConfig, SerialEcgConfig

_BUS_PINS = {
    "/dev/spidev0.0": (8, 9, 10, 11),
    "/dev/spidev0.1": (7, 9, 10, 11),
    "/dev/i2c-1": (2, 3),
    "/dev/serial0": (14, 15),
    "/dev/ttyAMA0": (14, 15),
}
"""Opening one of these as a plain pin can take it from its bus."""


class Config(Settings, frozen=True, kw_only=True):
    version: Literal[1] = 1
    device: str
    state_dir: Path = field(default_factory=default_state_dir)
    rules_file: Path | None = None
    models_dir: Path | None = None
    mqtt: MqttConfig | None = None
    lora: LoraConfig | None = None
    recording: RecordingConfig | None = None
    journal: JournalConfig = field(default_factory=JournalConfig)
    sensors: SensorsConfig = field(default_factory=SensorsConfig)
    limits: Limits = field(default_factory=Limits)
    profile: Profile = field(default_factory=Profile)
    control: ControlConfig = field(default_factory=ControlConfig)
    indicator: IndicatorConfig = field(default_factory=IndicatorConfig)

    def __post_init__(self) -> None:
        check_device_id(self.device)
        pins = [*self.sensors.pins, *self.indicator.pins]
        if self.lora and self.lora.reset_pin is not None:
            pins.append(self.lora.reset_pin)
        if twice := [pin for pin in pins if pins.count(pin) > 1]:
            raise ValueError(f"pin {twice[0]} is used twice; give each part its own")
        buses = _buses_of(self.sensors)
        if lora := self.lora:
            radio = f"/dev/spidev{lora.spi_bus}.{lora.spi_device}" if lora.radio == "sx1276" else lora.port
            if radio in buses:
                raise ValueError(f"the radio and a sensor both use {radio}; give each its own")
            buses.append(radio)
        for bus in buses:
            if taken := [pin for pin in pins if pin in _BUS_PINS.get(bus, ())]:
                raise ValueError(
                    f"pin {taken[0]} is part of {bus}. Give pins by BCM number, not by place on the header"
                )


def _buses_of(sensors: SensorsConfig) -> list[str]:
    adc, parts = sensors.adc, (sensors.ecg, sensors.pressure)
    buses = [part.port for part in parts if isinstance(part, SerialEcgConfig | SerialCuffConfig)]
    if sensors.analog_sensors:
        is_i2c = adc.chip == "ads1115"
        buses.append(f"/dev/i2c-{adc.i2c_bus}" if is_i2c else f"/dev/spidev{adc.spi_bus}.{adc.spi_device}")
    if isinstance(sensors.pulse, Max30102Config):
        buses.append(f"/dev/i2c-{sensors.pulse.i2c_bus}")
    return buses


def load_config(path: Path) -> Config:
    return read_toml(path, Config)
