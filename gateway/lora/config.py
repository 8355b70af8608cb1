"""The `[lora]` section of a gateway, and the `[radio]` section of a bridge."""

import re
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, field

from pulsegate.common.errors import InputError
from pulsegate.common.settings import Settings
from pulsegate.gateway.lora.airtime import FAIR_USE, ONE_PERCENT, Limit, Modulation, Region, channel_limit
from pulsegate.gateway.lora.budget import packets_per_window
from pulsegate.gateway.lora.packets import UPLINK_BYTES
from pulsegate.gateway.protocol.lora_frame import FRAME_BYTES
from pulsegate.sensors.linux import header_serial_port

LORAWAN_MODEMS = ("rak3172", "wio-e5")
LORAWAN_PACKET_BYTES = 13 + 2 + FRAME_BYTES
"""Header and checksum, a MAC reply, and the frame. A join request is one byte shorter."""
RYLR_HEADER_BYTES = 8
KEY_BYTES = 16

_HEX_SEPARATORS = re.compile(r"0x|[\s:,{}-]", re.IGNORECASE)
_PREAMBLE_SYMBOLS = {"rylr896": 7, "rylr998": 12}
_DEFAULT_FREQUENCY_MHZ = {"EU868": 868.1, "US915": 915.0}


def parse_hex(text: str, length: int) -> bytes | None:
    """Also reads the spellings that consoles and modems show: spaces, colons, `0x` lists."""
    digits = _HEX_SEPARATORS.sub("", text)
    return bytes.fromhex(digits) if re.fullmatch(f"[0-9A-Fa-f]{{{2 * length}}}", digits) else None


def read_key(path: Path) -> bytes:
    """No error shows what the file holds, or a key that was typed in place of its name."""
    if parse_hex(path.name, KEY_BYTES):
        raise InputError("key_file looks like a key. Put the key in a file, and give that file's path")
    try:
        key = parse_hex(path.read_text("utf-8-sig", errors="replace"), KEY_BYTES)
    except OSError as error:
        raise InputError(f"cannot read the LoRa key {path}: {error.strerror}") from error
    if key is None:
        raise InputError(f"{path} must hold a key of 32 hex digits. `openssl rand -hex 16` makes one")
    return key


class RadioConfig(Settings, frozen=True, kw_only=True):
    """Both ends of a point-to-point link need the same radio type, region, frequency and spreading factor."""

    radio: Literal["rak3172", "wio-e5", "sx1276", "rylr896", "rylr998"]
    region: Region
    """No default: the wrong band is illegal."""
    spreading_factor: Annotated[int, Meta(ge=7, le=12)] = 9
    frequency_mhz: float | None = None
    power_dbm: Annotated[int, Meta(ge=2, le=14)] = 14
    port: str = field(default_factory=header_serial_port)
    spi_bus: Annotated[int, Meta(ge=0)] = 0
    spi_device: Annotated[int, Meta(ge=0)] = 1
    """CE1, because the ECG's converter is on CE0."""
    reset_pin: Annotated[int, Meta(ge=0, le=27)] | None = None

    def __post_init__(self) -> None:
        if self.is_lorawan and self.frequency_mhz is not None:
            raise ValueError("frequency_mhz is for point to point: a LoRaWAN modem picks its own channels")
        if self.spreading_factor > self._highest_spreading_factor:
            raise ValueError(
                f"spreading_factor: {self.radio} goes up to {self._highest_spreading_factor} in {self.region}"
            )
        if any(packets_per_window(limit, "alarm", self.report_airtime_s) < 1 for limit in self.limits):
            raise ValueError(
                f"a report takes {self.report_airtime_s:.2f} s, more than this band can reserve for alarms. "
                "Lower spreading_factor, or choose another frequency_mhz"
            )

    @property
    def is_lorawan(self) -> bool:
        return self.radio in LORAWAN_MODEMS

    @property
    def channel_mhz(self) -> float:
        return _DEFAULT_FREQUENCY_MHZ[self.region] if self.frequency_mhz is None else self.frequency_mhz

    @property
    def channel_hz(self) -> int:
        return round(self.channel_mhz * 1e6)

    @property
    def data_rate(self) -> int:
        """LoRaWAN's name for the spreading factor."""
        return self._highest_spreading_factor - self.spreading_factor

    @property
    def modulation(self) -> Modulation:
        # In the US, a transmitter that stays on one channel must be 500 kHz wide.
        wide = self.region == "US915" and not self.is_lorawan
        return Modulation(self.spreading_factor, 500 if wide else 125, _PREAMBLE_SYMBOLS.get(self.radio, 8))

    @property
    def limits(self) -> list[Limit]:
        if self.is_lorawan:
            return [ONE_PERCENT]
        return [channel_limit(self.region, self.channel_mhz, self.modulation.bandwidth_khz)]

    @property
    def report_airtime_s(self) -> float:
        if self.is_lorawan:
            return self.modulation.airtime_s(LORAWAN_PACKET_BYTES)
        return self.packet_airtime_s(UPLINK_BYTES)

    def packet_airtime_s(self, packet_bytes: int) -> float:
        """Of a point-to-point packet. An RYLR carries it as base64, behind a header of its own."""
        if self.radio != "sx1276":
            packet_bytes = RYLR_HEADER_BYTES + 4 * -(-packet_bytes // 3)
        return self.modulation.airtime_s(packet_bytes)

    @property
    def _highest_spreading_factor(self) -> int:
        if self.radio == "rylr998":
            return 9 if self.region == "EU868" else 11
        # Above SF10, a US915 LoRaWAN packet would stay on one channel for more than the 400 ms allowed.
        return 10 if self.is_lorawan and self.region == "US915" else 12


class LoraConfig(RadioConfig, frozen=True, kw_only=True):
    key_file: Path
    """The AppKey for LoRaWAN; for point to point, the key shared with the bridge."""
    dev_eui: str = ""
    join_eui: str = "0000000000000000"
    fair_use: bool = True
    """LoRaWAN only: keep to The Things Network's policy."""
    heartbeat_s: Annotated[float, Meta(ge=10, le=21600)] = 120
    """Stretched where the airtime budget cannot afford it."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.is_lorawan:
            _ = self.euis

    @property
    def euis(self) -> tuple[bytes, bytes]:
        """The DevEUI and the JoinEUI."""
        dev_eui, join_eui = parse_hex(self.dev_eui, 8), parse_hex(self.join_eui, 8)
        if dev_eui is None or join_eui is None:
            name = "dev_eui" if dev_eui is None else "join_eui"
            raise ValueError(f"{name} must be the 16 hex digits that the network server shows")
        return dev_eui, join_eui

    @property
    def keeps_fair_use(self) -> bool:
        return self.is_lorawan and self.fair_use

    @property
    def limits(self) -> list[Limit]:
        return [*super().limits, FAIR_USE] if self.keeps_fair_use else super().limits
