from pathlib import Path
from typing import Annotated

import typer

commands = typer.Typer()


@commands.command()
def pressure(
    reading: Annotated[
        list[str], typer.Argument(metavar="SYSTOLIC/DIASTOLIC", help="In mmHg, such as 120/80.")
    ],
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The running gateway's TOML file.")
    ] = None,
    state: Annotated[Path | None, typer.Option(metavar="DIR", help="Or its state folder.")] = None,
) -> None:
    """Give the running daemon a blood pressure that you measured yourself."""
    from pulsegate.cli.live.wearers import running_state_dir
    from pulsegate.gateway.config import load_config
    from pulsegate.sensors.typed_pressure import parse_pressure, send_pressure

    systolic_mmhg, diastolic_mmhg = parse_pressure(" ".join(reading))
    state_dir = state or (load_config(config).state_dir if config else running_state_dir())
    send_pressure(state_dir, systolic_mmhg, diastolic_mmhg)
    print(f"Passed {systolic_mmhg:g}/{diastolic_mmhg:g} mmHg to the daemon.")
