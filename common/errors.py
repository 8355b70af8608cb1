"""Errors, sorted by what the caller does next."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class PulsegateError(Exception):
    """The root of every error that pulsegate raises on purpose."""


class InputError(PulsegateError):
    """The user must change something. The message names the cause and the fix; the exit status is 2.

    Outside `cli/`, a message names an argument as Python does, like `rate_hz=` or `replace=True`, backticks
    included. The command shows its own flag in that place.
    """


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import inside the block into one line that says what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f"{error.name} is not installed. In the pulsegate folder, run: pip install '.[{extra}]'"
        ) from error


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    """Turn a failed write inside the block into one line that names the place and the cause."""
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from error
