from dataclasses import replace

import numpy as np
import pytest

from pulsegate.gateway.monitor import load_models
from pulsegate.models.lab.ecg import corpus
from pulsegate.models.lab.ecg.material import Material
from pulsegate.models.lab.ecg.training import Recipe
from pulsegate.models.signal.conditioning import Preprocessing
from tests.support.monitoring import Watch, take


def test_no_test_record_is_trained_or_tuned_on():
    seen = corpus.MITDB_TRAINING + corpus.MITDB_PACED + corpus.MITDB_VALIDATION
    assert len({*seen, *corpus.DS2}) == len(seen) + len(corpus.DS2) == 48
    digits = corpus.STRIP_TEST_DIGITS + corpus.STRIP_VALIDATION_DIGITS + corpus.STRIP_TRAINING_DIGITS
    assert sorted(digits) == list("0123456789")


def test_the_recipe_gives_bundles_that_find_beats_also_for_another_input_rate(data_dir, tmp_path):
    intervals_s = np.random.default_rng(0).normal(0.8, [[0.03], [0.15]], (2, 2000)).clip(0.3)
    material = Material(
        [corpus.arrhythmia_track(data_dir, number) for number in (106, 209)],
        corpus.strip_tracks(data_dir, "3")[:150],
        [corpus.malignant_track(data_dir / "vfdb" / "418.hea")],
        corpus.alarm_tracks(data_dir)[-10:],
        corpus.training_noise(data_dir),
        tuple(intervals_s),
    )
    validation = replace(material, arrhythmia=[corpus.arrhythmia_track(data_dir, 118)])
    Recipe(
        material, validation, tmp_path, effort=0.006, preprocessing=Preprocessing(rate_hz=200)
    ).write_bundles(tmp_path / "models")
    patient = take()
    watch = Watch(patient.ecg_mv, models=load_models(tmp_path / "models"))
    assert len(watch.beats_s) == pytest.approx(len(patient.beat_times_s), abs=2)
