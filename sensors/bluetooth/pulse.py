"""A heart-rate strap or a pulse oximeter with the standard profile."""

import math

from pulsegate.sensors.bluetooth import profiles
from pulsegate.sensors.bluetooth.driver import BluetoothDriver
from pulsegate.sensors.buses import Gatt, SensorError
from pulsegate.sensors.chunks import Heartbeat, Oxygen
from pulsegate.sensors.drivers.reports import Report

_OXIMETRY = {profiles.OXIMETER_CONTINUOUS, profiles.OXIMETER_SPOT_CHECK}
_RATES_BPM = (15, 300)
_BREAK_S = 2.5
"""Packets come about once a second. After a longer break, some were lost."""
_LATEST_S = 2.0
"""How long after its time a beat can still be on its way."""
_AWAIT_INTERVALS_S = 5.0
"""A strap that has sent no interval by then has only a rate to give."""


class BluetoothPulse(BluetoothDriver):
    silence_s = 60.0
    when_away = "Put it on, and close any app that uses it."

    def __init__(self, gatt: Gatt, address: str, now_s: float, gives_beats: bool) -> None:
        super().__init__(gatt, address, now_s)
        self._gives_beats = gives_beats
        self._beat_s = self._rate_s = -math.inf
        self._only_rates_from_s = math.nan
        self._is_broken_off = True

    def _begin(self, characteristics: frozenset[str]) -> None:
        wanted = characteristics & (_OXIMETRY | ({profiles.HEART_RATE} if self._gives_beats else set()))
        if not wanted and profiles.HEART_RATE in characteristics:
            raise SensorError(
                f"{self._address} gives only a heart rate, and the ECG has that. Remove [sensors.pulse]."
            )
        if not wanted:
            raise SensorError(f"{self._address} has neither the heart-rate nor the pulse-oximeter profile.")
        self._is_broken_off = True
        for characteristic in sorted(wanted):
            self._gatt.subscribe(characteristic)

    def _receive(self, reports: list[Report], now_s: float, characteristic: str, data: bytes) -> None:
        self._heard_s = now_s
        if characteristic == profiles.HEART_RATE:
            self._take_heart_rate(reports, now_s, profiles.parse_heart_rate(data))
            return
        spo2_percent, rate_bpm = profiles.parse_oximetry(characteristic, data)
        if 0 < spo2_percent <= 100:
            reports.append(Oxygen(now_s, spo2_percent))
        if self._gives_beats and profiles.HEART_RATE not in self._characteristics:
            self._space_beats(reports, now_s, rate_bpm)

    def _take_heart_rate(self, reports: list[Report], now_s: float, packet: profiles.HeartRate) -> None:
        if not (packet.has_contact and packet.rate_bpm):
            self._is_broken_off = True
        elif intervals_s := [
            interval_s for interval_s in packet.intervals_s if interval_s >= 60 / _RATES_BPM[1]
        ]:
            # Without contact, such a strap goes on for a while with its last rate and no intervals.
            self._only_rates_from_s = math.inf
            self._chain_beats(reports, now_s, intervals_s)
        elif math.isnan(self._only_rates_from_s):
            self._only_rates_from_s = now_s + _AWAIT_INTERVALS_S
        elif now_s >= self._only_rates_from_s:
            self._space_beats(reports, now_s, packet.rate_bpm)

    def _chain_beats(self, reports: list[Report], now_s: float, intervals_s: list[float]) -> None:
        """No beat has a time of its own. They follow each other until that strays too far from the clock."""
        late_s = now_s - self._beat_s - sum(intervals_s)
        if self._is_broken_off or abs(late_s) > _LATEST_S:
            start_s = now_s - sum(intervals_s)
            if start_s <= self._beat_s:
                return
            self._beat_s, self._is_broken_off = start_s, False
            reports.append(Heartbeat(start_s, follows_gap=True))
        for interval_s in intervals_s:
            self._beat_s += interval_s
            reports.append(Heartbeat(self._beat_s))

    def _space_beats(self, reports: list[Report], now_s: float, rate_bpm: float) -> None:
        if not _RATES_BPM[0] <= rate_bpm <= _RATES_BPM[1]:
            self._is_broken_off = True
            return
        if self._is_broken_off or now_s - self._rate_s > _BREAK_S:
            self._beat_s, self._is_broken_off = now_s, False
            reports.append(Heartbeat(now_s, follows_gap=True, is_averaged=True))
        self._rate_s = now_s
        while self._beat_s + 60 / rate_bpm <= now_s:
            self._beat_s += 60 / rate_bpm
            reports.append(Heartbeat(self._beat_s, is_averaged=True))
