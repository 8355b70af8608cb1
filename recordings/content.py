"""Telling an ECG from a pulse wave by its shape, for signals that have no telling name."""

import numpy as np

from pulsegate.common.arrays import Floats
from pulsegate.recordings.limits import MIN_RATE_HZ
from pulsegate.sensors.chunks import SignalKind

_WINDOW_S = 6.0
_MOST_WINDOWS = 20
_QRS_REACH_S = 0.07
_EDGE_SHARE = 0.65


def recognise(samples: Floats, rate_hz: float) -> SignalKind | None:
    """None where the shape is not clear. A slow ventricular rhythm may come out as "ppg"."""
    size = min(round(_WINDOW_S * rate_hz), len(samples))
    if rate_hz < MIN_RATE_HZ["ppg"] or size < 3 * rate_hz:
        return None
    starts = np.unique(
        np.linspace(0, len(samples) - size, min(len(samples) // size, _MOST_WINDOWS)).astype(int)
    )
    verdicts = [_recognise_window(samples[start : start + size], rate_hz) for start in starts]
    ecg, ppg = verdicts.count("ecg"), verdicts.count("ppg")
    # Ventricular rhythms look like a pulse wave, so a little ECG outweighs much pulse.
    if ecg >= max(0.25 * len(verdicts), min(len(verdicts), 2)):
        return "ecg"
    return "ppg" if ppg >= 0.3 * len(verdicts) and ppg > 5 * ecg else None


def _recognise_window(samples: Floats, rate_hz: float) -> SignalKind | None:
    if len(np.unique(samples)) < 8:
        return None
    mirrored = np.concatenate([samples, samples[::-1]]) - samples.mean()
    spectrum = np.fft.rfft(mirrored / np.abs(mirrored).max())
    hz = np.fft.rfftfreq(len(mirrored), 1 / rate_hz) + 1e-9

    def band(low_hz: float, high_hz: float) -> Floats:
        gain = 1 / (1 + (low_hz / hz) ** 6) / (1 + (hz / high_hz) ** 8)
        return np.fft.irfft(spectrum * gain)[: len(samples)]

    slow, sharp = band(0.6, 5), band(9, 30)
    sharpness = sharp.std() / slow.std()
    if sharpness > 0.15 and _has_spikes(samples, sharp, rate_hz):
        return "ecg"
    return "ppg" if sharpness < 0.08 and _repeats_slowly(slow, rate_hz) else None


def _has_spikes(samples: Floats, sharp: Floats, rate_hz: float) -> bool:
    """Whether most spans of 1.5 s hold something far taller than the rest, as QRS complexes are.

    A QRS complex comes back to where it began. The edge of a ramp or of a square wave does not.
    """
    span, reach = round(1.5 * rate_hz), max(round(_QRS_REACH_S * rate_hz), 1)
    spans = np.abs(sharp[: len(sharp) // span * span]).reshape(-1, span)
    peaks = spans.argmax(axis=1) + span * np.arange(len(spans))
    around = samples[np.clip(peaks[:, None] + np.arange(-reach, reach + 1), 0, len(samples) - 1)]
    is_edge = np.abs(around[:, -1] - around[:, 0]) > _EDGE_SHARE * np.ptp(around, axis=1)
    return bool(np.median(spans.max(axis=1)) > 7 * np.median(np.abs(sharp)) and is_edge.mean() <= 0.5)


def _repeats_slowly(slow: Floats, rate_hz: float) -> bool:
    """Whether the wave first repeats itself at 33 to 135 a minute; anything faster might be VT."""
    slope = np.diff(slow)
    likeness = np.fft.irfft(np.abs(np.fft.rfft(slope, 2 * len(slope))) ** 2)[: round(1.8 * rate_hz)]
    likeness /= likeness[0]
    peaks = 1 + np.flatnonzero((likeness[1:-1] > likeness[:-2]) & (likeness[1:-1] >= likeness[2:]))
    strong = peaks[likeness[peaks] > 0.45]
    return len(strong) > 0 and strong[0] / rate_hz > 60 / 135
