"""Background risk: the profile and measured vitals through a table model and the Framingham equation."""

import logging
from typing import NamedTuple

from msgspec.structs import asdict, replace

from pulsegate.common.errors import InputError
from pulsegate.gateway.protocol.messages import Background
from pulsegate.gateway.risk.exercise import ExerciseResult
from pulsegate.gateway.risk.framingham import framingham_10y_percent, framingham_lacks
from pulsegate.gateway.risk.profile import Profile
from pulsegate.models.bundle import Bundle
from pulsegate.models.tables.cells import name_key
from pulsegate.models.tables.scorer import TableScorer

ADULT_YEARS = 18

# UCI's columns, and the key from which each comes.
_UCI_SOURCES = {
    "age": "age_years",
    "cp": "chest_pain",
    "trestbps": "resting_systolic_mmhg",
    "chol": "total_cholesterol_mg_dl",
    "fbs": "fasting_glucose_mg_dl",
    "restecg": "resting_ecg",
    "exang": "exercise_angina",
    "thalach": "max_heart_rate_bpm",
    "oldpeak": "st_depression_mv",
    "slope": "st_slope",
}
# No chest pain has no code here. UCI's "asymptomatic" patients were sent for angiography on other grounds
# and were the illest of all, so that code would make every healthy person look ill.
_UCI_CODES = {
    "cp": {"typical_angina": 1, "atypical_angina": 2, "non_anginal": 3},
    "restecg": {"normal": 0, "st_t_abnormality": 1, "hypertrophy": 2},
    "slope": {"up": 1, "flat": 2, "down": 3},
}

log = logging.getLogger(__name__)


class Measured(NamedTuple):
    resting_systolic_mmhg: float | None = None
    exercise: ExerciseResult = ExerciseResult()


class BackgroundRisk:
    """The bundle's columns may have UCI's names, or those of the profile and the exercise result."""

    def __init__(self, bundle: Bundle | None, profile: Profile) -> None:
        self._scorer = TableScorer(bundle) if bundle else None
        self._model = f"{bundle.manifest.name} {bundle.manifest.version}" if bundle else None
        self._profile = profile
        self._latest: tuple[Measured, Background] | None = None

    def assess(self, measured: Measured) -> Background:
        """Cheap enough for every message: the answer is kept until the measurements change."""
        if self._latest is None or self._latest[0] != measured:
            self._latest = measured, self._assess(measured)
        return self._latest[1]

    def _assess(self, measured: Measured) -> Background:
        profile = self._profile
        if measured.resting_systolic_mmhg is not None:
            # A profile's range, which the equation was not fitted beyond either.
            profile = replace(
                profile, resting_systolic_mmhg=min(max(measured.resting_systolic_mmhg, 60), 260)
            )
        known = asdict(profile) | asdict(measured.exercise) | {"bmi": profile.bmi}
        probability, lacking = self._disease_probability(known, profile)
        return Background(
            disease_probability=probability,
            model=self._model,
            framingham_10y_percent=framingham_10y_percent(profile),
            missing=sorted({*lacking, *framingham_lacks(profile)}),
        )

    def _disease_probability(
        self, known: dict[str, object], profile: Profile
    ) -> tuple[float | None, list[str]]:
        if self._scorer is None:
            return None, []
        keys = {name_key(key): key for key in known} | _UCI_SOURCES
        sources = {column: keys.get(name_key(column), column) for column in self._scorer.columns}
        lacking = [key for key in sources.values() if known.get(key) is None]
        has_basics = {"age_years", "sex"} <= set(sources.values()) - set(lacking)
        if not has_basics or (profile.age_years or 0) < ADULT_YEARS:
            return None, lacking
        row = {column: _coded(name_key(column), known.get(key)) for column, key in sources.items()}
        try:
            score = self._scorer.score_row(row)
        except InputError:  # Its message would put the profile in the log.
            log.error("the background model codes a column otherwise than UCI does, and is not used")
            return None, lacking
        return round(1 - score.probabilities[self._scorer.labels[0]], 3), lacking


def _coded(column: str, value: object) -> object:
    if column in _UCI_CODES:
        return _UCI_CODES[column].get(str(value))
    if column == "fbs" and isinstance(value, int | float):
        return value > 120
    if column == "oldpeak" and isinstance(value, int | float):
        return value * 10  # Millimetres on ECG paper.
    return value
