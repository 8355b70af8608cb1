"""Bluetooth sensors as GATT servers. They build each packet by themselves, from the published layouts."""

import math
import struct
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from itertools import count

from pulsegate.sensors.buses import Connected, Lost, Value
from pulsegate.sensors.clock import Clock


def uuid(number: int) -> str:
    return f"0000{number:04x}-0000-1000-8000-00805f9b34fb"


def sfloat(value: float, exponent: int = 0) -> bytes:
    code = 0x07FF if math.isnan(value) else (exponent & 0xF) << 12 | round(value / 10**exponent) & 0xFFF
    return code.to_bytes(2, "little")


def date_time(date: datetime) -> bytes:
    return struct.pack("<H5B", *date.timetuple()[:6])


class Peripheral:
    name = ""
    service = 0
    """The one that it advertises."""

    def __init__(self, *characteristics: str) -> None:
        self.characteristics = {*characteristics, uuid(0x2A19)}
        self.in_reach = True
        self.battery_percent = 80
        self.subscribed: set[str] = set()
        self._outbox: list[Value] = []

    def is_awake(self, now_s: float) -> bool:
        return self.in_reach

    def connect(self, now_s: float) -> None:
        self.subscribed.clear()
        self.notifications(now_s)

    def read(self, characteristic: str, now_s: float) -> bytes:
        return bytes([self.battery_percent])

    def write(self, characteristic: str, data: bytes, now_s: float) -> None:
        raise PermissionError(f"{characteristic} cannot be written")

    def notify(self, characteristic: str, data: bytes) -> None:
        if characteristic in self.subscribed:
            self._outbox.append(Value(characteristic, data))

    def notifications(self, now_s: float) -> list[Value]:
        self._run_until(now_s)
        sent, self._outbox = self._outbox, []
        return sent

    def _run_until(self, now_s: float) -> None:
        """Notify what is due."""


class HeartRateStrap(Peripheral):
    """One packet a second, with the intervals that have ended in it."""

    name, service = "HRM 1234", 0x180D

    def __init__(self, beat_times_s: Iterator[float], is_off: Callable[[float], bool]) -> None:
        super().__init__(uuid(0x2A37))
        self.sends_intervals = True
        self._beats, self._is_off = beat_times_s, is_off
        self._last_s, self._next_s = math.nan, next(beat_times_s, math.inf)
        self._second, self._rate_bpm = 1, 0

    def _run_until(self, now_s: float) -> None:
        while self._second <= now_s:
            ticks = []
            while self._next_s <= self._second:
                if (interval_s := self._next_s - self._last_s) < 60:
                    ticks.append(round(1024 * interval_s))
                    self._rate_bpm = min(round(60 / interval_s), 255)
                self._last_s, self._next_s = self._next_s, next(self._beats, math.inf)
            is_off = self._is_off(self._second)
            ticks = ticks if self.sends_intervals and not is_off else []
            flags = (0x04 if is_off else 0x06) | (0x10 if ticks else 0)
            self.notify(uuid(0x2A37), struct.pack(f"<BB{len(ticks)}H", flags, self._rate_bpm, *ticks))
            self._second += 1


class PolarH10Strap(HeartRateStrap):
    """Its clock runs 0.1% fast, and counts from a date of its own. It streams only what was asked for."""

    name = "Polar H10 8AA87D20"
    CONTROL, DATA = "fb005c81-02e7-f387-1cad-8acd2d8df0c8", "fb005c82-02e7-f387-1cad-8acd2d8df0c8"
    _SETTINGS: tuple[dict[int, set[int]], ...] = (
        {0: {130}, 1: {14}},
        {},
        {0: {25, 50, 100, 200}, 1: {16}, 2: {2, 4, 8}},
    )
    _SAMPLES_IN_A_FRAME = (73, 0, 36)
    _PACE = 1.001

    def __init__(
        self,
        ecg_mv: Callable[[float], float],
        is_off: Callable[[float], bool],
        sway_g: Callable[[float], float] = lambda _: 0.0,
    ) -> None:
        super().__init__((0.9 * beat for beat in count()), is_off)
        self.characteristics |= {self.CONTROL, self.DATA}
        self.mtu_bytes = 232
        self.epoch_ns = 599_616_000 * 10**9
        self._ecg_mv, self._sway_g = ecg_mv, sway_g
        self._streams: dict[int, tuple[int, float]] = {}
        """For each measurement, its rate and the time of its last sample."""

    def connect(self, now_s: float) -> None:
        self._streams.clear()
        super().connect(now_s)

    def read(self, characteristic: str, now_s: float) -> bytes:
        return (
            b"\x0f\x05" + bytes(15) if characteristic == self.CONTROL else super().read(characteristic, now_s)
        )

    def write(self, characteristic: str, data: bytes, now_s: float) -> None:
        if characteristic != self.CONTROL or self.CONTROL not in self.subscribed:
            raise PermissionError("the control point's indications are off")
        self.notify(self.CONTROL, bytes([0xF0, *data[:2], self._start(data, now_s), 0]))

    def _start(self, command: bytes, now_s: float) -> int:
        operation, measurement = command[:2]
        settings = {key: value for key, _, value in struct.iter_unpack("<BBH", command[2:])}
        allowed = self._SETTINGS[measurement]
        if operation != 2:
            return 1
        if self.mtu_bytes < 232:
            return 10
        if measurement in self._streams:
            return 6
        if settings.keys() != allowed.keys() or any(settings[key] not in allowed[key] for key in allowed):
            return 5
        self._streams[measurement] = settings[0], now_s
        return 0

    def _run_until(self, now_s: float) -> None:
        super()._run_until(now_s)
        for measurement, (rate_hz, last_s) in self._streams.items():
            length, step_s = self._SAMPLES_IN_A_FRAME[measurement], 1 / rate_hz / self._PACE
            while last_s + length * step_s <= now_s:
                times_s = [last_s + step_s * number for number in range(1, length + 1)]
                last_s = times_s[-1]
                stamp_ns = self.epoch_ns + round(last_s * self._PACE * 1e9)
                head = struct.pack("<BQB", measurement, stamp_ns, measurement // 2)
                self.notify(self.DATA, head + b"".join(self._sample(measurement, at_s) for at_s in times_s))
            self._streams[measurement] = rate_hz, last_s

    def _sample(self, measurement: int, time_s: float) -> bytes:
        if measurement:
            return struct.pack("<3h", -970, round(1000 * self._sway_g(time_s)), 240)
        return round(1000 * self._ecg_mv(time_s)).to_bytes(3, "little", signed=True)


class PulseOximeter(Peripheral):
    name, service = "PLX 5678", 0x1822

    def __init__(self, measure: Callable[[float], tuple[float, float]]) -> None:
        """`measure` gives SpO2 and the pulse rate; NaN without a finger."""
        super().__init__(uuid(0x2A5F))
        self.measurement_status = self.sensor_status = 0
        self._measure, self._second = measure, 1

    def _run_until(self, now_s: float) -> None:
        while self._second <= now_s:
            status = self.measurement_status.to_bytes(2, "little") + self.sensor_status.to_bytes(3, "little")
            self.notify(uuid(0x2A5F), b"\x0c" + b"".join(map(sfloat, self._measure(self._second))) + status)
            self._second += 1


class BloodPressureCuff(Peripheral):
    """It is awake for a while after each reading, and then sends its whole memory, the oldest first."""

    name, service = "BPM 9012", 0x1810
    AWAKE_S = 10.0

    def __init__(self, date_at_zero: datetime) -> None:
        super().__init__(uuid(0x2A35), uuid(0x2A2B))
        self.date_at_zero = date_at_zero.replace(microsecond=0)  # So that every run rounds alike.
        self.uses_kpa = False
        self._memory: list[tuple[float, bytes]] = []
        self._sent = 0

    def measure(
        self, time_s: float, systolic: float, diastolic: float, pulse_bpm: float = 70, user: int = 1
    ) -> None:
        pressures = (systolic, diastolic, (systolic + 2 * diastolic) / 3)
        values = b"".join(sfloat(mmhg / 7.50062, -1) if self.uses_kpa else sfloat(mmhg) for mmhg in pressures)
        rest = self._date(time_s) + sfloat(pulse_bpm) + bytes([user, 0, 0])
        self._memory.append((time_s, bytes([0x1E | self.uses_kpa]) + values + rest))

    def is_awake(self, now_s: float) -> bool:
        return self.in_reach and any(0 <= now_s - time_s < self.AWAKE_S for time_s, _ in self._memory)

    def connect(self, now_s: float) -> None:
        super().connect(now_s)
        self._sent = 0

    def read(self, characteristic: str, now_s: float) -> bytes:
        return (
            self._date(now_s) + bytes(3)
            if characteristic == uuid(0x2A2B)
            else super().read(characteristic, now_s)
        )

    def _date(self, time_s: float) -> bytes:
        return date_time(self.date_at_zero + timedelta(seconds=time_s))

    def _run_until(self, now_s: float) -> None:
        for time_s, record in self._memory[self._sent :] if uuid(0x2A35) in self.subscribed else ():
            if time_s <= now_s:
                self.notify(uuid(0x2A35), record)
                self._sent += 1


class EmulatedLink:
    """A `Gatt`. `air` may hold packets back or lose them: it gives each one's delay, or None."""

    def __init__(self, device: Peripheral, clock: Clock, air: Callable[[float], float | None]) -> None:
        self._device, self._clock, self._air = device, clock, air
        self._is_connected = False
        self._on_their_way: list[tuple[float, Value]] = []

    def events(self) -> list[Connected | Value | Lost]:
        now_s = self._clock.now_s()
        if self._device.is_awake(now_s) != self._is_connected:
            self._is_connected, self._on_their_way = not self._is_connected, []
            self._device.connect(now_s)
            return [Connected(frozenset(self._device.characteristics)) if self._is_connected else Lost()]
        for value in self._device.notifications(now_s):
            if (delay_s := self._air(now_s)) is not None:
                self._on_their_way.append((now_s + delay_s, value))
        arrived: list[Connected | Value | Lost] = []
        while self._on_their_way and self._on_their_way[0][0] <= now_s:
            arrived.append(self._on_their_way.pop(0)[1])
        return arrived

    def subscribe(self, characteristic: str) -> None:
        self._device.subscribed.add(characteristic)

    def read(self, characteristic: str) -> None:
        now_s = self._clock.now_s()
        self._on_their_way.append((now_s, Value(characteristic, self._device.read(characteristic, now_s))))

    def write(self, characteristic: str, data: bytes) -> None:
        self._device.write(characteristic, data, self._clock.now_s())

    def close(self) -> None:
        """The device stays in reach."""
