"""`pulsegate.Stream`."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pulsegate.analysis.api import SAMPLES_NAME
from pulsegate.analysis.arrays import Rates, Signal, as_samples, by_kind
from pulsegate.analysis.collector import Collector
from pulsegate.analysis.explore import Result
from pulsegate.analysis.result import EpisodeSpan
from pulsegate.analysis.run import models_in, refuse_if_too_short, settings_in
from pulsegate.analysis.series import Series
from pulsegate.common.errors import InputError
from pulsegate.gateway.monitor import Event, Monitor
from pulsegate.gateway.protocol.messages import Alarm, Label, Risk, Vitals
from pulsegate.recordings import Recording
from pulsegate.sensors.chunks import SignalKind, Waveform


class FoundBeat(NamedTuple):
    time_s: float
    label: str


@dataclass(frozen=True)
class News:
    """What one push brought. It is false when that is nothing.

    Attributes
    ----------
    beats : list of (time_s, label)
        They come about 2 s after they happened.
    alarms : list of Alarm
        Each that was raised or cleared, with its `kind`, `state`, `level` and `reason`.
    episodes : list of EpisodeSpan
        Those that have ended, with `kind`, `start_s` and `end_s`. Their rates come with `Stream.finish`.
    risk : list of Risk
        The level with its `label` and `reasons`, at each change and every 10 s.
    vitals : list of Vitals
        The heart rate and the other vitals, every 10 s.

    Examples
    --------
    >>> for alarm in stream.push(chunk).alarms:
    ...     print(alarm.reason, alarm.state)
    """

    beats: list[FoundBeat]
    alarms: list[Alarm]
    episodes: list[EpisodeSpan]
    risk: list[Risk]
    vitals: list[Vitals]

    def __bool__(self) -> bool:
        return bool(self.beats or self.alarms or self.episodes or self.risk or self.vitals)


class Stream:
    """Analyse samples as they arrive. The size of the chunks changes no result.

    Parameters
    ----------
    rate_hz : float or dict
        Samples a second. A dict such as ``{"ecg": 250, "ppg": 100}`` opens several signals.
    kind : {"ecg", "ppg", "cuff"}, optional
        What a single signal is; an ECG by default.
    unit, recorded_at, config, models : optional
        As for `analyze`.
    keep_samples : bool
        Keep the samples, at 4 bytes each, so that the result can draw them.

    Attributes
    ----------
    level : {"low", "average", "high", "unknown"}
        The level now. With no samples pushed, time stands still, so push NaN for those that are lost.

    Examples
    --------
    >>> stream = pulsegate.Stream(rate_hz=250)
    >>> for chunk in chunks:
    ...     news = stream.push(chunk)
    ...     print(stream.level, news.beats)
    >>> result = stream.finish()
    """

    def __init__(
        self,
        rate_hz: Rates,
        *,
        kind: SignalKind | None = None,
        unit: str | None = None,
        recorded_at: datetime | None = None,
        config: str | Path | None = None,
        models: str | Path | None = None,
        keep_samples: bool = True,
    ) -> None:
        self._signals = {
            each: Signal.checked(each, own, unit) for each, own in by_kind(rate_hz, kind).items()
        }
        self._counts = dict.fromkeys(self._signals, 0)
        self._kept = {each: bytearray() for each in self._signals} if keep_samples else None
        self._models, self._recorded_at = models_in(Path(models) if models else None), recorded_at
        self._monitor = Monitor(
            frozenset(self._signals), self._models, settings_in(Path(config)) if config else None
        )
        self._collector = Collector()
        self._collector.begin(0.0)
        self._length_s = 0.0
        self._result: Result | None = None
        self._has_ended = False
        self.level: Label = "unknown"

    def push(self, chunk: Any) -> News:
        """Take the next samples, and return what is new.

        Parameters
        ----------
        chunk : number, array-like or dict
            Any number of samples; NaN is a gap. With several signals, a dict or DataFrame of some or all.
            The analysis waits for the one that is furthest behind.
        """
        if self._has_ended:
            raise InputError("this stream has finished. Make a new one.")
        is_named = isinstance(chunk, Mapping) or len(getattr(chunk, "columns", ())) > 1
        given = by_kind(chunk, None) if is_named else dict.fromkeys(self._signals, chunk)
        if given.keys() - self._signals.keys() or (len(given) > 1 and not is_named):
            raise InputError(f"push a dict of the signals that this stream has: {', '.join(self._signals)}.")
        events: list[Event] = []
        for kind, samples in [(kind, as_samples(values)) for kind, values in given.items()]:
            signal = self._signals[kind]
            start_s = self._counts[kind] / signal.rate_hz
            events += self._monitor.push(
                Waveform(kind, start_s, signal.rate_hz, samples, None, signal.mv_per_unit)
            )
            self._counts[kind] += len(samples)
            self._length_s = max(self._length_s, self._counts[kind] / signal.rate_hz)
            if self._kept:
                self._kept[kind] += samples.tobytes()
        return self._news(events)

    def finish(self) -> Result:
        """End the signal, and return what `analyze` gives for all of it. Calling it again gives the same."""
        if not self._has_ended:
            if not self._length_s:
                raise InputError("no samples were pushed.")
            self._has_ended = True
            self._news(self._monitor.finish())
            self._collector.end(self._length_s, next(iter(self._signals)), self._monitor.summary())
        if not self._result:
            kept = self._kept or {kind: bytearray(4) for kind in self._signals}
            tracks = [
                signal.track(np.frombuffer(kept[kind] or bytes(4), np.float32))
                for kind, signal in self._signals.items()
            ]
            series = Series.of(Recording(tracks=tracks, started=self._recorded_at))
            analysis = self._collector.analysis(series, SAMPLES_NAME, self._models)
            refuse_if_too_short(analysis)
            self._result = Result(analysis, partial(nullcontext, series if self._kept else None))
        return self._result

    def _news(self, events: list[Event]) -> News:
        beats, episodes = self._collector.beats, self._collector.episodes
        first_beat, first_episode = len(beats.time_s), len(episodes)
        self._collector.add(events, self._length_s)
        bodies = [event.body for event in events]
        news = News(
            beats=list(map(FoundBeat, beats.time_s[first_beat:], beats.label[first_beat:])),
            alarms=[body for body in bodies if isinstance(body, Alarm)],
            episodes=episodes[first_episode:],
            risk=[body for body in bodies if isinstance(body, Risk)],
            vitals=[body for body in bodies if isinstance(body, Vitals)],
        )
        self.level = news.risk[-1].label if news.risk else self.level
        return news
