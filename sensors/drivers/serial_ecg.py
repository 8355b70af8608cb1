"""An AD8232 behind an Arduino or ESP32 that prints its samples as lines."""

import math
from collections import deque
from typing import NamedTuple

from pulsegate.sensors.buses import SensorError, SerialPort
from pulsegate.sensors.config import SerialEcgConfig
from pulsegate.sensors.drivers.analog import ECG_STUCK_S, RAIL_MARGIN_V
from pulsegate.sensors.drivers.reports import BlockWriter, Note, Report
from pulsegate.sensors.drivers.retime import Retimer, Sample
from pulsegate.sensors.text.lines import GARBLED, LONGEST_LINE, LineReader

_POLL_S = 0.02
_SILENCE_S = 4.0
"""An Uno restarts when its port is opened, and waits about 2 s in its boot loader."""
_SLOWEST_HZ = 80
_AD8232_SUPPLY_V = 3.3
_JUDGED_TOGETHER = 40
"""So many values show the scale. Fewer may be two lines that ran together."""
_GROUPS_KEPT = 200
"""Half a minute, whose median is the level at which the signal rests."""
_NEAR_REST = 0.13


class Scale(NamedTuple):
    words: str
    per_volt: float
    top: float
    """Values lie under it."""

    @classmethod
    def of_adc(cls, bits: int, reference_v: float) -> "Scale":
        return cls(f"{bits}-bit counts of {reference_v:g} V", (1 << bits) / reference_v, 1 << bits)

    @property
    def rails(self) -> tuple[float, float]:
        highest = min(_AD8232_SUPPLY_V * self.per_volt, self.top)
        return RAIL_MARGIN_V * self.per_volt, highest - RAIL_MARGIN_V * self.per_volt

    def reaches(self, value: float) -> bool:
        return value < min(self.top, 1.1 * _AD8232_SUPPLY_V * self.per_volt)

    def rests_at(self, value: float) -> bool:
        """An AD8232 rests at half its supply."""
        return abs(value / self.per_volt / (_AD8232_SUPPLY_V / 2) - 1) < _NEAR_REST


_VOLTS = Scale("volts", 1, 5.5)
_ADCS = ((10, 5), (10, 3.3), (12, 3.3), (12, 5), (14, 5), (14, 3.3), (15, 4.096), (16, 3.3))
_SCALES = [*(Scale.of_adc(*adc) for adc in _ADCS), _VOLTS]
"""The commonest first."""
_FILTERED = Scale("values of any size", math.nan, math.inf)
"""A sketch has filtered or scaled them, so no rail shows."""


class SerialEcg:
    """Delivers the numbers as they are printed: their worth in mV depends on a board that we can't see."""

    def __init__(self, port: SerialPort, config: SerialEcgConfig, rate_hz: int, now_s: float) -> None:
        self.due_s = self._heard_s = self._steady_s = now_s
        self._port, self._config = port, config
        self._lines = LineReader(config.column)
        self._scale = Scale.of_adc(config.adc_bits or 10, config.adc_reference_v or 5)
        self._groups: deque[tuple[float, float, float]] = deque(maxlen=_GROUPS_KEPT)
        self._values: list[float] = []
        self._writer = BlockWriter("ecg", rate_hz, self._scale.rails, ECG_STUCK_S)
        self._retimer = Retimer(self._writer, rate_hz)
        self._unfinished = b""
        self._note = ""

    def poll(self, now_s: float) -> list[Report]:
        self.due_s = now_s + _POLL_S
        *lines, unfinished = (self._unfinished + self._port.read()).split(b"\n")
        self._unfinished = unfinished[-LONGEST_LINE:]
        samples = [self._checked(sample) for sample in self._lines.read(lines)]
        reports: list[Report] = []
        is_understood = 2 * sum(sample is GARBLED for sample in samples) < len(samples)
        if is_understood or self._retimer.measured_hz:  # Lines of an unknown form would give a wrong rate.
            self._retimer.add(reports, now_s, samples)
        if is_understood:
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
        note = f"It reads {self._lines.reading}, as {self._scale.words}."
        if rate_hz and self._groups and note != self._note:
            self._note = note
            reports.append(Note(note))
        return reports

    def _checked(self, sample: Sample) -> Sample:
        value, fault = sample
        if fault:
            return sample
        self._values.append(value)
        if len(self._values) == _JUDGED_TOGETHER:
            self._judge_scale(sorted(self._values))
            self._values.clear()
        return sample if self._scale is _FILTERED or 0 <= value < self._scale.top else GARBLED

    def _judge_scale(self, values: list[float]) -> None:
        low, middle, high = values[3], values[len(values) // 2], values[-4]
        if self._config.adc_bits or self._config.adc_reference_v:
            if low >= self._scale.top:
                raise SensorError(
                    f"{self._config.port} sends values too large for {self._scale.words}. "
                    "Remove adc_bits and adc_reference_v, and they will be found."
                )
            return
        self._groups.append((low, middle, high))
        lows, middles, highs = zip(*self._groups, strict=True)
        rest, largest = sorted(middles)[len(middles) // 2], max(highs)
        is_volts = rest != round(rest) and largest < _VOLTS.top
        fitting = [scale for scale in ([_VOLTS] if is_volts else _SCALES) if scale.reaches(largest)]
        if min(lows) < 0 or not fitting:
            fitting = [_FILTERED]
        self._scale = max(fitting, key=lambda scale: (scale.rests_at(rest), scale == self._scale))
        self._writer.rails = (-math.inf, math.inf) if self._scale is _FILTERED else self._scale.rails

    def _explain_silence(self) -> str:
        port, heard = self._config.port, (self._lines.refused or self._unfinished)[:20]
        if not heard:
            return f"{port} is silent. Upload the sketch in deploy/arduino."
        if heard.isascii() and heard.decode().strip().isprintable():
            return f"{port} sends {heard.decode()!r}, which shows no ECG. Print it alone, or set `column`."
        return f"{port} sends {heard!r}, not text. Check that the sketch runs at {self._config.baud} baud."
