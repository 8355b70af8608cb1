"""The sensors behind an ADC, and the pace at which they are read."""

import math
from collections.abc import Sequence
from typing import Protocol

from pulsegate.common.errors import InputError
from pulsegate.sensors.buses import InputPin
from pulsegate.sensors.chunks import Fault
from pulsegate.sensors.clock import Clock
from pulsegate.sensors.config import Mpx5050Config
from pulsegate.sensors.drivers.adc import Adc
from pulsegate.sensors.drivers.reports import BlockWriter, Note, Report

AD8232_GAIN = 1100.0
RAIL_MARGIN_V = 0.12
"""An amplifier's output stops this far short of its supply."""
ECG_STUCK_S = 0.3
"""Longer than the widest QRS."""
MMHG_PER_KPA = 7.50062
_SLOWED = (
    "The ADC has become too slow for rate_hz, so samples are missed. An idle Pi 3 or 4 slows its I2C clock. "
    "Add dtparam=i2c_arm_baudrate=400000 to /boot/firmware/config.txt, and set core_freq_min there "
    "to the value of core_freq."
)


class AnalogSensor(Protocol):
    channel: int

    def add(self, reports: list[Report], slot: int, volts: float) -> None: ...


class Ad8232:
    """ECG in millivolts at the skin. The board is not isolated: wear it on battery power only."""

    def __init__(self, channel: int, leads_off: Sequence[InputPin], rate_hz: int, supply_v: float) -> None:
        self.channel = channel
        self._leads_off, self._middle_v = leads_off, supply_v / 2
        rail_mv = (self._middle_v - RAIL_MARGIN_V) * 1000 / AD8232_GAIN
        self._writer = BlockWriter("ecg", rate_hz, (-rail_mv, rail_mv), ECG_STUCK_S, mv_per_unit=1.0)

    def add(self, reports: list[Report], slot: int, volts: float) -> None:
        skin_mv = (volts - self._middle_v) * 1000 / AD8232_GAIN
        for pin in self._leads_off:
            if pin.read():
                self._writer.add(reports, slot, skin_mv, Fault.LEADS_OFF)
                return
        self._writer.add(reports, slot, skin_mv)


class PulseSensor:
    """An analog pulse sensor, in volts. Its strong pulses clip for much of each beat."""

    def __init__(self, channel: int, rate_hz: int, supply_v: float) -> None:
        self.channel = channel
        self._writer = BlockWriter("ppg", rate_hz, (RAIL_MARGIN_V, supply_v - RAIL_MARGIN_V), stuck_s=1.5)

    def add(self, reports: list[Report], slot: int, volts: float) -> None:
        self._writer.add(reports, slot, volts)


class Mpx5050:
    """Cuff pressure in mmHg. The output passes 3.3 V at 258 mmHg, so it needs a divider.

    The sensor's offset is up to 9 mmHg, so it is zeroed whenever the cuff lies empty and still.
    """

    _OFFSET_MMHG = 11.0
    _STILL_MMHG = 2.0
    _STILL_S = 2

    def __init__(self, config: Mpx5050Config, rate_hz: int, adc_supply_v: float) -> None:
        self.channel = config.channel
        self._full_v = config.supply_v * config.divider
        self._window_samples = self._STILL_S * rate_hz
        self._window: list[float] = []
        self._zero_mmhg = 0.0
        # A loose output wire reads 0 V, which lies below any offset.
        self._rails = self._mmhg(0.01 * self._full_v), self._mmhg(0.99 * adc_supply_v)
        self._writer = BlockWriter("cuff", rate_hz, (-math.inf, math.inf), stuck_s=0)

    def _mmhg(self, volts: float) -> float:
        return (volts / self._full_v - 0.04) / 0.018 * MMHG_PER_KPA

    def add(self, reports: list[Report], slot: int, volts: float) -> None:
        raw_mmhg = self._mmhg(volts)
        window = self._window
        window.append(raw_mmhg)
        if len(window) == self._window_samples:
            mean_mmhg = sum(window) / len(window)
            if abs(mean_mmhg) < self._OFFSET_MMHG and max(window) - min(window) < self._STILL_MMHG:
                self._zero_mmhg = mean_mmhg
            window.clear()
        fault = Fault.NONE if self._rails[0] < raw_mmhg < self._rails[1] else Fault.SATURATED
        self._writer.add(reports, slot, raw_mmhg - self._zero_mmhg, fault)


class AdcDriver:
    """Reads every sensor once a slot, on absolute deadlines.

    A slot that has passed stays empty: reading it late would put a sample at the wrong time.
    """

    def __init__(self, adc: Adc, sensors: Sequence[AnalogSensor], rate_hz: int, clock: Clock) -> None:
        self._adc, self._sensors, self._rate_hz = adc, sensors, rate_hz
        self._clock = clock
        self._slow_rounds = 0
        """How many in a row took longer than a slot."""
        needed_s = min(self._time_round(clock) for _ in range(5))
        if needed_s * rate_hz > 0.9:
            raise InputError(
                f"The ADC can read its {len(sensors)} channels only {0.9 / needed_s:.0f} times a second, "
                f"not {rate_hz}. Lower rate_hz under [sensors], or for an ADS1115 add "
                "dtparam=i2c_arm_baudrate=400000 to /boot/firmware/config.txt."
            )
        self._slot = max(0, math.ceil(clock.now_s() * rate_hz))
        self.due_s = self._slot / rate_hz

    def _time_round(self, clock: Clock) -> float:
        start_s = clock.now_s()
        for sensor in self._sensors:
            self._adc.read_v(sensor.channel)
        return clock.now_s() - start_s

    def poll(self, now_s: float) -> list[Report]:
        slot = max(self._slot, int(now_s * self._rate_hz))
        reports: list[Report] = []
        for sensor in self._sensors:
            sensor.add(reports, slot, self._adc.read_v(sensor.channel))
        is_slow = (self._clock.now_s() - now_s) * self._rate_hz > 1
        was_told = self._slow_rounds >= self._rate_hz
        self._slow_rounds = self._slow_rounds + 1 if is_slow else 0
        if was_told != (self._slow_rounds >= self._rate_hz):
            reports.append(Note("" if was_told else _SLOWED))
        self._slot = slot + 1
        self.due_s = self._slot / self._rate_hz
        return reports
