"""Options that the commands which read recordings or talk to a broker share."""

from __future__ import annotations

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from pulsegate.common.errors import InputError

if TYPE_CHECKING:
    from pulsegate.gateway.mqtt.config import MqttConfig

KindOption = Annotated[
    Literal["ecg", "ppg", "cuff", "intervals"] | None,
    typer.Option(case_sensitive=False, help="What the signal is."),
]
ChannelOption = Annotated[str | None, typer.Option(metavar="NAME|N", help="Which signal; N counts from 1.")]
RateOption = Annotated[float | None, typer.Option(metavar="HZ", help="For a file that has no times.")]
BrokerOption = Annotated[
    str | None, typer.Option(metavar="URL", help="mqtt://HOST:PORT or mqtts://HOST:PORT.")
]
ConfigOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A gateway config, for logins, certificates and limits.")
]
PlaintextOption = Annotated[
    bool, typer.Option("--allow-plaintext", help="Accept mqtt://, unencrypted, to another machine.")
]
SpeedOption = Annotated[str, typer.Option(metavar="X|max", help="Times real time.")]


def parse_speed(text: str) -> float:
    """Infinite for `max`."""
    try:
        speed = math.inf if text.lower() == "max" else float(text.lower().removesuffix("x"))
    except ValueError:
        speed = math.nan
    if not speed >= 0.1:
        raise InputError(f"bad --speed {text!r}. Use a number from 0.1 up, like 10, or max")
    return speed


def choose_broker(url: str | None, configured: MqttConfig | None, allow_plaintext: bool) -> MqttConfig:
    """The config's `[mqtt]`, overridden by the command line."""
    from msgspec.structs import asdict

    from pulsegate.gateway.mqtt.config import MqttConfig

    values = asdict(configured) if configured else {}
    if url is not None:
        values["url"] = url
    if allow_plaintext:
        values["allow_plaintext"] = True
    if "url" not in values:
        raise InputError("no broker is named. Add --broker mqtt://HOST:PORT, or a --config with [mqtt]")
    return MqttConfig(**values)
