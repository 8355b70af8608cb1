"""Checks everything that `run` will need, and says how to mend what is wrong."""

from collections.abc import Callable, Iterator

from pulsegate.common.errors import InputError
from pulsegate.gateway.config import Config
from pulsegate.gateway.doctor import links, system
from pulsegate.gateway.doctor.check import Check, attempt
from pulsegate.gateway.doctor.sensors import check_sensors
from pulsegate.gateway.monitor import Models, load_models
from pulsegate.gateway.risk.rules import load_rules
from pulsegate.sensors.chunks import Source
from pulsegate.sensors.clock import MonotonicClock
from pulsegate.sensors.config import SensorsConfig
from pulsegate.sensors.linux import open_linux_board
from pulsegate.sensors.sampler import open_source
from pulsegate.sensors.sampler_process import OpenBoard
from pulsegate.sensors.typed_pressure import daemon_is_running


def examine(
    config: Config,
    seconds: float,
    open_board: OpenBoard = open_linux_board,
    open_sensors: Callable[[SensorsConfig], Source] = open_source,
) -> Iterator[Check]:
    """It raises no alarm, transmits nothing by radio, and writes nothing to the state folder."""
    yield system.check_state_folder(config.state_dir)
    yield system.check_clock()
    yield attempt("rules", lambda: load_rules(config.rules_file), "They load.")
    try:
        models = load_models(config.models_dir)
        yield Check(
            "models", "ok", ", ".join(f"{name} {version}" for name, version in models.versions.items())
        )
    except InputError as error:
        models = Models()
        yield Check("models", "fail", f"{error}. Reinstall pulsegate, or correct models_dir.")

    if daemon_is_running(config.state_dir):
        # It holds the pins, and a broker may drop it for a second login under the same name.
        yield Check(
            "daemon",
            "warn",
            "It is running, so sensors and links were skipped. Stop it: sudo systemctl stop pulsegate",
        )
        return
    clock = MonotonicClock()
    board = open_board(config.sensors, clock)
    yield from links.check_links(config, board)
    yield from check_sensors(config.sensors, board, clock, open_sensors, models, seconds)
