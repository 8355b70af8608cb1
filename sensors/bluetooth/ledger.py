"""Remembers which of a cuff's stored readings have been counted, also over a restart."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Literal

import msgspec

from pulsegate.common.state_file import read_state, write_state
from pulsegate.sensors.chunks import Pressure
from pulsegate.sensors.config import BluetoothCuffConfig
from pulsegate.sensors.drivers.reports import StoredPressure

log = logging.getLogger(__name__)

FILE_NAME = "cuff-readings.json"
KEPT = 1000
"""More than any cuff stores."""


class _Counted(msgspec.Struct):
    version: Literal[1] = 1
    readings: list[str] = []
    cuff: str = ""
    """The address and user whose memory was last heard."""


class CuffLedger:
    """A card that fails costs only the memory, and then a reading may count twice."""

    def __init__(self, config: BluetoothCuffConfig, state_dir: Path | None) -> None:
        self._cuff = f"{config.address.upper()} {config.user}"
        self._first_sent_s: float | None = None
        self._path = state_dir / FILE_NAME if state_dir else None
        self._counted, self._is_saved = _Counted(), True
        try:
            self._counted = read_state(self._path, _Counted) if self._path else _Counted()
        except (OSError, ValueError) as error:
            log.warning("Cannot read %s: %s", self._path, error)

    def enter(self, stored: StoredPressure) -> Pressure | None:
        """The reading, if it is new. In doubt it is just taken only where the cuff did not have it before."""
        if self._counted.cuff != self._cuff:
            self._counted.cuff, self._first_sent_s, self._is_saved = self._cuff, stored.sent_s, False
            if stored.doubt_s:
                log.warning("The cuff's dates are in doubt, so its readings count as old. Take another.")
        pressure, readings = stored.pressure, self._counted.readings
        entry = f"{stored.stamp.isoformat()} {pressure.systolic_mmhg:g}/{pressure.diastolic_mmhg:g}"
        if entry in readings:
            return None
        readings.append(entry)
        del readings[:-KEPT]
        self._is_saved = False
        if stored.sent_s == self._first_sent_s:
            return replace(pressure, time_s=pressure.time_s - stored.doubt_s)
        return pressure

    def save(self) -> None:
        """Once for a whole memory of readings, and only after they have been passed on."""
        if self._path and not self._is_saved:
            self._is_saved = True
            try:
                write_state(self._path, self._counted)
            except OSError as error:
                log.warning("Cannot write %s: %s", self._path, error.strerror)
