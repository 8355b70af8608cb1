"""Small files in the state folder that a power cut leaves either old or new, never half written."""

import os
from pathlib import Path
from typing import TypeVar

import msgspec

T = TypeVar("T")


def read_state(path: Path, kind: type[T]) -> T:
    """The stored value, or the default one where nothing was stored. Raises OSError or ValueError."""
    return msgspec.json.decode(path.read_bytes(), type=kind) if path.exists() else kind()


def write_state(path: Path, value: msgspec.Struct) -> None:
    replace_file(path, msgspec.json.encode(value))


def replace_file(path: Path, content: bytes, mode: int = 0o600) -> None:
    draft = path.with_suffix(".draft")
    write_synced(draft, content, mode)
    draft.replace(path)
    sync_folder(path.parent)


def write_synced(path: Path, content: bytes, mode: int = 0o600) -> None:
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode), "wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
