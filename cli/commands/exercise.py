from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

commands = typer.Typer()


class Action(StrEnum):
    START = "start"
    STOP = "stop"
    SHOW = "show"


@commands.command()
def exercise(
    action: Annotated[Action, typer.Argument(case_sensitive=False)],
    config: Annotated[Path, typer.Option(metavar="FILE", help="The running gateway's TOML file.")],
) -> None:
    """Mark an exercise test, whose result feeds background risk."""
    from pulsegate.gateway.config import load_config
    from pulsegate.gateway.risk.exercise_store import ExerciseStore

    store = ExerciseStore(load_config(config).state_dir)
    if action != Action.SHOW:
        store.ask(to_run=action == Action.START)
    if action == Action.START:
        print("The test has begun. Keep still for 40 s, then exercise. Alarms stay on.")
        print("Stop at once on chest pain, dizziness or unusual breathlessness.")
    else:
        print(store.read().describe())
