"""The outcome of one check."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from pulsegate.common.errors import InputError


@dataclass(frozen=True, slots=True)
class Check:
    name: str
    result: Literal["ok", "warn", "fail"]
    detail: str
    """What was found and, unless it is ok, what to do."""


def attempt(name: str, action: Callable[[], object], success: str) -> Check:
    try:
        action()
    except InputError as error:
        return Check(name, "fail", str(error))
    return Check(name, "ok", success)
