import sys
from typing import Annotated

import typer

from pulsegate.common.errors import InputError, needs_extra
from pulsegate.common.state_dir import default_state_dir

commands = typer.Typer()
bluetooth = typer.Typer(help="Find and pair a chest strap, a pulse oximeter or a cuff.", no_args_is_help=True)
commands.add_typer(bluetooth, name="bluetooth")

Address = Annotated[str, typer.Argument(help="As `scan` shows it.")]
Seconds = Annotated[float, typer.Option(min=1, max=600, metavar="N", help="How long to listen.")]


@bluetooth.command()
def scan(seconds: Seconds = 10) -> None:
    """List the sensors in reach, the nearest first."""
    with needs_extra("bluetooth"):
        from pulsegate.sensors.bluetooth import pairing

    print(f"Listening for {seconds:g} s. A strap shows only while it is worn.", file=sys.stderr)
    sightings = pairing.scan(seconds)
    for address, name, offers, strength_dbm in sightings:
        print(f"{address}  {strength_dbm:4} dBm  {offers:16} {name}")
    if not sightings:
        print("None was heard. Wet a strap and put it on, or put a cuff in pairing mode.", file=sys.stderr)
        raise typer.Exit(1)
    print(
        "Check the name against the one on your device. Then run: pulsegate bluetooth pair ADDRESS",
        file=sys.stderr,
    )


@bluetooth.command()
def pair(address: Address, seconds: Seconds = 30) -> None:
    """Pair a sensor, so that `live` and `init` use it."""
    from pulsegate.sensors.bluetooth.paired import SENSOR_OF, remember
    from pulsegate.sensors.config import check_address

    with needs_extra("bluetooth"):
        from pulsegate.sensors.bluetooth import pairing
    try:
        check_address(address)
    except ValueError as error:
        raise InputError(str(error)) from error
    kind = pairing.pair(address, seconds)
    remember(default_state_dir(), address, kind)
    print("Paired. `pulsegate live` will use it. For `pulsegate run`, put this in the config:\n")
    sensor_type = kind if kind == "polar-h10" else "bluetooth"
    print(f'[sensors.{SENSOR_OF[kind]}]\ntype = "{sensor_type}"\naddress = "{address.upper()}"')


@bluetooth.command()
def forget(address: Address) -> None:
    """Stop `live` and `init` from using a sensor."""
    from pulsegate.sensors.bluetooth.paired import read_paired, remember

    if address.upper() not in (known := read_paired(default_state_dir()).addresses.values()):
        raise InputError(f"{address} is not paired. Paired: {', '.join(known) or 'none'}")
    remember(default_state_dir(), address, None)
