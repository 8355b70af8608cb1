"""Keeps the journal of a command that ends before all is delivered, and says how to send the rest."""

import secrets
import shlex
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pulsegate.common.errors import InputError
from pulsegate.common.state_dir import default_state_dir
from pulsegate.gateway.journal import Journal, find_journals
from pulsegate.gateway.mqtt.config import MqttConfig
from pulsegate.gateway.mqtt.courier import Undelivered


def unfinished_dir() -> Path:
    return default_state_dir() / "unfinished"


@contextmanager
def kept_until_delivered(
    state_dir: Path | None, mqtt: MqttConfig, config_file: Path | None
) -> Iterator[Path]:
    """The user's state folder, or else a new one that goes away once it holds nothing undelivered."""
    folder = state_dir or unfinished_dir() / secrets.token_hex(4)
    try:
        yield folder
    except (InputError, Undelivered) as error:
        message = str(error)
        if backlog := _backlog(folder):
            words = ["pulsegate", "flush", "--state", str(folder), "--broker", mqtt.url]
            words += ["--config", str(config_file)] if config_file else []
            words += ["--allow-plaintext"] if mqtt.allow_plaintext else []
            message += f". {backlog} messages wait in the journal. Send them with: {shlex.join(words)}"
        if isinstance(error, InputError):
            raise InputError(message) from error
        sys.exit(f"pulsegate: {message}")
    finally:
        if state_dir is None and _backlog(folder) == 0:
            shutil.rmtree(folder, ignore_errors=True)


def _backlog(state_dir: Path) -> int | None:
    """None where a journal cannot be opened."""
    total = 0
    try:
        for device, origin in find_journals(state_dir):
            with Journal(state_dir, device, origin) as journal:
                total += journal.backlog
    except InputError:
        return None
    return total
