"""A good pulse as a check against what a misleading ECG shows."""

import math
from collections.abc import Sequence
from itertools import islice
from statistics import fmean, median

from pulsegate.gateway.monitor.pulse_channel import PULSE_LEAD_S, Pulse
from pulsegate.gateway.risk import thresholds
from pulsegate.models.ecg.beat import EcgBeat
from pulsegate.models.ecg.frames import BeatClass


def silent_since_s(pulses: Sequence[Pulse], start_s: float, end_s: float) -> float:
    """The last steady pulse inside a silence of the ECG, or else its start."""
    inside = (pulse for pulse in reversed(pulses) if start_s + 0.8 < pulse.time_s <= end_s + 0.1)
    return next((pulse.time_s for pulse in inside if pulse.steady), start_s)


def outruns(pulses: Sequence[Pulse], beats: Sequence[EcgBeat]) -> bool:
    """Whether the pulse is clearly faster than a clear ECG. Then it may be a shaking hand's."""
    recent = list(islice(reversed(beats), thresholds.CLEAR_BEATS))
    if len(recent) < thresholds.CLEAR_BEATS or not all(
        beat.interval_s < thresholds.OVERDUE_S for beat in recent
    ):
        return False
    pulses_s = _unbroken_intervals_s(pulses, recent[-1].time_s, recent[0].time_s)
    beat_s = fmean(beat.interval_s for beat in recent)
    return bool(pulses_s) and math.log(beat_s / fmean(pulses_s)) > thresholds.RATE_DISAGREEMENT


def denies_slow(pulses: Sequence[Pulse], start_s: float, end_s: float, limit_bpm: float) -> bool:
    intervals_s = _unbroken_intervals_s(pulses, start_s, end_s)
    return bool(intervals_s) and 60 / fmean(intervals_s) > 1.25 * limit_bpm


def denies_fast(
    pulses: Sequence[Pulse], beats: Sequence[EcgBeat], start_s: float, end_s: float, limit_bpm: float
) -> bool:
    """A fast rhythm may well eject only some of its beats.

    So the pulse counts only if it goes on just as the ECG did before, and is not locked to every second beat.
    """
    if not (intervals_s := _unbroken_intervals_s(pulses, start_s, end_s)):
        return False
    pulse_s = fmean(intervals_s)
    normal = [beat for beat in beats if beat.beat_class == BeatClass.N and beat.interval_s > 0]
    before_s = [beat.interval_s for beat in normal if start_s - 20 < beat.time_s < start_s]
    now_s = [beat.interval_s for beat in beats if beat.time_s > start_s]
    is_locked = bool(now_s) and all(abs(2 * interval_s / pulse_s - 1) < 0.08 for interval_s in now_s[-4:])
    if len(before_s) < 4 or is_locked or 60 / pulse_s > limit_bpm - 10:
        return False
    usual_s = median(before_s)
    return all(abs(interval_s / usual_s - 1) < thresholds.JUMP_SHARE for interval_s in intervals_s)


def _unbroken_intervals_s(pulses: Sequence[Pulse], start_s: float, end_s: float) -> list[float]:
    """Empty unless steady pulses fill the whole span."""
    during = [pulse for pulse in pulses if start_s + 0.3 < pulse.time_s <= end_s + PULSE_LEAD_S]
    if len(during) < 2 or not all(pulse.steady for pulse in during):
        return []
    intervals_s = [pulse.interval_s for pulse in during]
    return intervals_s if end_s - during[-1].time_s <= fmean(intervals_s) else []
