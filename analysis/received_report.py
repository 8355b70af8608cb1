"""The report from a device's messages, where the ECG is at hand only in excerpts."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import partial
from itertools import chain

from msgspec.structs import replace

from pulsegate.analysis.collector import Levels, sum_up
from pulsegate.analysis.received import Heard
from pulsegate.analysis.report import Listing, render_with, worth_a_look
from pulsegate.analysis.result import Analysis, Beats
from pulsegate.analysis.series import Part, Series
from pulsegate.analysis.spans import Spans
from pulsegate.analysis.strips import ROW_S, Shown
from pulsegate.common.arrays import Floats
from pulsegate.common.errors import InputError
from pulsegate.gateway.protocol.messages import RISK_VALID_S, Level
from pulsegate.gateway.protocol.reasons import AF, NO_DATA, TABLE
from pulsegate.recordings.recording import Recording, Samples, Track

Said = tuple[float, Level | None, list[str]]
"""A `risk` message's time, level and reasons."""


class ReceivedReport:
    """Of what was recorded between two times, which count from `origin`."""

    def __init__(
        self, heard: Heard, said: Iterable[Said], origin: datetime, start_s: float, end_s: float
    ) -> None:
        recorded = [
            replace(one, start_s=max(one.start_s, start_s), end_s=min(one.end_s, end_s))
            for one in heard.recorded
            if one.start_s < end_s and one.end_s > start_s
        ]
        if not recorded:
            raise InputError("no beats were recorded in that period, so there is nothing to report")
        start_s, end_s = recorded[0].start_s, recorded[-1].end_s
        episodes = [
            replace(one, start_s=max(one.start_s, start_s), end_s=one.end_s if one.end_s <= end_s else None)
            for one in sorted(heard.episodes, key=lambda episode: episode.start_s)
            if one.kind in TABLE and one.end_s is not None and one.start_s < end_s and one.end_s > start_s
        ]
        own = slice(*(bisect_left(heard.beats.time_s, at_s) for at_s in (start_s, end_s)))
        levels = _levels(said, start_s, end_s)
        self.analysis = Analysis(
            file="",
            start=origin,
            kind="ecg" if any(one.kind == "ecg" for one in recorded) else "ppg",
            rate_hz=None,
            start_s=start_s,
            duration_s=end_s - start_s,
            recorded=recorded,
            heart_rate_bpm=None,
            rhythm="af" if any(one.kind == AF for one in episodes) else "",
            beats=Beats(heard.beats.time_s[own], heard.beats.label[own]),
            episodes=episodes,
            risk=levels.changes,
            reasons_s=levels.reasons_s,
            blood_pressure=None,
            blood_pressure_reason=None,
            notes=[],
            models={},
        )
        self._timeline = sum_up(self.analysis)
        self.analysis.heart_rate_bpm = self._timeline.summary().mean_rate_bpm

    def worth_a_look(self) -> list[Shown]:
        return list(worth_a_look(self.analysis, self._timeline)) if self.analysis.kind == "ecg" else []

    def render(
        self, heading: str, series: Series, shown: Sequence[Shown], listings: Sequence[Listing]
    ) -> str:
        held = Spans((part.offset_s, part.end_s) for part in series.parts)
        with_ecg = [
            one._replace(
                starts_s=[at_s for at_s in one.starts_s if held.seconds(at_s, at_s + ROW_S) > ROW_S / 2]
            )
            for one in shown
        ]
        return render_with(self.analysis, self._timeline, series, heading, with_ecg, listings)


def series_of(excerpts: Iterable[tuple[float, float, Floats, float | None]]) -> Series:
    """From the start, rate, samples and millivolts per unit of each, in order of time."""
    parts = []
    for start_s, rate_hz, samples, mv_per_unit in excerpts:
        read = partial(_part_of, samples * (mv_per_unit or 1))
        track = Track(
            kind="ecg", rate_hz=rate_hz, length=len(samples), read=read, mv_per_unit=mv_per_unit and 1
        )
        parts.append(Part(Recording(tracks=[track]), start_s))
    return Series(parts)


def _part_of(samples: Floats, first: int, stop: int) -> Samples:
    return samples[first:stop], None


def _levels(said: Iterable[Said], start_s: float, end_s: float) -> Levels:
    """A level holds only while it is fresh."""
    levels, valid_until_s = Levels(), start_s
    for time_s, level, reasons in chain((one for one in said if one[0] < end_s), [(end_s, None, None)]):
        if time_s > valid_until_s:
            levels.say(valid_until_s, None, [NO_DATA])
        if reasons is not None:
            levels.say(max(time_s, start_s), level, reasons)
            valid_until_s = max(time_s + RISK_VALID_S, start_s)
    levels.end(end_s)
    return levels
