import os
import sys
from pathlib import Path
from typing import Annotated

import typer

commands = typer.Typer()


@commands.command()
def run(config: Annotated[Path, typer.Option(metavar="FILE", help="The gateway's TOML file.")]) -> None:
    """Monitor the sensors, and publish what they show."""
    # The same process, in a fresh interpreter: the command line's libraries would hold 10 MiB for good.
    os.execv(sys.executable, [sys.executable, "-P", "-m", "pulsegate.gateway", str(config)])
