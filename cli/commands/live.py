from pathlib import Path
from typing import Annotated

import typer

from pulsegate.cli.options import BrokerOption, PlaintextOption, choose_broker
from pulsegate.common.errors import InputError
from pulsegate.common.state_dir import default_state_dir

commands = typer.Typer()


@commands.command()
def live(
    port: Annotated[
        str | None, typer.Option(metavar="DEVICE", help="By default, it is searched for.")
    ] = None,
    notify: Annotated[
        list[str] | None, typer.Option(metavar="URL", help="Send alarms there, like ntfys://HOST/TOPIC.")
    ] = None,
    broker: BrokerOption = None,
    allow_plaintext: PlaintextOption = False,
    state: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where recordings, reports and history are kept.")
    ] = None,
    seconds: Annotated[float | None, typer.Option(metavar="N", help="End after N seconds.")] = None,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the hub's link.")] = False,
) -> None:
    """Watch a real sensor on USB, or a paired strap. Needs no config."""
    from pulsegate.cli.live.session import Options, run_live

    if seconds is not None and not 0 < seconds < 1e9:
        raise InputError(f"bad --seconds {seconds}. Use a number above 0, like 60")
    mqtt = None if broker is None else choose_broker(broker, None, allow_plaintext)
    state_dir = (state or default_state_dir() / "live").absolute()
    run_live(Options(port, notify or [], mqtt, state_dir, seconds, opens_browser=not no_browser))
