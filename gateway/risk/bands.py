"""Published bands: NEWS2 (Royal College of Physicians 2017) and ACC/AHA 2017. Both are in whole numbers."""

from bisect import bisect_left

# The highest value of each band but the last, and each band's points.
_NEWS2 = {
    "heart_rate_bpm": ((40, 50, 90, 110, 130), (3, 1, 0, 1, 2, 3)),
    "systolic_mmhg": ((90, 100, 110, 219), (3, 2, 1, 0, 3)),
    "breathing_rate_per_min": ((8, 11, 20, 24), (3, 1, 0, 2, 3)),
    "spo2_percent": ((91, 93, 95), (3, 2, 1, 0)),
}


def news2_at_least(**vitals: float | None) -> int | None:
    """The points of the vitals given: a lower bound, as temperature and alertness are never measured."""
    points = []
    for name, value in vitals.items():
        if value is not None:
            tops, band_points = _NEWS2[name]
            points.append(band_points[bisect_left(tops, round(value))])
    return sum(points) if points else None


def pressure_category(systolic_mmhg: float, diastolic_mmhg: float) -> str:
    """The ACC/AHA category, or `low` where that would call a systolic pressure of 90 or less normal."""
    systolic, diastolic = round(systolic_mmhg), round(diastolic_mmhg)
    if systolic > 180 or diastolic > 120:
        return "severe"
    if systolic >= 140 or diastolic >= 90:
        return "stage_2"
    if systolic >= 130 or diastolic >= 80:
        return "stage_1"
    if systolic >= 120:
        return "elevated"
    return "normal" if systolic > 90 else "low"
