"""Remembers which of a cuff's stored readings have been counted, also over a restart."""

import logging
from pathlib import Path
from typing import Literal

import msgspec

from pulsegate.common.state_file import read_state, write_state
from pulsegate.sensors.drivers.reports import StoredPressure

log = logging.getLogger(__name__)

FILE_NAME = "cuff-readings.json"
KEPT = 1000
"""More than any cuff stores."""


class _Counted(msgspec.Struct):
    version: Literal[1] = 1
    readings: list[str] = []


class CuffLedger:
    """A card that fails costs only the memory, and then a reading may count twice."""

    def __init__(self, state_dir: Path | None) -> None:
        self._path = state_dir / FILE_NAME if state_dir else None
        self._counted, self._is_saved = _Counted(), True
        try:
            self._counted = read_state(self._path, _Counted) if self._path else _Counted()
        except (OSError, ValueError) as error:
            log.warning("Cannot read %s: %s", self._path, error)

    def enter(self, stored: StoredPressure) -> bool:
        """Whether it is new."""
        pressure, readings = stored.pressure, self._counted.readings
        entry = f"{stored.stamp.isoformat()} {pressure.systolic_mmhg:g}/{pressure.diastolic_mmhg:g}"
        if entry in readings:
            return False
        readings.append(entry)
        del readings[:-KEPT]
        self._is_saved = False
        return True

    def save(self) -> None:
        """Once for a whole memory of readings, and only after they have been passed on."""
        if self._path and not self._is_saved:
            self._is_saved = True
            try:
                write_state(self._path, self._counted)
            except OSError as error:
                log.warning("Cannot write %s: %s", self._path, error.strerror)
