from pathlib import Path
from typing import Annotated

import typer

commands = typer.Typer()


@commands.command()
def symptom(
    note: Annotated[
        list[str] | None, typer.Argument(metavar="[NOTE]", help="What it feels like, such as: dizzy.")
    ] = None,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The running gateway's TOML file.")
    ] = None,
    state: Annotated[Path | None, typer.Option(metavar="DIR", help="Or its state folder.")] = None,
) -> None:
    """Mark "I feel something now", and keep the ECG around it."""
    from pulsegate.cli.live.wearers import running_state_dir
    from pulsegate.gateway.config import load_config
    from pulsegate.gateway.typed_symptoms import send_symptom

    state_dir = state or (load_config(config).state_dir if config else running_state_dir())
    send_symptom(state_dir, " ".join(note or ()))
    print("Marked. This calls no help: if you feel unwell, call the emergency number.")
