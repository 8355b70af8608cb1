"""The 9-byte LoRa status frame, and the `LoraReport` that a receiver makes of it.

deploy/lorawan/decoder.js mirrors this file, and a test compares the two.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Annotated, ClassVar, get_args

from msgspec import Meta, Struct

from pulsegate.common.errors import PulsegateError
from pulsegate.gateway.protocol.messages import LABELS, DeviceId, Label, Level, Origin
from pulsegate.gateway.protocol.reasons import TABLE, about

VERSION = 1
FRAME_BYTES = 9
LORAWAN_PORT = 2
COUNTER_MODULUS = 256
SILENT_AFTER_INTERVALS = 2.5
"""One lost heartbeat is normal on a radio; two in a row are silence."""
LOW_VALID_S = 300
"""Reports can be an hour apart, and the one that takes a "low" back can be lost."""

FIELD_BITS = {
    "version": 2,
    "level": 2,
    "alarm": 1,
    "source": 2,
    "counter": 8,
    "reason": 6,
    "heart_rate_bpm": 9,
    "systolic_mmhg": 9,
    "diastolic_mmhg": 8,
    "spo2_percent": 7,
    "pressure_age_s": 4,
    "age_s": 8,
    "interval_s": 6,
}
"""Most significant bit first. All ones in a measurement means "no value"."""

REASONS = {0: None, 1: "other"} | {row.lora_code: name for name, row in TABLE.items() if row.lora_code}
"""By code."""

# Durations are rounded up to the next step: a report is never made to look fresher or more frequent.
AGE_STEPS_S = (
    *range(60),
    *range(60, 600, 10),
    *range(600, 3600, 60),
    *range(3600, 21600, 600),
    *range(21600, 244800, 3600),
)
INTERVAL_STEPS_S = (
    *range(10, 120, 10),
    *range(120, 1200, 60),
    *range(1200, 7200, 300),
    *range(7200, 34200, 1800),
)
PRESSURE_AGE_STEPS_S = tuple(60 * 2**power for power in range(15))

_LEVELS: tuple[Level | None, ...] = (*Level, None)
_SOURCES: tuple[Origin, ...] = get_args(Origin)
_MEASUREMENTS = ("heart_rate_bpm", "systolic_mmhg", "diastolic_mmhg", "spo2_percent")


class FrameError(PulsegateError, ValueError):
    """These bytes are no status frame."""


class StatusFrame(Struct, frozen=True, kw_only=True):
    """The device's state at one moment, `age_s` before it was sent."""

    level: Level | None
    reason: str | None = None
    """The most serious one. A reason from the user's own rules travels as `other`."""
    alarm: bool = False
    """An alarm of the kind `reason` was raised at that moment. It may have ended since."""
    source: Origin = "live"
    counter: Annotated[int, Meta(ge=0, lt=COUNTER_MODULUS)] = 0
    """Rises with each new report and wraps. A repeat of an unacknowledged alarm keeps its counter."""
    heart_rate_bpm: float | None = None
    systolic_mmhg: float | None = None
    diastolic_mmhg: float | None = None
    spo2_percent: float | None = None
    pressure_age_s: float | None = None
    """At most this, at that moment."""
    age_s: Annotated[float, Meta(ge=0, le=AGE_STEPS_S[-1])] = 0
    interval_s: Annotated[float, Meta(gt=0, le=INTERVAL_STEPS_S[-1])] = 300
    """While the device relies on LoRa, its next report is due within this time."""


class LoraReport(StatusFrame, frozen=True, kw_only=True):
    """A received frame: a record of its own, which never stands in for a journalled message.

    `(device, received_at, counter)` identifies it. Alarms can arrive late, so the present is the
    report with the latest `time`.
    """

    topic: ClassVar[str] = "lora"

    device: DeviceId
    label: Label
    time: Annotated[datetime, Meta(tz=True)]
    """When the state held: `received_at` less `age_s`."""
    received_at: Annotated[datetime, Meta(tz=True)]
    valid_until: Annotated[datetime, Meta(tz=True)]
    """With no newer word by then, read the level as unknown. For a low, that is within 5 minutes."""
    rssi_dbm: float | None = None
    snr_db: float | None = None


def _no_value(field: str) -> int:
    return (1 << FIELD_BITS[field]) - 1


def _measurement_code(field: str, value: float | None) -> int:
    if value is None or not math.isfinite(value):
        return _no_value(field)
    return min(max(round(value), 0), _no_value(field) - 1)


def _reason_code(reason: str | None) -> int:
    return 0 if reason is None else about(reason).lora_code or 1


def _step_code(steps: Sequence[int], seconds: float) -> int:
    return min(bisect_left(steps, seconds), len(steps) - 1)


def encode_frame(frame: StatusFrame) -> bytes:
    """Measurements are rounded to whole units, and held at the ends of their range."""
    codes = {field: _measurement_code(field, getattr(frame, field)) for field in _MEASUREMENTS} | {
        "version": VERSION,
        "level": _LEVELS.index(frame.level),
        "alarm": int(frame.alarm),
        "source": _SOURCES.index(frame.source),
        "counter": frame.counter % COUNTER_MODULUS,
        "reason": _reason_code(frame.reason),
        "pressure_age_s": _no_value("pressure_age_s")
        if frame.pressure_age_s is None
        else _step_code(PRESSURE_AGE_STEPS_S, frame.pressure_age_s),
        "age_s": _step_code(AGE_STEPS_S, frame.age_s),
        "interval_s": _step_code(INTERVAL_STEPS_S, frame.interval_s),
    }
    packed = 0
    for field, bits in FIELD_BITS.items():
        packed = packed << bits | codes[field]
    return packed.to_bytes(FRAME_BYTES)


def decode_frame(payload: bytes) -> StatusFrame:
    """Raises FrameError for a wrong length, version or source."""
    if len(payload) != FRAME_BYTES:
        raise FrameError(f"a status frame has {FRAME_BYTES} bytes, not {len(payload)}")
    packed, codes = int.from_bytes(payload), {}
    for field, bits in reversed(FIELD_BITS.items()):
        packed, codes[field] = divmod(packed, 1 << bits)
    if codes["version"] != VERSION:
        raise FrameError(f"frame version {codes['version']} is not supported")
    if codes["source"] >= len(_SOURCES):
        raise FrameError(f"source {codes['source']} is not defined")

    def measured(field: str) -> int | None:
        return None if codes[field] == _no_value(field) else codes[field]

    pressure_age_code = measured("pressure_age_s")
    return StatusFrame(
        level=_LEVELS[codes["level"]],
        reason=REASONS.get(codes["reason"], "other"),
        alarm=bool(codes["alarm"]),
        source=_SOURCES[codes["source"]],
        counter=codes["counter"],
        heart_rate_bpm=measured("heart_rate_bpm"),
        systolic_mmhg=measured("systolic_mmhg"),
        diastolic_mmhg=measured("diastolic_mmhg"),
        spo2_percent=measured("spo2_percent"),
        pressure_age_s=None if pressure_age_code is None else PRESSURE_AGE_STEPS_S[pressure_age_code],
        age_s=AGE_STEPS_S[codes["age_s"]],
        interval_s=INTERVAL_STEPS_S[codes["interval_s"]],
    )


def age_rounding_s(age_s: float) -> float:
    """By how much a frame that states this age may overstate it."""
    code = _step_code(AGE_STEPS_S, age_s)
    return float(AGE_STEPS_S[code] - AGE_STEPS_S[max(code - 1, 0)])


def encode_receipt(frame: StatusFrame) -> bytes:
    """The LoRaWAN downlink by which a hub says that it has stored this alarm."""
    return bytes([frame.counter, _reason_code(frame.reason)])


def level_holds_s(frame: StatusFrame) -> float:
    silent_after_s = SILENT_AFTER_INTERVALS * frame.interval_s
    return min(silent_after_s, LOW_VALID_S) if frame.level == Level.LOW else silent_after_s


def make_report(
    device: str,
    frame: StatusFrame,
    received_at: datetime,
    *,
    rssi_dbm: float | None = None,
    snr_db: float | None = None,
) -> LoraReport:
    """Date a frame by the receiver's clock: a device without broadband has no trustworthy one."""
    return LoraReport(
        **{field: getattr(frame, field) for field in StatusFrame.__struct_fields__},
        device=device,
        label=LABELS[frame.level],
        time=received_at - timedelta(seconds=frame.age_s),
        received_at=received_at,
        valid_until=received_at + timedelta(seconds=level_holds_s(frame)),
        rssi_dbm=rssi_dbm,
        snr_db=snr_db,
    )
