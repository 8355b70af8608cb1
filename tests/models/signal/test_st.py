import numpy as np
import pytest

from benchmarks.st import errors_mv
from pulsegate.models.signal.st import measure, measure_ad8232
from pulsegate.simulators.ad8232 import through_ad8232
from pulsegate.simulators.patient import VirtualPatient
from pulsegate.simulators.scenarios import Phase


def take(rate_bpm=72, **traits):
    return VirtualPatient(Phase(rate_bpm=rate_bpm), 3, **traits).take(20)


@pytest.mark.parametrize("rate_bpm", [50, 72, 150])
@pytest.mark.parametrize("st_mv", [-0.2, 0, 0.2])
def test_the_correction_restores_the_level_at_the_skin(rate_bpm, st_mv):
    patient = take(rate_bpm, st_mv=st_mv)
    truth = measure(patient.ecg_mv, 250, patient.beat_times_s)
    seen = measure_ad8232(through_ad8232(patient.ecg_mv, 250), 250, patient.beat_times_s)
    assert seen.level_mv == pytest.approx(truth.level_mv, abs=0.03)


def test_the_level_follows_a_true_depression():
    level, depressed = (measure(one.ecg_mv, 250, one.beat_times_s) for one in (take(), take(st_mv=-0.2)))
    assert depressed.level_mv - level.level_mv == pytest.approx(-0.2, abs=0.06)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda mv: -mv,
        lambda mv: 3 * mv,
        lambda mv: mv / 2 + np.random.default_rng(0).normal(0, 0.1, 250).repeat(20),
    ],
    ids=["swapped electrodes", "clipped", "noisy"],
)
def test_an_unreliable_trace_gives_no_reading(spoil):
    patient = take()
    assert measure_ad8232(through_ad8232(spoil(patient.ecg_mv), 250), 250, patient.beat_times_s) is None


def test_real_ecg_through_the_board_needs_the_correction(data_dir):
    errors = list(errors_mv(str(data_dir / "mitdb" / "122"), 0.5))
    corrected, uncorrected = (
        [mv for name, mv in errors if name == key] for key in ("corrected", "uncorrected")
    )
    assert np.nanmax(corrected) < 0.05 < np.nanmax(uncorrected)
