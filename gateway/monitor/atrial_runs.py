"""Runs of supraventricular beats. Only their first beats come early, so a run is a state that lasts."""

from msgspec.structs import replace

from pulsegate.gateway.protocol.messages import Level
from pulsegate.gateway.protocol.reasons import SVT
from pulsegate.gateway.risk import Finding, thresholds
from pulsegate.models.ecg.beat import EcgBeat
from pulsegate.models.ecg.frames import BeatClass
from pulsegate.models.ecg.runs import RUN_INTERVAL_S, SHORTEST_RUN_BEATS


class AtrialRuns:
    def __init__(self) -> None:
        self._beats = 0
        self._start_s = self._end_s = self._before_s = self._first_pace_s = 0.0

    def follow(self, beat: EcgBeat) -> EcgBeat:
        """The beat, classed as S if it carries a run on."""
        if self._beats >= SHORTEST_RUN_BEATS and beat.beat_class == BeatClass.N and self._carries_on(beat):
            beat = replace(beat, beat_class=BeatClass.S)
        if beat.beat_class != BeatClass.S or not beat.interval_s < thresholds.SVT_BREAK_S:
            self._beats = 0
            if beat.beat_class == BeatClass.N and beat.interval_s > 0:
                self._before_s = beat.interval_s
            return beat
        if not self._beats:
            self._start_s = beat.time_s
        self._beats, self._end_s = self._beats + 1, beat.time_s
        if 1 < self._beats <= 2 * thresholds.SVT_BEATS:
            self._first_pace_s = (self._end_s - self._start_s) / (self._beats - 1)
        return beat

    @property
    def finding(self) -> Finding | None:
        """A short run is counted, and raises no alarm."""
        if self._beats < SHORTEST_RUN_BEATS or self._first_pace_s >= RUN_INTERVAL_S:
            return None
        level = Level.AVERAGE if self._beats >= thresholds.SVT_BEATS else Level.LOW
        return Finding(SVT, level, self._start_s, self._end_s)

    def _carries_on(self, beat: EcgBeat) -> bool:
        """A sinus node neither jumps to a fast rate nor holds it, so that pace is the run's."""
        return (
            self._first_pace_s < min(RUN_INTERVAL_S, thresholds.SVT_JUMP * self._before_s)
            and abs(beat.interval_s / self._first_pace_s - 1) < thresholds.SVT_DRIFT
            and beat.af_probability < thresholds.LIKELY
        )
