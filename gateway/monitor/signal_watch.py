"""Finds `no_signal`: a person is not being monitored, though the device is running."""

from pulsegate.gateway.monitor.feed import STEP_S
from pulsegate.gateway.protocol.reasons import (
    DROPOUT,
    MAINS_HUM,
    NO_SIGNAL,
    REPEATING,
    SATURATED,
    Unreadable,
)
from pulsegate.gateway.risk import Finding, Sight
from pulsegate.gateway.risk.thresholds import (
    FALSE_TRACE_S,
    NEVER_A_SAMPLE_S,
    NEVER_READABLE_S,
    NO_SIGNAL_AFTER_S,
    SIGNAL_REPAYS,
)

_FROM_NO_HEART = (SATURATED, REPEATING, MAINS_HUM, DROPOUT)


class SignalWatch:
    """Lost time is a debt that usable time repays, so a glimpse now and then does not restart the count."""

    def __init__(self) -> None:
        self.debt_s = self._onset_s = 0.0
        self._loss_s = self._false_trace_s = 0.0
        """How long the latest unbroken loss has lasted, and how much of it no heart could have made."""
        self._is_lost = self._was_one_loss = False

    def step(
        self, unreadable: Unreadable | None, now_s: float, has_had_samples: bool, unsettled_s: float
    ) -> list[Finding]:
        """A readable step with no debt changes nothing, and may be left out."""
        if not unreadable:
            self._is_lost, self.debt_s = False, max(0.0, self.debt_s - SIGNAL_REPAYS * STEP_S)
            return []
        if not self._is_lost:
            self._is_lost, self._loss_s, self._false_trace_s = True, 0.0, 0.0
            self._onset_s = self._onset_s if self.debt_s else now_s - STEP_S
        self.debt_s = min(self.debt_s + STEP_S, NO_SIGNAL_AFTER_S)
        self._loss_s += STEP_S
        self._false_trace_s += STEP_S if unreadable in _FROM_NO_HEART else 0.0
        self._was_one_loss = self._loss_s >= 0.9 * self.debt_s
        is_due = (
            self.debt_s >= NO_SIGNAL_AFTER_S
            or self._false_trace_s >= FALSE_TRACE_S
            or unsettled_s >= NEVER_READABLE_S
            or (not has_had_samples and now_s >= NEVER_A_SAMPLE_S)
        )
        return [Finding.of(NO_SIGNAL, self._onset_s, now_s)] if is_due else []

    def sight(self, of_heart: Sight) -> Sight:
        """A signal that keeps coming and going must stay for longer, or each glimpse would end the alarm."""
        is_mended = self._was_one_loss or self.debt_s <= NO_SIGNAL_AFTER_S / 2
        return Sight.RULED_OUT if of_heart == Sight.RULED_OUT and is_mended else Sight.ABSENT
