"""A kit that is enrolled for another person starts empty."""

import logging
import shutil
from contextlib import ExitStack, closing
from pathlib import Path

import msgspec

from pulsegate.common.state_file import write_state
from pulsegate.gateway.config import Config
from pulsegate.gateway.control import settings
from pulsegate.gateway.journal.files import StoreFolder, find_journals
from pulsegate.gateway.lora.state import FILE_NAME as LORA_FILE_NAME
from pulsegate.gateway.lora.state import StateFile
from pulsegate.gateway.protocol.enrolment import Enrolment
from pulsegate.gateway.risk.exercise_store import ExerciseStore
from pulsegate.recordings.raw_format import SUFFIX

log = logging.getLogger(__name__)

INSTALLED_WITHIN_S = 600
"""The last person's gateway may still run while the new config is being installed."""


def follow_enrolment(config: Config, config_file: Path) -> None:
    """What the card holds of the last person is erased if the hub has erased them, and else moved aside."""
    given_file, held_file = (
        folder / Enrolment.file_name for folder in (config_file.parent, config.state_dir)
    )
    given, held = _read(given_file), _read(held_file)
    if given is None or (held and held.id == given.id):
        return
    try:
        last_name, written_s = _last_use(config.state_dir)
        # Release 0.1.0 takes no notice of an enrolment, so what it has stored since is this person's.
        is_unused = written_s < given_file.stat().st_mtime + INSTALLED_WITHIN_S
        if given.follows_deletion and last_name == config.device and (held or is_unused):
            _clear(config, None)
            log.info("This is a new enrolment, so the last person's data has been erased")
        elif held:
            _clear(config, aside := config.state_dir / f"enrolment-{held.id}")
            log.info("This is a new enrolment, so the last person's data has been moved to %s", aside)
        config.state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_state(held_file, given)
    except OSError as error:  # Monitoring matters more, and the hub turns an erased history down by itself.
        log.error("Cannot start the new enrolment in %s: %s", config.state_dir, error.strerror)


def _read(path: Path) -> Enrolment | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=Enrolment)
    except FileNotFoundError:
        return None
    except (OSError, msgspec.DecodeError, UnicodeDecodeError) as error:
        log.error("%s is ignored: %s", path, error)
        return None


def _last_use(state_dir: Path) -> tuple[str | None, float]:
    """Under which name the card last took live data, and when."""
    uses = [(file.parent.name, file.stat().st_mtime) for file in state_dir.glob("journal/live/*/*.sqlite*")]
    return max(uses, key=lambda use: use[1], default=(None, 0))


def _clear(config: Config, aside: Path | None) -> None:
    state_dir = config.state_dir
    recordings = (config.recording and config.recording.folder) or state_dir / "recordings"
    personal = [
        state_dir / "journal/live",
        state_dir / settings.FILE_NAME,
        ExerciseStore(state_dir).result_file,
    ]
    personal += state_dir.glob("monitor-live-*.json")
    with ExitStack() as locks:
        for device, origin in find_journals(state_dir):
            if origin == "live":
                locks.enter_context(closing(StoreFolder(state_dir, device, origin)))
        for path in [each for each in (*personal, *recordings.glob(f"*{SUFFIX}")) if each.exists()]:
            if aside:
                (folder := path.parent / aside.name if path.suffix == SUFFIX else aside).mkdir(exist_ok=True)
                path.rename(_unused(folder / path.name))
            elif path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()
    if (state_dir / LORA_FILE_NAME).exists():
        with StateFile(state_dir / LORA_FILE_NAME).changing() as radio:  # Its counters and airtime must stay.
            radio.alarms = []


def _unused(path: Path) -> Path:
    """A kit may come back to a person, and leave them again."""
    while path.exists():
        path = path.with_name(f"{path.stem}+{path.suffix}")
    return path
