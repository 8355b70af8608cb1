"""Where state goes when no config says."""

import os
from pathlib import Path


def default_state_dir(service: str = "pulsegate") -> Path:
    """The folder that systemd provides, or else the user's own."""
    if provided := os.environ.get("STATE_DIRECTORY"):
        return Path(provided)
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / service
