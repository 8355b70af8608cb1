"""Heart rate variability, with the measures and bands of the 1996 Task Force (Circulation 93: 1043)."""

import numpy as np

from pulsegate.analysis.result import Hrv
from pulsegate.common.arrays import Floats
from pulsegate.models.signal.rows import steps
from pulsegate.models.signal.sinus import sinus_only

FEWEST_STEPS = 10
LEAST_SHARE = 0.2
"""Of the intervals, unless they fill a segment. Stray normal beats amid AF or noise are no sinus rhythm."""
SEGMENT_S, SHORTEST_SEGMENT_S = 300.0, 120.0
SEGMENT_SINUS_SHARE = 0.8
LF_HZ, HF_HZ = (0.04, 0.15), (0.15, 0.4)


class Variability:
    def __init__(self, times_s: Floats, normal_s: Floats) -> None:
        """`normal_s` is the interval before each beat, or NaN unless both of its beats are normal."""
        self._times_s, self._sinus_ms = times_s, 1000 * sinus_only(normal_s)
        self._segments = np.array(self._measure_segments()).reshape(-1, 4)

    def between(self, start_s: float, end_s: float) -> Hrv | None:
        all_ms = self._sinus_ms[slice(*self._times_s.searchsorted([start_s, end_s]))]
        sinus_ms, steps_ms = (values[~np.isnan(values)] for values in (all_ms, steps(all_ms)))
        is_stray = len(sinus_ms) < LEAST_SHARE * len(all_ms) and sinus_ms.sum() < 1000 * SEGMENT_S
        if len(steps_ms) < FEWEST_STEPS or is_stray:
            return None
        middles_s = self._segments[:, 0]
        _, means_ms, lf_ms2, hf_ms2 = self._segments[(middles_s >= start_s) & (middles_s < end_s)].T
        return Hrv(
            sdnn_ms=round(float(sinus_ms.std()), 1),
            rmssd_ms=round(float(np.sqrt(np.mean(steps_ms**2))), 1),
            pnn50_percent=round(100 * float(np.mean(np.abs(steps_ms) > 50.5)), 1),  # Times are whole ms.
            mean_nn_ms=round(float(sinus_ms.mean()), 1),
            intervals=len(sinus_ms),
            sdann_ms=round(float(means_ms.std()), 1) if len(means_ms) > 2 else None,
            lf_ms2=round(float(lf_ms2.mean()), 1) if len(means_ms) else None,
            hf_ms2=round(float(hf_ms2.mean()), 1) if len(means_ms) else None,
            lf_hf=round(float(lf_ms2.sum() / hf_ms2.sum()), 2) if hf_ms2.sum() > 0.05 else None,
        )

    def _measure_segments(self) -> list[tuple[float, ...]]:
        """The middle, mean interval and powers of each stretch of about 5 minutes that is mostly sinus."""
        span_s = float(np.ptp(self._times_s)) if len(self._times_s) else 0.0
        if span_s < SHORTEST_SEGMENT_S:
            return []
        edges_s = self._times_s[0] + np.linspace(0, span_s, max(round(span_s / SEGMENT_S), 1) + 1)
        places, length_s = np.searchsorted(self._times_s, edges_s), edges_s[1] - edges_s[0]
        segments = []
        for start_s, first, stop in zip(edges_s, places, places[1:], strict=False):
            times_s, sinus_ms = self._times_s[first:stop] - start_s, self._sinus_ms[first:stop]
            if np.nansum(sinus_ms) >= 1000 * SEGMENT_SINUS_SHARE * length_s:
                powers_ms2 = _band_powers_ms2(times_s, sinus_ms, length_s)
                segments.append((start_s + length_s / 2, float(np.nanmean(sinus_ms)), *powers_ms2))
        return segments


def _band_powers_ms2(times_s: Floats, sinus_ms: Floats, length_s: float) -> list[float]:
    """A Hann periodogram at the beats' own times. Resampling them first would damp the high band."""
    known = ~np.isnan(sinus_ms)
    sway_ms = np.interp(times_s, times_s[known], sinus_ms[known])
    sway_ms -= np.polyval(np.polyfit(times_s, sway_ms, 1), times_s)
    taper = np.sin(np.pi * times_s / length_s) ** 2
    shares = np.minimum(np.gradient(times_s), 2 * np.median(np.diff(times_s))) / length_s
    frequencies_hz = np.arange(np.ceil(LF_HZ[0] * length_s), HF_HZ[1] * length_s) / length_s
    angles = np.outer(2 * np.pi * frequencies_hz, times_s).astype(np.float32)
    weighted = (sway_ms * taper * shares).astype(np.float32)
    powers_ms2 = (
        2 * ((np.cos(angles) @ weighted) ** 2 + (np.sin(angles) @ weighted) ** 2) / (taper**2 @ shares)
    )
    is_low = frequencies_hz < LF_HZ[1]
    return [float(powers_ms2[is_low].sum()), float(powers_ms2[~is_low].sum())]
