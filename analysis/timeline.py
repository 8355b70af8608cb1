"""Beats and episodes, summed up over any time. A file and a device's messages are summed up alike."""

import re
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from msgspec.structs import replace

from pulsegate.analysis.hrv import Variability
from pulsegate.analysis.result import Analysis, Beats, EpisodeSpan, Hrv, Period, Stretch, Summary
from pulsegate.analysis.spans import Span, Spans
from pulsegate.common.arrays import Floats
from pulsegate.gateway.protocol.reasons import AF, ASYSTOLE, PAUSE, SVT, UNUSABLE, VENTRICULAR_RUN, VT_VF
from pulsegate.gateway.risk.thresholds import ASYSTOLE_S, PAUSE_S, RATE_SPAN_S
from pulsegate.models.signal.sinus import sinus_only

PAUSES = (PAUSE, ASYSTOLE)
RATE_INTERVALS = 4
NOT_SINUS_MARGIN_S = 5.0
"""The ends of AF and of VT are known to about this."""
LEAST_TIMED_S, LEAST_TIMED_SHARE = 6.0, 0.15
"""A few chance intervals in a long noise give no rate."""
_AT_S = 0.05
"""An episode that starts or ends with a beat does so within this."""
_PATTERNS = {
    "s_couplets": rb"(?<!S)SS(?!S)",
    "v_couplets": rb"(?<!V)VV(?!V)",
    "s_bigeminy_s": rb"S(?:NS){2,}",
    "v_bigeminy_s": rb"V(?:NV){2,}",
    "v_trigeminy_s": rb"V(?:NNV){2,}",
}


class Timeline:
    """Beats must be in order of time. Any origin of time will do."""

    def __init__(self, beats: Beats, episodes: Sequence[EpisodeSpan], recorded: Sequence[Stretch]) -> None:
        self._end_s = max((stretch.end_s for stretch in recorded), default=0.0)
        self._by_kind: dict[str, list[Span]] = {}
        for episode in episodes:
            self._by_kind.setdefault(episode.kind, []).append(self._span_of(episode))
        self.recorded = Spans((stretch.start_s, stretch.end_s) for stretch in recorded)
        self.analysable = self.recorded.without(self.spans(UNUSABLE))
        self._ecg, self._strap = (
            self.analysable.within(Spans((one.start_s, one.end_s) for one in recorded if one.kind == kind))
            for kind in ("ecg", "intervals")
        )
        self._af = self._ecg.within(self.spans(AF))

        times_s = np.array(beats.time_s, float)
        counted = self.analysable.holds(times_s)
        self.times_s = times_s[counted]
        self.labels = np.frombuffer("".join(beats.label).encode(), "S1")[counted]
        self._is_ecg = self._ecg.holds(self.times_s)
        self.intervals_s = self._sure_intervals_s()
        """Before each beat; NaN where beats may have been missed."""

    @classmethod
    def of(cls, analysis: Analysis) -> "Timeline":
        return cls(analysis.beats, analysis.episodes, analysis.recorded)

    def spans(self, *kinds: str) -> Spans:
        return Spans(self._listed(*kinds))

    def summary(self, start_s: float = -np.inf, end_s: float = np.inf) -> Summary:
        """An episode is counted where it starts, and its time where it lies."""
        beats = self._beats_in(start_s, end_s)
        recorded_s, analysable_s = (
            self.recorded.seconds(start_s, end_s),
            self.analysable.seconds(start_s, end_s),
        )
        mean_bpm = self._mean_bpm(beats, min(LEAST_TIMED_S, LEAST_TIMED_SHARE * recorded_s))
        pauses_s = [end - start for start, end in self._starting(start_s, end_s, *PAUSES)]
        longest_s = np.fmax.reduce([np.nan, *pauses_s, _most(self.intervals_s[beats][self._is_ecg[beats]])])
        has_ecg = self._ecg.seconds(start_s, end_s) > 0
        return Summary(
            recorded_s=round(recorded_s, 1),
            analysable_s=round(analysable_s, 1),
            **_rates(mean_bpm, self.rates_bpm[beats]),
            beats=beats.stop - beats.start,
            pauses=len(pauses_s) if analysable_s else None,
            longest_pause_s=None if np.isnan(longest_s) else round(float(longest_s), 2),
            **(self._of_ecg(start_s, end_s) if has_ecg else {}),
        )

    def hrv(self, start_s: float = -np.inf, end_s: float = np.inf) -> Hrv | None:
        return self._variability.between(start_s, end_s)

    def periods(self, edges_s: Sequence[float]) -> list[Period]:
        """From each edge to the next, where anything was recorded."""
        spans = zip(pairwise(edges_s), self.recorded.seconds_between(edges_s), strict=True)
        return [
            Period(*span, self.summary(*span), self.hrv(*span)) for span, recorded_s in spans if recorded_s
        ]

    def with_rates(self, episode: EpisodeSpan) -> EpisodeSpan:
        if episode.kind in (*PAUSES, UNUSABLE):
            return episode
        start_s, end_s = self._span_of(episode)
        beats = self._beats_in(start_s - _AT_S, end_s + _AT_S)
        inner = slice(beats.start + 1, beats.stop)
        mean_bpm = self._mean_bpm(inner, (end_s - start_s) / 2)
        rates_bpm = self.rates_bpm[inner][self._rate_starts[inner] >= beats.start]
        return replace(episode, beats=beats.stop - beats.start, **_rates(mean_bpm, rates_bpm))

    @cached_property
    def rates_bpm(self) -> Floats:
        """At each beat, as in the vitals: over the last 5 s, or four intervals if that is longer."""
        places, starts = np.arange(len(self.times_s)), self._rate_starts.clip(0)
        is_doubtful = ~(self.intervals_s < ASYSTOLE_S)
        if not self._is_ecg.all():  # A pulse may be missed or doubled with no sign but its timing.
            is_doubtful |= ~self._is_ecg & np.isnan(sinus_only(self.intervals_s))
        doubts = np.cumsum(is_doubtful)
        is_whole = (self._rate_starts >= 0) & (doubts == doubts[starts])
        spans_s = np.where(is_whole, self.times_s - self.times_s[starts], np.nan)
        rates_bpm: Floats = 60 * (places - starts) / spans_s
        return rates_bpm

    @cached_property
    def _rate_starts(self) -> Any:
        by_time = np.searchsorted(self.times_s, self.times_s - RATE_SPAN_S - 1e-4) - 1
        return np.minimum(by_time, np.arange(len(self.times_s)) - RATE_INTERVALS)

    @cached_property
    def _variability(self) -> Variability:
        margin_s = NOT_SINUS_MARGIN_S
        spans = [(start_s - margin_s, end_s + margin_s) for start_s, end_s in self._listed(AF, VT_VF)]
        # A strap times its beats from an ECG, and as finely. A pulse wave does not.
        is_normal = (self.labels == b"N") | self._strap.holds(self.times_s)
        is_normal &= ~Spans(spans + self._listed(SVT)).holds(self.times_s)
        return Variability(
            self.times_s, np.where(is_normal & np.roll(is_normal, 1), self.intervals_s, np.nan)
        )

    @cached_property
    def _patterns(self) -> dict[str, Floats]:
        """The start and end of each occurrence."""
        text = np.where(np.isnan(self.intervals_s) & (self.labels == b"N"), b"Q", self.labels).tobytes()
        return {
            name: self.times_s[
                np.array([(one.start(), one.end() - 1) for one in re.finditer(pattern, text)], int).reshape(
                    -1, 2
                )
            ]
            for name, pattern in _PATTERNS.items()
        }

    def _sure_intervals_s(self) -> Floats:
        intervals_s = np.diff(self.times_s, prepend=np.nan)
        is_sure = (self.labels != b"Q") | ~self._is_ecg  # A pulse has no class.
        is_sure &= np.roll(is_sure, 1) & (intervals_s > 0)
        is_sure[1:] &= self.analysable.seconds_between(self.times_s) > intervals_s[1:] - 0.01
        # The Monitor has called it a pause if it saw the heart stand still. Otherwise noise hid the beats.
        is_sure &= (intervals_s < PAUSE_S) | self.spans(*PAUSES).holds(self.times_s - intervals_s / 2)
        return np.where(is_sure, intervals_s, np.nan)

    def _of_ecg(self, start_s: float, end_s: float) -> dict[str, Any]:
        beats = self._beats_in(start_s, end_s)
        labels, af_s = self.labels[beats][self._is_ecg[beats]], self._af.seconds(start_s, end_s)
        af_lengths_s = [min(end, end_s) - max(start, start_s) for start, end in self._listed(AF)]
        counts: dict[str, Any] = {
            "af_s": round(af_s, 1),
            "af_percent": round(100 * af_s / self._ecg.seconds(start_s, end_s), 1),
            "longest_af_s": round(min(max([0.0, *af_lengths_s]), af_s), 1),
        }
        for name, kind in (
            ("af_episodes", AF),
            ("svt_runs", SVT),
            ("ventricular_runs", VENTRICULAR_RUN),
            ("vt_vf_episodes", VT_VF),
        ):
            counts[name] = len(self._starting(start_s, end_s, kind))
        for name, label in (("s", b"S"), ("v", b"V")):
            counts[f"{name}_beats"] = count = int(np.count_nonzero(labels == label))
            counts[f"{name}_percent"] = round(100 * count / max(len(labels), 1), 2)
        for name, spans_s in self._patterns.items():
            if name.endswith("_s"):
                counts[name] = round(float(np.diff(spans_s.clip(start_s, end_s)).sum()), 1)
            else:
                counts[name] = int(np.diff(np.searchsorted(spans_s[:, 0], [start_s, end_s]))[0])
        return counts

    def _mean_bpm(self, beats: slice, least_s: float) -> float | None:
        intervals_s = self.intervals_s[beats]
        timed_s = intervals_s[intervals_s < ASYSTOLE_S]
        return 60 / float(timed_s.mean()) if len(timed_s) >= 2 and timed_s.sum() >= least_s else None

    def _beats_in(self, start_s: float, end_s: float) -> slice:
        return slice(*np.searchsorted(self.times_s, [start_s, end_s]).tolist())

    def _span_of(self, episode: EpisodeSpan) -> Span:
        return episode.start_s, self._end_s if episode.end_s is None else episode.end_s

    def _listed(self, *kinds: str) -> list[Span]:
        return [span for kind in kinds for span in self._by_kind.get(kind, ())]

    def _starting(self, start_s: float, end_s: float, *kinds: str) -> list[Span]:
        return [span for span in self._listed(*kinds) if start_s <= span[0] < end_s]


def _most(values: Floats) -> float:
    return float(np.fmax.reduce(values, initial=np.nan))


def _rates(mean_bpm: float | None, rates_bpm: Floats) -> dict[str, Any]:
    """Where the time is too short for a rate over 5 s, the mean is all that there is."""
    if mean_bpm is None:
        return dict.fromkeys(("min_rate_bpm", "mean_rate_bpm", "max_rate_bpm"))
    return {
        "min_rate_bpm": round(float(np.fmin.reduce(rates_bpm, initial=mean_bpm)), 1),
        "mean_rate_bpm": round(mean_bpm, 1),
        "max_rate_bpm": round(float(np.fmax.reduce(rates_bpm, initial=mean_bpm)), 1),
    }
