"""Gathers what Monitors say into an `Analysis`."""

from collections.abc import Iterable

from msgspec.structs import replace

from pulsegate.analysis.clock import DAY_S, HOUR_S, Clock
from pulsegate.analysis.result import Analysis, Beats, BloodPressure, EpisodeSpan, Period, RiskChange, Stretch
from pulsegate.analysis.series import Series
from pulsegate.analysis.timeline import Timeline
from pulsegate.gateway.monitor import Beat, Episode, Event, Models, Summary
from pulsegate.gateway.protocol.messages import LABELS, Label, Level, Risk
from pulsegate.gateway.protocol.reasons import AF, NO_DATA, WARMING_UP
from pulsegate.models.signal.oscillometry import INFLATED_MMHG
from pulsegate.recordings.recording import RecordingKind
from pulsegate.sensors.chunks import Pressure

_NEVER_INFLATED = f"The cuff was never above {INFLATED_MMHG:g} mmHg. The file must hold the pressure in mmHg"
_RHYTHMS_BY_WEIGHT = ("af", "other", "normal", "unusable")


class Levels:
    """Each change of level, and for how long each reason was given."""

    def __init__(self) -> None:
        self.changes: list[RiskChange] = []
        self.reasons_s: dict[Label, dict[str, float]] = {}
        self._said_s = 0.0
        self._reasons: list[str] = []

    def say(self, time_s: float, level: Level | None, reasons: list[str]) -> None:
        for reason in self._reasons:
            given_s = self.reasons_s.setdefault(LABELS[self.changes[-1].level], {})
            given_s[reason] = round(given_s.get(reason, 0.0) + time_s - self._said_s, 3)
        if not self.changes or level != self.changes[-1].level:
            self.changes.append(RiskChange(time_s, level, []))
        last = self.changes[-1]
        last.reasons += [reason for reason in reasons if reason not in last.reasons]
        self._said_s, self._reasons = time_s, reasons

    def end(self, time_s: float) -> None:
        self.say(time_s, self.changes[-1].level, [])


class Collector:
    """For each Monitor in turn: `begin`, then `add` its events, then `end`."""

    def __init__(self) -> None:
        self.beats = Beats([], [])
        self.episodes: list[EpisodeSpan] = []
        self._levels = Levels()
        self.risk = self._levels.changes
        self._recorded: list[Stretch] = []
        self._overall: list[Summary] = []
        self._offset_s = 0.0

    def begin(self, offset_s: float) -> None:
        self._offset_s = offset_s
        if self._recorded:
            end_s = self._recorded[-1].end_s
            self.episodes = [replace(one, end_s=end_s) if one.end_s is None else one for one in self.episodes]
            if offset_s > end_s + 0.001:
                self._levels.say(end_s, None, [NO_DATA])
        self._levels.say(round(offset_s, 3), None, [])

    def add(self, events: Iterable[Event], length_s: float) -> None:
        """No time may lie past `length_s`, the signal that the Monitor has had."""

        def placed(time_s: float) -> float:
            return round(self._offset_s + min(max(float(time_s), 0.0), length_s), 3)

        for time_s, body in events:
            if isinstance(body, Beat):
                self.beats.time_s.append(round(self._offset_s + float(time_s), 3))
                self.beats.label.append(body.label)
            elif isinstance(body, Risk):
                self._levels.say(placed(time_s), body.level, body.reasons)
            elif isinstance(body, Episode):
                end_s = None if body.end_s is None else placed(body.end_s)
                self.episodes.append(
                    EpisodeSpan(body.kind, placed(body.start_s), end_s, placed(body.raised_s))
                )

    def end(self, length_s: float, kind: RecordingKind, overall: Summary) -> None:
        end_s = round(self._offset_s + length_s, 3)
        self._levels.end(end_s)
        self._recorded.append(Stretch(round(self._offset_s, 3), end_s, kind))
        self._overall.append(overall)

    def analysis(self, series: Series, name: str, models: Models) -> Analysis:
        first, last = series.parts[0].recording, self._overall[-1]
        lacks_pressure = "cuff" in first.signals and not last.blood_pressure
        self.risk[0].reasons = self.risk[0].reasons or [WARMING_UP]
        start_s, end_s = self._recorded[0].start_s, self._recorded[-1].end_s
        analysis = Analysis(
            file=name,
            files=series.files,
            start=series.started,
            start_time_of_day=series.started.time() if series.started else series.time_of_day,
            kind=first.kind,
            rate_hz=first.rate_hz and round(first.rate_hz, 4),
            start_s=start_s,
            duration_s=round(end_s - start_s, 3),
            recorded=self._recorded,
            heart_rate_bpm=tenths(last.heart_rate_bpm),
            rhythm=min((overall.rhythm for overall in self._overall), key=_RHYTHMS_BY_WEIGHT.index),
            beats=self.beats,
            episodes=sorted(self.episodes, key=lambda episode: episode.start_s),
            risk=self.risk,
            reasons_s=self._levels.reasons_s,
            blood_pressure=rounded(last.blood_pressure) if last.blood_pressure else None,
            blood_pressure_reason=(last.cuff_refusal or _NEVER_INFLATED) if lacks_pressure else None,
            notes=[*series.notes, *models.refused.values()],
            models=models.versions,
        )
        if first.signals != {"cuff"}:
            sum_up(analysis)
        return analysis


def sum_up(analysis: Analysis) -> Timeline:
    """Fill in all that follows from its beats and episodes."""
    timeline, clock = Timeline.of(analysis), Clock.of(analysis)
    analysis.episodes = list(map(timeline.with_rates, analysis.episodes))
    analysis.summary, analysis.hrv = timeline.summary(), timeline.hrv()
    analysis.days, analysis.hours = (
        [Period(edges_s[0], edges_s[1], analysis.summary, analysis.hrv)]
        if len(edges_s) == 2
        else timeline.periods(edges_s)
        for edges_s in (clock.edges_s(analysis.start_s, analysis.end_s, step_s) for step_s in (DAY_S, HOUR_S))
    )
    if len(analysis.recorded) > 1:
        analysis.heart_rate_bpm = analysis.summary.mean_rate_bpm
    if analysis.rhythm == "af" and not any(episode.kind == AF for episode in analysis.episodes):
        analysis.hrv = None  # A strip that is too short for an episode.
        analysis.days, analysis.hours = (
            [replace(period, hrv=None) for period in periods] for periods in (analysis.days, analysis.hours)
        )
    return timeline


def rounded(pressure: Pressure) -> BloodPressure:
    systolic, diastolic = round(float(pressure.systolic_mmhg), 1), round(float(pressure.diastolic_mmhg), 1)
    return BloodPressure(systolic, diastolic, tenths(pressure.mean_mmhg))


def tenths(value: float | None) -> float | None:
    return None if value is None else round(float(value), 1)
