"""Hands each beat and episode on in the next vitals, so that a receiver can sum them up."""

from typing import Literal

from pulsegate.gateway.monitor.events import Beat, Episode, Event
from pulsegate.gateway.protocol.messages import HeartLog, LoggedEpisode
from pulsegate.gateway.protocol.reasons import about


class Logbook:
    def __init__(self, signal: Literal["ecg", "ppg"]) -> None:
        self._signal = signal
        self._events: list[Event] = []
        self._reached_s = 0.0

    def add(self, events: list[Event]) -> None:
        self._events += events

    def take(self, now_s: float, reached_s: float, still_open: list[Episode]) -> HeartLog:
        """All since the last one. Open episodes are said each time, as the power may go before they end."""

        def offset_s(time_s: float) -> float:
            return round(round(float(time_s), 3) - round(now_s, 3), 3)

        events, self._events = self._events, []
        start_s, self._reached_s = self._reached_s, reached_s
        beats = [(time_s, body.label) for time_s, body in events if isinstance(body, Beat)]
        episodes = [body for _, body in events if isinstance(body, Episode)] + still_open
        return HeartLog(
            signal=self._signal,
            start_offset_s=offset_s(start_s),
            end_offset_s=offset_s(reached_s),
            beat_offsets_s=[offset_s(time_s) for time_s, _ in beats],
            beat_labels="".join(label for _, label in beats),
            episodes=[
                LoggedEpisode(
                    one.kind, offset_s(one.start_s), offset_s(reached_s if one.end_s is None else one.end_s)
                )
                for one in episodes
                if about(one.kind).is_listed
            ],
        )
