"""One person's limits: the `[limits]` section of the config."""

from itertools import pairwise
from typing import Annotated

from msgspec import Meta

from pulsegate.common.settings import Settings

Bpm = Annotated[float, Meta(ge=20, le=250)]
Mmhg = Annotated[float, Meta(ge=40, le=260)]
Saturation = Annotated[float, Meta(ge=70, le=100)]

_ASCENDING = (
    ("bradycardia_bpm", "heart_rate_low_bpm", "heart_rate_high_bpm", "tachycardia_bpm"),
    ("systolic_severe_low_mmhg", "systolic_low_mmhg", "systolic_high_mmhg", "systolic_severe_high_mmhg"),
    ("diastolic_high_mmhg", "diastolic_severe_high_mmhg"),
    ("spo2_severe_percent", "spo2_low_percent"),
)


class Limits(Settings, frozen=True, kw_only=True):
    """Past a `low` or `high` limit the level is average; past the outer one it is high.

    The low pressure and SpO2 defaults follow NEWS2's 2- and 3-point bands, and the high pressures are
    ACC/AHA's stage 2 and severe bands.
    """

    bradycardia_bpm: Bpm = 40
    heart_rate_low_bpm: Bpm = 45
    heart_rate_high_bpm: Bpm = 120
    tachycardia_bpm: Bpm = 140
    ectopy_percent: Annotated[float, Meta(gt=0, le=100)] = 10

    systolic_severe_low_mmhg: Mmhg = 90
    systolic_low_mmhg: Mmhg = 100
    systolic_high_mmhg: Mmhg = 140
    systolic_severe_high_mmhg: Mmhg = 180
    diastolic_high_mmhg: Mmhg = 90
    diastolic_severe_high_mmhg: Mmhg = 120
    pressure_expiry_s: Annotated[float, Meta(ge=60, le=7 * 86_400)] = 3600

    spo2_severe_percent: Saturation = 92
    spo2_low_percent: Saturation = 94
    spo2_hold_s: Annotated[float, Meta(ge=1, le=60)] = 10
    spo2_expiry_s: Annotated[float, Meta(ge=5, le=600)] = 30

    presence_range_m: Annotated[float, Meta(ge=0.1, le=4)] = 2
    moving_m_per_s: Annotated[float, Meta(gt=0, le=2)] = 0.05

    def __post_init__(self) -> None:
        for names in _ASCENDING:
            for lower, upper in pairwise(names):
                if getattr(self, lower) > getattr(self, upper):
                    raise ValueError(
                        f"{lower} ({getattr(self, lower):g}) is above {upper} ({getattr(self, upper):g}); "
                        "change one of them"
                    )
