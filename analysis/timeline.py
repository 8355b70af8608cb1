"""Beats and episodes, summed up over any time. A file and a device's messages are summed up alike."""

import math
import re
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from msgspec.structs import asdict, replace

from pulsegate.analysis.hrv import Variability
from pulsegate.analysis.result import Analysis, Beats, EpisodeSpan, Hrv, Period, Stretch, Summary
from pulsegate.analysis.spans import Span, Spans
from pulsegate.analysis.sums import Pace, Sums
from pulsegate.common.arrays import Floats
from pulsegate.gateway.protocol.reasons import AF, ASYSTOLE, PAUSE, SVT, UNUSABLE, VENTRICULAR_RUN, VT_VF
from pulsegate.gateway.risk.thresholds import ASYSTOLE_S, PAUSE_S, RATE_SPAN_S
from pulsegate.models.signal.rows import steps
from pulsegate.models.signal.sinus import sinus_only

PAUSES = (PAUSE, ASYSTOLE)
RATE_INTERVALS = 4
NOT_SINUS_MARGIN_S = 5.0
"""The ends of AF and of VT are known to about this."""
_AT_S = 0.05
"""An episode that starts or ends with a beat does so within this."""
_COUNTED_EPISODES = {
    "af_episodes": AF,
    "svt_runs": SVT,
    "ventricular_runs": VENTRICULAR_RUN,
    "vt_vf_episodes": VT_VF,
}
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
        return self.sums(start_s, end_s).summary()

    def sums(self, start_s: float, end_s: float) -> Sums:
        """An episode is counted where it starts, and its time where it lies."""
        beats = self._beats_in(start_s, end_s)
        is_ecg = self._is_ecg[beats]
        labels = self.labels[beats][is_ecg]
        pauses_s = [end - start for start, end in self._starting(start_s, end_s, *PAUSES)]
        af_lengths_s = [min(end, end_s) - max(start, start_s) for start, end in self._listed(AF)]
        return Sums(
            **asdict(self._pace(beats, beats, self.rates_bpm[beats])),
            recorded_s=self.recorded.seconds(start_s, end_s),
            analysable_s=self.analysable.seconds(start_s, end_s),
            ecg_s=self._ecg.seconds(start_s, end_s),
            ecg_beats=len(labels),
            pauses=len(pauses_s),
            longest_pause_s=_extreme(np.fmax, np.append(self.intervals_s[beats][is_ecg], pauses_s)),
            af_s=self._af.seconds(start_s, end_s),
            longest_af_s=max([0.0, *af_lengths_s]),
            s_beats=int(np.count_nonzero(labels == b"S")),
            v_beats=int(np.count_nonzero(labels == b"V")),
            **self._counts(start_s, end_s),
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
        pace, (start_s, end_s) = self.pace_of(episode), self._span_of(episode)
        return replace(episode, beats=pace.beats, **pace.episode_rates(end_s - start_s))

    def pace_of(self, episode: EpisodeSpan, start_s: float = -np.inf, end_s: float = np.inf) -> Pace:
        """Of its beats between these two times. No interval or rate reaches back to before its first beat."""
        if episode.kind in (*PAUSES, UNUSABLE):
            return Pace()
        first_s, last_s = self._span_of(episode)
        own, within = self._beats_in(first_s - _AT_S, last_s + _AT_S), self._beats_in(start_s, end_s)
        stop = min(own.stop, within.stop)
        beats, inner = (slice(min(max(own.start + skip, within.start), stop), stop) for skip in (0, 1))
        return self._pace(beats, inner, self.rates_bpm[inner][self._rate_starts[inner] >= own.start])

    @cached_property
    def rates_bpm(self) -> Floats:
        """At each beat, as in the vitals: over the last 5 s, or four intervals if that is longer."""
        starts = self._rate_starts.clip(0)
        is_doubtful = ~(self.intervals_s < ASYSTOLE_S)
        if not self._is_ecg.all():  # A pulse may be missed or doubled with no sign but its timing.
            is_doubtful |= ~self._is_ecg & np.isnan(sinus_only(self.intervals_s))
        doubts = np.cumsum(is_doubtful, dtype=np.int32)
        is_whole = (self._rate_starts >= 0) & (doubts == doubts[starts])
        spans_s = self.times_s - self.times_s[starts]
        spans_s[~is_whole] = np.nan
        rates_bpm: Floats = 60 * (np.arange(len(starts), dtype=np.int32) - starts) / spans_s
        return rates_bpm

    @cached_property
    def _rate_starts(self) -> Any:
        by_time = np.searchsorted(self.times_s, self.times_s - RATE_SPAN_S - 1e-4) - 1
        return np.minimum(by_time, np.arange(len(self.times_s)) - RATE_INTERVALS, dtype=np.int32)

    @cached_property
    def _variability(self) -> Variability:
        margin_s = NOT_SINUS_MARGIN_S
        spans = [(start_s - margin_s, end_s + margin_s) for start_s, end_s in self._listed(AF, VT_VF)]
        # A strap times its beats from an ECG, and as finely. A pulse wave does not.
        is_normal = (self.labels == b"N") | self._strap.holds(self.times_s)
        is_normal &= ~Spans(spans + self._listed(SVT)).holds(self.times_s)
        is_normal[1:] &= is_normal[:-1]
        return Variability(self.times_s, np.where(is_normal, self.intervals_s, np.nan))

    @cached_property
    def _patterns(self) -> dict[str, Floats]:
        """The start and end of each occurrence, of those that have any."""
        text = np.where(np.isnan(self.intervals_s) & (self.labels == b"N"), b"Q", self.labels).tobytes()
        return {
            name: self.times_s[np.array(places)]
            for name, pattern in _PATTERNS.items()
            if (places := [(one.start(), one.end() - 1) for one in re.finditer(pattern, text)])
        }

    def _sure_intervals_s(self) -> Floats:
        intervals_s = steps(np.concatenate([[np.nan], self.times_s]))
        is_sure = (self.labels != b"Q") | ~self._is_ecg  # A pulse has no class.
        is_sure[1:] &= is_sure[:-1] & (intervals_s[1:] > 0)
        is_sure[1:] &= self.analysable.seconds_between(self.times_s) > intervals_s[1:] - 0.01
        # The Monitor has called it a pause if it saw the heart stand still. Otherwise noise hid the beats.
        is_sure &= (intervals_s < PAUSE_S) | self.spans(*PAUSES).holds(self.times_s - intervals_s / 2)
        return np.where(is_sure, intervals_s, np.nan)

    def _counts(self, start_s: float, end_s: float) -> dict[str, Any]:
        counts: dict[str, Any] = {
            name: len(self._starting(start_s, end_s, kind)) for name, kind in _COUNTED_EPISODES.items()
        }
        for name, spans_s in self._patterns.items():
            if name.endswith("_s"):
                counts[name] = float(steps(spans_s.clip(start_s, end_s)).sum())
            else:
                first, stop = spans_s[:, 0].searchsorted([start_s, end_s]).tolist()
                counts[name] = stop - first
        return counts

    def _pace(self, beats: slice, timed: slice, rates_bpm: Floats) -> Pace:
        intervals_s = self.intervals_s[timed]
        intervals_s = intervals_s[intervals_s < ASYSTOLE_S]
        return Pace(
            beats=beats.stop - beats.start,
            intervals=len(intervals_s),
            intervals_s=float(intervals_s.sum()),
            min_rate_bpm=_extreme(np.fmin, rates_bpm),
            max_rate_bpm=_extreme(np.fmax, rates_bpm),
        )

    def _beats_in(self, start_s: float, end_s: float) -> slice:
        return slice(*self.times_s.searchsorted([start_s, end_s]).tolist())

    def _span_of(self, episode: EpisodeSpan) -> Span:
        return episode.start_s, self._end_s if episode.end_s is None else episode.end_s

    def _listed(self, *kinds: str) -> list[Span]:
        return [span for kind in kinds for span in self._by_kind.get(kind, ())]

    def _starting(self, start_s: float, end_s: float, *kinds: str) -> list[Span]:
        return [span for span in self._listed(*kinds) if start_s <= span[0] < end_s]


def _extreme(of_two: np.ufunc, values: Floats) -> float | None:
    found = float(of_two.reduce(values, initial=np.nan))
    return None if math.isnan(found) else found
