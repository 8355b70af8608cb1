from pathlib import Path
from typing import Annotated

import typer

commands = typer.Typer()


@commands.command()
def lora_bridge(
    config: Annotated[Path, typer.Option(metavar="FILE", help="The bridge's TOML file.")],
) -> None:
    """Receive point-to-point LoRa reports, and publish them over MQTT."""
    from pulsegate.common.logs import set_up_logging
    from pulsegate.gateway.lora.bridge import run_bridge

    set_up_logging()
    run_bridge(config)
