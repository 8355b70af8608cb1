"""Cuts the ECG around each alarm, once enough of what followed it has been analysed."""

from collections import deque

import numpy as np

from pulsegate.gateway.monitor.ecg_channel import EcgChannel
from pulsegate.gateway.monitor.events import Beat, Event
from pulsegate.gateway.protocol.messages import Alarm, Strip
from pulsegate.models.ecg.analyzer import LOOK_AHEAD_S

BEFORE_S, AFTER_S = 26.0, 4.0
STEPS_IN_RANGE = 2000


class Strips:
    def __init__(self, ecg: EcgChannel) -> None:
        self._ecg = ecg
        self._waiting: deque[tuple[str, float]] = deque()
        """The id and time of each alarm that has no strip yet."""
        self._recent: deque[Event] = deque(maxlen=240)
        """Of which the beats are marked."""

    def step(self, events: list[Event], now_s: float) -> list[Event]:
        """Take the events of one step."""
        self._recent += events
        for _, body in events:
            if type(body) is Alarm and body.state == "raised" and body.level:
                self._waiting.append((body.id, now_s))
        return self.due(now_s, ended=False) if self._waiting else []

    def due(self, now_s: float, ended: bool) -> list[Event]:
        strips = []
        while self._waiting and (ended or now_s >= self._waiting[0][1] + AFTER_S + LOOK_AHEAD_S - 1e-6):
            alarm_id, raised_s = self._waiting.popleft()
            if self._ecg.has_trace and (strip := self._cut(alarm_id, min(raised_s + AFTER_S, now_s), now_s)):
                strips.append(Event(now_s, strip))
        return strips

    def _cut(self, alarm_id: str, end_s: float, now_s: float) -> Strip | None:
        start_s, rate_hz, samples = self._ecg.trace(end_s - BEFORE_S - AFTER_S, end_s)
        known = samples[is_known := ~np.isnan(samples)]
        if not len(known):
            return None
        # Whole numbers keep the message small. The scale follows the trace, and not its odd spike.
        unit = float(f"{np.percentile(np.abs(known), 99.5) / STEPS_IN_RANGE:.1e}") or 1.0
        beats = [(event.time_s, event.body) for event in self._recent if start_s <= event.time_s < end_s]
        return Strip(
            alarm_id=alarm_id,
            start_offset_s=round(start_s - now_s, 3),
            rate_hz=rate_hz,
            samples=np.where(
                is_known, np.rint(np.nan_to_num(samples) / unit).astype(int), np.array(None)
            ).tolist(),
            mv_per_unit=self._ecg.mv_per_unit and self._ecg.mv_per_unit * unit,
            beat_times_s=[round(time_s - start_s, 3) for time_s, beat in beats if isinstance(beat, Beat)],
            beat_labels=[beat.label for _, beat in beats if isinstance(beat, Beat)],
        )
