"""The files that release 0.1.0 wrote."""

import gzip
import json
import shutil
from pathlib import Path

RELEASED = Path(__file__).parents[1] / "released"


def copy_released(name, folder):
    """Opening a store may migrate it, so tests get a copy."""
    return shutil.copytree(RELEASED / name, folder / name)


def released_json(name):
    return json.loads(gzip.decompress((RELEASED / f"{name}.json.gz").read_bytes()))


def cut_to(today, released):
    """`today` without the fields that have been added since."""
    if isinstance(today, dict) and isinstance(released, dict):
        return {key: cut_to(today[key], released[key]) for key in released if key in today}
    if isinstance(today, list) and isinstance(released, list) and len(today) == len(released):
        return [cut_to(*pair) for pair in zip(today, released, strict=True)]
    return today
