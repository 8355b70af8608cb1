from pathlib import Path
from typing import Annotated

import typer

commands = typer.Typer()


@commands.command()
def run(config: Annotated[Path, typer.Option(metavar="FILE", help="The gateway's TOML file.")]) -> None:
    """Monitor the sensors, and publish what they show."""
    from pulsegate.common.logs import set_up_logging
    from pulsegate.gateway.service import run_service

    set_up_logging()
    run_service(config)
