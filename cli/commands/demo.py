import sys
from pathlib import Path
from typing import Annotated

import typer

from pulsegate.cli.options import (
    BrokerOption,
    ChannelOption,
    KindOption,
    PlaintextOption,
    RateOption,
    SpeedOption,
    choose_broker,
    parse_speed,
)
from pulsegate.common.errors import InputError

commands = typer.Typer()
SCENARIO_HELP = "normal, af, pvc, vt, vf, asystole, bradycardia, tachycardia, leads-off, noisy, or tour."


@commands.command()
def demo(
    scenario: Annotated[str | None, typer.Option(metavar="NAME", help=SCENARIO_HELP)] = None,
    recording: Annotated[Path | None, typer.Option(metavar="FILE", help="Play this into the chips.")] = None,
    kind: KindOption = None,
    channel: ChannelOption = None,
    rate: RateOption = None,
    speed: SpeedOption = "1",
    seconds: Annotated[float | None, typer.Option(metavar="N", help="End after N seconds of signal.")] = None,
    broker: BrokerOption = None,
    allow_plaintext: PlaintextOption = False,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the hub's link.")] = False,
) -> None:
    """Watch a virtual patient. Needs no hardware, data or broker."""
    from pulsegate.cli.demo.ward import Options, run_demo
    from pulsegate.recordings import open_recording

    if scenario is not None and recording:
        raise InputError("--scenario and --recording both say what to play. Give one of them")
    if not recording and (kind, channel, rate) != (None, None, None):
        raise InputError("--kind, --channel and --rate describe a file. Name it with --recording")
    if seconds is not None and not 0 < seconds < 1e9:
        raise InputError(f"bad --seconds {seconds}. Use a number above 0, like 60")
    mqtt = None if broker is None else choose_broker(broker, None, allow_plaintext)
    options = Options(scenario, None, parse_speed(speed), seconds, mqtt, opens_browser=not no_browser)
    if not recording:
        run_demo(options)
        return
    with open_recording(recording, kind=kind, channel=channel, rate_hz=rate) as opened:
        for note in opened.notes:
            print(f"{recording}: {note}", file=sys.stderr)
        run_demo(options._replace(recording=opened))
