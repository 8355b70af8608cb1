import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pulsegate.models.signal.conditioning import DELAY_S, Conditioner, Preprocessing


def tone(hertz, rate_hz):
    samples = np.sin(2 * np.pi * hertz * np.arange(round(8 * rate_hz)) / rate_hz)
    return Conditioner(rate_hz, Preprocessing()).push(samples, np.zeros(len(samples), np.uint8))


@given(st.floats(50, 2000))
def test_a_tone_keeps_its_height_and_its_time_at_any_rate(rate_hz):
    signal = tone(10, rate_hz).signal
    expected = np.sin(2 * np.pi * 10 * (np.arange(len(signal)) / 100 - DELAY_S))
    assert signal[200:] == pytest.approx(expected[200:], abs=0.06)


@pytest.mark.parametrize("hertz", [50, 60])
@pytest.mark.parametrize("rate_hz", [130, 250, 512.5])
def test_mains_hum_is_removed_and_measured(hertz, rate_hz):
    conditioned = tone(hertz, rate_hz)
    assert np.abs(conditioned.signal[200:]).max() < 0.002
    assert conditioned.blocks.hum[5:] == pytest.approx(2, rel=0.02)
