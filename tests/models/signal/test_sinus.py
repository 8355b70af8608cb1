import numpy as np

from pulsegate.models.signal import sinus


def test_judging_a_long_series_in_parts_changes_no_verdict(monkeypatch):
    rng = np.random.default_rng(0)
    unevenness = np.repeat(rng.uniform(0, 0.15, 400), 15)
    intervals_s = np.where(rng.random(6000) < 0.1, np.nan, rng.normal(0.8, unevenness))
    whole = sinus.sinus_only(intervals_s)
    monkeypatch.setattr(sinus, "JUDGED_AT_ONCE", sinus.STEP_STRIDE)
    np.testing.assert_array_equal(sinus.sinus_only(intervals_s), whole)
    assert np.isnan(intervals_s).mean() + 0.05 < np.isnan(whole).mean() < 0.8
