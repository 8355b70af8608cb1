import shutil
import sys
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from pulsegate.cli.options import (
    BrokerOption,
    ChannelOption,
    ConfigOption,
    KindOption,
    PlaintextOption,
    RateOption,
    SpeedOption,
    choose_broker,
    parse_speed,
)
from pulsegate.common.errors import InputError

commands = typer.Typer()


@commands.command()
def replay(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A recording that `analyze` can read.")],
    broker: BrokerOption = None,
    device: Annotated[str | None, typer.Option(metavar="ID", help="The name to publish under.")] = None,
    speed: SpeedOption = "1",
    start: Annotated[
        str | None, typer.Option(metavar="TIME", help="Of the first sample, like 2026-03-01T08:00:00Z.")
    ] = None,
    state: Annotated[Path | None, typer.Option(metavar="DIR", help="Where to keep the journal.")] = None,
    kind: KindOption = None,
    channel: ChannelOption = None,
    rate: RateOption = None,
    config: ConfigOption = None,
    allow_plaintext: PlaintextOption = False,
) -> None:
    """Publish a recording as a gateway would. Ends when all is delivered."""
    from msgspec.structs import replace

    from pulsegate.cli.undelivered import kept_until_delivered
    from pulsegate.common.logs import set_up_logging
    from pulsegate.gateway.config import Config, load_config
    from pulsegate.gateway.protocol.topics import check_device_id
    from pulsegate.gateway.replay import replay as replay_recording
    from pulsegate.recordings import open_recording

    set_up_logging()
    if device is not None:
        check_device_id(device)
    if config:
        settings = load_config(config)
        settings = replace(settings, device=device or settings.device)
    elif device:
        settings = Config(device=device)
    else:
        raise InputError("no device is named. Add --device bed-1, or --config")
    mqtt = choose_broker(broker, settings.mqtt, allow_plaintext)
    times_real, first_sample = parse_speed(speed), None if start is None else _parse_time(start)

    with (
        open_recording(file, kind=kind, channel=channel, rate_hz=rate) as recording,
        kept_until_delivered(state, mqtt, config) as state_dir,
    ):
        delivered = replay_recording(recording, settings, mqtt, state_dir, times_real, first_sample)
    print(f"Delivered {delivered} messages to {mqtt.address}", file=sys.stderr)


@commands.command()
def flush(
    state: Annotated[
        Path | None, typer.Option(metavar="DIR", help="By default, whatever unfinished replays have left.")
    ] = None,
    broker: BrokerOption = None,
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", min=0, help="Give up after this long without progress.")
    ] = 30,
    config: ConfigOption = None,
    allow_plaintext: PlaintextOption = False,
) -> None:
    """Deliver what a journal still holds, then end."""
    import threading

    from pulsegate.cli.undelivered import kept_until_delivered, unfinished_dir
    from pulsegate.common.logs import set_up_logging
    from pulsegate.common.signals import STOP_SIGNALS, handling
    from pulsegate.gateway.config import load_config
    from pulsegate.gateway.journal import find_journals
    from pulsegate.gateway.mqtt.courier import flush as flush_folder

    set_up_logging()
    settings = load_config(config) if config else None
    mqtt = choose_broker(broker, settings.mqtt if settings else None, allow_plaintext)
    state = state or (settings.state_dir if settings else None)
    if state and not any(find_journals(state)):
        raise InputError(f"there is no journal in {state}. Name the state folder that replay or run used")
    stop, delivered = threading.Event(), 0
    for folder in [state] if state else sorted(unfinished_dir().glob("*/")):
        with handling(STOP_SIGNALS, stop.set), kept_until_delivered(folder, mqtt, config):
            delivered += flush_folder(folder, mqtt, timeout, stop.is_set)
        if state is None:
            shutil.rmtree(folder, ignore_errors=True)
    print(f"Delivered {delivered} messages to {mqtt.address}", file=sys.stderr)


def _parse_time(text: str) -> datetime:
    """Without a zone, it is local time."""
    try:
        return datetime.fromisoformat(text.strip().upper())
    except ValueError as error:
        raise InputError(f"bad --start {text!r}. Write it like 2026-03-01T08:00:00Z") from error
