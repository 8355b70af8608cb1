"""The MAX30102 pulse oximeter."""

import math

from pulsegate.sensors.buses import I2c, SensorError
from pulsegate.sensors.chunks import Fault
from pulsegate.sensors.clock import Clock
from pulsegate.sensors.config import Max30102Config
from pulsegate.sensors.drivers.oximetry import Oximeter
from pulsegate.sensors.drivers.reports import BlockWriter, Report
from pulsegate.sensors.drivers.retime import Retimer, Sample

ADDRESS = 0x57
RATE_HZ = 100
_STATUS, _POINTERS, _FIFO, _FIFO_CONFIG, _MODE, _SPO2_CONFIG = 0x00, 0x04, 0x07, 0x08, 0x09, 0x0A
_INTERRUPTS_ENABLED, _LED_CURRENTS, _PART_ID = 0x02, 0x0C, 0xFF
_RESET, _RED_AND_IR, _ROLLOVER, _AMBIENT_OVERFLOW = 0x40, 0x03, 0x10, 0x20
_4096_NA_100_HZ_18_BITS = 0x27
_FULL_SCALE = 0x3FFFF
_FIFO_SAMPLES = 32
_SAMPLES_PER_READ = 5  # An SMBus read stops at 32 bytes.
_FINGER_COUNTS_PER_MA = 4000
_POLL_S, _PHASE_S = 0.1, 0.005
"""Just after a block ends. The FIFO holds 0.32 s."""
_SILENCE_S = 1.0


class Max30102:
    """Delivers the light that the finger absorbs, so that a pulse points up.

    That is the infrared. On a clone whose `first_led` is not set it is the red, with a smaller pulse.
    """

    def __init__(self, i2c: I2c, config: Max30102Config, clock: Clock) -> None:
        self._i2c, led_ma = i2c, config.led_ma
        self._pulse_colour = 0 if config.first_led == "infrared" else 1
        self._finger_counts = min(_FINGER_COUNTS_PER_MA * led_ma, _FULL_SCALE / 4)
        self._retimer = Retimer(BlockWriter("ppg", RATE_HZ, (0, math.inf), stuck_s=0.3), RATE_HZ)
        self._oximeter = Oximeter(RATE_HZ, config.first_led)
        if (part := i2c.read(_PART_ID, 1)[0]) != 0x15:
            raise SensorError(
                f"The chip at I2C address 0x57 is no MAX30102 (part {part:#04x}; a MAX30100 is 0x11)."
            )
        self._reset(clock)
        i2c.write(_INTERRUPTS_ENABLED, bytes([_AMBIENT_OVERFLOW]))  # Its flag is set only while enabled.
        i2c.write(_POINTERS, bytes(3))
        i2c.write(_FIFO_CONFIG, bytes([_ROLLOVER]))
        i2c.write(_SPO2_CONFIG, bytes([_4096_NA_100_HZ_18_BITS]))
        i2c.write(_LED_CURRENTS, bytes([round(led_ma / 0.2)] * 2))
        i2c.write(_MODE, bytes([_RED_AND_IR]))
        self.due_s = self._heard_s = clock.now_s()

    def _reset(self, clock: Clock) -> None:
        self._i2c.write(_MODE, bytes([_RESET]))
        for _ in range(50):
            clock.sleep(0.002)
            if not self._i2c.read(_MODE, 1)[0] & _RESET:
                return
        raise SensorError("The MAX30102 does not come out of reset. Check its power.")

    def poll(self, now_s: float) -> list[Report]:
        self.due_s = (math.floor(now_s / _POLL_S) + 1) * _POLL_S + _PHASE_S
        written, overflowed, read = self._i2c.read(_POINTERS, 3)
        pending = (written - read) % _FIFO_SAMPLES
        if overflowed:  # A full FIFO's pointers look like an empty one's.
            pending = _FIFO_SAMPLES
            self._retimer.restart()
            self._oximeter.restart()
        if pending:
            self._heard_s = now_s
        elif now_s - self._heard_s > _SILENCE_S:
            raise SensorError("The MAX30102 stopped sampling, as it does after a dip in its power.")

        dazzled = bool(self._i2c.read(_STATUS, 1)[0] & _AMBIENT_OVERFLOW)
        reports: list[Report] = []
        samples: list[Sample] = []
        for colours in self._pop(pending):
            is_bare = max(colours) < self._finger_counts
            fault = Fault.SATURATED if dazzled else Fault.LEADS_OFF if is_bare else Fault.NONE
            samples.append((_FULL_SCALE - colours[self._pulse_colour], fault))
            if fault or _FULL_SCALE in colours:
                self._oximeter.restart()
            else:
                self._oximeter.add(reports, now_s, *colours)
        self._retimer.add(reports, now_s, samples)
        return reports

    def _pop(self, count: int) -> list[tuple[int, int]]:
        sizes = [min(_SAMPLES_PER_READ, count - done) for done in range(0, count, _SAMPLES_PER_READ)]
        data = b"".join(self._i2c.read(_FIFO, 6 * size) for size in sizes)
        values = [int.from_bytes(data[at : at + 3]) & _FULL_SCALE for at in range(0, len(data), 3)]
        return list(zip(values[::2], values[1::2], strict=True))
