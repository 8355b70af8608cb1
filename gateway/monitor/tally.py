"""Sums up a whole recording in constant memory."""

from collections import Counter

import numpy as np

from pulsegate.gateway.monitor.ecg_channel import Window
from pulsegate.gateway.monitor.events import Episode
from pulsegate.gateway.protocol import reasons
from pulsegate.models.ecg.window import WINDOW_S
from pulsegate.models.ecg.window_model import RHYTHMS, Rhythm

STRIP_S = 90.0
"""Up to this length the window model's word stands. Past it, episodes count too."""
AF_SHARE = 0.1


class Tally:
    def __init__(self) -> None:
        self._interval_counts, self._interval_sums_s = [0, 0], [0.0, 0.0]
        self._rhythms = np.zeros(len(RHYTHMS))
        self._episodes_s: Counter[str] = Counter()

    def add_interval(self, interval_s: float, from_ecg: bool) -> None:
        self._interval_counts[from_ecg] += 1
        self._interval_sums_s[from_ecg] += interval_s

    def add_window(self, window: Window, is_last: bool) -> None:
        if window.rhythms and (is_last or window.values["span_s"] >= WINDOW_S):
            self._rhythms += window.rhythms

    def add_episode(self, episode: Episode, time_s: float) -> None:
        self._episodes_s[episode.kind] += int((episode.end_s or time_s) - episode.start_s) + 1

    def heart_rate_bpm(self, duration_s: float) -> float | None:
        """From the ECG, or else the pulse. A few chance intervals in a long noise give no rate."""
        for from_ecg in (True, False):
            count, total_s = self._interval_counts[from_ecg], self._interval_sums_s[from_ecg]
            if count >= 2 and total_s >= min(0.15 * duration_s, 6.0):
                return round(60 * count / total_s, 1)
        return None

    def rhythm(self, duration_s: float) -> Rhythm:
        alarming = not self._episodes_s.keys().isdisjoint(reasons.HIGH)
        if self.heart_rate_bpm(duration_s) is None:
            return "other" if alarming else "unusable"
        if not self._interval_counts[True] or not self._rhythms.any():
            return "other" if alarming else "unusable"  # A pulse gives a rate, but tells no rhythm.
        word = RHYTHMS[int(self._rhythms.argmax())]
        if duration_s > STRIP_S and self._episodes_s["af"] > AF_SHARE * duration_s:
            return "af"
        if word in ("normal", "unusable") and (alarming or (duration_s > STRIP_S and self._episodes_s["af"])):
            return "other"
        return word
