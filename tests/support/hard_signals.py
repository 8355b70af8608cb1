"""Real sinus rhythm that turns into something which fools monitors, as a 10-bit board would log it."""

import numpy as np
import wfdb
from scipy.signal import resample_poly

from pulsegate.simulators.ad8232 import through_ad8232

RATE_HZ = 250

TURN_S, LENGTH_S = 40, 110
TIMES_S = np.arange(LENGTH_S * RATE_HZ) / RATE_HZ
AFTER = TIMES_S >= TURN_S


def real(record, from_s=30):
    """The first lead in mV, and the times of its beats."""
    signals, notes = wfdb.rdrecord(str(record)), wfdb.rdann(str(record), "atr")
    lead = signals.sig_name.index("MLII") if "MLII" in signals.sig_name else 0
    ecg = resample_poly(signals.p_signal[:, lead], RATE_HZ, signals.fs)[from_s * RATE_HZ :][: len(TIMES_S)]
    beats_s = notes.sample[np.isin(notes.symbol, list("NLRASV"))] / signals.fs - from_s
    return ecg - np.median(ecg), beats_s[(beats_s > 0.5) & (beats_s < LENGTH_S - 1)]


def logged(ecg, seed=0, noise_mv=0.006):
    return through_ad8232(ecg + np.random.default_rng(seed).normal(0, noise_mv, len(ecg)), RATE_HZ)


def standstill(ecg, beats_s, p_height=1.0, every=1):
    """The person's usual P wave goes on. With `every` at 2, every second one is still conducted."""
    at = np.rint(beats_s * RATE_HZ).astype(int)
    p_wave = np.median(ecg[at[:, None] + np.arange(-65, -15)], axis=0)
    p_wave -= np.linspace(p_wave[0], p_wave[-1], len(p_wave))
    ecg = ecg.copy()
    for row in np.flatnonzero(beats_s[:-1] > TURN_S)[::every]:
        place = ecg[at[row] - 65 : at[row + 1] - 65]
        place[:] = np.linspace(place[0], place[-1], len(place)) if every > 1 else 0
        place[: len(p_wave)] += p_height * p_wave[: len(place)]
    if every == 1:
        ecg[at[-1] - 65 :] = 0
    return ecg


def pacing(ecg, beats_s, spike_mv=2.0, rate_bpm=70, p_height=0.0):
    ecg = standstill(ecg, beats_s, p_height)
    at = np.rint(np.arange(TURN_S + 1.5, LENGTH_S - 1, 60 / rate_bpm) * RATE_HZ).astype(int)
    ecg[at] += spike_mv
    ecg[at + 1] -= 0.3 * spike_mv
    return ecg


def brushing(ecg, beats_s, share=1.0, hertz=4.5):
    """`share` is of the QRS, from peak to peak."""
    height = np.median([np.ptp(ecg[round(at * RATE_HZ) - 15 :][:30]) for at in beats_s])
    phase = 2 * np.pi * hertz * TIMES_S + 1.5 * np.sin(0.9 * TIMES_S)
    return ecg + AFTER * share * height / 2 * (np.sin(phase) + 0.3 * np.sin(2 * phase + 1))


def shrunken(ecg, beats_s, share=0.12):
    return ecg * np.where(AFTER, share, 1)


def silent(ecg, beats_s, level_mv=0.0):
    return np.where(AFTER, level_mv, ecg)
