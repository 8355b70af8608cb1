import pytest
from msgspec.structs import replace

from pulsegate.gateway.monitor import load_models
from pulsegate.gateway.risk import ExerciseResult, Profile
from pulsegate.gateway.risk.framingham import framingham_10y_percent
from tests.support.background import background_of

ANSWERS = {"treated_hypertension": False, "diabetes": False}
WOMAN = Profile(age_years=61, sex="female", smoker=True, resting_systolic_mmhg=124, **ANSWERS)
MAN = Profile(age_years=55, sex="male", smoker=False, resting_systolic_mmhg=140, **ANSWERS)
BMI_30 = replace(MAN, height_cm=200, weight_kg=120)


@pytest.fixture(scope="module")
def assess():
    models = load_models().diseases
    return lambda profile, **measured: background_of(models, profile, **measured)


@pytest.mark.parametrize(
    ("profile", "percent"),
    [
        (replace(WOMAN, total_cholesterol_mg_dl=180, hdl_cholesterol_mg_dl=47), 10.48),
        (replace(WOMAN, height_cm=200, weight_kg=108), 13.86),
        (replace(BMI_30, total_cholesterol_mg_dl=213, hdl_cholesterol_mg_dl=50), 13.53),
        (BMI_30, 16.75),
        (replace(BMI_30, age_years=29), None),
        (replace(BMI_30, age_years=75), None),
        (replace(BMI_30, known_cardiovascular_disease=True), None),
        (replace(BMI_30, smoker=None), None),
        (MAN, None),
    ],
)
def test_framingham_worked_examples_and_range(profile, percent):
    assert framingham_10y_percent(profile) == percent


def test_a_value_in_mmol_is_refused_with_the_factor():
    with pytest.raises(ValueError, match=r"mmol/L by 38\.67"):
        Profile(total_cholesterol_mg_dl=5.2)


def test_an_empty_profile_gives_no_number_and_lists_what_it_lacks(assess):
    background = assess(Profile())
    assert (background.disease_probability, background.framingham_10y_percent) == (None, None)
    assert {"age_years", "sex", "smoker", "max_heart_rate_bpm"} <= set(background.missing)


def test_a_measured_pressure_replaces_the_profiles(assess):
    assert assess(BMI_30, resting_systolic_mmhg=170).framingham_10y_percent > 16.75


def test_no_chest_pain_does_not_make_a_young_person_look_ill(assess):
    background = assess(Profile(age_years=25, sex="female", chest_pain="none"))
    assert background.disease_probability < 0.2
    assert "chest_pain" not in background.missing


@pytest.mark.parametrize("pain", ["typical_angina", "atypical_angina", "non_anginal"])
@pytest.mark.parametrize(("age_years", "sex"), [(25, "female"), (62, "male")])
def test_naming_a_chest_pain_never_lowers_the_probability(assess, pain, age_years, sex):
    without, named = (
        assess(Profile(age_years=age_years, sex=sex, chest_pain=answer)).disease_probability
        for answer in ("none", pain)
    )
    assert named >= without


def test_an_exercise_test_moves_the_probability_both_ways(assess):
    good = ExerciseResult(max_heart_rate_bpm=175, st_depression_mv=0, st_slope="up")
    poor = ExerciseResult(max_heart_rate_bpm=110, st_depression_mv=0.25, st_slope="flat")
    unknown = assess(MAN).disease_probability
    assert assess(MAN, exercise=good).disease_probability < unknown - 0.15
    assert assess(MAN, exercise=poor).disease_probability > unknown + 0.15
    assert "st_slope" not in assess(MAN, exercise=good).missing


def test_framingham_goes_on_without_a_model():
    background = background_of((), BMI_30)
    assert (background.framingham_10y_percent, background.model, background.missing) == (16.75, None, [])
