import numpy as np

from pulsegate.models.signal.breathing import breaths_per_min

TIMES_S = np.arange(0, 30, 0.75)


def rates(*waves_per_min, noise=0.3, windows=200, heart_bpm=80.0):
    random = np.random.default_rng(0)
    phases = random.uniform(0, 7, (len(waves_per_min), windows, 4, 1))
    sway = sum(
        np.sin(2 * np.pi * rate / 60 * TIMES_S + phase)
        for rate, phase in zip(waves_per_min, phases, strict=True)
    )
    measures = sway + random.normal(0, noise, (windows, 4, len(TIMES_S)))
    return breaths_per_min(np.tile(TIMES_S, (windows, 1)), measures, np.full(windows, heart_bpm))


def test_a_steady_sway_gives_its_rate():
    for true in (9, 16, 31):
        assert np.abs(rates(true) - true).max() <= 0.5


def test_noise_two_rivals_and_slow_waves_give_none():
    for found in (rates(), rates(12, 24), rates(6)):
        assert np.isnan(found).mean() > 0.99
