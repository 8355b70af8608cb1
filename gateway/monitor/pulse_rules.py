"""What the pulse shows by itself, for when there is no usable ECG."""

from collections import deque

from pulsegate.gateway.monitor.pulse_channel import PULSE_LEAD_S, Pulse, PulseChannel
from pulsegate.gateway.monitor.rates import RateRules
from pulsegate.gateway.protocol.reasons import IRREGULAR_PULSE
from pulsegate.gateway.risk import Finding, Limits
from pulsegate.gateway.risk.thresholds import ASYSTOLE_S, IRREGULAR_FROM, JUMP_SHARE, JUMPS_COUNTED

POLARITY_LEARNT_S = 2.7
"""The pulse detector decides nothing before it has learnt the polarity."""


class PulseRules:
    def __init__(self, channel: PulseChannel, limits: Limits) -> None:
        self.channel = channel
        self.rates = RateRules(limits)
        self.usable = False
        self.findings: list[Finding] = []
        self.jumps: deque[bool] = deque(maxlen=JUMPS_COUNTED)
        self._steady_s = 0.0

    @property
    def is_irregular(self) -> bool:
        return sum(self.jumps) >= max(3, IRREGULAR_FROM * len(self.jumps))

    def step(self, time_s: float) -> list[Pulse]:
        """Take in the pulses that are known when the ECG analysis has reached `time_s`."""
        new: list[Pulse] = []
        while time_s >= self.channel.origin_s + POLARITY_LEARNT_S and (
            pulse := self.channel.next(time_s + PULSE_LEAD_S)
        ):
            new.append(pulse)
            if pulse.steady:
                self._steady_s, recent = pulse.time_s, self.channel.recent
                self.jumps.append(abs(pulse.interval_s / recent[-2].interval_s - 1) > JUMP_SHARE)
                self.findings = self.rates.findings(recent)
                if len(self.jumps) >= JUMPS_COUNTED // 2 and self.is_irregular:
                    self.findings.append(Finding.of(IRREGULAR_PULSE, pulse.time_s, pulse.time_s))
        self.usable = self._steady_s > 0 and time_s - self._steady_s < ASYSTOLE_S
        if not self.usable:
            self.findings = []
        return new
