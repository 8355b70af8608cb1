"""Who wears the sensor. Each person has a state folder, and so a history, of their own."""

import re
import select
import sys
from pathlib import Path

from pulsegate.common.errors import InputError
from pulsegate.common.state_dir import default_state_dir
from pulsegate.sensors.typed_pressure import daemon_is_running

ANSWER_S = 20
"""Then monitoring starts, because whoever started it may have walked away."""
_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,23}")


def checked_name(text: str) -> str:
    if not _NAME.fullmatch(name := "-".join(text.lower().split())):
        raise InputError(f"bad name {text!r}. Use up to 24 of a to z, digits, '-' and '_', like anna")
    return name


def folder_of(name: str) -> Path:
    """The first person on a computer needs no name."""
    return default_state_dir() / (f"live-{name}" if name else "live")


def ask_for_name(wait_s: float = ANSWER_S) -> str:
    """Only where there is a history to mix up, and somebody to answer."""
    names = [folder.name.removeprefix("live-") for folder in _named_folders()]
    if not (sys.stdin and sys.stdin.isatty() and (names or folder_of("").exists())):
        return ""
    known = f" ({', '.join(names)}, or a new one)" if names else ""
    print(
        f"Who wears the sensor? Type a name{known}, or only Enter for the usual person: ", end="", flush=True
    )
    if not select.select([sys.stdin], [], [], wait_s)[0]:
        print("\nNo answer came, so it is the usual person.")
        return ""
    answer = sys.stdin.readline().strip()
    return answer and checked_name(answer)


def running_state_dir() -> Path:
    """Where what is typed in goes by default: to `run`, or else to the one `live` that is running."""
    running = [folder for folder in (folder_of(""), *_named_folders()) if daemon_is_running(folder)]
    if daemon_is_running(default_state_dir()) or not running:
        return default_state_dir()
    if len(running) > 1:
        raise InputError(f"several people are monitored. Give --state one of: {', '.join(map(str, running))}")
    return running[0]


def _named_folders() -> list[Path]:
    return sorted(default_state_dir().glob("live-*/"))
