"""The heart rate, and when a slow or fast one is urgent. The same rules serve the ECG and the pulse."""

import math
from collections.abc import Sequence
from itertools import islice

from pulsegate.gateway.monitor.pulse_channel import Pulse
from pulsegate.gateway.protocol.messages import Level
from pulsegate.gateway.protocol.reasons import BRADYCARDIA, TACHYCARDIA
from pulsegate.gateway.risk import Finding, Limits, thresholds
from pulsegate.gateway.risk.thresholds import RateRule
from pulsegate.models.ecg.beat import EcgBeat

Beats = Sequence[EcgBeat | Pulse]


def rate_bpm(beats: Beats, time_s: float, fewest: int = 1) -> float | None:
    """The mean over the last 5 s, or over four intervals if that is longer. None with too few fresh ones."""
    total_s, count = 0.0, 0
    for beat in reversed(beats):
        if time_s - beat.time_s > (12 if count else 6) or (count >= 4 and total_s >= thresholds.RATE_SPAN_S):
            break
        if beat.interval_s < thresholds.ASYSTOLE_S:
            total_s, count = total_s + beat.interval_s, count + 1
    return round(60 * count / total_s, 1) if count >= fewest else None


class RateRules:
    """A limit that a person has set takes the place of all the default rules on its side."""

    def __init__(self, limits: Limits) -> None:
        own_slow, own_fast = limits.bradycardia_bpm, limits.tachycardia_bpm
        self._slow = (RateRule(own_slow, thresholds.SLOW_BEATS),) if own_slow else thresholds.SLOW_RULES
        self._fast = (RateRule(own_fast, thresholds.FAST_BEATS),) if own_fast else thresholds.FAST_RULES
        self.slow_bpm = max(rule.bpm for rule in self._slow)
        self.fast_bpm = min(rule.bpm for rule in self._fast)

    def findings(self, beats: Beats, is_sinus: bool = False, is_blocked: bool = False) -> list[Finding]:
        """What holds at the newest beat. The two flags say what the rhythm has been shown to be."""
        if len(beats) < thresholds.SLOW_BEATS:
            return []
        end_s = beats[-1].time_s
        recent_bpm = 60 * (thresholds.SLOW_BEATS - 1) / (end_s - beats[-thresholds.SLOW_BEATS].time_s)
        if recent_bpm < 1.3 * self.slow_bpm:
            kind = BRADYCARDIA
            met = [
                rule for rule in self._slow if (is_blocked or not rule.needs_block) and _is_slow(beats, rule)
            ]
        elif recent_bpm > 0.6 * self.fast_bpm:
            kind = TACHYCARDIA
            met = [
                rule for rule in self._fast if not (is_sinus and rule.spares_sinus) and _is_fast(beats, rule)
            ]
        else:
            return []
        return [Finding(kind, Level.HIGH, beats[-rule.beats].time_s, end_s, rule.hold_s) for rule in met]


def _is_slow(beats: Beats, rule: RateRule) -> bool:
    limit_s = 60 / rule.bpm
    if len(beats) < rule.beats or beats[-1].time_s - beats[-rule.beats].time_s <= (rule.beats - 1) * limit_s:
        return False
    intervals_s = [beat.interval_s for beat in islice(reversed(beats), rule.beats - 1)]
    # One long pause among ordinary beats is a pause, and not a slow rate.
    return not math.isnan(sum(intervals_s)) and sorted(intervals_s)[-2] > 0.8 * limit_s


def _is_fast(beats: Beats, rule: RateRule) -> bool:
    if (
        len(beats) < rule.beats
        or beats[-1].time_s - beats[-rule.beats].time_s >= (rule.beats - 1) * 60 / rule.bpm
    ):
        return False
    return sum(beat.trusted for beat in islice(reversed(beats), rule.beats)) >= 0.8 * rule.beats
