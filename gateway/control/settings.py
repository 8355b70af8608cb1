"""The settings in force: the config file's, with the hub's values laid over them."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Literal, TypeVar

import msgspec

from pulsegate.common.errors import InputError
from pulsegate.common.settings import Settings
from pulsegate.common.state_file import read_state, write_state
from pulsegate.gateway.monitor import MonitorSettings
from pulsegate.gateway.protocol.commands import ChangeSettings, SettingValues

FILE_NAME = "remote-settings.json"

log = logging.getLogger(__name__)
Section = TypeVar("Section", bound=Settings)


class _Overrides(msgspec.Struct, frozen=True, kw_only=True):
    format_version: Literal[1] = 1
    revision: int = 0
    limits: SettingValues = {}
    profile: SettingValues = {}


class SettingsKeeper:
    """A change that fails leaves the settings as they were."""

    def __init__(self, state_dir: Path, read_config: Callable[[], MonitorSettings]) -> None:
        self._path = state_dir / FILE_NAME
        self._read_config = read_config
        self._from_config = self.in_force = read_config()
        self._overrides = _Overrides()
        self.problem: str | None = None
        try:
            overrides = read_state(self._path, _Overrides)
            self.in_force, self._overrides = _overlay(self._from_config, overrides), overrides
        except (OSError, ValueError, InputError) as error:
            self._report(f"the hub's stored settings cannot be used, so the config file's hold: {error}")

    @property
    def revision(self) -> int:
        return self._overrides.revision

    def change(self, command: ChangeSettings) -> None:
        overrides = _Overrides(revision=command.revision, limits=command.limits, profile=command.profile)
        if overrides == self._overrides:
            return
        if command.revision <= self.revision:
            raise InputError(f"revision {command.revision} is not newer than revision {self.revision}")
        settings = _overlay(self._from_config, overrides)
        write_state(self._path, overrides)
        self.in_force, self._overrides, self.problem = settings, overrides, None
        log.info("settings revision %d is in force", self.revision)

    def reload(self) -> None:
        try:
            from_config = self._read_config()
            self.in_force, self._from_config = _overlay(from_config, self._overrides), from_config
        except InputError as error:
            self._report(f"the config file was refused, and the earlier settings stay: {error}")
        else:
            self.problem = None
            log.info("reloaded the limits, profile and rules")

    def _report(self, problem: str) -> None:
        self.problem = problem
        log.error("%s", problem)


def _overlay(settings: MonitorSettings, overrides: _Overrides) -> MonitorSettings:
    return MonitorSettings(
        limits=_overlay_section("limits", settings.limits, overrides.limits),
        profile=_overlay_section("profile", settings.profile, overrides.profile),
        rules=settings.rules,
    )


def _overlay_section(name: str, section: Section, values: SettingValues) -> Section:
    try:
        return msgspec.convert(msgspec.to_builtins(section) | values, type(section))
    except msgspec.ValidationError as error:
        raise InputError(f"the hub's {name}: {error}") from error
