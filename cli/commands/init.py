import shlex
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from pulsegate.cli.options import PlaintextOption
from pulsegate.common.errors import InputError
from pulsegate.common.state_dir import default_state_dir

commands = typer.Typer()


class Adc(StrEnum):
    MCP3008 = "mcp3008"
    MCP3208 = "mcp3208"
    ADS1115 = "ads1115"


class Ecg(StrEnum):
    AD8232 = "ad8232"
    SERIAL = "serial"
    POLAR_H10 = "polar-h10"
    NONE = "none"


class Pulse(StrEnum):
    ANALOG = "analog"
    MAX30102 = "max30102"
    BLUETOOTH = "bluetooth"
    NONE = "none"


class Cuff(StrEnum):
    SERIAL = "serial"
    MPX5050 = "mpx5050"
    BLUETOOTH = "bluetooth"
    NONE = "none"


@commands.command()
def init(
    file: Annotated[Path, typer.Argument(help="Where to write it.")] = Path("gateway.toml"),
    device: Annotated[str | None, typer.Option(metavar="ID", help="By default, this machine's name.")] = None,
    broker: Annotated[str, typer.Option(metavar="URL")] = "mqtt://127.0.0.1:1883",
    allow_plaintext: PlaintextOption = False,
    adc: Annotated[Adc, typer.Option(case_sensitive=False)] = Adc.MCP3008,
    ecg: Annotated[Ecg, typer.Option(case_sensitive=False, help="serial: an Arduino or ESP32.")] = Ecg.AD8232,
    pulse: Annotated[Pulse, typer.Option(case_sensitive=False)] = Pulse.NONE,
    pressure: Annotated[Cuff, typer.Option(case_sensitive=False)] = Cuff.NONE,
    ultrasonic: Annotated[bool, typer.Option("--ultrasonic", help="An HC-SR04 is fitted.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
) -> None:
    """Write a commented config for your sensors."""
    from pulsegate.gateway.config_template import write_config
    from pulsegate.sensors.bluetooth.paired import SENSOR_OF, read_paired

    chosen = {
        "ecg": ecg,
        "pulse": pulse,
        "pressure": pressure,
        "ultrasonic": "hc-sr04" if ultrasonic else "none",
    }
    sensors = {name: kind for name, kind in chosen.items() if kind != "none"}
    if not sensors:
        raise InputError("No sensor is left. Name one with --ecg, --pulse, --pressure or --ultrasonic.")
    addresses = {}
    if wireless := [name for name, kind in sensors.items() if kind in (Ecg.POLAR_H10, Cuff.BLUETOOTH)]:
        addresses = {
            SENSOR_OF[kind]: address for kind, address in read_paired(default_state_dir()).addresses.items()
        }
    if unpaired := [name for name in wireless if name not in addresses]:
        raise InputError(
            f"No Bluetooth {unpaired[0]} sensor is paired. Find yours first: pulsegate bluetooth scan"
        )
    write_config(file, device, broker, allow_plaintext, adc, sensors, force, addresses)
    print(f"Wrote {file}. Wire the sensors, then run: pulsegate doctor --config {shlex.quote(str(file))}")
