"""An AD8232 behind an Arduino or ESP32 that prints one ADC count a line, or `!` while a lead is off."""

import math

from pulsegate.sensors.buses import SensorError, SerialPort
from pulsegate.sensors.chunks import Fault
from pulsegate.sensors.config import SerialEcgConfig
from pulsegate.sensors.drivers.analog import ECG_STUCK_S, RAIL_MARGIN_V
from pulsegate.sensors.drivers.reports import BlockWriter, Report
from pulsegate.sensors.drivers.retime import Retimer, Sample

_POLL_S = 0.02
_SILENCE_S = 4.0
"""An Uno restarts when its port is opened, and waits about 2 s in its boot loader."""
_SLOWEST_HZ = 80
_AD8232_SUPPLY_V = 3.3
_LONGEST_LINE = 64
_TOO_LARGE_IN_A_ROW = 10
"""One alone is two lines that ran together."""
_GARBLED: Sample = (math.nan, Fault.GAP)


class SerialEcg:
    """Delivers ADC counts: their scale depends on a board that we can't see."""

    def __init__(self, port: SerialPort, config: SerialEcgConfig, rate_hz: int, now_s: float) -> None:
        self.due_s = self._heard_s = self._steady_s = now_s
        self._port, self._config = port, config
        self._codes = 1 << config.adc_bits
        codes_per_v = self._codes / config.adc_reference_v
        top_v = min(_AD8232_SUPPLY_V, config.adc_reference_v)
        rails = RAIL_MARGIN_V * codes_per_v, (top_v - RAIL_MARGIN_V) * codes_per_v
        self._retimer = Retimer(BlockWriter("ecg", rate_hz, rails, ECG_STUCK_S), rate_hz)
        self._unfinished = b""
        self._refused = b""
        self._too_large = 0

    def poll(self, now_s: float) -> list[Report]:
        self.due_s = now_s + _POLL_S
        *lines, unfinished = (self._unfinished + self._port.read()).split(b"\n")
        self._unfinished = unfinished[-_LONGEST_LINE:]
        samples = [self._parse(text) for line in lines if (text := line.strip())]
        reports: list[Report] = []
        self._retimer.add(reports, now_s, samples)
        if 2 * sum(sample is _GARBLED for sample in samples) < len(samples):
            self._heard_s = now_s
            if self._retimer.measured_hz:
                self._steady_s = now_s
        if now_s - self._heard_s > _SILENCE_S:
            raise SensorError(self._explain_silence())
        if self._heard_s - self._steady_s > _SILENCE_S:
            raise SensorError(
                f"{self._config.port} sends in bursts. Print each sample as soon as it is taken."
            )
        if (rate_hz := self._retimer.measured_hz) and rate_hz < _SLOWEST_HZ:
            raise SensorError(
                f"{self._config.port} sends {rate_hz:.0f} samples a second, and an ECG needs {_SLOWEST_HZ}. "
                "Shorten the sketch's delay, or upload the one in deploy/arduino."
            )
        return reports

    def _parse(self, text: bytes) -> Sample:
        if text == b"!":
            return math.nan, Fault.LEADS_OFF
        try:
            count = float(text)
        except ValueError:
            count = math.nan
        self._too_large = self._too_large + 1 if count >= self._codes else 0
        if self._too_large > _TOO_LARGE_IN_A_ROW:
            raise SensorError(
                f"{self._config.port} sends values too large for {self._config.adc_bits} bits. "
                "For an ESP32, set adc_bits = 12 and adc_reference_v = 3.3."
            )
        if 0 <= count < self._codes:
            return count, Fault.NONE
        self._refused = text[:20]
        return _GARBLED

    def _explain_silence(self) -> str:
        port, baud = self._config.port, self._config.baud
        if heard := self._refused or self._unfinished[:20]:
            return (
                f"{port} sends {heard!r}, not one number a line. Check that the sketch runs at {baud} baud."
            )
        return f"{port} is silent. Upload the sketch in deploy/arduino."
