"""From open alarms and the state of the signal to one level and its reasons."""

from pulsegate.gateway.monitor.alarms import Alarms
from pulsegate.gateway.monitor.heart import Heart
from pulsegate.gateway.monitor.signal_judge import DISTURBANCES
from pulsegate.gateway.protocol.messages import Level

LONGEST_DOUBT_S = 45.0
"""After an unknown, low waits this long at most for the hold times to decide on something suspect."""
HEART_KINDS = frozenset(
    {"asystole", "vt_vf", "bradycardia", "tachycardia", "window_model"}
    | {"af", "frequent_ectopy", "pause", "irregular_pulse"}
)
"""The alarms that only a readable heart signal can clear."""

Verdict = tuple[Level | None, tuple[str, ...]]
_LOW: Verdict = (0, ())


class LevelJudge:
    """High comes before average, average before unknown, and unknown before low."""

    def __init__(self, alarms: Alarms, heart: Heart | None) -> None:
        self._alarms, self._heart = alarms, heart
        self._unknown_s: float | None = None

    def judge(self, now_s: float, unknown: str, model_says_average: bool) -> Verdict:
        if not (unknown or self._alarms.open or model_says_average or self._unknown_s is not None):
            return _LOW
        # With the sensor off, an average rhythm is a memory and no longer a finding. A high one stays.
        hidden = HEART_KINDS if unknown and unknown not in DISTURBANCES else ()
        alarms = [
            alarm for alarm in self._alarms.by_urgency() if alarm.level != 1 or alarm.kind not in hidden
        ]
        reasons = [alarm.kind for alarm in alarms if alarm.level]
        level = alarms[0].level if alarms else None
        if unknown:
            self._unknown_s = now_s
            reasons.append(unknown)
        elif not level and model_says_average:
            level, reasons = 1, ["window_model"]
        elif not level and self._is_in_doubt(now_s):
            reasons = ["warming_up"]
        elif not level:
            level, self._unknown_s = 0, None
        return level, (*reasons, *(alarm.kind for alarm in alarms if not alarm.level))

    def _is_in_doubt(self, now_s: float) -> bool:
        is_recent = self._unknown_s is not None and now_s - self._unknown_s < LONGEST_DOUBT_S
        return is_recent and self._heart is not None and self._heart.is_suspect()
