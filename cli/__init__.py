"""The `pulsegate` command."""

import importlib
import pkgutil
from typing import Annotated

import typer
import typer.core

from pulsegate.cli import commands
from pulsegate.cli.flags import with_flags
from pulsegate.common.program import as_program


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"pulsegate {version('pulsegate')}")
        raise typer.Exit


def _options(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


def build_app() -> typer.Typer:
    """Gather the `commands` of every module in the `commands` package."""
    # Or the typer that Flower pins escapes each bracket of the plain help, wherever rich is installed.
    typer.core.HAS_RICH = False
    app = typer.Typer(
        help="A heart monitor that says low, average, high or unknown, and why. Not a medical device.",
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    app.callback()(_options)
    for module in pkgutil.iter_modules(commands.__path__):
        app.add_typer(importlib.import_module(f"{commands.__name__}.{module.name}").commands)
    return app


def main() -> None:
    with as_program(with_flags):
        build_app()(prog_name="pulsegate")
