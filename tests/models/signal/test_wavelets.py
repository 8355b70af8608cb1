import numpy as np
import pytest

from pulsegate.models.signal import wavelets

DETAILS = np.array([0.1, -0.2, 0.3, -0.4, 0.5, -0.6, 2, -4])


@pytest.mark.parametrize(
    ("hardness", "kept"),
    [
        (wavelets.SOFT, (0.428956, -2.428956)),
        (wavelets.COMPROMISE, (0.833030, -3.708258)),
        (wavelets.HARD, (2, -4)),
    ],
)
def test_the_worked_example(hardness, kept):
    sigma = wavelets.noise_level(DETAILS)
    threshold = sigma * np.sqrt(2 * np.log(16))
    assert (sigma[0], threshold[0]) == pytest.approx((0.667161, 1.571044), abs=1e-5)
    assert wavelets.shrink(DETAILS, threshold, hardness) == pytest.approx([0] * 6 + list(kept), abs=1e-5)


@pytest.mark.parametrize("gain", [1e-6, 1, 1e4])
def test_both_denoisers_remove_noise_at_any_gain(gain):
    clean = np.sin(np.arange(4000) / 15)
    noisy = gain * (clean + np.random.default_rng(0).normal(0, 0.2, 4000))
    assert np.std(wavelets.denoise(noisy) / gain - clean) < 0.08
    kept, removed, _ = wavelets.BlockDenoiser(40, 16, wavelets.COMPROMISE).push(noisy.reshape(-1, 40))
    assert np.std(kept.ravel()[16:] / gain - clean[:-16]) < 0.1
    assert (kept + removed).ravel()[16:] == pytest.approx(noisy[:-16])
