"""The devices that a person has paired, for the commands that run without a config."""

from pathlib import Path
from typing import Literal

import msgspec

from pulsegate.common.errors import InputError, writing_to
from pulsegate.common.state_file import read_state, write_state
from pulsegate.sensors.config import BluetoothCuffConfig, BluetoothPulseConfig, PolarH10Config, SensorsConfig

Kind = Literal["polar-h10", "heart-rate", "oximeter", "cuff"]
FILE_NAME = "bluetooth.json"
SENSOR_OF: dict[Kind, str] = {
    "polar-h10": "ecg",
    "heart-rate": "pulse",
    "oximeter": "pulse",
    "cuff": "pressure",
}


class Paired(msgspec.Struct):
    version: Literal[1] = 1
    addresses: dict[Kind, str] = {}
    """One for each sensor: the last that was paired."""

    def sensors(self, beside_an_ecg: bool = False) -> SensorsConfig:
        address_of = self.addresses.get
        ecg, cuff = address_of("polar-h10"), address_of("cuff")
        pulse = address_of("oximeter") or (None if ecg or beside_an_ecg else address_of("heart-rate"))
        return SensorsConfig(
            ecg=PolarH10Config(address=ecg) if ecg else None,
            pulse=BluetoothPulseConfig(address=pulse) if pulse else None,
            pressure=BluetoothCuffConfig(address=cuff) if cuff else None,
        )


def read_paired(state_dir: Path) -> Paired:
    try:
        return read_state(state_dir / FILE_NAME, Paired)
    except (OSError, ValueError) as error:
        raise InputError(
            f"cannot read {state_dir / FILE_NAME}: {error}. Delete it, and pair again."
        ) from error


def remember(state_dir: Path, address: str, kind: Kind | None) -> None:
    """Without a kind, the address is forgotten."""
    addresses = {
        other: known
        for other, known in read_paired(state_dir).addresses.items()
        if known != address.upper() and not (kind and SENSOR_OF[other] == SENSOR_OF[kind])
    }
    if kind:
        addresses[kind] = address.upper()
    with writing_to(state_dir):
        state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_state(state_dir / FILE_NAME, Paired(addresses=addresses))
