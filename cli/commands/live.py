from pathlib import Path
from typing import Annotated

import typer

from pulsegate.cli.options import BrokerOption, PlaintextOption, choose_broker
from pulsegate.common.errors import InputError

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
    person: Annotated[
        str | None, typer.Option(metavar="NAME", help="Who wears it. Each name has a history of its own.")
    ] = None,
    state: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where recordings, reports and history are kept.")
    ] = None,
    seconds: Annotated[float | None, typer.Option(metavar="N", help="End after N seconds.")] = None,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the hub's link.")] = False,
) -> None:
    """Watch a real sensor on USB, or a paired strap. Needs no config."""
    from pulsegate.cli.live.session import Options, run_live
    from pulsegate.cli.live.wearers import ask_for_name, checked_name, folder_of

    if seconds is not None and not 0 < seconds < 1e9:
        raise InputError(f"bad --seconds {seconds}. Use a number above 0, like 60")
    mqtt = None if broker is None else choose_broker(broker, None, allow_plaintext)
    if state and person is not None:
        raise InputError("--person and --state each choose the folder. Give one of them")
    name = "" if state else ask_for_name() if person is None else checked_name(person)
    state_dir = (state or folder_of(name)).absolute()
    run_live(Options(port, notify or [], mqtt, name, state_dir, seconds, opens_browser=not no_browser))
