"""Ten-year risk of cardiovascular disease (D'Agostino et al. 2008, Circulation 117:743)."""

from math import exp, log
from typing import NamedTuple

from pulsegate.gateway.risk.profile import Profile

YOUNGEST_YEARS, OLDEST_YEARS = 30, 74


class _Equation(NamedTuple):
    age: float
    body: tuple[float, ...]
    """Total and HDL cholesterol, or the body mass index."""
    systolic_untreated: float
    systolic_treated: float
    smoker: float
    diabetes: float
    mean: float
    survival: float


_WITH_LIPIDS = {
    "female": _Equation(2.32888, (1.20904, -0.70833), 2.76157, 2.82263, 0.52873, 0.69154, 26.1931, 0.95012),
    "male": _Equation(3.06117, (1.12370, -0.93263), 1.93303, 1.99881, 0.65451, 0.57367, 23.9802, 0.88936),
}
_WITH_BMI = {
    "female": _Equation(2.72107, (0.51125,), 2.81291, 2.88267, 0.61868, 0.77763, 26.0145, 0.94833),
    "male": _Equation(3.11296, (0.79277,), 1.85508, 1.92672, 0.70953, 0.53160, 23.9388, 0.88431),
}


def framingham_10y_percent(profile: Profile) -> float | None:
    """None where an input is missing, outside ages 30 to 74, or after a first event."""
    age, systolic = profile.age_years, profile.resting_systolic_mmhg
    if age is None or systolic is None or profile.sex is None or framingham_lacks(profile):
        return None
    if profile.known_cardiovascular_disease or not YOUNGEST_YEARS <= age < OLDEST_YEARS + 1:
        return None
    body = _body(profile)
    equation = (_WITH_LIPIDS if len(body) == 2 else _WITH_BMI)[profile.sex]
    total = (
        equation.age * log(age)
        + sum(weight * log(value) for weight, value in zip(equation.body, body, strict=True))
        + (equation.systolic_treated if profile.treated_hypertension else equation.systolic_untreated)
        * log(systolic)
        + equation.smoker * bool(profile.smoker)
        + equation.diabetes * bool(profile.diabetes)
    )
    return round(100 * (1 - float(equation.survival ** exp(total - equation.mean))), 2)


def framingham_lacks(profile: Profile) -> list[str]:
    """The keys that the equation still needs. An unanswered question is never taken as a no."""
    needed = ["age_years", "sex", "resting_systolic_mmhg", "treated_hypertension", "smoker", "diabetes"]
    if not _body(profile):
        needed += ["total_cholesterol_mg_dl", "hdl_cholesterol_mg_dl", "height_cm", "weight_kg"]
    return [name for name in needed if getattr(profile, name) is None]


def _body(profile: Profile) -> tuple[float, ...]:
    if profile.total_cholesterol_mg_dl and profile.hdl_cholesterol_mg_dl:
        return profile.total_cholesterol_mg_dl, profile.hdl_cholesterol_mg_dl
    return (profile.bmi,) if profile.bmi else ()
