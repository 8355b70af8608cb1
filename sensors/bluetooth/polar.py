"""A Polar H10 chest strap, through the Polar Measurement Data service that its maker's SDK describes."""

import math
import struct
from collections import deque
from itertools import accumulate

from pulsegate.sensors.bluetooth.driver import BluetoothDriver
from pulsegate.sensors.bluetooth.profiles import HEART_RATE, parse_heart_rate
from pulsegate.sensors.buses import Gatt, SensorError
from pulsegate.sensors.chunks import Fault, Movement
from pulsegate.sensors.drivers.analog import ECG_STUCK_S
from pulsegate.sensors.drivers.reports import BlockWriter, Report
from pulsegate.sensors.drivers.retime import Interpolator, Sample

CONTROL, DATA = (f"fb005c8{digit}-02e7-f387-1cad-8acd2d8df0c8" for digit in "12")
ECG_HZ, ACCELEROMETER_HZ = 130, 25
_ECG, _ACCELEROMETER = 0, 2
_START, _ANSWER = 2, 0xF0
_RATE, _RESOLUTION, _RANGE = 0, 1, 2
_STARTED, _ALREADY_STARTED, _PACKETS_TOO_SMALL = 0, 6, 10
_FRAME_HEAD = struct.Struct("<BQB")
"""What was measured, the time of the last sample in ns, and the encoding."""
_MICROVOLTS_IN_3_BYTES, _MILLI_G_IN_2_BYTES = 0, 1
_RAILS_UV = (-19_000, 19_000)
_M_PER_S2_PER_MILLI_G = 0.00981

_ARRIVALS = 16
"""The promptest of this many packets shows how the strap's clock stands to ours."""
_MOST_PULL_S, _CLOCK_JUMP_S = 0.001, 0.5


def _start_command(measurement: int, settings: dict[int, int]) -> bytes:
    return bytes([_START, measurement]) + b"".join(
        struct.pack("<BBH", key, 1, settings[key]) for key in settings
    )


class PolarH10(BluetoothDriver):
    """Delivers microvolts. The strap's own stamps space the samples, so a late packet bends no interval."""

    silence_s = 8.0
    when_away = "Wet the strap's electrodes and put it on. Close any app that uses it."

    def __init__(self, gatt: Gatt, address: str, rate_hz: int, now_s: float) -> None:
        super().__init__(gatt, address, now_s)
        self._interpolator = Interpolator(BlockWriter("ecg", rate_hz, _RAILS_UV, ECG_STUCK_S, 0.001), rate_hz)
        self._offsets_s: deque[float] = deque(maxlen=_ARRIVALS)
        self._offset_s = self._stamp_s = math.nan
        self._last: Sample = (math.nan, Fault.GAP)
        self._fault = Fault.NONE

    def _begin(self, characteristics: frozenset[str]) -> None:
        if not {CONTROL, DATA} <= characteristics:
            raise SensorError(
                f'{self._address} is no Polar H10. Another strap goes in [sensors.pulse], as "bluetooth".'
            )
        self._offsets_s.clear()
        self._offset_s, self._stamp_s, self._fault = math.nan, math.nan, Fault.NONE
        for characteristic in (CONTROL, DATA, *{HEART_RATE} & characteristics):
            self._gatt.subscribe(characteristic)
        self._gatt.write(CONTROL, _start_command(_ECG, {_RATE: ECG_HZ, _RESOLUTION: 14}))

    def _receive(self, reports: list[Report], now_s: float, characteristic: str, data: bytes) -> None:
        if characteristic == HEART_RATE:
            self._fault = Fault.NONE if parse_heart_rate(data).has_contact else Fault.LEADS_OFF
        elif characteristic == CONTROL:
            *command, status = struct.unpack_from("4B", data)
            if command == [_ANSWER, _START, _ECG]:
                self._follow_start(status)
        else:
            measurement, stamp_ns, encoding = _FRAME_HEAD.unpack_from(data)
            body = data[_FRAME_HEAD.size :]
            if body and (measurement, encoding) == (_ECG, _MICROVOLTS_IN_3_BYTES):
                self._add_ecg(reports, now_s, stamp_ns / 1e9, body)
            elif body and (measurement, encoding) == (_ACCELEROMETER, _MILLI_G_IN_2_BYTES):
                reports.append(Movement(now_s, _sway_m_per_s(body)))

    def _follow_start(self, status: int) -> None:
        """The strap takes one command at a time. The ECG goes on even if it refuses the accelerometer."""
        if status == _PACKETS_TOO_SMALL:
            raise SensorError(
                "The Bluetooth adapter's packets are too small for an ECG. Use another adapter."
            )
        if status not in (_STARTED, _ALREADY_STARTED):
            raise SensorError(f"{self._address} refuses to send an ECG (error {status}). Only an H10 can.")
        settings = {_RATE: ACCELEROMETER_HZ, _RESOLUTION: 16, _RANGE: 4}
        self._gatt.write(CONTROL, _start_command(_ACCELEROMETER, settings))

    def _add_ecg(self, reports: list[Report], now_s: float, stamp_s: float, body: bytes) -> None:
        samples: list[Sample] = [
            (low + (high << 16), self._fault) for low, high in struct.iter_unpack("<Hb", body)
        ]
        span_s, last_s = len(samples) / ECG_HZ, self._stamp_s + self._offset_s
        follows = abs(stamp_s - self._stamp_s - span_s) < span_s / 4
        if not follows and not abs(now_s - stamp_s - self._offset_s) < self.silence_s:  # Its clock was set.
            self._offsets_s.clear()
        self._offsets_s.append(now_s - stamp_s)
        error_s = min(self._offsets_s) - self._offset_s
        if follows and abs(error_s) < _CLOCK_JUMP_S:
            self._offset_s += max(-_MOST_PULL_S, min(error_s, _MOST_PULL_S))
            self._interpolator.add(reports, [self._last, *samples], last_s, stamp_s + self._offset_s)
        else:
            self._offset_s = min(self._offsets_s)
            end_s = stamp_s + self._offset_s
            self._interpolator.add(reports, [samples[0], *samples], end_s - span_s, end_s)
        self._heard_s, self._stamp_s, self._last = now_s, stamp_s, samples[-1]


def _sway_m_per_s(body: bytes) -> float:
    """The RMS speed about its mean. Taking the mean from each axis leaves gravity out."""
    variance = 0.0
    for axis in zip(*struct.iter_unpack("<3h", body), strict=True):
        gravity = sum(axis) / len(axis)
        speeds = list(accumulate(value - gravity for value in axis))
        mean = sum(speeds) / len(speeds)
        variance += sum((speed - mean) ** 2 for speed in speeds) / len(speeds)
    return round(math.sqrt(variance) * _M_PER_S2_PER_MILLI_G / ACCELEROMETER_HZ, 3)
