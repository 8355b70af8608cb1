"""The state folder and the clock."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from pulsegate.gateway.doctor.check import Check
from pulsegate.gateway.timeline import clock_is_synced

_LOW_SPACE_MB = 200


def check_state_folder(state_dir: Path) -> Check:
    """Creates nothing: a folder made under sudo would lock the daemon out."""
    nearest = next(path for path in (state_dir, *state_dir.parents) if os.path.exists(path))  # noqa: PTH110
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        return Check("state", "fail", f"{nearest} is no folder that you can write in. Set another state_dir.")
    free_mb = shutil.disk_usage(nearest).free // 1_000_000
    if free_mb < _LOW_SPACE_MB:
        return Check("state", "warn", f"{state_dir} has only {free_mb} MB free. Make room for the journal.")
    return Check("state", "ok", f"{state_dir} has {free_mb:,} MB free.")


def check_clock(is_synced: Callable[[], bool] = clock_is_synced) -> Check:
    if is_synced():
        return Check("clock", "ok", "A time service keeps it right.")
    return Check(
        "clock", "warn", "It is not synchronised, so times may be wrong. Run: sudo timedatectl set-ntp true"
    )
