"""Sums up a whole recording in constant memory."""

import numpy as np

from pulsegate.gateway.monitor.ecg_channel import Window
from pulsegate.gateway.monitor.events import Episode
from pulsegate.gateway.protocol.messages import Level
from pulsegate.gateway.protocol.reasons import AF
from pulsegate.gateway.risk.thresholds import IRREGULAR_FROM
from pulsegate.models.ecg.window import WINDOW_S
from pulsegate.models.ecg.window_model import RHYTHMS, Rhythm

STRIP_S = 90.0
"""Up to this length the window model's word stands. Past it, any AF episode makes the rhythm AF."""
ENOUGH_PULSE_S = 120.0
"""Movement can pass for a pulse for seconds on end, which must not speak for a whole recording."""


class Tally:
    def __init__(self, has_ecg: bool) -> None:
        self._has_ecg = has_ecg
        self._beats = self._pulses = self._jumps = 0
        self._beats_s = self._pulses_s = 0.0
        self._rhythms = np.zeros(len(RHYTHMS))
        self._had_af = self._was_high = False

    def add_ecg_interval(self, interval_s: float) -> None:
        self._beats += 1
        self._beats_s += interval_s

    def add_pulse_interval(self, interval_s: float, is_jump: bool) -> None:
        self._pulses += 1
        self._pulses_s += interval_s
        self._jumps += is_jump

    def add_window(self, window: Window, is_last: bool) -> None:
        """A window counts by how much of it could be read, so that a lost signal dilutes nothing."""
        if window.rhythms and (is_last or window.values["span_s"] >= WINDOW_S):
            self._rhythms += np.multiply(window.rhythms, window.values["read_s"] ** 2 + 0.01)

    def add_episode(self, episode: Episode) -> None:
        self._had_af |= episode.kind == AF
        self._was_high |= episode.level == Level.HIGH

    def heart_rate_bpm(self, duration_s: float) -> float | None:
        return _rate_bpm(self._beats, self._beats_s, duration_s) or _rate_bpm(
            self._pulses, self._pulses_s, duration_s, ENOUGH_PULSE_S
        )

    def rhythm(self, duration_s: float) -> Rhythm:
        word: Rhythm = "unusable"
        if _rate_bpm(self._beats, self._beats_s, duration_s) and self._rhythms.any():
            word = RHYTHMS[int(self._rhythms.argmax())]
        elif not self._has_ecg and self.heart_rate_bpm(duration_s):
            # A pulse proves no AF.
            word = "other" if self._jumps >= IRREGULAR_FROM * self._pulses else "normal"
        if self._had_af and duration_s > STRIP_S:
            return "af"
        return "other" if self._was_high and word != "af" else word


def _rate_bpm(count: int, total_s: float, duration_s: float, enough_s: float = 6.0) -> float | None:
    """A few chance intervals in a long noise give no rate."""
    return (
        round(60 * count / total_s, 1) if count >= 2 and total_s >= min(0.15 * duration_s, enough_s) else None
    )
