"""The Bluetooth SIG's characteristics for heart rate, pulse oximeters and blood pressure.

Fields are little-endian, and a flags byte says which optional ones follow. A value that is too short raises
`struct.error`.
"""

import math
import struct
from datetime import datetime
from typing import NamedTuple

from pulsegate.sensors.drivers.analog import MMHG_PER_KPA


def _standard(number: int) -> str:
    return f"{number:08x}-0000-1000-8000-00805f9b34fb"


HEART_RATE_SERVICE, OXIMETER_SERVICE, PRESSURE_SERVICE = map(_standard, (0x180D, 0x1822, 0x1810))
HEART_RATE, BLOOD_PRESSURE, BATTERY = map(_standard, (0x2A37, 0x2A35, 0x2A19))
OXIMETER_SPOT_CHECK, OXIMETER_CONTINUOUS = map(_standard, (0x2A5E, 0x2A5F))
CURRENT_TIME, DATE_TIME = map(_standard, (0x2A2B, 0x2A08))

_UNKNOWN_USER = 0xFF
_DOUBTFUL_MEASUREMENT = 0b1111_1100_0100_0000
"""An early estimate, a demonstration, a test, calibrating, unavailable, questionable or invalid."""
_FROM_STORAGE = 1 << 9
_DOUBTFUL_SENSOR = 0b1111_1101_1101_1110
"""Every status but an updating display, low perfusion and an analysis under way."""


class HeartRate(NamedTuple):
    rate_bpm: int
    has_contact: bool
    """True also for a sensor that cannot tell."""
    intervals_s: list[float]
    """The oldest first."""


class Oximetry(NamedTuple):
    """NaN where there is no value, or the device doubts it, or it is not of the present."""

    spo2_percent: float
    rate_bpm: float


class CuffRecord(NamedTuple):
    systolic_mmhg: float
    diastolic_mmhg: float
    mean_mmhg: float
    stamp: datetime | None
    pulse_bpm: float
    user: int | None


class _Fields:
    def __init__(self, data: bytes) -> None:
        self._data, self._offset = data, 0
        self._flags = self.integer("B")

    def has(self, bit: int) -> bool:
        return bool(self._flags >> bit & 1)

    def take(self, length: int) -> bytes:
        (field,) = struct.unpack_from(f"{length}s", self._data, self._offset)
        self._offset += length
        return bytes(field)

    def integer(self, code: str) -> int:
        return int.from_bytes(self.take(struct.calcsize(code)), "little")

    def sfloat(self) -> float:
        """A signed power of ten in 4 bits, over a signed mantissa in 12. Five codes are no number."""
        code = self.integer("H")
        if 0x07FE <= code <= 0x0802:
            return math.nan
        return float(f"{(code & 0xFFF ^ 0x800) - 0x800}e{(code >> 12 ^ 8) - 8}")

    def rest(self) -> bytes:
        return self._data[self._offset :]


def parse_date(data: bytes) -> datetime | None:
    """On a clock without a zone. A zero for the year, month or day means that it is not known."""
    try:
        return datetime(*struct.unpack_from("<H5B", data))  # noqa: DTZ001
    except ValueError:
        return None


def parse_heart_rate(data: bytes) -> HeartRate:
    fields = _Fields(data)
    rate_bpm = fields.integer("H" if fields.has(0) else "B")
    fields.take(2 * fields.has(3))  # The energy spent.
    intervals = struct.iter_unpack("<H", fields.rest() if fields.has(4) else b"")
    return HeartRate(rate_bpm, fields.has(1) or not fields.has(2), [ticks / 1024 for (ticks,) in intervals])


def parse_oximetry(characteristic: str, data: bytes) -> Oximetry:
    fields = _Fields(data)
    values = Oximetry(fields.sfloat(), fields.sfloat())
    if characteristic == OXIMETER_CONTINUOUS:
        fields.take(4 * fields.has(0) + 4 * fields.has(1))  # The same two, averaged faster and slower.
        status_bit = 2
    else:
        fields.take(7 * fields.has(0))  # Its date.
        status_bit = 1
    measurement = fields.integer("H") if fields.has(status_bit) else 0
    sensor = fields.integer("3B") if fields.has(status_bit + 1) else 0
    is_doubtful = measurement & (_DOUBTFUL_MEASUREMENT | _FROM_STORAGE) or sensor & _DOUBTFUL_SENSOR
    return Oximetry(math.nan, math.nan) if is_doubtful else values


def parse_cuff_record(data: bytes) -> CuffRecord:
    fields = _Fields(data)
    scale = MMHG_PER_KPA if fields.has(0) else 1
    systolic, diastolic, mean = (round(scale * fields.sfloat(), 1) for _ in range(3))
    stamp = parse_date(fields.take(7)) if fields.has(1) else None
    pulse_bpm = fields.sfloat() if fields.has(2) else math.nan
    user = fields.integer("B") if fields.has(3) else _UNKNOWN_USER
    return CuffRecord(systolic, diastolic, mean, stamp, pulse_bpm, None if user == _UNKNOWN_USER else user)
