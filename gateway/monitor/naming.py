"""What the window model's names show about the present rhythm."""

from collections import deque
from statistics import fmean

from pulsegate.gateway.protocol import reasons
from pulsegate.gateway.risk import thresholds

Names = dict[str, float]
_REASONS = {
    "af": reasons.AF,
    "svt": reasons.SVT,
    "av_block": reasons.AV_BLOCK,
    "ventricular": reasons.WINDOW_MODEL,
}


class Naming:
    """Without a model that names rhythms nothing is shown, which errs toward high."""

    def __init__(self) -> None:
        self._recent: deque[Names] = deque(maxlen=thresholds.NAMED_WINDOWS)
        self.is_sinus = self.is_blocked = self.is_svt = self.may_be_af = self.has_named = False
        self.suspect: str | None = None
        """The reason that the latest window points to, before any hold time has passed."""

    def add(self, names: Names | None, is_early: bool = False) -> None:
        """`names` is None where the ECG was not usable. What was shown before then stands for a while.

        An early window has seen only a few beats, and a fuller one is to come.
        """
        self._recent.append(names or {})
        named = [window for window in self._recent if window]
        latest = named[-1] if named else {}
        self.has_named |= bool(named)
        self.is_sinus = (
            latest.get("sinus", 0) > thresholds.POSSIBLE
            and fmean(window["sinus"] for window in named) > thresholds.LIKELY
        )
        self.is_blocked = latest.get("av_block", 0) > thresholds.LIKELY
        names = names or {}
        self.is_svt = names.get("svt", 0) > thresholds.SURE
        self.may_be_af = names.get("af", 0) > (thresholds.POSSIBLE_AF if is_early else thresholds.LIKELY)
        is_abnormal = sum(names.get(name, 0) for name in _REASONS) > thresholds.SURE
        self.suspect = _REASONS[max(_REASONS, key=names.__getitem__)] if is_abnormal else None

    def remember(self) -> list[Names]:
        return list(self._recent)

    def recall(self, recent: list[Names]) -> None:
        self._recent.extend(recent)
        self.add(None)
