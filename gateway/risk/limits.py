"""One person's limits: the `[limits]` section of the config."""

from itertools import pairwise
from typing import Annotated

from msgspec import Meta
from msgspec.structs import asdict

from pulsegate.common.settings import Settings

Bpm = Annotated[float, Meta(ge=20, le=250)]
Mmhg = Annotated[float, Meta(ge=40, le=260)]
Saturation = Annotated[float, Meta(ge=70, le=100)]

WHILE_UNSET = {"bradycardia_bpm": 38.0, "tachycardia_bpm": 180.0, "spo2_severe_percent": 85.0}
"""What an unset limit stands for in users' rules and in the check of order. It is never stored or sent."""

_ASCENDING = (
    ("bradycardia_bpm", "heart_rate_low_bpm", "heart_rate_high_bpm", "tachycardia_bpm"),
    ("systolic_severe_low_mmhg", "systolic_low_mmhg", "systolic_high_mmhg", "systolic_severe_high_mmhg"),
    ("diastolic_high_mmhg", "diastolic_severe_high_mmhg"),
    ("spo2_severe_percent", "spo2_low_percent"),
)


class Limits(Settings, frozen=True, kw_only=True):
    """Past a `low` or `high` limit the level is average; past the outer one it is high.

    The low pressures and SpO2's low limit follow NEWS2's 2- and 3-point bands, and the high pressures are
    ACC/AHA's stage 2 and severe bands. A limit that may be None is a plain threshold once it is set, and
    until then leaves it to rules that also weigh time and rhythm.
    """

    bradycardia_bpm: Bpm | None = None
    heart_rate_low_bpm: Bpm = 45
    heart_rate_high_bpm: Bpm = 120
    tachycardia_bpm: Bpm | None = None
    ectopy_percent: Annotated[float, Meta(gt=0, le=100)] = 10

    systolic_severe_low_mmhg: Mmhg = 90
    systolic_low_mmhg: Mmhg = 100
    systolic_high_mmhg: Mmhg = 140
    systolic_severe_high_mmhg: Mmhg = 180
    diastolic_high_mmhg: Mmhg = 90
    diastolic_severe_high_mmhg: Mmhg = 120
    pressure_expiry_s: Annotated[float, Meta(ge=60, le=7 * 86_400)] = 3600

    spo2_severe_percent: Saturation | None = None
    spo2_low_percent: Saturation = 94
    spo2_hold_s: Annotated[float, Meta(ge=1, le=60)] = 10
    spo2_expiry_s: Annotated[float, Meta(ge=5, le=600)] = 30

    presence_range_m: Annotated[float, Meta(ge=0.1, le=4)] = 2
    moving_m_per_s: Annotated[float, Meta(gt=0, le=2)] = 0.05

    def __post_init__(self) -> None:
        values = self.as_numbers()
        for names in _ASCENDING:
            for lower, upper in pairwise(names):
                if values[lower] > values[upper]:
                    raise ValueError(
                        f"{self._named(lower)} is above {self._named(upper)}; change one of them"
                    )

    def as_numbers(self) -> dict[str, float]:
        return WHILE_UNSET | {name: value for name, value in asdict(self).items() if value is not None}

    def _named(self, name: str) -> str:
        return f"{name} ({self.as_numbers()[name]:g}{' while unset' if getattr(self, name) is None else ''})"
